#![doc = include_str!("../README.md")]

mod error;
pub mod figures;
mod page;
mod query;
mod server;
pub mod text;

pub use error::Error;
pub use figures::TrafficReport;
pub use query::{Options, read};
pub use server::serve;
