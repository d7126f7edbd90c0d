#![doc = include_str!("../README.md")]

mod agent;
mod asset;
mod client;
mod config;
mod event;
mod fields;
mod format;
mod header;
mod joiner;
mod latch;
mod line;
mod parser;
mod proxy;
mod request;
mod role;
mod scan;
mod scratch;
mod served;
mod settings;
mod text;
mod url;
mod user_key;
mod value;

pub use agent::{Agent, BotCategory};
pub use client::Hop;
pub use config::{Config, ConfigError};
pub use event::{Event, User};
pub use header::Header;
pub use joiner::{Joined, Joiner};
pub use line::{Line, MAX_LINE_BYTES, Reason, trim};
pub use parser::{Explanation, Parser};
pub use request::Request;
pub use served::Served;
pub use sessionize_core::time::Timestamp;
pub use url::{path_of, referer_host};
