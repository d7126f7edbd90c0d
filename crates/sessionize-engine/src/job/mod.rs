//! The job: an output that is [open](mod@open) for writing, and all that is done to it.

mod catch_up;
mod commit;
mod erase;
mod notice;
mod open;
mod pass;
mod purge;
mod read;
mod reaper;
mod rebuild;
mod recompute;
mod retention;
pub mod stages;
mod status;
mod upgrade;
mod verify;

pub use self::commit::{Commit, Totals};
pub use self::erase::{Erasure, Whom};
pub use self::notice::{Notice, Progress};
pub use self::open::{Job, Suspended};
pub use self::pass::Pass;
pub use self::reaper::{Pace, Reaper};
pub use self::status::{MirrorLag, SourceStatus, Status, TableStatus, files_met};
pub use self::verify::{Damaged, verify};
