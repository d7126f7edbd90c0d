#![doc = include_str!("../README.md")]

pub mod codec;
pub mod key;
pub mod memory;
pub mod parallel;
pub mod state;
pub mod time;
