#![doc = include_str!("../README.md")]

mod accumulator;
mod expiry;
mod freed;
mod high_water;
mod session;
mod space;
mod timeline;
mod tumbling;

pub use accumulator::{Accumulator, Count, Retractable, Totals};
pub use expiry::{Expired, ExpiryBatch, ExpiryIndex};
pub use freed::Freed;
pub use high_water::{HighWaterBatch, HighWaterMarks};
pub use session::{Group, OpenSessions, Session, SessionBatch, SessionChange, SessionWindows};
pub use tumbling::{
    TumblingBatch, TumblingChange, TumblingEvent, TumblingReader, TumblingWindows, Window,
};
