//! Settles which of several keys of a line or header gives each field.

use super::dialects::{DIALECTS, Dialect};
use super::names::{Key, Rank};
use crate::role::Role;

const TIME: usize = 0;
const DATE: usize = 1;
const URL: usize = 2;
const REQUEST: usize = 3;
const METHOD: usize = 4;
const STATUS: usize = 9;
const SLOTS: usize = 18;

/// Roles that compete for one field share a slot.
fn slot(role: Role) -> Option<usize> {
    Some(match role {
        Role::Time | Role::Clock => TIME,
        Role::Date => DATE,
        Role::Url => URL,
        Role::Request | Role::MethodOfRequest => REQUEST,
        Role::Method => METHOD,
        Role::UserId => 5,
        Role::Query => 6,
        Role::Referer => 7,
        Role::Agent => 8,
        Role::Status => STATUS,
        Role::Bytes => 10,
        Role::Mobile => 11,
        Role::Latency(_) | Role::Duration | Role::Elapsed => 12,
        Role::Client => 13,
        Role::Host | Role::HostOrClient => 14,
        Role::Forwarded => 15,
        Role::Log => 16,
        Role::Logger => 17,
        Role::Hint(_) | Role::ResponseHeaders => return None,
        Role::Cookies | Role::Headers | Role::Object | Role::Unused => return None,
    })
}

/// Leaves each field to one key: the highest in rank, and of equals the last. Values play no
/// part, so the choice holds for every line with the same keys.
pub(super) fn choose(keys: &mut [Key]) -> &'static Dialect {
    let dialect = &DIALECTS[usize::from(keys.iter().map(|key| key.dialect).max().unwrap_or(0))];
    let has_client = keys.iter().any(|key| key.role == Role::Client);
    for key in keys.iter_mut() {
        key.role = match key.role {
            Role::Duration => dialect.duration,
            Role::HostOrClient if has_client && dialect.host == key.role => Role::Host,
            Role::HostOrClient => dialect.host,
            role => role,
        };
        // It may have no unit, and so must not displace one that has.
        key.rank = if key.role == Role::Elapsed && key.rank == Rank::Lesser {
            Rank::Vague
        } else {
            key.rank
        };
    }
    let mut winners: [Option<(Rank, usize)>; SLOTS] = [None; SLOTS];
    for (index, key) in keys.iter().enumerate() {
        if let Some(slot) = slot(key.role) {
            winners[slot] = winners[slot].max(Some((key.rank, index)));
        }
    }
    let rank = |slot: usize| winners[slot].map(|(rank, _)| rank);
    let has_better_url = rank(URL) > rank(REQUEST);
    let url = winners[if has_better_url { URL } else { REQUEST }];
    let is_split = rank(DATE).is_some() && rank(TIME) == Some(Rank::Vague);
    for (index, key) in keys.iter_mut().enumerate() {
        let Some(slot) = slot(key.role) else { continue };
        key.role = match key.role {
            _ if winners[slot] != Some((key.rank, index)) => Role::Unused,
            Role::Time if is_split => Role::Clock,
            Role::Date if rank(TIME).is_none() => Role::Time,
            Role::Date if !is_split => Role::Unused,
            Role::Url if !has_better_url => Role::Unused,
            Role::Request if has_better_url && rank(METHOD).is_some() => Role::Unused,
            Role::Request if has_better_url => Role::MethodOfRequest,
            Role::Query if url.is_none_or(|(rank, _)| rank > Rank::Lesser) => Role::Unused,
            Role::Log if url.is_some() && rank(STATUS).is_some() => Role::Unused,
            Role::Logger if dialect.duration != Role::Duration => Role::Unused,
            role => role,
        };
    }
    dialect
}
