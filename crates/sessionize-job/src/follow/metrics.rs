//! What `follow` has done since it started, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use sessionize_core::parallel::lock;
use sessionize_engine::{Audit, Commit, LineCounts, Totals};

use crate::outcome::Outcome;

pub(super) type Shared = Arc<Mutex<Metrics>>;

/// What the server may know of the job.
pub(super) struct Served(pub Shared);

impl sessionize_report::Writer for Served {
    fn metrics(&self) -> String {
        lock(&self.0).to_text()
    }

    fn trouble(&self) -> Option<String> {
        lock(&self.0).is_failing.then(|| "the last pass failed; see the warnings".into())
    }

    fn has_unread_files(&self) -> bool {
        lock(&self.0).has_unread_files
    }
}

pub(super) struct Metrics {
    has_unread_files: bool,
    counts: LineCounts,
    pending: u64,
    failing_sources: usize,
    commits: u64,
    commit_time: Duration,
    last_commit_time: Duration,
    totals: Totals,
    committed_at: Option<i64>,
    watermark: Option<f64>,
    /// What the readable sources held at this moment is in the tables.
    pub current_at: Instant,
    pub period: Duration,
    pub is_failing: bool,
    pub pass_failures: u64,
    pub reap_failures: u64,
    reaped: BTreeMap<String, u64>,
    pub mirrors: Vec<MirrorMetrics>,
}

#[derive(Default)]
pub(super) struct MirrorMetrics {
    pub name: String,
    /// The last revision, and the last that the mirror is known to have.
    pub wanted: u64,
    pub held: u64,
    /// When the oldest commit was made that no update has set out with, and that one has.
    pub oldest_waiting: Option<Instant>,
    pub oldest_in_update: Option<Instant>,
    pub failures: u64,
    pub is_up: bool,
}

impl MirrorMetrics {
    pub(super) fn of(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Returns the revision that the update will at least reach.
    pub(super) fn start_update(&mut self) -> u64 {
        self.oldest_in_update = self.oldest_in_update.or(self.oldest_waiting.take());
        self.wanted
    }

    fn lag(&self) -> Duration {
        self.oldest_in_update.or(self.oldest_waiting).map_or(Duration::ZERO, |at| at.elapsed())
    }
}

impl Metrics {
    pub(super) fn new(interval: Duration) -> Self {
        Self {
            has_unread_files: false,
            counts: LineCounts::default(),
            pending: 0,
            failing_sources: 0,
            commits: 0,
            commit_time: Duration::ZERO,
            last_commit_time: Duration::ZERO,
            totals: Totals::default(),
            committed_at: None,
            watermark: None,
            current_at: Instant::now(),
            period: interval,
            is_failing: false,
            pass_failures: 0,
            reap_failures: 0,
            reaped: BTreeMap::new(),
            mirrors: Vec::new(),
        }
    }

    pub(super) fn note_pass(&mut self, pass: &Outcome) {
        self.counts.merge(&pass.counts);
        self.has_unread_files = pass.has_unread_files;
        (self.pending, self.failing_sources) = (pass.pending, pass.failures.len());
        if let Some(time) = pass.commit_time {
            self.commits += 1;
            self.commit_time += time;
            self.last_commit_time = time;
        }
    }

    pub(super) fn note_audits(&mut self, audits: &[Audit]) {
        for audit in audits {
            *self.reaped.entry(audit.bucket.to_string()).or_default() += audit.reaped;
        }
    }

    pub(super) fn note_commit(&mut self, commit: Option<Commit>) {
        let Some(Commit { totals, made_at, watermark, .. }) = commit else { return };
        (self.totals, self.committed_at) = (totals, Some(made_at.as_second()));
        self.watermark = watermark.map(|watermark| watermark.as_duration().as_secs_f64());
    }

    /// The body of `/metrics`. A metric that has no sample is left out.
    pub(super) fn to_text(&self) -> String {
        let scrape = Scrape::default();
        self.add_lines(&scrape);
        self.add_commits(&scrape);
        self.add_mirrors(&scrape);
        TextEncoder::new().encode_to_string(&scrape.0.gather()).expect(VALID_NAMES)
    }

    fn add_lines(&self, scrape: &Scrape) {
        let LineCounts { accepted, skipped, rejected, .. } = &self.counts;
        let outcomes =
            [("accepted", *accepted), ("rejected", rejected.values().sum()), ("skipped", *skipped)];
        let outcomes = outcomes.map(|(outcome, lines)| (outcome, lines as f64));
        scrape.labelled("lines_total", "Lines read.", "outcome", outcomes);
        let reasons = rejected.iter().map(|(reason, lines)| (reason.as_str(), *lines as f64));
        scrape.labelled("rejects_total", "Lines rejected.", "reason", reasons);
        let pending = self.pending as f64;
        scrape.single("pending_lines", "Last lines that wait for their line end.", pending);
        let failing = self.failing_sources as f64;
        scrape.single("failing_sources", "Sources that cannot be read.", failing);
        let lag = self.current_at.elapsed().as_secs_f64();
        scrape.single("lag_seconds", "Time since the tables last had every readable line.", lag);
        if let Some(watermark) = self.watermark {
            scrape.single("watermark_timestamp_seconds", "Older lines are too late.", watermark);
        }
    }

    fn add_commits(&self, scrape: &Scrape) {
        let [all, last, period] =
            [self.commit_time, self.last_commit_time, self.period].map(|time| time.as_secs_f64());
        scrape.single("commits_total", "Commits that changed a table.", self.commits as f64);
        let help = "Time spent merging, committing and publishing.";
        scrape.single("commit_seconds_total", help, all);
        scrape.single("last_commit_seconds", "How long the last commit took.", last);
        if let Some(second) = self.committed_at {
            let help = "When the last commit was made.";
            scrape.single("last_commit_timestamp_seconds", help, second as f64);
        }
        scrape.single("interval_seconds", "The time between commits, as stretched.", period);
        let rows = self.totals.tables().map(|table| (table, self.totals.rows(table) as f64));
        scrape.labelled("rows", "Rows in the tables.", "table", rows);
        let reaped = self.reaped.iter().map(|(bucket, keys)| (bucket.as_str(), *keys as f64));
        scrape.labelled("reaped_total", "What the reaper has deleted.", "bucket", reaped);
        let failures = [("pass", self.pass_failures as f64), ("reap", self.reap_failures as f64)];
        scrape.labelled("failures_total", "Steps that failed and were retried.", "step", failures);
    }

    fn add_mirrors(&self, scrape: &Scrape) {
        let each = |name, help, value: fn(&MirrorMetrics) -> f64| {
            let samples = self.mirrors.iter().map(|mirror| (mirror.name.as_str(), value(mirror)));
            scrape.labelled(name, help, "mirror", samples);
        };
        each("mirror_up", "Whether the last update succeeded.", |m| m.is_up.into());
        each("mirror_lag_seconds", "Age of the oldest commit it lacks.", |m| m.lag().as_secs_f64());
        each("mirror_lag_commits", "Commits it is not known to have.", |m| {
            (m.wanted - m.held) as f64
        });
        each("mirror_failures_total", "Updates that failed.", |m| m.failures as f64);
    }
}

const VALID_NAMES: &str = "the names of the metrics are valid, distinct constants";

/// The samples of one request. A metric whose name ends in `_total` is a counter, any other a gauge.
#[derive(Default)]
struct Scrape(Registry);

impl Scrape {
    fn single(&self, name: &str, help: &str, value: f64) {
        self.add(name, help, [], [([], value)]).expect(VALID_NAMES);
    }

    fn labelled<'a>(
        &self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (&'a str, f64)>,
    ) {
        let samples = samples.into_iter().map(|(text, value)| ([text], value));
        self.add(name, help, [label], samples).expect(VALID_NAMES);
    }

    fn add<'a, const LABELS: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; LABELS],
        samples: impl IntoIterator<Item = ([&'a str; LABELS], f64)>,
    ) -> prometheus::Result<()> {
        let options = Opts::new(name, help).namespace("sessionize");
        if name.ends_with("_total") {
            let counters = CounterVec::new(options, &labels)?;
            for (texts, value) in samples {
                counters.with_label_values(&texts).inc_by(value);
            }
            self.0.register(Box::new(counters))
        } else {
            let gauges = GaugeVec::new(options, &labels)?;
            for (texts, value) in samples {
                gauges.with_label_values(&texts).set(value);
            }
            self.0.register(Box::new(gauges))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_are_escaped() {
        let mut metrics = Metrics::new(Duration::ZERO);
        metrics.mirrors.push(MirrorMetrics::of("a\"b\\c\nd"));
        assert!(metrics.to_text().contains(r#"sessionize_mirror_up{mirror="a\"b\\c\nd"} 0"#));
    }
}
