//! Binds a question's names to the tables' columns.

use std::sync::Arc;

use arrow_schema::DataType;
use sessionize_model::tables::{TableSchema, hits, sessions};

use super::answer::Figure;
use super::question::{Question, Subject};
use crate::error::{Result, bad, unknown};
use crate::filter::{Clause, Pattern};
use crate::period::Unit;
use crate::privacy::Exposure;
use crate::tables::{Table, Tables};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Sessions,
    Hits,
}

/// What rows are grouped by.
pub(super) enum By<'a> {
    Nothing,
    /// A unit of the time in the question's own table.
    Time(Unit),
    Column(Side, &'a str, DataType),
}

pub(super) struct Plan<'a> {
    pub question: &'a Question,
    pub tables: &'a Tables<'a>,
    pub sessions: Arc<Table>,
    /// Nothing if the question needs none, or the output has none.
    pub hits: Option<Arc<Table>>,
    pub by: By<'a>,
    pub session_clauses: Vec<&'a Clause>,
    pub hit_clauses: Vec<&'a Clause>,
}

/// The names that a question may filter by, those of `sessions` first.
pub(crate) fn names(exposure: Exposure) -> Vec<&'static str> {
    let mut names = Vec::new();
    for name in sessions::SCHEMA.columns().chain(hits::SCHEMA.columns()).map(|column| column.name())
    {
        if exposure.allows(name) && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

impl Side {
    fn schema(self) -> &'static TableSchema {
        if self == Self::Sessions { &sessions::SCHEMA } else { &hits::SCHEMA }
    }
}

impl<'a> Plan<'a> {
    pub(super) fn new(question: &'a Question, tables: &'a Tables<'a>) -> Result<Self> {
        let exposure = tables.reader.options.exposure;
        let sides = match question.subject {
            Subject::Hits => [Side::Hits, Side::Sessions],
            _ => [Side::Sessions, Side::Hits],
        };
        let find = |name: &str, others: &[(&'static str, Unit)]| {
            let typed = |side: Side| {
                Some((side, side.schema().arrow().field_with_name(name).ok()?.data_type().clone()))
            };
            match sides.into_iter().find_map(typed) {
                Some(found) if exposure.allows(name) => Ok(found),
                Some(_) => bad(format!("{name} is hidden, as it may tell who someone is")),
                None => unknown(
                    "column",
                    name,
                    names(exposure).into_iter().chain(others.iter().map(|it| it.0)),
                ),
            }
        };
        let by = match question.by.as_deref() {
            None => By::Nothing,
            Some(name) if let Some(unit) = Unit::named(name) => By::Time(unit),
            Some(name) => {
                find(name, &Unit::ALL).map(|(side, kind)| By::Column(side, name, kind))?
            }
        };
        let (mut session_clauses, mut hit_clauses) = (Vec::new(), Vec::new());
        for clause in &question.filters.0 {
            let (side, kind) = find(&clause.name, &[])?;
            check_values(clause, &kind, exposure)?;
            if side == Side::Sessions { &mut session_clauses } else { &mut hit_clauses }
                .push(clause);
        }
        let sessions = tables.get(&sessions::SCHEMA)?;
        let mut plan =
            Self { question, tables, sessions, hits: None, by, session_clauses, hit_clauses };
        if plan.uses(Side::Hits) {
            plan.hits = tables.get_if_there(&hits::SCHEMA)?;
        }
        Ok(plan)
    }

    pub(super) fn uses(&self, side: Side) -> bool {
        let (clauses, own) = match side {
            Side::Sessions => (&self.session_clauses, Subject::Visits),
            Side::Hits => (&self.hit_clauses, Subject::Hits),
        };
        [own, Subject::Funnel].contains(&self.question.subject)
            || !clauses.is_empty()
            || self.is_by(side)
    }

    pub(super) fn is_by(&self, side: Side) -> bool {
        matches!(self.by, By::Column(own, ..) if own == side)
    }

    /// The columns of `sessions` that the question names and the files lack.
    pub(super) fn missing_columns(&self) -> impl Iterator<Item = &str> {
        let by = self.question.by.as_deref().filter(|_| self.is_by(Side::Sessions));
        let names = self.session_clauses.iter().map(|clause| &*clause.name).chain(by);
        names.filter(|name| !self.sessions.has(name))
    }

    /// The value of a row, in the type of its column.
    pub(super) fn typed(&self, value: Option<&str>) -> Figure {
        let Some(text) = value else { return Figure::Null };
        let typed = match &self.by {
            By::Column(_, _, DataType::Int64) => text.parse().ok().map(Figure::Count),
            By::Column(_, _, DataType::Float64) => text.parse().ok().map(Figure::Real),
            By::Column(_, _, DataType::Boolean) => text.parse().ok().map(Figure::Flag),
            _ => None,
        };
        typed.unwrap_or_else(|| Figure::Text(text.into()))
    }
}

/// Refuses a value that no row could have, which would otherwise give zeros in silence.
pub(crate) fn check_values(clause: &Clause, kind: &DataType, exposure: Exposure) -> Result<()> {
    let name = &clause.name;
    let mut columns = sessions::SCHEMA.columns().chain(hits::SCHEMA.columns());
    let words = columns.find(|it| it.name() == name).map_or(&[][..], |it| it.words());
    for pattern in &clause.patterns {
        let whole = match pattern {
            Pattern::Text(pieces) if pieces.len() == 1 => &*pieces[0],
            Pattern::Network(network) if exposure == Exposure::Masked => {
                let is_masked =
                    network.prefix_len() <= if network.addr().is_ipv4() { 24 } else { 48 };
                if is_masked { continue } else { "0.0.0.0" }
            }
            _ => continue,
        };
        let wanted = match kind {
            _ if !words.is_empty() && !words.contains(&whole) => {
                &format!("one of {}", words.join(", ").trim_start_matches(", "))
            }
            DataType::Boolean if whole.parse::<bool>().is_err() => "true or false",
            DataType::Int64 if whole.parse::<u64>().is_err() => "a whole number, or one with a *",
            _ if name == "client_ip"
                && exposure == Exposure::Masked
                && whole.parse::<std::net::IpAddr>().is_ok() =>
            {
                "a /24, a /48 or a wider network, as addresses are masked"
            }
            _ => continue,
        };
        return bad(format!("{name} takes {wanted}"));
    }
    Ok(())
}
