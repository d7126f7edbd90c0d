#![doc = include_str!("../README.md")]

mod coco;
mod ddsketch;
mod elastic;
mod error;
mod grid;
mod hash;
mod hyperloglog;
mod key;
mod misra_gries;
#[cfg(feature = "runtime")]
mod runtime;
mod top_k;
mod traits;
mod univmon;

pub use coco::{Coco, CocoPlan, CocoWorker};
pub use ddsketch::{DdSketch, DdSketchDelta, DdSketchPlan, DdSketchWorker};
pub use elastic::{Elastic, ElasticDelta, ElasticPlan, ElasticWorker};
pub use error::Error;
pub use grid::{
    CellDelta, CountMin, CountMinPlan, CountSketch, CountSketchPlan, Grid, GridPlan, GridWorker,
};
use hash::PlanId;
pub use hash::hash_key;
pub use hyperloglog::{HyperLogLog, HyperLogLogDelta, HyperLogLogPlan, HyperLogLogWorker};
use key::Key;
pub use key::KeyDelta;
pub use misra_gries::{MisraGries, MisraGriesPlan, MisraGriesWorker};
#[cfg(feature = "runtime")]
pub use runtime::{Adaptive, Config, Feeder, ReadHandle, Routing, Runtime};
pub use top_k::{CountMinTopK, CountSketchTopK, TopK, TopKDelta, TopKPlan, TopKWorker};
pub use traits::{Aggregator, Input, Merge, Outcome, Plan, Threshold, Worker};
pub use univmon::{UnivMon, UnivMonDelta, UnivMonPlan, UnivMonWorker};
