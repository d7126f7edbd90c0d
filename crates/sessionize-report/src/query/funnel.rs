//! Which hits fit a step, and how far a visit's hits take it.

use super::question::Step;
use crate::error::Result;
use crate::tables::{RowGroup, Selection};

pub(super) fn fitting<'a>(step: &Step, group: RowGroup<'a>) -> Result<Selection<'a>> {
    let mut hits = Selection::all(group);
    hits.keep_if("path", |path| step.path.matches(path))?;
    if let Some(wanted) = &step.method {
        // A line without a method is taken for a GET, as it is for a pageview.
        hits.keep_if("method", |method| method.unwrap_or("GET") == wanted)?;
    }
    hits.keep_if("status", |status| match &step.status {
        Some(wanted) => wanted.matches(status),
        None => status.is_none_or(|status| status < "400"),
    })?;
    Ok(hits)
}

/// How many of so many `steps` have a separate hit each, in time order. `hits` are in that order, and
/// `facts` gives each one's time and a bit for each step that it fits.
pub(super) fn steps_reached<T>(
    hits: &[T],
    facts: impl Fn(&T) -> (i64, u16),
    steps: usize,
) -> usize {
    let mut reached = 0;
    for tied in hits.chunk_by(|a, b| facts(a).0 == facts(b).0) {
        if let [only] = tied {
            reached += usize::from(reached < steps && facts(only).1 >> reached & 1 == 1);
            continue;
        }
        // Hits at one time may be in any order, so each step may take any that an earlier one can spare.
        let fits = Vec::from_iter(tied.iter().map(|hit| facts(hit).1));
        let mut taken_by = vec![None; fits.len()];
        while reached < steps && take(reached, &fits, &mut taken_by, &mut vec![false; fits.len()]) {
            reached += 1;
        }
    }
    reached
}

/// Finds `step` a hit, if need be by moving other steps to other hits.
fn take(step: usize, fits: &[u16], taken_by: &mut [Option<usize>], is_tried: &mut [bool]) -> bool {
    for hit in (0..fits.len()).filter(|hit| fits[*hit] >> step & 1 == 1) {
        if !std::mem::replace(&mut is_tried[hit], true)
            && taken_by[hit].is_none_or(|other| take(other, fits, taken_by, is_tried))
        {
            taken_by[hit] = Some(step);
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_takes_a_hit_of_its_own_and_ties_go_in_any_order() {
        let cases: [(&[(i64, u16)], _); _] = [
            (&[(1, 0b11)], 1),
            (&[(1, 0b10), (2, 0b01)], 1),
            (&[(1, 0b11), (1, 0b01)], 2),
            (&[(1, 0b100), (1, 0b010), (1, 0b001)], 3),
            (&[(1, 0b001), (2, 0b100), (3, 0b010)], 2),
        ];
        for (hits, reached) in cases {
            assert_eq!(steps_reached(hits, |hit| *hit, 3), reached, "{hits:?}");
        }
    }
}
