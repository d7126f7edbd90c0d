//! Finds whom an order to erase is about, and has them [purged](super::purge).

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use log_source::Sources;
use serde::Serialize;
use sessionize_core::key;
use sessionize_core::time::Timestamp;
use sessionize_model::tables::PublishedRows;
use sessionize_model::tables::hits::StoredHits;

use super::open::Job;
use crate::error::{Error, Result};
use crate::fold::{self, Restatement};
use crate::state::{Erased, Scrub};
use crate::tables::{self, HITS, Purge, SESSIONS, TABLES, TOP, USERS};

/// An address with more users is likely one that an office shares.
const MOST_USERS: usize = 20;

/// Whom to erase, by their real value.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Whom<'a> {
    /// The user with this id. If hosts are split, an id without a host stands for all.
    User(&'a [u8]),
    /// The users whose id or rows hold this address.
    Client(IpAddr),
}

/// What an erasure has removed, or would.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Erasure {
    /// How many users.
    pub users: u64,
    /// How many rows of each table.
    pub rows: BTreeMap<&'static str, u64>,
    /// Where the value may still be, since it cannot be looked for there.
    pub not_searched: Vec<&'static str>,
}

type Values = BTreeSet<Vec<u8>>;

impl Job {
    /// Removes some users from every file of the output, and skips their lines up to now ever after. More
    /// than 20 need [force](Self::force). After a crash it is either not begun, or the next job finishes it.
    pub fn erase(&mut self, whom: Whom<'_>, is_dry_run: bool) -> Result<Erasure> {
        self.load_secret()?;
        let has_spools = log_source::has_spools(self.writer.output.temp_dir());
        if has_spools && !is_dry_run {
            // Lines that a killed process left of its pipes are counted first, and their files go.
            self.pass(&Sources::open(&[]).expect("there is no source to be missing"))?;
        }
        let (kind, real) = match whom {
            Whom::User(id) => (Erased::User, id.to_vec()),
            Whom::Client(address) => (Erased::Client, address.to_canonical().to_string().into()),
        };
        let (head, mut next) = (&self.state.head, self.state.next(&self.state.head.settings));
        let (is_keyed, mut stored) = (head.settings.anonymize, real.clone());
        if let Some(secret) = self.rules.secret.as_ref().filter(|_| is_keyed) {
            stored.clear();
            secret.write_id(&real, 0, &mut stored);
        }
        let users = self.find_users(whom, &real, &stored)?;
        if users.len() > MOST_USERS && self.forced_at.is_none() && !is_dry_run {
            return Err(Error::TooManyUsers(users.len() as u64));
        }

        let (now, revision) =
            (Timestamp::from_micros(jiff::Timestamp::now().as_microsecond()), next.revision);
        let mut record =
            |kind, value: &[u8]| next.privacy.add_erasure(kind, value, is_keyed, revision, now);
        record(kind, &stored);
        users.iter().for_each(|user| record(Erased::User, user));
        if !is_keyed {
            record(Erased::Word(real.len()), &real);
            self.clients_of_none_but(&users)?
                .iter()
                .for_each(|client| record(Erased::Listed, client));
        }
        let losses = self.losses(&next, self.tables())?;
        let lacks_hits = !HITS.is_on(head) || head.table(HITS.name()).whole_since.is_some();
        let gaps = [
            (
                lacks_hits && kind == Erased::Client,
                "hits that the hits table lacks, so a user who had the address only in mid-session is missed",
            ),
            (
                lacks_hits,
                "the short hashes by which repeats are found, as far as the hits table lacks their hits",
            ),
            (
                is_keyed && kind == Erased::Client && head.lines.have_names,
                "named users, whose rows hold only a network; erase those by name",
            ),
            (
                log_source::has_spools(self.writer.output.temp_dir()),
                "lines from a pipe that are not counted yet",
            ),
        ];
        let not_searched =
            gaps.into_iter().filter_map(|(applies, gap)| applies.then_some(gap)).collect();
        let erasure =
            Erasure { users: users.len() as u64, rows: losses.rows.clone(), not_searched };
        if is_dry_run {
            return Ok(erasure);
        }

        let mut purge =
            Purge::new(Timestamp::default(), next.privacy.erased_after(Some(head.revision)));
        purge.user_hashes = users.iter().map(|user| key::group_hash(user)).collect();
        purge.hit_hashes = self.hashes_of_hits(&users)?;
        for table in TABLES
            .into_iter()
            .filter(|table| losses.rows.get(table.name()) > Some(&0) || !users.is_empty())
        {
            next.table_mut(table.name()).purged_at = revision;
        }
        // A value that was not listed may take the place of one that goes.
        next.republish_all(TOP.name());
        next.scrub = Some(Scrub::Everything);
        self.purge(next, purge, &losses).map(|()| erasure)
    }

    /// `stored` is the `real` value as an id has it.
    fn find_users(&self, whom: Whom<'_>, real: &[u8], stored: &[u8]) -> Result<Values> {
        let settings = &self.state.head.settings;
        let mut wanted = vec![real.to_vec(), stored.to_vec()];
        if let (Some(secret), Some(at)) =
            (&self.rules.secret, real.iter().rposition(|byte| *byte == b'@'))
        {
            secret.write_id(real, real.len() - at, wanted.push_mut(Vec::new()));
        }
        // A log may spell an address in several ways.
        let is_address = |text: &[u8]| match whom {
            Whom::Client(address) if address.is_ipv6() && text.contains(&b':') => {
                str::from_utf8(text).is_ok_and(|text| text.parse() == Ok(address))
            }
            Whom::Client(_) => text == stored,
            Whom::User(_) => false,
        };
        let is_theirs = |id: &[u8]| {
            let is_on_a_host = |rest: &[u8]| {
                settings.split_hosts && rest.starts_with(b"@") && !rest[1..].contains(&b'@')
            };
            wanted
                .iter()
                .filter_map(|value| id.strip_prefix(&value[..]))
                .any(|rest| rest.is_empty() || is_on_a_host(rest))
                || is_address(id.split(|byte| *byte == b'#').next().unwrap_or_default())
        };
        let mut users = self.collect(USERS, |id, _| is_theirs(id).then(|| id.to_vec()))?;
        if matches!(whom, Whom::Client(_)) && !settings.anonymize {
            for table in
                self.tables().filter(|table| [SESSIONS.name(), HITS.name()].contains(&table.name()))
            {
                users.extend(
                    self.collect(table, |id, client| is_address(client).then(|| id.to_vec()))?,
                );
            }
        }
        Ok(users)
    }

    /// The clients in the rows of these `users`, and in no one else's.
    fn clients_of_none_but(&self, users: &Values) -> Result<Values> {
        let tables =
            || self.tables().filter(|table| [SESSIONS.name(), HITS.name()].contains(&table.name()));
        let mut clients = Values::new();
        for table in tables().filter(|_| !users.is_empty()) {
            clients.extend(
                self.collect(table, |id, client| users.contains(id).then(|| client.to_vec()))?,
            );
        }
        for table in tables().filter(|_| !users.is_empty()) {
            let is_shared =
                |id: &[u8], client: &[u8]| clients.contains(client) && !users.contains(id);
            clients = &clients
                - &self
                    .collect(table, |id, client| is_shared(id, client).then(|| client.to_vec()))?;
        }
        Ok(clients)
    }

    /// What `pick` makes of each row's user and client.
    fn collect(
        &self,
        table: &dyn tables::Table,
        pick: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>> + Sync,
    ) -> Result<Values> {
        const COLUMNS: [&str; 2] = ["user_id", "client_ip"];
        let (stored, threads) = (self.writer.publisher.read(table)?, self.writer.resources.threads);
        let found = tables::scan(&stored, &COLUMNS, threads, |found: &mut Values, batch| {
            let rows = PublishedRows::of(batch, &COLUMNS);
            found.extend(
                (0..batch.num_rows())
                    .filter_map(|row| pick(&rows.text(0, row), &rows.text(1, row))),
            );
            Ok(())
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// The hashes that are kept of the hits of these `users`, to find their repeats.
    fn hashes_of_hits(&self, users: &Values) -> Result<BTreeSet<(i64, u64)>> {
        let settings = &self.state.head.settings;
        if users.is_empty() || !HITS.is_on(&self.state.head) {
            return Ok(BTreeSet::new());
        }
        let unchanged = Restatement::new(settings, settings, &self.rules.places);
        let columns = Vec::from_iter(HITS.schema().columns().map(|column| column.name()));
        let (stored, threads) = (self.writer.publisher.read(HITS)?, self.writer.resources.threads);
        let found = tables::scan(&stored, &columns, threads, |found: &mut BTreeSet<_>, batch| {
            let ids = PublishedRows::of(batch, &["user_id"]);
            let theirs = Vec::from_iter(
                (0..batch.num_rows()).filter(|row| users.contains(&*ids.text(0, *row))),
            );
            if let Some(hits) = (!theirs.is_empty()).then(|| StoredHits::of(batch)).flatten() {
                for row in theirs {
                    found.insert(fold::hash_of_stored(&hits.get(row), &unchanged)?);
                }
            }
            Ok(())
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}
