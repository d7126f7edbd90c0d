//! The `users` table: a row for each user, made from the totals over all their sessions.

use arrow_array::ArrayRef;
use sessionize_core::time::Timestamp;
use window_engine::Group;

use super::TableSchema;
use super::columns::{ColumnType, Count, OptionalCount, Time, columns};
use super::text::Text;
use crate::UserTotals;

/// The table's name, columns and key.
pub static SCHEMA: TableSchema = TableSchema {
    name: "users",
    key: &["user_id"],
    cut_by: Some("last_seen"),
    original_columns: 8,
    groups: [Keys::COLUMNS, Values::COLUMNS],
};

columns! {
    /// Builds the key column.
    pub struct Keys(user_id: &[u8]) {
        /// The user.
        user_id: Text = user_id,
    }
}

columns! {
    /// Builds the columns after the key.
    pub struct Values(user: &Group<UserTotals>) {
        /// How many sessions the user has.
        sessions: Count = user.sessions,
        /// All hits.
        hits: Count = user.totals.hits,
        /// The sizes of the responses together.
        bytes_sent: Count = user.totals.bytes_sent,
        /// Hits with status 400 or more.
        errors: Count = user.totals.errors,
        /// The lengths of the sessions together, in microseconds.
        total_duration_us: Count = user.active_micros,
        /// The time of the first hit.
        first_seen: Time = user.span.start(),
        /// The time of the last hit.
        last_seen: Time = user.span.end(),
        /// The sessions that are people's visits.
        person_visits: OptionalCount = u64::try_from(user.totals.person_visits).ok(),
    }
}

/// Builds the columns by which a delete names a row: the user, and the row's `last_seen`.
#[derive(Default)]
pub struct Deletes(Keys, Time);

impl Deletes {
    /// Adds a delete.
    pub fn push(&mut self, user_id: &[u8], last_seen: Timestamp) {
        self.0.push(user_id);
        self.1.push(last_seen);
    }

    /// Takes the deletes so far, as an array for each column.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        [self.0.finish(), vec![self.1.finish()]].concat()
    }
}
