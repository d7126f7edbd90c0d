//! Takes changed rows to the Parquet files ([`publisher`]), and from there on to each [`mirror`].

mod mirror;
mod publisher;
mod upstream;
mod window;

pub use self::mirror::{Mirror, Sent, SentRows};
pub use self::publisher::Mode;
pub(crate) use self::publisher::{PARQUET, Publisher};
pub use self::upstream::Upstream;
pub(crate) use self::window::{Durability, sink_table, window, with_backfill, with_floor};
