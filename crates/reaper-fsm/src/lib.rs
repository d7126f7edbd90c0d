#![doc = include_str!("../README.md")]

mod machine;
mod partition;
mod policy;
mod protocol;
mod throttle;

pub use machine::Reaper;
pub use partition::Partition;
pub use policy::Policy;
pub use protocol::{Action, Audit, Candidate, Event, KeyClass, Outcome, State};
