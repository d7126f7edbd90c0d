//! The questions `visits` and `funnel`. Both gather the visits, note the hits that matter beside each,
//! and then judge one visit after another.

use sessionize_core::parallel;
use twox_hash::XxHash3_64;

use super::funnel;
use super::groups::{LEFT_OUT, Reading, Share};
use super::join::{self, BUCKETS, Index, SESSION_BYTES, Scattered, Session};
use super::plan::Side;
use super::sums::{Counts, StepSums, Sums, Tally, VisitSums};
use crate::error::{Error, Result};
use crate::filter::Clause;
use crate::tables::{Selection, Table};

/// What a hit tells of its visit. The lower bits are the steps that it fits.
const IS_WANTED: u16 = 1 << 14;
const IS_UNWANTED: u16 = 1 << 15;

/// A hit that matters to its visit.
#[derive(Clone, Copy)]
struct Touch {
    visit: u32,
    time: i64,
    /// If the question groups by a column of the hits.
    group: u32,
    marks: u16,
    /// A hash of that value. It settles which of a funnel's first steps at one time gives the group.
    tie: u32,
}

pub(super) fn count(
    reading: &Reading<'_>,
    users: Share,
    tallies: &mut [Tally<VisitSums>],
) -> Result<()> {
    let plan = reading.plan;
    let add = |sums: &mut VisitSums, visit: &Session| {
        let (pageviews, is_person) = (u64::from(visit.figures >> 1), u64::from(visit.figures & 1));
        sums.merge(Counts([1, is_person, 0, pageviews, u64::from(pageviews == 1)]));
    };
    if !plan.uses(Side::Hits) && !plan.question.needs("visitors") {
        return each_visit(reading, users, false, tallies, |tally, visit| {
            tally.make_room(visit.tag as usize + 1);
            add(&mut tally.0[visit.tag as usize], &visit);
        });
    }
    judge(reading, users, tallies, |sums, own| {
        let mut seen = Vec::new();
        let mut last_user = None;
        let count_user = |seen: &mut Vec<u32>, sums: &mut [VisitSums]| {
            seen.sort_unstable();
            seen.dedup();
            seen.drain(..).for_each(|group| sums[group as usize].0[2] += 1);
        };
        for (visit, touches) in own {
            if last_user.replace(visit.user) != Some(visit.user) {
                count_user(&mut seen, sums);
            }
            let first = seen.len();
            if plan.is_by(Side::Hits) {
                let wanted =
                    touches.iter().filter(|it| it.marks & IS_WANTED != 0 && it.group != LEFT_OUT);
                for touch in wanted {
                    // Without steps, a visit's touches are in the order of their groups.
                    if seen[first..].last() != Some(&touch.group) {
                        seen.push(touch.group);
                    }
                }
            } else {
                seen.push(visit.tag);
            }
            seen[first..].iter().for_each(|group| add(&mut sums[*group as usize], visit));
        }
        count_user(&mut seen, sums);
    })
}

pub(super) fn count_steps(
    reading: &Reading<'_>,
    users: Share,
    tallies: &mut [Tally<StepSums>],
) -> Result<()> {
    let plan = reading.plan;
    judge(reading, users, tallies, |sums, own| {
        for (visit, touches) in own {
            let Some(first) = touches.iter().find(|touch| touch.marks & 1 != 0) else { continue };
            let group = if plan.is_by(Side::Hits) { first.group } else { visit.tag };
            if let Some(sums) = sums.get_mut(group as usize) {
                let reached = funnel::steps_reached(
                    touches,
                    |touch| (touch.time, touch.marks),
                    plan.question.steps.len(),
                );
                sums.0[..reached].iter_mut().for_each(|visits| *visits += 1);
            }
        }
    })
}

/// Shows `take` the visits of the period that pass the filters on sessions, tagged with their groups.
fn each_visit<W: Send>(
    reading: &Reading<'_>,
    share: Share,
    is_kept: bool,
    workers: &mut [W],
    take: impl Fn(&mut W, Session) + Sync,
) -> Result<()> {
    let (plan, range) = (reading.plan, reading.period.range());
    reading.scan(&plan.sessions, &range, workers, |worker, group| {
        let mut selected = Selection::all(group);
        selected.during("started_at", &range)?;
        selected.filter(plan.session_clauses.iter().copied())?;
        selected.within("pageviews", &(1..i64::MAX))?;
        join::keep_share(&mut selected, share)?;
        let groups = match plan.is_by(Side::Hits) {
            true => vec![0; selected.rows.len()],
            false => reading.groups_of(&mut selected, "started_at")?,
        };
        if groups.is_empty() {
            return Ok(());
        }
        let (pageviews, verdicts) = (group.integers("pageviews")?, group.coded("verdict")?);
        let is_person =
            Vec::from_iter((0..verdicts.len()).map(|key| verdicts.value(key) == Some("person")));
        let users = is_kept.then(|| group.users()).transpose()?;
        let spans = || Ok::<_, Error>((group.integers("started_at")?, group.integers("ended_at")?));
        let spans = plan.uses(Side::Hits).then(spans).transpose()?;
        reading.visit_budget.take(usize::from(is_kept) * groups.len() * SESSION_BYTES);
        for (row, tag) in selected.iter().zip(groups) {
            let (start, end) = spans
                .as_ref()
                .map_or((0, 0), |(starts, ends)| (starts.value(row), ends.value(row)));
            let pageviews = pageviews.value(row).min(i32::MAX.into()) as u32;
            let figures = 2 * pageviews + u32::from(is_person[verdicts.keys[row] as usize]);
            let user = users.as_ref().map_or(0, |users| users.at(row));
            take(worker, Session { user, start, end, tag, figures });
        }
        Ok(())
    })
}

type Judged<'a> = dyn Iterator<Item = (&'a Session, &'a [Touch])> + 'a;

/// Shows `count` each bucket's visits that pass all filters, by user, with their touches.
fn judge<S: Sums>(
    reading: &Reading<'_>,
    users: Share,
    tallies: &mut [Tally<S>],
    count: impl for<'a> Fn(&mut [S], &mut Judged<'a>) + Sync,
) -> Result<()> {
    let plan = reading.plan;
    let mut gathered = Vec::from_iter(tallies.iter().map(|_| Scattered::default()));
    each_visit(reading, users, true, &mut gathered, Scattered::push)?;
    let index = Index::new(gathered, plan.hits.is_some())?;
    let touches = match &plan.hits {
        Some(hits) => Scattered::by_bucket(touch(reading, hits, &index)?),
        None => vec![Vec::new(); BUCKETS],
    };
    if reading.is_over() {
        return Ok(());
    }
    let needs_wanted = plan.hit_clauses.iter().any(|clause| !clause.is_negated);
    parallel::map(
        tallies,
        index.buckets.iter().zip(touches).collect(),
        |tally, (bucket, pieces)| {
            let mut touches = pieces.concat();
            touches.sort_unstable_by_key(|touch| (touch.visit, touch.time, touch.tie, touch.group));
            let mut rest = &touches[..];
            let mut own = (0..).zip(&bucket.sessions).filter_map(|(number, visit)| {
                let own;
                (own, rest) =
                    rest.split_at(rest.iter().take_while(|touch| touch.visit == number).count());
                let marks = own.iter().fold(0, |all, touch| all | touch.marks);
                (marks & IS_UNWANTED == 0 && (!needs_wanted || marks & IS_WANTED != 0))
                    .then_some((visit, own))
            });
            tally.make_room(reading.len());
            count(&mut tally.0, &mut own);
            Ok::<_, Error>(())
        },
    )?;
    Ok(())
}

/// Finds the hits of the indexed visits that pass the filters with `=`, fail one with `!=`, or fit a step.
fn touch(reading: &Reading<'_>, hits: &Table, index: &Index) -> Result<Vec<Scattered<Touch>>> {
    let (plan, steps) = (reading.plan, &reading.plan.question.steps);
    let (unwanted, wanted): (Vec<&Clause>, Vec<&Clause>) =
        plan.hit_clauses.iter().partition(|it| it.is_negated);
    let mut touches = Vec::from_iter((0..reading.threads()).map(|_| Scattered::default()));
    reading.scan(hits, &index.span, &mut touches, |into, group| {
        let mut marks = vec![0; group.rows];
        if !wanted.is_empty() || plan.is_by(Side::Hits) && steps.is_empty() {
            let mut passing = Selection::all(group);
            passing.filter(wanted.iter().copied())?;
            passing.iter().for_each(|row| marks[row] |= IS_WANTED);
        }
        for clause in &unwanted {
            let mut failing = Selection::all(group);
            failing.keep_if(&clause.name, |value| !clause.holds(value))?;
            failing.iter().for_each(|row| marks[row] |= IS_UNWANTED);
        }
        for (number, step) in steps.iter().enumerate() {
            funnel::fitting(step, group)?.iter().for_each(|row| marks[row] |= 1 << number);
        }
        let mut selected = Selection::all(group);
        selected.keep(|row| marks[row] != 0);
        let found = index.find(&mut selected)?;
        let times = (!steps.is_empty() && !found.is_empty())
            .then(|| group.integers("timestamp"))
            .transpose()?;
        let mut groups = vec![LEFT_OUT; if plan.is_by(Side::Hits) { group.rows } else { 0 }];
        if plan.is_by(Side::Hits) {
            let mut grouped = Selection { group, rows: selected.rows.clone() };
            let numbers = reading.groups_of(&mut grouped, "timestamp")?;
            grouped.iter().zip(numbers).for_each(|(row, number)| groups[row] = number);
        }
        let by = plan.question.by.as_deref().filter(|_| plan.is_by(Side::Hits) && times.is_some());
        let values = by.map(|name| group.coded(name)).transpose()?;
        reading.visit_budget.take(3 * found.len() * size_of::<Touch>());
        for (row, (bucket, visit)) in selected.iter().zip(found) {
            let time = times.as_ref().map_or(0, |times| times.value(row));
            let group = groups.get(row).copied().unwrap_or(0);
            let value = values.as_ref().and_then(|values| values.at(row));
            let tie = value.map_or(0, |value| XxHash3_64::oneshot(value.as_bytes()) as u32);
            into.0[bucket as usize].push(Touch { visit, time, group, marks: marks[row], tie });
        }
        Ok(())
    })?;
    Ok(touches)
}
