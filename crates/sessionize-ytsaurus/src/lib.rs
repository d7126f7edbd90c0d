#![doc = include_str!("../README.md")]

mod error;
mod input;
mod map;
mod output;
mod reduce;
mod schema;
pub mod skiff;
mod spec;
pub mod yson;

pub use error::Error;
pub use input::Decoder;
pub use map::{decode_skiff, decode_yson, frame_yson, map_skiff, map_yson};
pub use output::RowCounts;
pub use reduce::reduce;
pub use sessionize_model::Sites;
pub use spec::Operation;
