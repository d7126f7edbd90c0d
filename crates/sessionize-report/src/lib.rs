#![doc = include_str!("../README.md")]
#![cfg_attr(not(feature = "server"), allow(unused, reason = "only a server draws a live page"))]

// The layers stand from the ground up, and none imports from a later one.

mod error;
pub mod text;

mod filter;
mod period;
mod privacy;

mod tables;

mod csv;
mod query;

mod export;
mod page;

#[cfg(feature = "server")]
mod server;

pub use error::Error;
pub use export::{Export, Format};
pub use filter::Filters;
pub use page::Report;
pub use period::PeriodWords;
pub use privacy::Exposure;
pub use query::{Answer, Figure, Question, Row};
#[cfg(feature = "server")]
pub use server::{Server, Writer};
pub use tables::{Options, Reader};
