#![doc = include_str!("../README.md")]

// The layers stand from the ground up, and none imports from a later one.

mod error;

mod output;
mod settings;

mod shuffle;
mod state;

mod repeats;

mod fold;

mod tables;

mod deliver;

mod reap;

mod job;

pub use deliver::{Mirror, Mode, Sent, SentRows, Upstream};
pub use error::Error;
pub use fold::{Hint, LineCounts};
pub use job::{
    Commit, Damaged, Erasure, Job, MirrorLag, Notice, Pace, Pass, Progress, Reaper, SourceStatus,
    Status, Suspended, TableStatus, Totals, Whom, files_met, stages, verify,
};
pub use log_source::Sources;
pub use output::Output;
pub use reap::Audit;
pub use sessionize_model::Doubt;
pub use sessionize_model::tables::unescape;
pub use settings::{Overrides, Resources, Rules, Setting, SettingValue, Settings, values};
pub use table_sink::inherit_access;
pub use tables::table_names;
