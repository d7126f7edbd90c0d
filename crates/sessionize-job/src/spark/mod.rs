//! The pipeline on Spark, whose shuffles stand between the fold and the merges.
//!
//! [`mod@submit`] starts the Python driver, which lists the sources, plans the stages and publishes the
//! tables. Each task is `Task.java`, which starts this binary on an executor and is its [`host`].
//! The binary does one of the steps in [`task`]: those in [`read`] look at sources, and those in
//! [`mod@write`] make tables from what was shuffled.

mod host;
mod outcome;
mod read;
mod submit;
mod task;
mod write;

pub(crate) use self::submit::submit;
pub(crate) use self::task::run_task;
