//! Says a thing when it starts and when it ends, not on every pass.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Error;

use crate::advice::explain;
use crate::console;

/// How soon a warning may be said again.
const REPEAT_AFTER: Duration = Duration::from_secs(3600);

/// Something that is retried until it works.
#[derive(Default)]
pub(super) struct Outage {
    said: Option<(String, Instant)>,
}

impl Outage {
    /// Another cause is said too, but causes that keep changing only once a minute.
    pub(super) fn failed(&mut self, error: &Error) {
        let cause = error.root_cause().to_string();
        let is_news =
            |(said, at): &(String, Instant)| *said != cause && at.elapsed().as_secs() >= 60;
        if self.said.as_ref().is_none_or(is_news) {
            console::warn(format_args!("{} (retrying)", explain(error)));
            self.said = Some((cause, Instant::now()));
        }
    }

    pub(super) fn ended(&mut self, news: impl std::fmt::Display) {
        if self.said.take().is_some() {
            console::note(news);
        }
    }
}

/// What passes report of the sources.
#[derive(Default)]
pub(super) struct Notices {
    failures: BTreeSet<String>,
    warned: HashMap<String, Instant>,
}

impl Notices {
    pub(super) fn update(&mut self, failures: &[Error], warnings: &[String]) {
        let failures = BTreeSet::from_iter(failures.iter().map(explain));
        for over in self.failures.difference(&failures) {
            let problem = over.rsplit_once("; ").map_or(over.as_str(), |(problem, _)| problem);
            console::note(format_args!("no longer a problem: {problem}"));
        }
        let started = failures.difference(&self.failures);
        let mut news = Vec::from_iter(started.map(|failure| format!("{failure} (retrying)")));
        self.failures = failures;

        self.warned.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        for warning in warnings {
            self.warned.entry(topic(warning)).or_insert_with(|| {
                news.push(warning.clone());
                Instant::now()
            });
        }
        console::warn_of_some(&news);
    }
}

/// A warning that opens with a count has other figures on every pass.
fn topic(warning: &str) -> String {
    match warning.split_once(' ') {
        Some((count, _)) if count.chars().all(|c| c.is_ascii_digit() || c == ',') => {
            warning.rsplit(';').next().unwrap_or(warning).to_owned()
        }
        _ => warning.to_owned(),
    }
}
