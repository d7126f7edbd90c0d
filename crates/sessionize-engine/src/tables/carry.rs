//! What a recompute carries over of the users: the part of their totals whose rows have expired.

use sessionize_core::codec::{self, Decoder};
use sessionize_core::key;
use sessionize_core::time::{Span, Timestamp};
use sessionize_model::UserTotals;
use sessionize_model::tables::PublishedRows;
use table_sink::Rows;
use window_engine::Group;

use super::table::{Context, ReadPublished, Table};
use super::{HITS, SESSIONS, USERS, user_records};
use crate::error::Result;
use crate::fold::Continued;
use crate::shuffle::ShuffleWriter;

/// Sessions, their microseconds, people's visits, hits, bytes and errors.
type Figures = [i64; 6];

/// Stages, in the context's empty store, each user's totals less those of the rows from `floor` on. `new_id`
/// appends the id that a user will have. It returns how many users that is, and the sessions that began
/// before the floor, of which an earlier recompute has left some with `moved_starts`.
pub(crate) fn carry_totals(
    read: ReadPublished<'_>,
    floor: Timestamp,
    moved_starts: &[i64],
    new_id: impl Fn(&[u8], &mut Vec<u8>),
    context: &Context<'_>,
) -> Result<(i64, Continued)> {
    let mut records = ShuffleWriter::new(1, context.resources.row_bytes, context.temp_dir);
    let mut add = |id: &[u8], figures: Figures, first_seen: i64| {
        let [mut renamed, mut key, mut value] = <[Vec<u8>; 3]>::default();
        new_id(id, &mut renamed);
        key::push_group(&mut key, &renamed);
        figures
            .into_iter()
            .chain([first_seen])
            .for_each(|figure| codec::put_i64(&mut value, figure));
        records.push(0, &key, &[&value]);
        records.spill_if_full()
    };
    let each_row =
        |table: &dyn Table,
         columns: &[&str],
         visit: &mut dyn FnMut(&PublishedRows<'_>, usize) -> Result<()>| {
            let stored = read(table)?;
            for batch in (0..stored.shards()).flat_map(|shard| stored.columns(shard, columns)) {
                let batch = batch?;
                let rows = PublishedRows::of(&batch, columns);
                (0..batch.num_rows()).try_for_each(|row| visit(&rows, row))?;
            }
            Result::<()>::Ok(())
        };

    let mut old_users = foldhash::HashSet::default();
    let columns = [
        "user_id",
        "sessions",
        "total_duration_us",
        "person_visits",
        "hits",
        "bytes_sent",
        "errors",
        "first_seen",
    ];
    each_row(USERS, &columns, &mut |rows, row| match rows.number(7, row) {
        first_seen if first_seen >= floor.micros() => Ok(()),
        first_seen => {
            old_users.insert(key::group_hash(&rows.text(0, row)));
            add(&rows.text(0, row), [1, 2, 3, 4, 5, 6].map(|at| rows.number(at, row)), first_seen)
        }
    })?;
    let mut take_back = |id: &[u8], figures: Figures| match old_users.contains(&key::group_hash(id))
    {
        true => add(id, figures.map(|figure| -figure), i64::MAX),
        false => Ok(()),
    };
    // The sessions that began before the floor: their user, their start and their first remaining hit.
    let mut crossing = foldhash::HashMap::default();
    let mut moved = foldhash::HashMap::<_, usize>::default();
    moved_starts.iter().for_each(|start| *moved.entry(*start).or_default() += 1);
    each_row(SESSIONS, &["user_id", "duration_us", "verdict", "started_at"], &mut |rows, row| {
        let start = rows.number(3, row);
        let is_old = || old_users.contains(&key::group_hash(&rows.text(0, row)));
        let was_moved = moved.get_mut(&start).filter(|left| **left > 0 && is_old());
        if start < floor.micros() || was_moved.map(|left| *left -= 1).is_some() {
            crossing.insert(rows.text(0, row).to_vec(), (start, start + rows.number(1, row)));
        }
        take_back(
            &rows.text(0, row),
            [1, rows.number(1, row), (*rows.text(2, row) == *b"person").into(), 0, 0, 0],
        )
    })?;
    each_row(HITS, &["user_id", "bytes_sent", "status", "timestamp"], &mut |rows, row| {
        if let Some((_, first_kept)) = crossing.get_mut(&*rows.text(0, row)) {
            *first_kept = rows.number(3, row).min(*first_kept);
        }
        take_back(
            &rows.text(0, row),
            [0, 0, 0, 1, rows.number(1, row), (rows.number(2, row) >= 400).into()],
        )
    })?;
    let mut continued = Continued::default();
    for (id, (start, first_kept)) in crossing {
        let mut renamed = Vec::new();
        new_id(&id, &mut renamed);
        continued.insert(renamed, Timestamp::from_micros(first_kept));
        take_back(&id, [0, start - first_kept, 0, 0, 0, 0])?;
    }

    let (records, mut users) = (records.into_partition(), 0);
    let (mut cursor, mut in_hand) = (records.cursor()?, None::<(Vec<u8>, Group<UserTotals>)>);
    let mut next = || -> Result<_> {
        loop {
            let Some((key, value)) = cursor.next()? else { return Ok(in_hand.take()) };
            let (id, mut value) = (key::split_group(key)?.0, Decoder::new(value));
            let done = in_hand.take_if(|(last, _)| last != id);
            let (_, user) = in_hand.get_or_insert_with(|| (id.to_vec(), Group::default()));
            let Group { sessions, active_micros, totals, .. } = user;
            for sum in [sessions, active_micros] {
                *sum = sum.wrapping_add_signed(value.i64()?);
            }
            totals.person_visits += value.i64()?;
            for sum in [&mut totals.hits, &mut totals.bytes_sent, &mut totals.errors] {
                *sum = sum.wrapping_add_signed(value.i64()?);
            }
            if let Some(first_seen) = Some(value.i64()?).filter(|time| *time < i64::MAX) {
                user.span = Span::at(Timestamp::from_micros(first_seen));
            }
            user.most_sessions = user.sessions;
            if done.is_some() {
                return Ok(done);
            }
        }
    };
    let groups = std::iter::from_fn(|| next().transpose()).inspect(|_| users += 1);
    user_records::windows(context).seed(context.store, groups)?;
    Ok((users, continued))
}
