//! A question, read from the words that the command line and the routes share.

use crate::error::{Result, bad, unknown};
use crate::filter::{Filters, Pattern};
use crate::period::PeriodWords;

const DEFAULT_LIMIT: usize = 25;
pub(crate) const MOST_STEPS: usize = 12;

const PARAMETERS: &str =
    "by filter require step since until period timezone compare sort limit search least measures";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    Visits,
    Hits,
    Funnel,
}

impl Subject {
    const ALL: [Self; 3] = [Self::Visits, Self::Hits, Self::Funnel];

    pub(crate) fn name(self) -> &'static str {
        ["visits", "hits", "funnel"][self as usize]
    }

    /// What a row has. The first ranks the rows.
    pub(crate) fn measures(self) -> &'static [&'static str] {
        match self {
            Self::Visits => &["visits", "person_visits", "visitors", "pageviews", "bounces"],
            Self::Hits => {
                &["hits", "pageviews", "errors", "server_errors", "bytes_sent", "latency_p95_ms"]
            }
            Self::Funnel => &["step", "name", "visits", "share"],
        }
    }
}

/// What to count, of which rows, and grouped how.
#[derive(Clone, Debug)]
pub struct Question {
    pub(crate) subject: Subject,
    pub(crate) by: Option<String>,
    pub(crate) filters: Filters,
    pub(super) steps: Vec<Step>,
    pub(crate) period: PeriodWords,
    pub(crate) compare: bool,
    /// The place of a measure, or nothing for the value.
    pub(crate) sort: Option<usize>,
    pub(crate) limit: usize,
    /// In lower case.
    pub(super) search: String,
    /// Rows with less of the first measure are left out.
    pub(super) least: u64,
    pub(crate) measures: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub name: String,
    pub method: Option<String>,
    pub path: Pattern,
    pub status: Option<Pattern>,
}

impl Question {
    /// Reads `visits`, `hits` or `funnel`, and its parameters: `by`, `filter`, `step`, `since`, `until`,
    /// `period`, `timezone`, `compare`, `sort`, `limit`, `search`, `least`, `measures` and `require`.
    /// `docs/questions.md` in the repository describes them.
    pub fn parse<'a>(
        subject: &str,
        parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        let Some(subject) = Subject::ALL.into_iter().find(|it| it.name() == subject) else {
            return unknown("question", subject, Subject::ALL.map(Subject::name));
        };
        let all = subject.measures();
        let measure = |name: &str| {
            let known = || unknown("measure", name, all.iter().copied());
            all.iter().position(|it| *it == name).map_or_else(known, Ok)
        };
        let mut question = Self {
            subject,
            by: None,
            filters: Filters::default(),
            steps: Vec::new(),
            period: PeriodWords::default(),
            compare: false,
            sort: Some(0),
            limit: DEFAULT_LIMIT,
            search: String::new(),
            least: 0,
            measures: all.to_vec(),
        };
        let (mut filters, mut required) = (Vec::new(), Vec::new());
        for (name, value) in parameters {
            let count =
                || value.parse::<usize>().or_else(|_| bad(format!("{name} takes a whole number")));
            match name {
                "by" => question.by = Some(value.to_owned()).filter(|by| !by.is_empty()),
                "filter" => filters.push(value),
                "require" => required.push(value),
                "step" => question.steps.push(Step::parse(value)?),
                "compare" => question.compare = !matches!(value, "false" | "0" | "no" | "off"),
                "sort" | "measures" if subject == Subject::Funnel => {
                    return bad(format!(
                        "a funnel takes no {name}; its rows are in the order of its steps"
                    ));
                }
                "sort" => question.sort = (value != "value").then(|| measure(value)).transpose()?,
                "limit" => question.limit = count()?,
                "least" => question.least = count()? as u64,
                "search" => question.search = value.to_lowercase(),
                "measures" => {
                    let named = value.split(',').map(|name| Ok(all[measure(name)?]));
                    question.measures = named.collect::<Result<_>>()?;
                }
                _ if question.period.take(name, value) => {}
                _ => return unknown("parameter", name, PARAMETERS.split(' ')),
            }
        }
        question.filters = Filters::parse(filters)?;
        question.filters.0.extend(Filters::parse(required)?.0);
        match (subject, question.steps.len()) {
            (Subject::Funnel, 1..=MOST_STEPS) | (Subject::Visits | Subject::Hits, 0) => {
                Ok(question)
            }
            (Subject::Funnel, _) => bad(format!(
                "a funnel takes from 1 to {MOST_STEPS} steps, as in /cart or \"POST /pay 3xx\""
            )),
            _ => bad("only a funnel takes steps"),
        }
    }

    /// Whether a measure must be worked out, to show it or to rank by it.
    pub(super) fn needs(&self, measure: &str) -> bool {
        let ranks = self.sort.is_some_and(|at| self.subject.measures()[at] == measure);
        ranks || self.measures.contains(&measure)
    }
}

impl Step {
    fn parse(text: &str) -> Result<Self> {
        let is_method = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let is_status = |word: &str| {
            matches!(
                word.as_bytes(),
                [b'1'..=b'5', b'x', b'x'] | [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9']
            )
        };
        let name = text.trim();
        let (method, rest) = name.split_once(' ').filter(|(first, _)| is_method(first)).unzip();
        let rest = rest.unwrap_or(name).trim_start();
        let (path, status) = rest.rsplit_once(' ').filter(|(_, last)| is_status(last)).unzip();
        let path = path.unwrap_or(rest).trim_end();
        if !path.starts_with(['/', '*']) {
            return bad(format!(
                "{text:?} is no step; give a path, as in /cart, /shop/* or \"POST /pay 3xx\""
            ));
        }
        Ok(Self {
            name: name.into(),
            method: method.map(str::to_ascii_uppercase),
            path: Pattern::of("path", path)?,
            status: status.map(|status| Pattern::of("status", status)).transpose()?,
        })
    }
}
