//! Tells the sources that are to be read from those that only need a note.

use sessionize_core::state::StateStore;

use super::Attempt;
use crate::pipeline::source::find::discover::{Kind, Source};
use crate::pipeline::source::find::sightings::Role;
use crate::pipeline::source::identify::Identity;
use crate::pipeline::source::identify::plan::Plan;
use crate::pipeline::source::read::lines::LineConsumer;

impl<S: StateStore, C: LineConsumer> Attempt<'_, S, C> {
    /// Settles a source that has none.
    pub(super) fn has_new_lines(&mut self, source: &Source, plan: &Plan) -> bool {
        if let Kind::Flow(batch) = &source.kind
            && batch.anchor().is_some()
            && plan.identity == Identity::New
        {
            batch.branch_off();
            self.must_restart = true;
            return false;
        }
        let role = match plan.identity {
            Identity::Edited { .. } => {
                self.report.edited(&source.path);
                return false;
            }
            Identity::Begins { length: 0, .. } => Role::Empty,
            // So far it may as well become a new log.
            Identity::Begins { .. }
                if !plan.survey.opening.has_whole_line() && source.is_recent() =>
            {
                self.settle(source, Role::Empty, true);
                return false;
            }
            // So may a header alone, which a server writes at each rotation.
            Identity::Begins { .. } | Identity::Continues { has_more: false, .. }
                if plan.survey.opening.has_whole_line()
                    && !plan.survey.is_log
                    && plan.survey.foreign.is_none() =>
            {
                Role::Empty
            }
            Identity::Begins { id, length } => {
                self.report.old_copies.push(source.path.clone());
                // Should it have been cut back and now grow differently, that is an edit.
                Role::Known { source: id, reached: length.max(self.sightings.reached(source, id)) }
            }
            Identity::Continues { id, has_more } => {
                let reached = self.positions.catalog.sources()[&id].position;
                if has_more && plan.end != Some(reached) {
                    return true;
                }
                Role::Known { source: id, reached }
            }
            Identity::New => match &plan.survey.foreign {
                Some(description) => Role::Other {
                    formats_tag: self.intake.rules.formats_tag,
                    description: description.clone(),
                },
                None if !self.is_wanted(source, plan) => Role::Unrelated,
                None if plan.end == Some(0) => Role::Empty,
                None => return true,
            },
        };
        let is_pending = plan.is_pending && role != Role::Unrelated;
        self.settle(source, role, is_pending);
        false
    }

    /// A new source counts if it was given, or is the rotated form of one that was last seen empty.
    fn is_wanted(&mut self, source: &Source, plan: &Plan) -> bool {
        let (Some(given), Some(stamp)) = (&source.sibling_of, source.stamp()) else { return true };
        // The server may write on to a log that was still empty when it was renamed.
        if self.sightings.of_file(source).is_some_and(|seen| seen.role == Role::Empty) {
            return true;
        }
        let was_unrelated =
            self.sightings.of_file(source).is_some_and(|seen| seen.role == Role::Unrelated);
        let Some(seen) = self
            .sightings
            .at(given)
            .filter(|seen| stamp.modified >= seen.stamp.modified && !was_unrelated)
        else {
            return false;
        };
        if seen.role != Role::Empty && plan.survey.is_log {
            let (path, given) = (source.path.display(), given.display());
            self.report.has_waiting = true;
            self.report.warnings.push(format!(
                "{path} does not continue {given}, so it was not read; name it to count it"
            ));
        }
        seen.role == Role::Empty
    }
}
