//! The question `hits`.

use std::iter::repeat;

use arrow_array::Array;
use sessionize_model::tables::traffic;

use super::groups::{Reading, Share};
use super::join::{self, Index, SESSION_BYTES, Scattered};
use super::plan::{By, Plan, Side};
use super::sums::{HitSums, Tally};
use crate::error::Result;
use crate::period::Period;
use crate::tables::Selection;

pub(super) fn count(
    reading: &Reading<'_>,
    users: Share,
    tallies: &mut [Tally<HitSums>],
) -> Result<()> {
    let (plan, mut range) = (reading.plan, reading.period.range());
    let Some(hits) = &plan.hits else { return from_traffic(reading, tallies) };
    let index = plan.uses(Side::Sessions).then(|| sessions(reading, users)).transpose()?;
    if let Some(Index { span, .. }) = &index {
        range = range.start.max(span.start)..range.end.min(span.end);
    }
    reading.scan(hits, &range, tallies, |tally, group| {
        let mut selected = Selection::all(group);
        selected.during("timestamp", &range)?;
        selected.filter(plan.hit_clauses.iter().copied())?;
        let found = index.as_ref().map(|index| index.find(&mut selected)).transpose()?;
        let groups = match index.as_ref().zip(found).filter(|_| plan.is_by(Side::Sessions)) {
            Some((index, found)) => found.into_iter().map(|at| index.tag(at)).collect(),
            None => reading.groups_of(&mut selected, "timestamp")?,
        };
        if groups.is_empty() {
            return Ok(());
        }
        tally.make_room(reading.len());
        add(reading, &selected, &groups, &mut tally.0)
    })
}

/// Adds up one column after another, and reads only those that the question needs.
fn add(
    reading: &Reading<'_>,
    selected: &Selection<'_>,
    groups: &[u32],
    sums: &mut [HitSums],
) -> Result<()> {
    let (question, group) = (reading.plan.question, selected.group);
    let rows = || selected.iter().zip(groups.iter().map(|group| *group as usize));
    let needs_status = question.needs("errors") || question.needs("server_errors");
    let statuses = needs_status.then(|| group.coded("status")).transpose()?;
    let pageviews = question.needs("pageviews").then(|| group.coded("is_pageview")).transpose()?;
    let sizes = question.needs("bytes_sent").then(|| group.integers("bytes_sent")).transpose()?;
    let classes = statuses.as_ref().map(|column| {
        let class = |key| column.value(key).map_or(0, |status| status.as_bytes()[0] - b'0');
        (&column.keys, Vec::from_iter((0..column.len()).map(class)))
    });
    for (row, group) in rows() {
        let [hits, views, errors, server_errors, bytes] = &mut sums[group].counts.0;
        *hits += 1;
        if let Some(column) = &pageviews {
            *views += column.keys[row] as u64;
        }
        if let Some((keys, classes)) = &classes {
            let class = classes[keys[row] as usize];
            *errors += u64::from(class >= 4);
            *server_errors += u64::from(class >= 5);
        }
        if let Some(sizes) = &sizes {
            *bytes = bytes.saturating_add(sizes.value(row).unsigned_abs());
        }
    }
    if question.needs("latency_p95_ms") {
        let (latencies, mut bytes) = (group.floats("latency_ms")?, 0);
        for (row, group) in rows().filter(|(row, _)| latencies.is_valid(*row)) {
            bytes += sums[group].add_latency(latencies.value(row));
        }
        reading.group_budget.take(bytes);
    }
    Ok(())
}

/// The sessions that pass the filters and have hits in the period, with their groups.
fn sessions(reading: &Reading<'_>, users: Share) -> Result<Index> {
    let (plan, range) = (reading.plan, reading.period.range());
    let mut gathered = Vec::from_iter((0..reading.threads()).map(|_| Scattered::default()));
    let early_enough = i64::MIN..range.end;
    reading.scan(&plan.sessions, &early_enough, &mut gathered, |into, group| {
        let mut selected = Selection::all(group);
        selected.during("started_at", &early_enough)?;
        selected.within("ended_at", &(range.start..i64::MAX))?;
        selected.filter(plan.session_clauses.iter().copied())?;
        join::keep_share(&mut selected, users)?;
        let groups = match plan.is_by(Side::Sessions) {
            true => reading.groups_of(&mut selected, "started_at")?,
            false => Vec::new(),
        };
        reading.visit_budget.take(selected.rows.len() * SESSION_BYTES);
        join::gather(&selected, groups.into_iter().chain(repeat(0)), into)
    })?;
    Index::new(gathered, true)
}

/// Whether `traffic` has the counts of a question, for an output without `hits`. That takes whole windows.
pub(super) fn is_in_traffic(plan: &Plan<'_>, period: &Period) -> Result<bool> {
    let unit = match plan.by {
        By::Nothing => None,
        By::Time(unit) => Some(unit),
        By::Column(..) => return Ok(false),
    };
    if !plan.question.filters.0.is_empty() {
        return Ok(false);
    }
    let (table, range, zone) = (plan.tables.get(&traffic::SCHEMA)?, period.range(), &period.zone);
    for group in table.groups(&(i64::MIN..range.end), plan.tables.reader.options.exposure) {
        let (starts, ends) = (group.integers("window_start")?, group.integers("window_end")?);
        let mut unit_in_hand = 0..0;
        for (&start, &end) in starts.values().iter().zip(ends.values()) {
            if let Some(unit) = unit.filter(|_| !unit_in_hand.contains(&start)) {
                unit_in_hand = unit.start(start, 0, zone)..unit.start(start, 1, zone);
            }
            let cuts = |at: i64| start < at && at < end;
            if cuts(range.start)
                || cuts(range.end)
                || range.contains(&start) && cuts(unit_in_hand.end)
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

fn from_traffic(reading: &Reading<'_>, tallies: &mut [Tally<HitSums>]) -> Result<()> {
    let (table, range) = (reading.plan.tables.get(&traffic::SCHEMA)?, reading.period.range());
    reading.scan(&table, &range, tallies, |tally, group| {
        let mut selected = Selection::all(group);
        selected.during("window_start", &range)?;
        let groups = reading.groups_of(&mut selected, "window_start")?;
        tally.make_room(reading.len());
        for (at, name) in
            ["hits", "pageviews", "errors", "server_errors", "bytes_sent"].iter().enumerate()
        {
            let column = group.integers(name)?;
            for (row, group) in selected.iter().zip(&groups) {
                let sum = &mut tally.0[*group as usize].counts.0[at];
                *sum = sum.saturating_add(column.value(row).unsigned_abs());
            }
        }
        Ok(())
    })
}
