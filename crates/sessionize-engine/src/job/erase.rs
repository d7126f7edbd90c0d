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

const CLIENTS: [&str; 2] = ["user_id", "client_ip"];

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
            let columns = [(SESSIONS, "client_ip"), (HITS, "client_ip")];
            let clients = self.values_of_none_but(&users, &columns, |_| true)?;
            clients.iter().for_each(|client| record(Erased::Listed, client));
        }
        let lacks_hits = !HITS.is_on(head) || head.table(HITS.name()).whole_since.is_some();
        let paths = self.listed_paths_of(&users, lacks_hits.then_some(&real))?;
        paths.iter().for_each(|path| record(Erased::Listed, path));
        let losses = self.losses(&next, self.tables())?;
        let has_copies =
            self.writer.output.old_outputs_dir().read_dir().is_ok_and(|mut it| it.next().is_some());
        if has_copies
            && losses.rows.values().all(|rows| *rows == 0)
            && self.forced_at.is_none()
            && !is_dry_run
        {
            return Err(Error::NothingToErase);
        }
        let gaps = [
            (
                lacks_hits && kind == Erased::Client,
                "hits that the hits table lacks, so a user who had the address only in mid-session is missed",
            ),
            (
                lacks_hits,
                "the short hashes by which repeats are found, as far as the hits table lacks their hits",
            ),
            (lacks_hits, "the paths in top that they asked for in mid-session"),
            (self.has_foreign_files(), "other files that were put in the output's directory"),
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
        let mut pseudonyms = vec![stored.to_vec()];
        if let (Some(secret), Whom::Client(IpAddr::V6(address))) = (&self.rules.secret, whom) {
            let groups = address.segments();
            let [short, long] =
                [0, 4].map(|width| groups.map(|group| format!("{group:0width$x}")).join(":"));
            for spelling in [address.to_string(), short, long] {
                for text in [spelling.to_uppercase(), spelling] {
                    secret.write_id(text.as_bytes(), 0, pseudonyms.push_mut(Vec::new()));
                }
            }
        }
        let is_address = |text: &[u8]| match whom {
            Whom::Client(address) if address.is_ipv6() && text.contains(&b':') => {
                str::from_utf8(text).is_ok_and(|text| text.parse() == Ok(address))
            }
            Whom::Client(_) => pseudonyms.iter().any(|it| it == text),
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
        let mut users = self.collect(USERS, CLIENTS, |id, _| is_theirs(id).then(|| id.to_vec()))?;
        if matches!(whom, Whom::Client(_)) && !settings.anonymize {
            for table in
                self.tables().filter(|table| [SESSIONS.name(), HITS.name()].contains(&table.name()))
            {
                users.extend(self.collect(table, CLIENTS, |id, client| {
                    is_address(client).then(|| id.to_vec())
                })?);
            }
        }
        Ok(users)
    }

    /// The paths that `top` knows, and only these `users` asked for. Without all hits that cannot be told,
    /// so then they are those of their sessions that spell the `name`.
    fn listed_paths_of(&self, users: &Values, name: Option<&[u8]>) -> Result<Values> {
        if users.is_empty() {
            return Ok(Values::new());
        }
        let mut listed =
            self.collect(TOP, ["dimension", "value"], |_, value| Some(value.to_vec()))?;
        tables::each_ranked_value(&self.state.store, |value| listed.extend([value.to_vec()]))?;
        let is_named = |path: &[u8]| {
            let path = Vec::from_iter(percent_encoding::percent_decode(path));
            name.is_none_or(|name| memchr::memmem::find(&path, name).is_some())
        };
        let columns = [(SESSIONS, "landing_path"), (SESSIONS, "exit_path"), (HITS, "path")];
        self.values_of_none_but(users, &columns, |path| listed.contains(path) && is_named(path))
    }

    /// The values that `counts` takes, which these columns have for these `users` and for no one else.
    fn values_of_none_but(
        &self,
        users: &Values,
        columns: &[(&'static dyn tables::Table, &'static str)],
        counts: impl Fn(&[u8]) -> bool + Sync,
    ) -> Result<Values> {
        let columns = || {
            columns.iter().filter(|(table, _)| table.is_on(&self.state.head) && !users.is_empty())
        };
        let mut values = Values::new();
        for &(table, column) in columns() {
            let pick = |id: &[u8], value: &[u8]| {
                (users.contains(id) && counts(value)).then(|| value.to_vec())
            };
            values.extend(self.collect(table, ["user_id", column], pick)?);
        }
        for &(table, column) in columns() {
            let pick = |id: &[u8], value: &[u8]| {
                (values.contains(value) && !users.contains(id)).then(|| value.to_vec())
            };
            values = &values - &self.collect(table, ["user_id", column], pick)?;
        }
        Ok(values)
    }

    /// Whether the output's directory holds anything but its own files, such as a report by another name.
    fn has_foreign_files(&self) -> bool {
        let entries = self.writer.output.root().read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name()).any(|name| {
            !name.as_encoded_bytes().starts_with(b".")
                && !tables::table_names().chain(["report.html"]).any(|own| name == own)
        })
    }

    /// What `pick` makes of two columns of each row.
    fn collect(
        &self,
        table: &dyn tables::Table,
        columns: [&'static str; 2],
        pick: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>> + Sync,
    ) -> Result<Values> {
        let (stored, threads) = (self.writer.publisher.read(table)?, self.writer.resources.threads);
        let found = tables::scan(&stored, &columns, threads, |found: &mut Values, batch| {
            let rows = PublishedRows::of(batch, &columns);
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
