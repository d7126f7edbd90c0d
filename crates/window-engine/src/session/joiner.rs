//! Joins fragments and stored sessions that come ordered by start.

use std::mem;

use sessionize_core::state::{StateError, StateWriter};
use sessionize_core::time::{Gap, Span, Timestamp};

use super::pages::PageWriter;
use super::record::StoredSession;
use super::{Session, SessionChange};
use crate::accumulator::decode;
use crate::{Accumulator, Totals};

/// Grows one session at a time, and reports what became of the stored ones.
pub(super) struct Joiner<A, T, W> {
    pub gap: Gap,
    pub revision: u64,
    pub group: Vec<u8>,
    open: Option<Open>,
    /// The open session's accumulator, if it is changed.
    value: A,
    /// The same, encoded; all there is of a session that is as stored.
    encoded: Vec<u8>,
    absorbed: A,
    /// The change in the group's active time, in two's complement.
    pub active_change: u64,
    /// What the batch adds to the group's totals.
    pub totals: T,
    pub pages: PageWriter<W>,
}

#[derive(Clone, Copy)]
struct Open {
    span: Span,
    /// The stored index and revision, as long as nothing has joined the stored session.
    unchanged: Option<(u64, u64)>,
    /// Whether `encoded` is up to date.
    is_encoded: bool,
}

impl<A: Accumulator, T: Totals<A>, W: StateWriter> Joiner<A, T, W> {
    pub(super) fn new(writer: W, gap: Gap, revision: u64) -> Self {
        Self {
            gap,
            revision,
            group: Vec::new(),
            open: None,
            value: A::default(),
            encoded: Vec::new(),
            absorbed: A::default(),
            active_change: 0,
            totals: T::default(),
            pages: PageWriter::new(writer),
        }
    }

    fn bridges(&self, next: Timestamp) -> bool {
        self.open.is_some_and(|open| self.gap.bridges(open.span.end(), next))
    }

    /// Whether the stored session that comes next is neither joined nor renumbered.
    pub(super) fn can_keep(&self, index: u64, start: Timestamp) -> bool {
        !self.bridges(start) && self.pages.next_index() + u64::from(self.open.is_some()) == index
    }

    pub(super) fn take_fragment<E: From<StateError>>(
        &mut self,
        span: Span,
        fragment: &mut A,
        encoded: Option<&[u8]>,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.bridges(span.start()) {
            self.extend(span, report)?;
            self.value.merge(fragment);
        } else {
            self.close(report)?;
            mem::swap(&mut self.value, fragment);
            encoded.unwrap_or_default().clone_into(&mut self.encoded);
            self.open = Some(Open { span, unchanged: None, is_encoded: encoded.is_some() });
        }
        Ok(())
    }

    pub(super) fn take_stored<E: From<StateError>>(
        &mut self,
        index: u64,
        session: &StoredSession<'_>,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let StoredSession { span, revision, encoded } = *session;
        if self.bridges(span.start()) {
            self.extend(span, report)?;
            decode::<E>(&mut self.absorbed, encoded)?;
            self.value.merge(&self.absorbed);
            self.active_change = self.active_change.wrapping_sub(span.micros());
            self.totals.count_session(span, &self.absorbed, -1);
            let (group, value) = (&self.group[..], &self.absorbed);
            report(SessionChange::Retract(Session { group, index, span, value, encoded }))
        } else {
            self.close(report)?;
            self.encoded.clear();
            self.encoded.extend_from_slice(encoded);
            self.open = Some(Open { span, unchanged: Some((index, revision)), is_encoded: true });
            Ok(())
        }
    }

    /// Stretches the open session over `span`, first retracting it if it was still as stored.
    fn extend<E: From<StateError>>(
        &mut self,
        span: Span,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(open) = self.open else { return Ok(()) };
        self.open = Some(Open { span: open.span.cover(span), unchanged: None, is_encoded: false });
        open.unchanged.map_or(Ok(()), |(index, _)| self.retract_open(index, open.span, report))
    }

    fn retract_open<E: From<StateError>>(
        &mut self,
        index: u64,
        span: Span,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        decode::<E>(&mut self.value, &self.encoded)?;
        self.active_change = self.active_change.wrapping_sub(span.micros());
        self.totals.count_session(span, &self.value, -1);
        report(SessionChange::Retract(self.session(index, span)))
    }

    /// Writes the open session, which nothing more can join.
    pub(super) fn close<E: From<StateError>>(
        &mut self,
        report: &mut impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(Open { span, unchanged, is_encoded }) = self.open.take() else { return Ok(()) };
        let index = self.pages.next_index();
        match unchanged {
            Some((old_index, revision)) if old_index == index => {
                return Ok(self.pages.push(&StoredSession {
                    span,
                    revision,
                    encoded: &self.encoded,
                })?);
            }
            Some((old_index, _)) => self.retract_open(old_index, span, report)?,
            None if is_encoded => {}
            None => {
                self.encoded.clear();
                self.value.encode(&mut self.encoded);
            }
        }
        self.active_change = self.active_change.wrapping_add(span.micros());
        self.totals.count_session(span, &self.value, 1);
        self.pages.push(&StoredSession {
            span,
            revision: self.revision,
            encoded: &self.encoded,
        })?;
        report(SessionChange::Add(self.session(index, span)))
    }

    fn session(&self, index: u64, span: Span) -> Session<'_, A> {
        Session { group: &self.group, index, span, value: &self.value, encoded: &self.encoded }
    }
}
