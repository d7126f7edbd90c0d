//! Deletes what an output no longer needs. `reaper-fsm` decides what goes and when, with a
//! [`machine`] for each bucket; this module looks, deletes and keeps the [`audit`] records.

mod audit;
mod files;
mod machine;

pub use self::audit::Audit;
pub(crate) use self::audit::{AuditFile, last_audits};
pub(crate) use self::files::{FileReaper, Place, SUPERSEDED_GRACE, make_room, remove};
pub(crate) use self::machine::{Keys, Machine, unlimited};
