//! What every part of a page knows, and how it asks its questions.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use sessionize_model::Doubt;
use sessionize_model::tables::{sessions, traffic};

use super::catalog::{Metric, PEOPLE};
use super::view::{PERIOD, View};
use crate::error::Result;
use crate::filter::{self, Filters};
use crate::period::{DAY, Period, PeriodWords};
use crate::privacy::Exposure;
use crate::query::{self, Answer, Question, Subject};
use crate::tables::{Selection, Tables};

/// What a served page knows of the output's writer. The page is drawn again when it changes.
#[derive(Clone, Copy)]
pub(crate) struct Liveness {
    pub version: u64,
    pub is_following: bool,
    pub is_failing: bool,
    pub has_unread_files: bool,
}

impl fmt::Display for Liveness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:x}-{}{}",
            self.version,
            u8::from(self.is_failing),
            u8::from(self.has_unread_files)
        )
    }
}

pub(super) struct Page<'a> {
    pub tables: &'a Tables<'a>,
    pub view: View,
    /// Nothing for the offline report, which has no links.
    pub liveness: Option<Liveness>,
    pub period: Period,
    pub before: Option<Period>,
    /// The times of the hits, less those stamped far from the rest. Nothing if there is no hit.
    pub extent: Option<Range<i64>>,
    pub has_strays: bool,
    /// Why the page cannot lead with people.
    pub doubt: Option<&'static str>,
    /// What has been asked, by the name of the panel.
    pub answers: RefCell<BTreeMap<String, Answer>>,
}

impl<'a> Page<'a> {
    pub(super) fn new(
        tables: &'a Tables<'a>,
        view: View,
        liveness: Option<Liveness>,
    ) -> Result<Self> {
        let mut words = PeriodWords::default();
        view.pairs().for_each(|(name, value)| _ = words.take(name, value));
        Filters::parse(view.all("filter"))?;
        let period = words.resolve(&tables.zone)?;
        let before = period.shifted(-1).filter(|_| view.get("compare") != Some("off"));
        let (extent, has_strays) = extent(tables)?;
        let (doubt, answers) = (doubt(tables)?, RefCell::default());
        Ok(Self { tables, view, liveness, period, before, extent, has_strays, doubt, answers })
    }

    pub(super) fn exposure(&self) -> Exposure {
        self.tables.reader.options.exposure
    }

    /// Where a view is, if the page is served.
    pub(super) fn link(&self, view: &View) -> Option<String> {
        self.liveness.map(|_| view.href())
    }

    /// Whether figures of visits are those of people alone.
    pub(super) fn leads_with_people(&self) -> bool {
        let is_on_verdict = |text| filter::split(text).is_some_and(|it| it.0 == "verdict");
        self.doubt.is_none()
            && self.view.get("who") != Some("all")
            && !self.view.all("filter").any(is_on_verdict)
    }

    /// The words of a question for these metrics, under the view's period and filters.
    pub(super) fn words(&self, require: &[&str], metrics: &[&Metric]) -> View {
        let mut words = self
            .view
            .keeping(|name, _| PERIOD.contains(&name) || ["filter", "timezone"].contains(&name));
        for &required in require.iter().filter(|it| **it != PEOPLE || self.leads_with_people()) {
            words = words
                .adding("require", if required == PEOPLE { "verdict=person" } else { required });
        }
        let mut measures = Vec::<&str>::new();
        for measure in metrics.iter().flat_map(|metric| metric.measures) {
            measures.extend((!measures.contains(measure)).then_some(measure));
        }
        if !measures.is_empty() {
            words = words.adding("measures", &measures.join(","));
        }
        if self.before.is_some() { words.adding("compare", "true") } else { words }
    }

    pub(super) fn ask(&self, panel: &str, subject: Subject, words: &View) -> Result<Answer> {
        let answer = query::ask(self.tables, &Question::parse(subject.name(), words.pairs())?)?;
        self.answers.borrow_mut().insert(panel.into(), answer.clone());
        Ok(answer)
    }
}

fn doubt(tables: &Tables<'_>) -> Result<Option<&'static str>> {
    let sessions = tables.get(&sessions::SCHEMA)?;
    if !sessions.has("verdict") {
        return Ok(Some("an earlier release wrote these tables"));
    } else if let Some(doubt) = tables.coverage.doubt {
        return Ok(Some(doubt.reason()));
    }
    for group in sessions.groups(&(i64::MIN..i64::MAX), tables.reader.options.exposure) {
        let mut people = Selection::all(group);
        people.keep_if("verdict", |verdict| verdict == Some("person"))?;
        if !people.rows.is_empty() {
            return Ok(None);
        }
    }
    Ok(Some(Doubt::NoAssets.reason()))
}

/// Takes the middle nine tenths of the hits, and all that no long silence parts from them.
fn extent(tables: &Tables<'_>) -> Result<(Option<Range<i64>>, bool)> {
    let (table, mut windows) = (tables.get(&traffic::SCHEMA)?, Vec::new());
    for group in table.groups(&(i64::MIN..i64::MAX), tables.reader.options.exposure) {
        let (starts, ends, hits) = (
            group.integers("window_start")?,
            group.integers("window_end")?,
            group.integers("hits")?,
        );
        windows.extend(
            (0..group.rows).map(|row| (starts.value(row), ends.value(row), hits.value(row))),
        );
    }
    windows.sort_unstable();
    let mut hits = 0;
    for window in &mut windows {
        hits = window.2.saturating_add(hits);
        window.2 = hits;
    }
    if windows.is_empty() {
        return Ok((None, false));
    }
    let after =
        |count: i64| windows.partition_point(|window| window.2 <= count).min(windows.len() - 1);
    let (mut first, mut last) = (after(hits / 20), after(hits - 1 - hits / 20));
    let longest = (2 * (windows[last].1 - windows[first].0)).clamp(7 * DAY, 1000 * DAY);
    let is_joined =
        |at: usize| windows.get(at + 1).is_some_and(|next| next.0 - windows[at].1 <= longest);
    while first > 0 && is_joined(first - 1) {
        first -= 1;
    }
    while is_joined(last) {
        last += 1;
    }
    Ok((Some(windows[first].0..windows[last].1), last + 1 - first < windows.len()))
}
