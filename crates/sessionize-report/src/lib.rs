#![doc = include_str!("../README.md")]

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

mod server;

pub use error::Error;
pub use export::{Export, Format};
pub use filter::Filters;
pub use page::Report;
pub use period::PeriodWords;
pub use privacy::Exposure;
pub use query::{Answer, Figure, Question, Row};
pub use server::{Server, Writer};
pub use tables::{Options, Reader};
