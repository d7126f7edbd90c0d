//! The reducer: events grouped by user in, sessions and users out.

use std::io::{Read, Write};
use std::time::Duration;

use sessionize_model::access_log::{Event, MAX_LINE_BYTES};
use sessionize_model::sessionize_core::time::Gap;
use sessionize_model::window_engine::{Accumulator, OpenSessions, Totals};
use sessionize_model::{Activity, Hit, UserTotals};

use crate::error::Result;
use crate::input::{self, Decoder};
use crate::output::{RowCounts, Table};
use crate::schema::{SESSIONS, USERS};
use crate::yson::Scalar;

/// The mapper adds a column and turns text into binary, and no row that it accepts may be lost.
const ROW_GROWTH_BYTES: usize = 128;

/// Cuts YSON events into sessions at pauses longer than `gap`, and writes the rows of `sessions` and
/// `users` in binary YSON.
///
/// A user's events must be adjacent, in any order. A user who appears again later gets further rows.
pub fn reduce(
    input: impl Read,
    gap: Duration,
    sessions: &mut dyn Write,
    users: &mut dyn Write,
) -> Result<RowCounts> {
    let mut reducer = Reducer {
        user_id: Vec::new(),
        open: OpenSessions::new(Gap::new(gap)),
        sessions: Table::new("sessions", sessions),
        users: Table::new("users", users),
        session_rows: 0,
        user_rows: 0,
    };
    let (mut unescaped, mut scratch) = (Vec::new(), Vec::new());
    let mut counts = input::each_row(input, MAX_LINE_BYTES + ROW_GROWTH_BYTES, |record, _| {
        let checked = Decoder::Typed.decode(record, &mut unescaped).and_then(|row| {
            let request = row.request();
            Ok((request, request.check(&mut scratch)?))
        });
        match checked {
            Ok((request, event)) => reducer.add(request.user_id, request.url, event).map(|()| None),
            Err(reason) => Ok(Some(reason)),
        }
    })?;
    reducer.finish_user()?;
    reducer.sessions.flush()?;
    reducer.users.flush()?;
    counts.written = vec![("sessions", reducer.session_rows), ("users", reducer.user_rows)];
    Ok(counts)
}

struct Reducer<'w> {
    user_id: Vec<u8>,
    open: OpenSessions<Activity>,
    /// None of the columns written here depends on the agent, so it is not classified.
    sessions: Table<'w>,
    users: Table<'w>,
    session_rows: u64,
    user_rows: u64,
}

impl Reducer<'_> {
    #[inline]
    fn add<'a>(&mut self, user_id: &[u8], given_url: &'a [u8], mut event: Event<'a>) -> Result<()> {
        if user_id != self.user_id {
            self.finish_user()?;
            user_id.clone_into(&mut self.user_id);
        }
        let is_asset = event.is_asset();
        event.url = given_url;
        self.open.add(event.timestamp, Hit::plain(&event, is_asset));
        Ok(())
    }

    fn finish_user(&mut self) -> Result<()> {
        let count = |count: u64| Scalar::Int64(count.try_into().unwrap_or(i64::MAX));
        let (mut totals, mut sessions, mut duration) = (UserTotals::default(), 0, 0);
        for (span, activity) in self.open.drain() {
            let facts = activity.finalize();
            let cells = [
                Scalar::String(&self.user_id),
                count(sessions),
                Scalar::Int64(span.start().micros()),
                Scalar::Int64(span.end().micros()),
                count(span.micros()),
                count(facts.counts.hits),
                Scalar::Uint64(facts.counts.bytes_sent),
                count(facts.counts.errors),
                Scalar::Boolean(facts.counts.is_mobile),
                facts.counts.mean_latency_ms().map_or(Scalar::Entity, Scalar::Double),
                Scalar::String(facts.entry_url),
            ];
            self.sessions.push_yson(&SESSIONS, cells)?;
            totals.add(&activity);
            (sessions, duration) = (sessions + 1, duration + span.micros());
        }
        if sessions == 0 {
            return Ok(());
        }
        self.session_rows += sessions;
        self.user_rows += 1;
        let cells = [
            Scalar::String(&self.user_id),
            count(sessions),
            count(totals.hits),
            Scalar::Uint64(totals.bytes_sent),
            count(totals.errors),
            count(duration),
        ];
        self.users.push_yson(&USERS, cells)
    }
}
