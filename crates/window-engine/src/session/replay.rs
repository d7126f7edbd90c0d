//! Reports stored sessions again, for a consumer that missed some batches.

use std::ops::RangeInclusive;

use sessionize_core::codec::Decoder;
use sessionize_core::key;
use sessionize_core::state::{StateError, StateReader, StateStore};

use super::record::{Kind, Record, StoredSession};
use super::{Group, Session, SessionChange, SessionWindows};
use crate::accumulator::{decode, undecodable};
use crate::{Accumulator, Totals};

impl<A: Accumulator, T: Totals<A>> SessionWindows<A, T> {
    /// Reports the sessions and groups that batches after `revision` changed, as they are now, for
    /// the groups whose [hash](key::group_hash) is within `hashes`.
    ///
    /// What they replaced is not kept, so nothing is retracted and no group is new. Instead, drop a
    /// reported group's indexes from [`Group::sessions`] up to [`Group::most_sessions`]. Sessions
    /// that were [freed](Self::free_sealed) are left out.
    pub fn changes_since<E: From<StateError>>(
        &self,
        store: &impl StateStore,
        revision: u64,
        hashes: RangeInclusive<u64>,
        mut report: impl FnMut(SessionChange<'_, A, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut reader, mut value, mut summary) =
            (self.space.reader(store)?, A::default(), Group::default());
        reader.seek(&hashes.start().to_be_bytes())?;
        while let Some((key, stored)) = reader.entry() {
            if key::split_u64(key).map_err(undecodable)?.0 > *hashes.end() {
                break;
            }
            let (group, suffix) = key::split_group(key).map_err(undecodable)?;
            let record = Record::parse(suffix, stored).map_err(undecodable)?;
            let (mut sessions, mut index) = (Decoder::new(record.sessions), record.first_index);
            while !sessions.rest().is_empty() {
                let StoredSession { span, revision: changed, encoded } =
                    StoredSession::parse(&mut sessions).map_err(undecodable)?;
                if changed > revision {
                    decode::<E>(&mut value, encoded)?;
                    report(SessionChange::Add(Session {
                        group,
                        index,
                        span,
                        value: &value,
                        encoded,
                    }))?;
                }
                index += 1;
            }
            if let Kind::Head(encoded) = record.kind {
                decode::<E>(&mut summary, encoded)?;
                if summary.revision > revision {
                    report(SessionChange::Group {
                        group,
                        is_new: false,
                        span_before: None,
                        summary: &summary,
                    })?;
                }
            }
            reader.advance()?;
        }
        Ok(())
    }
}
