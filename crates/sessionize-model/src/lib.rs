#![doc = include_str!("../README.md")]

mod activity;
mod campaign;
mod coverage;
mod hit;
pub mod mask;
pub mod packed_agent;
mod sites;
pub mod tables;

pub use activity::{Activity, Counts, Facts, Landing, UserTotals};
pub use coverage::Coverage;
pub use hit::Hit;
pub use sites::Sites;
pub use {access_log, arrow_array, sessionize_core, window_engine};
