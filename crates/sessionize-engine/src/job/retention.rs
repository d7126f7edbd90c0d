//! The setting `keep`: which lines are too old, when rows are due, and what needs force.

use sessionize_core::time::Timestamp;

use super::open::Job;
use crate::error::{Error, Result};
use crate::settings::{Settings, values};
use crate::state::Head;
use crate::tables::{self, Purge, REJECTS, SESSIONS};

const HOUR: i64 = 3_600_000_000;
/// The floor trails the cut-off by the gap, so that no line can join a deleted session, but by no more.
const MOST_TRAIL: i64 = 6 * HOUR;
/// Deleting writes the state anew, so rows gather this long. A daily run always finds them due.
pub(super) const GATHERING: i64 = 12 * HOUR;

/// What `settings` would keep by the clock.
pub(super) fn cutoff_now(settings: &Settings) -> Option<i64> {
    Some(jiff::Timestamp::now().as_microsecond().saturating_sub(settings.keep_micros()?))
}

/// The start of a window, so that each is wholly before it or after.
pub(super) fn floor_under(cutoff: i64, settings: &Settings) -> i64 {
    let trailing = cutoff.saturating_sub(settings.gap().micros().min(MOST_TRAIL)).max(0);
    settings.window().window_of(Timestamp::from_micros(trailing)).start().micros()
}

impl Job {
    /// Refuses settings that delete rows, unless the job is forced. Each pass starts with this.
    pub fn check_deletions(&self) -> Result<()> {
        self.check_deletions_under(&self.settings)
    }

    pub(super) fn check_deletions_under(&self, settings: &Settings) -> Result<()> {
        let (head, next) = (&self.state.head, self.state.next(settings));
        let refuse = |cause: String, rows: &mut dyn Iterator<Item = (&'static str, u64)>| {
            match Vec::from_iter(rows.filter(|it| it.1 > 0)) {
                rows if rows.is_empty() => Ok(()),
                rows => Err(Error::WouldDelete { cause, rows }),
            }
        };
        if self.forced_at.is_none() {
            let lost = tables::tables_of(head).filter(|table| !table.is_on(&next));
            refuse(
                "turning the table off".into(),
                &mut lost.map(|it| (it.name(), head.table(it.name()).rows.unsigned_abs())),
            )?;
        }
        let Some((keep, cutoff)) =
            settings.keep_micros().zip(cutoff_now(settings)).filter(|_| head.revision > 0)
        else {
            return Ok(());
        };
        let span = values::show_duration(std::time::Duration::from_micros(keep.unsigned_abs()));
        let is_shorter = head.settings.keep_micros().is_none_or(|before| keep < before);
        // Force covers the clock as it stood then, and not one that jumps later.
        let accepted =
            head.privacy.cutoff.max(self.forced_at.map(|time| time.saturating_sub(keep)));
        let cause = match accepted {
            _ if is_shorter && self.forced_at.is_none() => format!("keeping {span}"),
            Some(accepted) if cutoff.saturating_sub(keep) > accepted => {
                format!(
                    "the clock says {:.0}, over {span} after the last commit; if it is right, that",
                    jiff::Timestamp::now()
                )
            }
            _ => return Ok(()),
        };
        refuse(
            cause,
            &mut self.losses(&self.expiring_to(cutoff, settings), self.tables())?.rows.into_iter(),
        )
    }

    /// Moves the cut-off for the lines that are read next. The next commit saves it.
    pub(super) fn move_cutoff(&mut self) {
        let head = &mut self.state.head;
        head.privacy.cutoff = head.privacy.cutoff.max(cutoff_now(&self.settings));
        if head.revision == 0 {
            head.privacy.floor =
                head.privacy.cutoff.map(|cutoff| floor_under(cutoff, &self.settings));
        }
    }

    /// The floor to which rows are due, if that is at least `step` above the last.
    pub(super) fn due_floor(head: &Head, step: i64) -> Option<i64> {
        let cutoff = cutoff_now(&head.settings).filter(|_| head.revision > 0)?;
        let floor = floor_under(cutoff, &head.settings);
        head.privacy.floor.is_none_or(|last| floor >= last + step).then_some(floor)
    }

    /// The next revision, which deletes what is too old for `cutoff`.
    fn expiring_to(&self, cutoff: i64, settings: &Settings) -> Head {
        let mut next = self.state.next(settings);
        next.privacy.cutoff = next.privacy.cutoff.max(Some(cutoff));
        next.privacy.floor = next.privacy.floor.max(Some(floor_under(cutoff, settings)));
        next.privacy.expired_at = Some(next.revision);
        next
    }

    /// Deletes the rows from before `floor`, which is [due](Self::due_floor).
    pub(super) fn expire(&mut self, floor: i64) -> Result<()> {
        let head = &self.state.head;
        let mut next =
            self.expiring_to(cutoff_now(&head.settings).unwrap_or(floor), &head.settings);
        next.privacy.floor = head.privacy.floor.max(Some(floor));
        let floor = next.privacy.floor().unwrap_or_default();
        let has_old_rejects = tables::has_rejects_read_before(&self.state.store, floor)?;
        if !has_old_rejects && head.span().is_none_or(|hits| hits.start() >= floor) {
            let mut head = head.clone();
            (head.privacy.cutoff, head.privacy.floor) = (next.privacy.cutoff, next.privacy.floor);
            return self.state.commit(head);
        }
        if has_old_rejects {
            next.table_mut(REJECTS.name()).purged_at = next.revision;
        }
        let losses = self.losses(&next, [SESSIONS].into_iter())?;
        let purge = Purge::new(floor, next.privacy.erased_after(Some(head.revision)));
        self.purge(next, purge, &losses)
    }
}
