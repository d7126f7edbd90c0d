//! The `hits` table: a row for each accepted line, with all that is needed to count it again.

mod stored;

use access_log::Event;
use access_log::Served;
use arrow_array::ArrayRef;

pub use self::stored::{StoredHit, StoredHits};
use super::TableSchema;
use super::columns::{Count, Flag, OptionalCount, OptionalFloat, Time, Word, columns};
use super::interned::{Interner, MOST_NUMBERS, Numbered, NumberedText};
use super::text::{OptionalText, unless_empty};
use crate::vocabulary::Vocabulary;
use crate::{Hit, Kind, Patterns, Place, Sender};

/// The table's name, columns and key.
pub static SCHEMA: TableSchema = TableSchema {
    name: "hits",
    key: &["source_id", "byte_offset"],
    cut_by: Some("timestamp"),
    original_columns: 28,
    groups: [Keys::COLUMNS, Values::COLUMNS],
};

columns! {
    struct Keys(source_id: u64, byte_offset: u64, hit: Hit<'_>) {
        /// The number of the source.
        source_id: Count = source_id,
        /// Where the line starts in the source's decompressed content.
        byte_offset: Count = byte_offset,
        /// When the request was logged.
        timestamp: Time = hit.event.timestamp,
    }
}

columns! {
    struct Values(hit: Hit<'_>, texts: Texts<'_>, place: &Place<'_>) {
        /// The user.
        user_id: NumberedText<false> = texts.user_id,
        /// The HTTP method.
        method: NumberedText = texts.method,
        /// The host that was asked.
        host: NumberedText = texts.host,
        /// The normalised path.
        path: NumberedText<false> = texts.path,
        /// What follows the url's `?`.
        query: NumberedText = texts.query,
        /// The HTTP status.
        status: OptionalCount = Some(hit.event.status.into()).filter(|status| *status > 0),
        /// The size of the response.
        bytes_sent: Count = hit.event.bytes_sent,
        /// How long the request took.
        latency_ms: OptionalFloat = hit.event.latency_us.map(|micros| micros as f64 / 1000.0),
        /// The referer.
        referer: NumberedText = texts.referer,
        /// The client.
        client_ip: NumberedText = texts.client_ip,
        /// The agent.
        user_agent: NumberedText = texts.user_agent,
        /// What was asked for: `page`, `asset`, `download`, `feed`, `api`, `prefetch` or `probe`.
        kind: Word<Kind> = Some(hit.kind()),
        /// Whether it is a pageview, judged alone.
        is_pageview: Flag = hit.is_pageview,
        /// The name of the bot that has that agent.
        bot: NumberedText = texts.bot,
        /// Whether the line or its agent says that the device is mobile.
        is_mobile: Flag = hit.is_mobile,
        /// The client's country.
        country: OptionalText = unless_empty(place.country),
        /// The client's region.
        region: OptionalText = unless_empty(place.region),
        /// The client's city.
        city: OptionalText = unless_empty(place.city),
        /// The number of the client's network.
        asn: OptionalCount = place.asn.map(u64::from),
        /// Whose network that is.
        as_org: OptionalText = unless_empty(place.as_org),
        /// The url as logged, unless it is just the path and the query.
        logged_url: OptionalText = texts.logged_url,
        /// The country that the line itself gave.
        logged_country: OptionalText = hit.event.country.as_ref().map(|code| &code[..]),
        /// What the line's headers said was asked for.
        served: Word<Served> = Some(hit.event.served).filter(|it| *it != Served::Unknown),
        /// Whether the line names its user.
        has_own_user: Flag = hit.event.has_own_user,
        /// Whether the client is a proxy.
        is_proxy: Flag = hit.is_from_proxy,
    }
}

const SERVED: [Served; 9] = [
    Served::Unknown,
    Served::Document,
    Served::Resource,
    Served::Media,
    Served::Download,
    Served::Feed,
    Served::Data,
    Served::Prefetch,
    Served::Navigation,
];

impl Vocabulary for Served {
    const WORDS: &[&str] = &[
        "",
        "document",
        "resource",
        "media",
        "download",
        "feed",
        "data",
        "prefetch",
        "navigation",
    ];

    fn index(self) -> usize {
        SERVED.iter().position(|served| *served == self).unwrap_or_default()
    }
}

struct Texts<'a> {
    user_id: Numbered<'a>,
    client_ip: Numbered<'a>,
    user_agent: Numbered<'a>,
    bot: Numbered<'a>,
    method: Numbered<'a>,
    host: Numbered<'a>,
    path: Numbered<'a>,
    query: Numbered<'a>,
    referer: Numbered<'a>,
    logged_url: Option<&'a [u8]>,
}

/// The numbers that a user, a client and an agent have in the batch in hand. A caller that keeps
/// them from one hit of that sender to the next spares three look-ups. The default has none.
#[derive(Clone, Copy, Default)]
pub struct SenderNumbers {
    batch: u32,
    user: i32,
    client: i32,
    agent: i32,
}

/// Where a hit stands, and the hashes of its texts that vary most. See [`Rows::prepare`].
#[derive(Clone, Copy, Default)]
pub struct Prepared {
    source_id: u64,
    byte_offset: u64,
    path: u64,
    referer: u64,
}

/// Builds the table's rows.
#[derive(Default)]
pub struct Rows {
    keys: Keys,
    values: Values,
    patterns: Patterns,
    rows: usize,
    /// Counts the batches that are finished.
    finished: u32,
    senders: Senders,
    methods: Interner<256>,
    hosts: Interner<4096>,
    paths: Interner<{ 1 << 15 }>,
    queries: Interner<{ 1 << 14 }>,
    referers: Interner<{ 1 << 15 }>,
    other_bytes: usize,
}

#[derive(Default)]
struct Senders {
    users: Interner<{ 1 << 14 }>,
    clients: Interner<{ 1 << 14 }>,
    agents: Interner<{ 1 << 14 }>,
}

impl Rows {
    /// The most rows of a batch.
    pub const MOST: usize = MOST_NUMBERS;

    /// The `patterns` are those that classified the hits.
    pub fn new(patterns: Patterns) -> Self {
        Self { patterns, ..Self::default() }
    }

    /// How many rows there are since the last [`finish`](Self::finish), and the bytes of their texts.
    #[inline]
    pub fn size(&self) -> (usize, usize) {
        let Senders { users, clients, agents } = &self.senders;
        let senders = users.bytes + clients.bytes + agents.bytes;
        let requests =
            self.methods.bytes + self.hosts.bytes + self.paths.bytes + self.queries.bytes;
        (self.rows, senders + requests + self.referers.bytes + self.other_bytes)
    }

    /// The first step for the event at an offset of a source. It also returns the memory that its row will
    /// need, which a caller can load for many events at once.
    #[inline]
    pub fn prepare(
        &self,
        (source_id, byte_offset): (u64, u64),
        event: &Event<'_>,
    ) -> (Prepared, [&u64; 2]) {
        let (path, referer) = (self.paths.hash(event.path()), self.referers.hash(event.referer));
        let cells = [self.paths.cell(path), self.referers.cell(referer)];
        (Prepared { source_id, byte_offset, path, referer }, cells)
    }

    /// Adds the row of a hit whose event was [prepared](Self::prepare).
    ///
    /// # Panics
    ///
    /// If the batch has [`MOST`](Self::MOST) rows.
    #[inline]
    pub fn push(
        &mut self,
        prepared: &Prepared,
        hit: Hit<'_>,
        user_id: &[u8],
        sender: &Sender<'_>,
        known: &mut SenderNumbers,
    ) {
        assert!(self.rows < Self::MOST, "a batch of hits is finished before it is full");
        let event = hit.event;
        let again = |number| Numbered { number, first_use: None };
        let [mut user, mut client_ip, mut user_agent, mut bot] =
            [known.user, known.client, known.agent, known.agent].map(again);
        if known.batch != self.finished + 1 {
            let Senders { users, clients, agents } = &mut self.senders;
            (user, client_ip) = (users.number(user_id), clients.number(event.client_ip));
            // Whether an agent is a bot's may depend on the line.
            let hash = sender.class.agent.hash() ^ (u64::from(hit.is_bot) * u64::MAX);
            user_agent = agents.number_by(hash, event.user_agent);
            let name =
                |text| if hit.is_bot { self.patterns.bot_name(sender.class, text) } else { b"" };
            bot = Numbered { number: user_agent.number, first_use: user_agent.first_use.map(name) };
            let (user, client, agent) = (user.number, client_ip.number, user_agent.number);
            *known = SenderNumbers { batch: self.finished + 1, user, client, agent };
        }
        let logged_path = event.path();
        let (query, is_plain) = match &event.url[logged_path.len()..] {
            [] => (&b""[..], true),
            [b'?', query @ ..] => (query, !query.is_empty()),
            _ => (&b""[..], false),
        };
        let is_plain = is_plain && std::ptr::eq(hit.path, logged_path);
        let texts = Texts {
            user_id: user,
            client_ip,
            user_agent,
            bot,
            method: self.methods.number(event.method),
            host: self.hosts.number(event.host),
            path: self.paths.number_by(prepared.path, hit.path),
            query: self.queries.number(query),
            referer: self.referers.number_by(prepared.referer, event.referer),
            logged_url: (!is_plain).then_some(event.url),
        };
        self.other_bytes += texts.logged_url.map_or(0, <[u8]>::len) + hit.packed_place.len();
        self.keys.push(prepared.source_id, prepared.byte_offset, hit);
        self.values.push(hit, texts, &Place::unpack(hit.packed_place));
        self.rows += 1;
    }

    /// Takes the rows so far, as an array for each column. Most text comes as a dictionary.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        let Senders { users, clients, agents } = &mut self.senders;
        [users, clients, agents, &mut self.queries].into_iter().for_each(Interner::clear);
        [&mut self.paths, &mut self.referers].into_iter().for_each(Interner::clear);
        self.methods.clear();
        self.hosts.clear();
        (self.rows, self.other_bytes, self.finished) = (0, 0, self.finished + 1);
        [self.keys.finish(), self.values.finish()].concat()
    }
}
