//! Answers a [`Question`]. The command line, the routes and the page all ask here.

mod answer;
mod funnel;
mod groups;
mod hits;
pub(crate) mod join;
mod plan;
mod question;
mod sums;
mod visits;

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use sessionize_core::time::Timestamp;

pub use self::answer::{Answer, Figure, Row};
use self::groups::Reading;
pub(crate) use self::groups::Share;
use self::plan::{By, Plan, Side};
pub(crate) use self::plan::{check_values, names};
pub use self::question::Question;
pub(crate) use self::question::{MOST_STEPS, Subject};
use self::sums::{Sums, Tally};
use crate::error::Result;
use crate::period::{self, Period};
use crate::tables::{Reader, Tables};

/// What an answer says where it needs the table and the output has none.
pub(crate) const NEEDS_HITS: &str = "this needs the hits table, which the output does not keep";
/// Past so many shares, one value or one user is what does not fit, and more would not help.
const MOST_SHARES: u64 = 1 << 10;

type Count<S> = fn(&Reading<'_>, Share, &mut [Tally<S>]) -> Result<()>;
/// A value, and the figures of all measures or steps.
type Group = (Figure, Vec<Figure>);

impl Reader {
    /// Answers a question from the tables as they are now.
    pub fn ask(&self, question: &Question) -> Result<Answer> {
        self.with_tables(|tables| ask(tables, question))
    }
}

pub(crate) fn ask(tables: &Tables<'_>, question: &Question) -> Result<Answer> {
    let (period, plan) = (question.period.resolve(&tables.zone)?, Plan::new(question, tables)?);
    let before = period.shifted(-1).filter(|_| question.compare);
    let mut answer = Answer {
        rows: Vec::new(),
        values: 0,
        notes: notes(&plan, &period, before.as_ref()),
        period: period.clone(),
        before: before.clone(),
        by: question.by.clone(),
        measures: question.measures.clone(),
    };
    if plan.uses(Side::Hits) && plan.hits.is_none() {
        let mut is_in_traffic = question.subject == Subject::Hits;
        for period in before.iter().chain([&period]) {
            is_in_traffic = is_in_traffic && hits::is_in_traffic(&plan, period)?;
        }
        if !is_in_traffic {
            answer.notes.push(format!("{NEEDS_HITS}; sessionize run --hits starts one"));
            return Ok(answer);
        } else if question.needs("latency_p95_ms") {
            answer.notes.push(format!("latency is left out: {NEEDS_HITS}"));
        }
    }
    let mut groups;
    (groups, answer.values) = rank(&plan, &period, None)?;
    if question.subject == Subject::Funnel {
        groups.sort_by(|a, b| a.0.order(&b.0));
    }
    let earlier =
        before.map(|before| same_groups_in(&plan, &period, &before, &groups)).transpose()?;
    for (at, (value, figures)) in groups.into_iter().enumerate() {
        let mut before = earlier.as_ref().map(|earlier| named(&plan, &earlier[at]).into_iter());
        answer.rows.extend(named(&plan, &figures).into_iter().map(|figures| Row {
            value: value.clone(),
            figures,
            before: before.as_mut().and_then(Iterator::next),
        }));
    }
    Ok(answer)
}

/// The figures of a group's rows, of which a funnel has one for each step.
fn named(plan: &Plan<'_>, figures: &[Figure]) -> Vec<Vec<(&'static str, Figure)>> {
    let (question, all) = (plan.question, plan.question.subject.measures());
    if question.subject != Subject::Funnel {
        let figure = |name: &'static str| match all.iter().position(|it| *it == name) {
            Some(at) if name != "person_visits" || plan.sessions.has("verdict") => {
                (name, figures[at].clone())
            }
            _ => (name, Figure::Null),
        };
        return vec![question.measures.iter().copied().map(figure).collect()];
    }
    let first = figures[0].as_f64().filter(|visits| *visits > 0.0);
    let rows = (1..).zip(&question.steps).zip(figures).map(|((number, step), visits)| {
        let share = first
            .zip(visits.as_f64())
            .map_or(Figure::Null, |(first, now)| Figure::Real(now / first));
        let figures =
            [Figure::Count(number), Figure::Text(step.name.clone()), visits.clone(), share];
        all.iter().copied().zip(figures).collect()
    });
    rows.collect()
}

/// The figures that each of `groups` has in the period `before`. A unit of time stands for the one in the
/// same place there.
fn same_groups_in(
    plan: &Plan<'_>,
    period: &Period,
    before: &Period,
    groups: &[Group],
) -> Result<Vec<Vec<Figure>>> {
    let zone = &period.zone;
    let counterpart =
        |value: &Figure| match (&plan.by, value.to_text(), period.since.zip(before.since)) {
            (By::Time(unit), Some(text), Some((since, earlier))) => {
                let start = period::parse_time(&text, zone).ok()?;
                let steps = unit.steps(unit.start(since, 0, zone), start);
                Some(unit.value(unit.start(earlier, steps, zone), zone))
            }
            (_, text, _) => text,
        };
    let wanted = Vec::from_iter(groups.iter().map(|(value, _)| counterpart(value)));
    let (found, _) = rank(plan, before, Some(&wanted.iter().cloned().collect()))?;
    let found = HashMap::<_, _>::from_iter(
        found.into_iter().map(|(value, figures)| (value.to_text(), figures)),
    );
    let nothing = |at: usize| {
        if at == 5 && plan.question.subject == Subject::Hits {
            Figure::Null
        } else {
            Figure::Count(0)
        }
    };
    let figures =
        |value| found.get(value).cloned().unwrap_or_else(|| (0..MOST_STEPS).map(nothing).collect());
    Ok(wanted.iter().map(figures).collect())
}

/// The first groups by rank, or `only` those given, and how many there are.
fn rank(
    plan: &Plan<'_>,
    period: &Period,
    only: Option<&HashSet<Option<String>>>,
) -> Result<(Vec<Group>, u64)> {
    let measures = plan.question.subject.measures().len();
    match plan.question.subject {
        Subject::Visits => read_in_shares(plan, period, only, measures, visits::count),
        Subject::Hits => read_in_shares(plan, period, only, measures, hits::count),
        Subject::Funnel => {
            read_in_shares(plan, period, only, plan.question.steps.len(), visits::count_steps)
        }
    }
}

/// Reads the tables once if that fits in memory, and else for each of as many shares as it takes.
fn read_in_shares<S: Sums>(
    plan: &Plan<'_>,
    period: &Period,
    only: Option<&HashSet<Option<String>>>,
    figures: usize,
    count: Count<S>,
) -> Result<(Vec<Group>, u64)> {
    let options = plan.tables.reader.options;
    let seed = std::hash::RandomState::new().hash_one(());
    let mut shares = [1, 1];
    'again: loop {
        let [value_shares, user_shares] = shares;
        let (mut best, mut values) = (Vec::new(), 0);
        for number in 0..value_shares {
            let budget =
                |shares| if shares < MOST_SHARES { options.memory / 3 } else { usize::MAX / 2 };
            let share = (Share { number, of: value_shares }, seed);
            let budgets = [value_shares, user_shares].map(budget);
            let reading = Reading::new(plan, period, share, only, budgets, size_of::<S>());
            let mut tallies = Vec::from_iter((0..options.threads).map(|_| Tally::default()));
            for number in 0..user_shares {
                reading.visit_budget.free_all();
                count(&reading, Share { number, of: user_shares }, &mut tallies)?;
                if reading.is_over() {
                    shares[usize::from(!reading.group_budget.is_over())] *= 3;
                    continue 'again;
                }
            }
            let sums = Tally::merged(tallies, reading.len().max(1));
            if matches!(plan.by, By::Nothing) {
                return Ok((
                    vec![(Figure::Null, (0..figures).map(|at| sums[0].figure(at)).collect())],
                    1,
                ));
            }
            values += keep_best(&reading, &sums, only.is_some(), figures, &mut best);
        }
        return Ok((best, values));
    }
}

/// Adds a reading's groups to the `best` so far, and returns how many it has.
fn keep_best<S: Sums>(
    reading: &Reading<'_>,
    sums: &[S],
    takes_all: bool,
    figures: usize,
    best: &mut Vec<Group>,
) -> u64 {
    let (plan, question) = (reading.plan, reading.plan.question);
    let (limit, least) =
        if takes_all { (usize::MAX, 1) } else { (question.limit, question.least.max(1)) };
    let is_listed = |sums: &S| sums.figure(0).order(&Figure::Count(least)).is_ge();
    // Most groups cannot be among the first, and need neither their value nor their other figures.
    let key = |sums: &S| {
        is_listed(sums).then(|| question.sort.map_or(Figure::Null, |at| sums.figure(at)))
    };
    let keys = Vec::from_iter(sums.iter().map(key));
    let mut listed = Vec::from_iter(keys.iter().flatten());
    let count = listed.len();
    let floor = (count > limit).then(|| *listed.select_nth_unstable_by(limit, |a, b| b.order(a)).1);
    let order =
        |a: &(Figure, Figure), b: &(Figure, Figure)| b.1.order(&a.1).then_with(|| a.0.order(&b.0));
    let mut candidates = Vec::new();
    reading.each_group(|group, value| {
        if let Some(key) =
            keys[group].as_ref().filter(|key| floor.is_none_or(|floor| key.order(floor).is_ge()))
        {
            candidates.push(((plan.typed(value), key.clone()), group));
        }
    });
    candidates.sort_unstable_by(|a, b| order(&a.0, &b.0));
    let whole = |((value, _), group): ((Figure, Figure), usize)| {
        (value, (0..figures).map(|at| sums[group].figure(at)).collect())
    };
    best.extend(candidates.into_iter().take(limit).map(whole));
    let by_measure = |a: &Group, b: &Group| question.sort.map(|at| b.1[at].order(&a.1[at]));
    best.sort_by(|a, b| {
        by_measure(a, b).unwrap_or(std::cmp::Ordering::Equal).then_with(|| a.0.order(&b.0))
    });
    best.truncate(limit);
    count as u64
}

/// Says where the question reaches beyond what the tables have.
fn notes(plan: &Plan<'_>, period: &Period, before: Option<&Period>) -> Vec<String> {
    let (coverage, mut notes) = (&plan.tables.coverage, Vec::new());
    let time = |at: Timestamp| period::word_for(at.micros() / 1_000_000 * 1_000_000, &period.zone);
    notes.extend(plan.missing_columns().map(|name| {
        format!("{name} is null, as an earlier release wrote these tables; the next run adds it")
    }));
    if plan.question.compare && before.is_none() {
        notes.push("there is nothing to compare with, as the period has no start".into());
    }
    let earliest = before.unwrap_or(period).since;
    let which = |at: Timestamp| {
        if period.range().start < at.micros() { "the period" } else { "the period before" }
    };
    if let Some(from) =
        coverage.kept_from.filter(|from| earliest.is_none_or(|at| at < from.micros()))
    {
        notes.push(format!(
            "{} reaches back past {}, before which rows were deleted",
            which(from),
            time(from)
        ));
    } else if let Some(span) =
        coverage.span.filter(|span| earliest.is_some_and(|at| at < span.start().micros()))
    {
        notes.push(format!(
            "{} starts before the first hit, at {}",
            which(span.start()),
            time(span.start())
        ));
    }
    // A period such as the last two hours ends now, but for the time that a run may lag.
    let since_words = plan.question.period.since.as_deref();
    let is_recent = since_words.is_some_and(|words| humantime::parse_duration(words).is_ok());
    let lately = is_recent.then(|| period::now() - 15 * period::MINUTE);
    let end = period.until.or(lately.max(period.since));
    if let Some(span) =
        coverage.span.filter(|span| end.is_some_and(|at| at - 1 > span.end().micros()))
    {
        notes.push(format!("the period ends after the last hit, at {}", time(span.end())));
    }
    if let Some(since) = coverage.hits_since.filter(|_| plan.hits.is_some()) {
        notes.push(format!("the hits table lacks the lines that were read before {}", time(since)));
    }
    notes
}
