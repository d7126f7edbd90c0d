//! Decides whether a planned source is read, skipped or refused.

use access_log::Header;
use sessionize_core::state::StateStore;
use tracing::{debug, field};

use super::Attempt;
use crate::advance::Context;
use crate::error::{Error, SourceError, Warning};
use crate::identify::{Identity, Plan};
use crate::lines::LineConsumer;
use crate::rotation;
use crate::source::{Kind, Origin, Source};
use crate::stat_cache::{CachedStat, Role};

impl<S: StateStore, C: LineConsumer<Error: From<Error>>> Attempt<'_, S, C> {
    /// Tells whether `source` has lines to read. If it has none, this notes what it is instead.
    pub(super) fn has_new_lines(&mut self, source: &Source, plan: &mut Plan) -> bool {
        let Context { options, overruled, stat_cache, .. } = *self.context;
        if let Kind::LivePipe(batch) = &source.kind
            && batch.checkpoint().is_some()
            && plan.identity == Identity::New
        {
            debug!(path = ?source.path, "another source has continued this pipe, whose rest is new");
            batch.branch_off();
            self.must_restart = true;
            return false;
        }
        let is_hashed = |id| options.comparable_from.is_some_and(|least| id >= least);
        // A file that has shrunk where it lay may have been changed in the bytes that no hash can tell.
        if let Identity::Begins { id, length, checked } = plan.identity
            && checked < length
            && length < stat_cache.reached(source, id)
            && is_hashed(id)
        {
            plan.identity = Identity::Edited { id, checked };
        }
        let is_comparable = |id| {
            is_hashed(id)
                && !overruled.contains_key(&source.path)
                && !matches!(source.kind, Kind::LivePipe(_))
        };
        let Plan { probe, known, .. } = &*plan;
        let (role, reason) = match plan.identity {
            Identity::Edited { id, .. } if is_comparable(id) => return true,
            Identity::Edited { .. } => return self.refuse_as_edited(source),
            Identity::New
                if overruled.get(&source.path).is_some_and(|doubt| !doubt.starts_alike) =>
            {
                return self.refuse_as_edited(source);
            }
            Identity::Begins { length: 0, .. } => (Role::Empty, "is empty"),
            // Part of a first line may as well become a new log.
            Identity::Begins { .. } if !probe.opening.has_whole_line() && source.is_recent() => {
                plan.is_pending = true;
                (Role::Empty, "has no whole first line yet")
            }
            // So may a header alone, which a server writes at each rotation.
            Identity::Begins { .. } | Identity::Continues { has_more: false, .. }
                if probe.opening.has_whole_line() && !probe.is_log && probe.not_a_log.is_none() =>
            {
                (Role::Empty, "has only a header yet")
            }
            Identity::Begins { id, length, checked } if checked < length && is_comparable(id) => {
                return true;
            }
            Identity::Begins { id, length, .. } => {
                self.summary.old_copies.push(source.path.clone());
                plan.is_pending = false;
                // Should it have been cut back and now grow differently, that is an edit.
                let reached = length.max(stat_cache.reached(source, id));
                (Role::Known { source: id, reached }, "is an old copy")
            }
            Identity::Continues { has_more: true, .. } if plan.end != Some(known.position) => {
                return self.has_date_order(source, plan);
            }
            Identity::Continues { id, .. } => {
                (Role::Known { source: id, reached: known.position }, "has no new line")
            }
            Identity::New => match &probe.not_a_log {
                Some(found) => {
                    self.warn_of_no_log(source, found.describe(source.origin == Origin::Named));
                    let reason = found.reason.clone();
                    (Role::Other { formats_tag: options.formats_tag, reason }, "is no access log")
                }
                None if !self.is_wanted(source, plan) => {
                    (Role::Unrelated, "continues no known source")
                }
                // Comments alone make no log, and a known source's first line is saved.
                None if plan.end == Some(0)
                    || source.origin != Origin::Named
                        && !probe.is_log
                        && plan.header == Header::default() =>
                {
                    (Role::Empty, "has no line to count yet")
                }
                None => return self.has_date_order(source, plan),
            },
        };
        let known_as = role.source_id().map(|_| field::debug(plan.known.last_path()));
        let sibling_of = source.sibling_of().map(field::debug);
        debug!(path = ?source.path, sibling_of, known_as, plan.is_pending, "skipping a source that {reason}");
        let whole =
            matches!(plan.identity, Identity::Continues { .. }).then(|| role.source_id()).flatten();
        self.settle_opened(source, plan, role, whole.map(|id| (id, plan.known.position)));
        false
    }

    fn refuse_as_edited(&mut self, source: &Source) -> bool {
        let error = SourceError::Edited { path: source.path.clone() };
        self.refuse(source, error, "lines of it were changed after they were counted");
        false
    }

    /// Refuses a source unless its dates can be read. A live pipe cannot wait, so its lines are rejects.
    fn has_date_order(&mut self, source: &Source, plan: &Plan) -> bool {
        let is_open = plan.is_date_order_open && !matches!(source.kind, Kind::LivePipe(_));
        if is_open {
            let error = SourceError::DateOrder { path: source.path.clone() };
            self.refuse(source, error, "no line tells the order of day and month");
        }
        !is_open
    }

    /// Whether a source counts even if it continues no known one: it was given, or it is a rotation that
    /// was written since its named file was last read.
    pub(super) fn is_covered(&self, source: &Source) -> bool {
        let stat_cache = self.context.stat_cache;
        let (Some(anchor), Some(stat)) = (source.sibling_of(), source.stat()) else { return true };
        // The server may write on to a log that was still empty when it was renamed.
        let own_role = stat_cache.of_file(source).map(|cached| &cached.role);
        let is_since = |before: &&CachedStat| {
            stat.modified >= before.stat.modified && own_role != Some(&Role::Unrelated)
        };
        let is_rotation = |before: &CachedStat| {
            matches!(source.origin, Origin::Sibling(_))
                && (before.role == Role::Empty
                    || self.replaced.contains(anchor)
                        && rotation::is_rotated_name(&source.path, anchor))
        };
        own_role == Some(&Role::Empty)
            || stat_cache.at(anchor).filter(is_since).is_some_and(is_rotation)
    }

    /// Like [`is_covered`](Self::is_covered), and warns of a sibling that may be missed.
    fn is_wanted(&mut self, source: &Source, plan: &Plan) -> bool {
        let stat_cache = self.context.stat_cache;
        let is_covered = self.is_covered(source);
        if let (false, true, Origin::Sibling(anchor), Some(stat)) =
            (is_covered, plan.probe.is_log, &source.origin, source.stat())
            && stat_cache.at(anchor).is_some_and(|before| stat.modified >= before.stat.modified)
            && stat_cache.of_file(source).is_none_or(|cached| cached.role != Role::Unrelated)
        {
            self.summary.has_waiting = true;
            let (path, named) = (source.path.clone(), anchor.clone());
            self.summary.warnings.push(Warning::UnrelatedSibling { path, named });
        }
        is_covered
    }
}
