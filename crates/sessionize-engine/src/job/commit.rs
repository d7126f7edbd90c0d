//! What a program may know of a commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sessionize_model::Doubt;

use crate::error::Result;
use crate::output::Output;
use crate::settings::Settings;
use crate::state::{Head, State};
use crate::tables::{Table, table_names, tables_of};

/// What holds for an output as of one commit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// Its number, from 1.
    pub revision: u64,
    /// When it was made.
    pub made_at: jiff::Timestamp,
    /// When the output was last upgraded. Lines from before that were counted by earlier rules.
    pub upgraded_at: Option<jiff::Timestamp>,
    /// Lines from before this time are too late.
    pub watermark: Option<jiff::Timestamp>,
    /// The settings in force.
    pub settings: Settings,
    /// The hosts whose referers are internal, given or found.
    pub sites: Vec<String>,
    /// What the tables hold.
    pub totals: Totals,
}

impl Commit {
    /// An output's last commit. This takes no lock, and changes nothing.
    pub fn last(output: &Output) -> Result<Self> {
        Ok(Self::of(&State::open_read_only(output)?.head))
    }

    pub(super) fn of(head: &Head) -> Self {
        let time = |second| jiff::Timestamp::from_second(second).unwrap_or_default();
        Self {
            revision: head.revision,
            made_at: time(head.committed_at),
            upgraded_at: head.upgraded_at.map(time),
            watermark: head.watermark_to_show(),
            settings: head.settings.clone(),
            sites: head.sites().hosts().to_vec(),
            totals: Totals::of(head),
        }
    }
}

/// What the tables hold. It serializes as one flat map of counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// The sessions that are visits.
    pub visits: u64,
    /// Those of the visits that are people's.
    pub person_visits: u64,
    /// Why the log cannot tell how many people came, unless it can.
    #[serde(skip)]
    pub doubt: Option<Doubt>,
    #[serde(flatten)]
    rows: BTreeMap<String, u64>,
}

impl Totals {
    pub(super) fn of(head: &Head) -> Self {
        let rows = |table: &dyn Table| {
            (table.name().to_owned(), head.table(table.name()).rows.unsigned_abs())
        };
        Self {
            visits: head.visits.unsigned_abs(),
            person_visits: head.person_visits.unsigned_abs(),
            doubt: head.doubt(),
            rows: tables_of(head).map(rows).collect(),
        }
    }

    /// The names of the tables that there are.
    pub fn tables(&self) -> impl Iterator<Item = &'static str> {
        table_names().filter(|name| self.rows.contains_key(*name))
    }

    /// The rows of the table by this name.
    pub fn rows(&self, table: &str) -> u64 {
        self.rows.get(table).copied().unwrap_or_default()
    }
}
