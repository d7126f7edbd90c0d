#![doc = include_str!("../README.md")]

mod activity;
pub mod anonymous;
mod campaign;
mod classifier;
mod coverage;
mod evidence;
mod hit;
mod kind;
pub mod mask;
mod origin;
pub mod packed_agent;
mod path;
mod place;
mod services;
mod sites;
pub mod tables;
mod verdict;
mod vocabulary;

pub use activity::{Activity, Counts, Facts, Landing, UserTotals};
pub use classifier::{AgentClass, PathHash, Patterns, Requested, UrlClassifier};
pub use coverage::Coverage;
pub use evidence::{Doubt, Evidence, EvidenceBuilder};
pub use hit::{Hit, Sender};
pub use kind::Kind;
pub use path::normal_path;
pub use place::Place;
pub use sites::{Sites, domain_of};
pub use verdict::{BotReason, Verdict};
pub use {access_log, arrow_array, sessionize_core, window_engine};
