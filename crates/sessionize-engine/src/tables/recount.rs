//! Counts visits again from the published sessions, once an upgrade has judged those.

use std::collections::BTreeMap;

use sessionize_core::key;
use sessionize_model::Verdict;
use sessionize_model::tables::sessions::published_visits;
use sessionize_model::tables::traffic::Starts;
use table_sink::{Rows, StoredRows};

use super::table::{Context, Pending};
use super::{traffic, user_records};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::shuffle::ShuffleWriter;

/// The sessions that start in each window, by its start in microseconds. `on_person` hears the user
/// of each visit by a person.
pub(super) fn starts_by_window(
    sessions: &StoredRows,
    settings: &Settings,
    mut on_person: impl FnMut(&[u8]) -> Result<()>,
) -> Result<BTreeMap<i64, Starts>> {
    let (mut windows, width) = (BTreeMap::<_, Starts>::new(), settings.window());
    for batch in (0..sessions.shards()).flat_map(|shard| sessions.upserts(shard)) {
        let (batch, unjudged) = (batch?, || Error::Bug("the sessions have no verdicts".into()));
        for (user_id, start, visit) in published_visits(&batch).ok_or_else(unjudged)? {
            let window = width.window_of(start).start().micros();
            windows.entry(window).or_default().add(Starts::of(visit));
            if visit == Some(Verdict::Person) {
                on_person(&user_id)?;
            }
        }
    }
    Ok(windows)
}

/// Stages each user's visits, and leaves the corrections of the windows in `pending`. It returns the
/// sums over all sessions.
pub(crate) fn recount(
    sessions: &StoredRows,
    context: &Context<'_>,
    pending: &mut Pending<'_>,
) -> Result<Starts> {
    let mut people = ShuffleWriter::new(1, context.resources.row_bytes, context.temp_dir);
    let mut key = Vec::new();
    let windows = starts_by_window(sessions, &context.head.settings, |user_id| {
        key.clear();
        key::push_group(&mut key, user_id);
        people.push(0, &key, &[]);
        people.spill_if_full()
    })?;
    traffic::correct_starts(context, &windows, pending)?;

    let people = people.into_partition();
    let mut cursor = people.cursor()?;
    let mut advance = || cursor.next().map(|record| record.map(|(key, _)| key.to_vec()));
    let mut next = advance()?;
    user_records::windows(context).revise_totals(context.store, |user_id, totals| {
        key.clear();
        key::push_group(&mut key, user_id);
        totals.person_visits = 0;
        while let Some(person) = next.take_if(|person| *person <= key) {
            totals.person_visits += i64::from(person == key);
            next = advance()?;
        }
        Ok::<_, Error>(())
    })?;
    let mut all = Starts::default();
    windows.into_values().for_each(|starts| all.add(starts));
    Ok(all)
}
