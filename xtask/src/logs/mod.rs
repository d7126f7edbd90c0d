//! Seeded, synthetic access logs: a site is browsed by [`Traffic`], written in a [`Format`].
//!
//! Equal settings give equal bytes on every platform: the generator is xoshiro256++, named
//! rather than chosen by `rand`, and every sample is cut to a whole number before it is written.

mod format;
mod large;
mod shop;
mod showcase;
mod site;
mod traffic;

pub(crate) use self::format::Format;
pub(crate) use self::large::{LargeLog, Shape};
pub(crate) use self::shop::shop;
pub(crate) use self::showcase::showcase;
pub(crate) use self::traffic::{Plan, Traffic};

type Random = rand::rngs::Xoshiro256PlusPlus;

/// Times are in microseconds.
const SECOND: u64 = 1_000_000;
const HOUR: u64 = 3_600 * SECOND;
const DAY: u64 = 24 * HOUR;
/// Day 0 of every log: Monday 2 November 2026, UTC.
const EPOCH: u64 = 1_793_577_600 * SECOND;
