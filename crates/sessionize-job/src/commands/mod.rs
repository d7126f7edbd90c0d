//! The commands. Each returns the problems that it carried on past, or the one that ended it.

mod erase;
mod follow;
mod inspect;
mod questions;
mod reap;
mod recompute;
mod reload;
mod report;
mod run;
mod sources;
mod spark;
mod status;
mod summary;
mod verify;
mod watch;
mod worker;

pub(crate) use self::erase::erase;
pub(crate) use self::follow::follow;
pub(crate) use self::inspect::inspect;
pub(crate) use self::questions::{export, query, serve};
pub(crate) use self::reap::reap;
pub(crate) use self::recompute::recompute;
pub(crate) use self::reload::reload;
pub(crate) use self::report::report;
pub(crate) use self::run::run;
pub(crate) use self::sources::sources;
pub(crate) use self::spark::{spark, spark_task};
pub(crate) use self::status::status;
pub(crate) use self::verify::verify;
pub(crate) use self::watch::watch;
pub(crate) use self::worker::worker;
