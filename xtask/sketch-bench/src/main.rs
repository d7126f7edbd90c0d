//! Throughput and live error of each sketch, beside the alternatives.
//!
//! Usage: `sketch-bench ITEMS THREADS RUNS SEED`

mod methods;
mod report;
mod stream;

use std::error::Error;

use asap_sketchlib::{self as asap, DataInput, OctoThreshold};
use octo_sketch::{
    CocoPlan, CountMinPlan, CountSketchPlan, DdSketchPlan, ElasticPlan, HyperLogLogPlan,
    MisraGriesPlan, TopKPlan, UnivMonPlan, hash_key,
};

use methods::{Bench, THRESHOLD};
use report::Report;
use stream::{KEYS, QUERIES, SKEW, Stream, relative_error};

const ROWS: usize = 3;
const WIDTH: usize = 1 << 16;
/// The width of sketches whose cells hold keys, and of each of UnivMon's levels.
const NARROW: usize = 1 << 12;
const K: usize = 128;
const LEVELS: usize = 12;
/// Our Elastic has seven keys in a bucket and the peer's has one, so both get as many keys.
const ELASTIC_BUCKETS: usize = 512;

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    let [items @ (1000..), threads @ 1..=1024, runs @ (1..), seed] =
        numbers.collect::<Result<Vec<usize>, _>>()?[..]
    else {
        return Err("give ITEMS (at least 1000), THREADS (1 to 1024), RUNS and SEED".into());
    };
    let names = Vec::from_iter((0..KEYS).map(|id| format!("/products/{id:06}"))).leak();
    let stream: &Stream = Box::leak(Box::new(Stream::new(names, items, seed as u64)));
    println!(
        "{items} items of {KEYS} keys (Zipf {SKEW}), {threads} workers, threshold {THRESHOLD}, \
         {QUERIES} live queries, {runs} runs, seed {seed}.\n\
         A query asks for the 100 likeliest keys, unless the row names another."
    );
    report::print_heading();
    let report = Report { bench: &Bench { stream, threads }, runs };
    grids(&report, stream)?;
    summaries(&report, stream)?;
    key_tables(&report, stream)
}

fn threshold() -> OctoThreshold {
    OctoThreshold::new(THRESHOLD.into())
}

fn grids(report: &Report, stream: &'static Stream) -> Result<(), Box<dyn Error>> {
    let key = |at: usize| stream.keys[at].as_bytes();
    let input = |at: usize| DataInput::Str(stream.keys[at]);
    // The sketches share method names, but no trait.
    macro_rules! row {
        ($name:literal, $plan:expr, $peer:ident($($k:ident)?) $(, $grid:ident)?) => {
            report.row(
                $name,
                $plan,
                key,
                |parent, key| parent.insert(key, 1),
                |parent, truth| {
                    truth.frequency_error(|key| parent$(.$grid())?.estimate(key.as_bytes()) as f64)
                },
                Some(&|| {
                    report.bench.peer(
                        asap::$peer::with_threshold(ROWS, WIDTH, threshold()),
                        |plan| plan.aggregator($($k)?),
                        input,
                        |parent, truth| {
                            truth.frequency_error(|key| parent.sketch.estimate(&DataInput::Str(key)).into())
                        },
                    )
                }),
            )
        };
    }
    let (unsigned, signed) =
        (CountMinPlan::new(ROWS, WIDTH, 0)?, CountSketchPlan::new(ROWS, WIDTH, 0)?);
    row!("Count-Min", unsigned, CountMinSketchOctoPlan());
    row!("Count", signed, CountSketchOctoPlan());
    row!("Count-Min top-k", TopKPlan::new(unsigned, K)?, CountMinSketchWithHeapOctoPlan(K), grid);
    row!("Count top-k", TopKPlan::new(signed, K)?, CountSketchWithHeapOctoPlan(K), grid);
    Ok(())
}

fn summaries(report: &Report, stream: &'static Stream) -> Result<(), Box<dyn Error>> {
    let key = |at: usize| stream.keys[at].as_bytes();
    let input = |at: usize| DataInput::Str(stream.keys[at]);
    report.row(
        "DDSketch (p99)",
        DdSketchPlan::new(0.01)?,
        |at| &stream.values[at],
        |parent, value| parent.insert(*value),
        |parent, truth| relative_error(parent.quantile(0.99).unwrap_or(0.0), truth.p99),
        Some(&|| {
            report.bench.peer(
                asap::DdOctoPlan::with_threshold(0.01, threshold()),
                |plan| plan.aggregator(),
                |at| DataInput::F64(stream.values[at]),
                |parent, truth| {
                    relative_error(
                        parent.sketch.get_value_at_quantile(0.99).unwrap_or(0.0),
                        truth.p99,
                    )
                },
            )
        }),
    );
    report.row(
        "HyperLogLog (distinct)",
        HyperLogLogPlan::new(14)?,
        key,
        |parent, key| parent.insert_hash(hash_key(0, key)),
        |parent, truth| relative_error(parent.estimate() as f64, truth.distinct),
        Some(&|| {
            report.bench.peer(
                asap::HllOctoPlan::with_threshold(0),
                |plan| plan.aggregator(),
                input,
                |parent, truth| relative_error(parent.sketch.estimate() as f64, truth.distinct),
            )
        }),
    );
    report.row(
        "UnivMon (L2)",
        UnivMonPlan::new(LEVELS, ROWS, NARROW, K, 0)?,
        key,
        |parent, key| parent.insert(key, 1),
        |parent, truth| relative_error(parent.l2(), truth.l2),
        Some(&|| {
            report.bench.peer(
                asap::UnivMonOctoPlan::with_threshold(ROWS, NARROW, LEVELS, threshold()),
                |plan| plan.aggregator(K),
                input,
                |parent, truth| relative_error(parent.sketch.estimate_l2(), truth.l2),
            )
        }),
    );
    Ok(())
}

fn key_tables(report: &Report, stream: &'static Stream) -> Result<(), Box<dyn Error>> {
    let key = |at: usize| stream.keys[at].as_bytes();
    let input = |at: usize| DataInput::Str(stream.keys[at]);
    report.row(
        "CocoSketch",
        CocoPlan::new(2, NARROW, 0)?,
        key,
        |parent, key| parent.insert(key, 1),
        |parent, truth| truth.frequency_error(|key| parent.estimate(key.as_bytes()) as f64),
        Some(&|| {
            report.bench.peer(
                asap::CocoOctoPlan::with_threshold(2, NARROW, threshold()),
                |plan| plan.aggregator(),
                input,
                |parent, truth| truth.frequency_error(|key| parent.sketch.estimate(key) as f64),
            )
        }),
    );
    report.row(
        "Elastic",
        ElasticPlan::new(ELASTIC_BUCKETS, WIDTH, 0)?,
        key,
        |parent, key| parent.insert(key, 1),
        |parent, truth| truth.frequency_error(|key| parent.estimate(key.as_bytes()) as f64),
        Some(&|| {
            report.bench.peer(
                asap::ElasticOctoPlan::with_threshold(
                    7 * ELASTIC_BUCKETS as i32,
                    1,
                    WIDTH,
                    threshold(),
                ),
                |plan| plan.aggregator(),
                input,
                |parent, truth| {
                    truth.frequency_error(|key| parent.sketch.estimate(key.into()).into())
                },
            )
        }),
    );
    report.row(
        "Misra-Gries",
        MisraGriesPlan::new(NARROW).expect("a summary can have so many counters"),
        key,
        |parent, key| parent.insert(key, 1),
        |parent, truth| {
            let counts = std::collections::HashMap::<_, _>::from_iter(parent.iter());
            truth.frequency_error(|key| {
                counts.get(key.as_bytes()).map_or(0.0, |&count| count as f64)
            })
        },
        None,
    );
    Ok(())
}
