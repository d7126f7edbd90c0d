//! An answer, as JSON, as CSV, and as a table for a terminal.

use std::cmp::Ordering;
use std::fmt;

use serde::Serialize;
use serde::ser::SerializeMap;

use crate::csv;
use crate::period::Period;
use crate::text::{count, escape, is_invisible};

/// One cell of an answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Figure {
    /// There is none, or it is not known.
    Null,
    /// A column's `true` or `false`.
    Flag(bool),
    /// A whole number.
    Count(u64),
    /// A latency or a share.
    Real(f64),
    /// Anything else.
    Text(String),
}

impl Figure {
    /// Its number, if it is one.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Count(count) => Some(count as f64),
            Self::Real(real) => Some(real),
            _ => None,
        }
    }

    /// Its text, unless it is null.
    pub fn to_text(&self) -> Option<String> {
        Some(match self {
            Self::Null => return None,
            Self::Flag(flag) => flag.to_string(),
            Self::Count(count) => count.to_string(),
            Self::Real(real) => real.to_string(),
            Self::Text(text) => text.clone(),
        })
    }

    /// The order of two of one kind. Null is the least.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Flag(a), Self::Flag(b)) => a.cmp(b),
            (Self::Count(a), Self::Count(b)) => a.cmp(b),
            (Self::Real(a), Self::Real(b)) => a.total_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => (*self != Self::Null).cmp(&(*other != Self::Null)),
        }
    }
}

/// The figures of one value, or the totals.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// What the rows have in the column that they are grouped by.
    pub value: Figure,
    /// Each measure's name and figure.
    pub figures: Vec<(&'static str, Figure)>,
    /// The same for the period before, if the question compares.
    pub before: Option<Vec<(&'static str, Figure)>>,
}

impl Row {
    /// The number of a measure, if the row has one.
    pub fn get(&self, measure: &str) -> Option<f64> {
        self.figures.iter().find(|(name, _)| *name == measure)?.1.as_f64()
    }

    /// The same for the period before.
    pub fn get_before(&self, measure: &str) -> Option<f64> {
        self.before.as_ref()?.iter().find(|(name, _)| *name == measure)?.1.as_f64()
    }
}

impl Serialize for Row {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        struct Members<'a>(&'a [(&'static str, Figure)]);
        impl Serialize for Members<'_> {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_map(self.0.iter().map(|(name, figure)| (name, figure)))
            }
        }
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("value", &self.value)?;
        self.figures.iter().try_for_each(|(name, figure)| map.serialize_entry(name, figure))?;
        self.before
            .iter()
            .try_for_each(|before| map.serialize_entry("before", &Members(before)))?;
        map.end()
    }
}

/// What a [`Question`](crate::Question) came to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// The first rows by their rank. Without `by`, there is one with the totals.
    pub rows: Vec<Row>,
    /// How many values there are in all.
    pub values: u64,
    /// What the figures lack, and why.
    pub notes: Vec<String>,
    pub(crate) period: Period,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) before: Option<Period>,
    #[serde(skip)]
    pub(super) by: Option<String>,
    #[serde(skip)]
    pub(super) measures: Vec<&'static str>,
}

impl Answer {
    /// The header and then each row.
    fn cells(&self, first: Option<&str>, show: impl Fn(&Figure) -> String) -> Vec<Vec<String>> {
        let is_compared = |name: &str| self.before.is_some() && !["step", "name"].contains(&name);
        let mut header = Vec::from_iter(
            first.into_iter().chain(self.measures.iter().copied()).map(String::from),
        );
        header.extend(
            self.measures.iter().filter(|it| is_compared(it)).map(|it| format!("{it}_before")),
        );
        let row = |row: &Row| {
            let before = row.before.iter().flatten().filter(|(name, _)| is_compared(name));
            let figures = row.figures.iter().chain(before).map(|(_, figure)| figure);
            first.map(|_| &row.value).into_iter().chain(figures).map(&show).collect()
        };
        [header].into_iter().chain(self.rows.iter().map(row)).collect()
    }

    /// The rows as a CSV that opens right in a spreadsheet, and in which no text is a formula.
    pub fn to_csv(&self) -> String {
        let mut writer = csv::writer();
        let show = |figure: &Figure| match figure {
            Figure::Text(text) => csv::as_text(text).into_owned(),
            other => other.to_text().unwrap_or_default(),
        };
        self.cells(Some("value"), show).iter().for_each(|row| _ = writer.write_record(row));
        let text = String::from_utf8(csv::finish(writer)).unwrap_or_default();
        if text.is_ascii() { text } else { csv::BYTE_ORDER_MARK.to_owned() + &text }
    }
}

/// A table in columns, with what a terminal would obey escaped.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WIDEST: usize = 60;
        let mut cells = self.cells(self.by.as_deref(), |figure| match figure {
            Figure::Null => "-".into(),
            Figure::Count(number) => count(*number),
            Figure::Real(real) => format!("{real:.2}"),
            other => escape(&other.to_text().unwrap_or_default(), is_invisible),
        });
        // A status or a network's number is no amount.
        for (cells, row) in cells.iter_mut().skip(1).zip(&self.rows) {
            if let Figure::Count(number) = row.value {
                cells[0] = number.to_string();
            }
        }
        let width = |at: usize| cells.iter().map(|row| row[at].chars().count()).max();
        let widths =
            Vec::from_iter((0..cells[0].len()).map(|at| width(at).unwrap_or(0).min(WIDEST)));
        let is_text = |at: usize| at == 0 && self.by.is_some() || cells[0][at] == "name";
        for (number, row) in cells.iter().enumerate() {
            f.write_str(if number > 0 { "\n" } else { "" })?;
            for (at, (cell, width)) in row.iter().zip(&widths).enumerate() {
                f.write_str(if at > 0 { "  " } else { "" })?;
                if is_text(at) {
                    write!(f, "{cell:<width$}")
                } else {
                    write!(f, "{cell:>width$}")
                }?;
            }
        }
        Ok(())
    }
}
