//! Database servers on loopback, for the workspace's tests and benchmarks.
//!
//! Each takes a free port and stops when dropped. A failure panics with its cause.

pub mod doris;
mod postgres;

pub use postgres::{Pooler, Postgres, PostgresOptions, psql, sql};
