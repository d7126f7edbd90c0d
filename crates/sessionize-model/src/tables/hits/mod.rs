//! The `hits` table: a row for each accepted line, with all that is needed to count it again.

mod stored;

use std::hint::select_unpredictable;

use access_log::{Event, Served};
use arrow_array::ArrayRef;

pub use self::stored::{StoredHit, StoredHits};
use super::TableSchema;
use super::columns::{Count, Flag, OptionalCount, OptionalFloat, Time, Word, columns};
use super::interned::{InternedText, Interner, MOST_NUMBERS, Numbered, NumberedText};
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
    struct Keys[row: Row<'_>] {
        /// The number of the source.
        source_id: Count = row.source_id,
        /// Where the line starts in the source's decompressed content.
        byte_offset: Count = row.byte_offset,
        /// When the request was logged.
        timestamp: Time = row.event.timestamp,
    }
}

columns! {
    struct Values[row: Row<'_>] {
        /// The user.
        user_id: NumberedText<false> = Numbered::known(row.sender.user),
        /// The HTTP method.
        method: InternedText<256> = row.event.method,
        /// The host that was asked.
        host: InternedText<4096> = row.event.host,
        /// The normalised path.
        path: InternedText<{ 1 << 15 }, false> = row.path(),
        /// What follows the url's `?`.
        query: InternedText<{ 1 << 14 }> = row.query(),
        /// The HTTP status.
        status: OptionalCount = Some(row.event.status.into()).filter(|status| *status > 0),
        /// The size of the response.
        bytes_sent: Count = row.event.bytes_sent,
        /// How long the request took.
        latency_ms: OptionalFloat = row.event.latency_us.map(|micros| micros as f64 / 1000.0),
        /// The referer.
        referer: InternedText<{ 1 << 15 }> = row.event.referer,
        /// The client.
        client_ip: NumberedText = Numbered::known(row.sender.client),
        /// The agent.
        user_agent: NumberedText = Numbered::known(row.sender.agent),
        /// What was asked for: `page`, `asset`, `download`, `feed`, `api`, `prefetch` or `probe`.
        kind: Word<Kind> = Some(row.kind),
        /// Whether it is a pageview, judged alone.
        is_pageview: Flag = row.is_pageview,
        /// The name of the bot that has that agent.
        bot: NumberedText = Numbered::known(row.sender.agent),
        /// Whether the line or its agent says that the device is mobile.
        is_mobile: Flag = row.is_mobile,
        /// The client's country.
        country: OptionalText = row.place().and_then(|place| unless_empty(place.country)),
        /// The client's region.
        region: OptionalText = row.place().and_then(|place| unless_empty(place.region)),
        /// The client's city.
        city: OptionalText = row.place().and_then(|place| unless_empty(place.city)),
        /// The number of the client's network.
        asn: OptionalCount = row.place().and_then(|place| place.asn).map(u64::from),
        /// Whose network that is.
        as_org: OptionalText = row.place().and_then(|place| unless_empty(place.as_org)),
        /// The url as logged, unless it is just the path and the query.
        logged_url: OptionalText = row.logged_url(),
        /// The country that the line itself gave.
        logged_country: OptionalText = row.event.country.as_ref().map(|code| &code[..]),
        /// What the line's headers said was asked for.
        served: Word<Served> = Some(row.event.served).filter(|it| *it != Served::Unknown),
        /// Whether the line names its user.
        has_own_user: Flag = row.event.has_own_user,
        /// Whether the client is a proxy.
        is_proxy: Flag = row.is_proxy,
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

/// A hit's values, on their way from [`Rows::prepare`] to [`Rows::extend`].
pub struct Row<'a> {
    event: &'a Event<'a>,
    source_id: u64,
    byte_offset: u64,
    sender: SenderNumbers,
    more: Option<Box<More>>,
    kind: Kind,
    is_pageview: bool,
    is_mobile: bool,
    is_proxy: bool,
}

/// What most hits do not have.
struct More {
    /// The path, if it may differ from the logged one.
    normal_path: Option<Vec<u8>>,
    packed_place: Vec<u8>,
}

impl Row<'_> {
    #[inline]
    fn place(&self) -> Option<Place<'_>> {
        self.more.as_ref().map(|more| Place::unpack(&more.packed_place))
    }

    #[inline]
    fn normal_path(&self) -> Option<&[u8]> {
        self.more.as_ref()?.normal_path.as_deref()
    }

    #[inline]
    fn path(&self) -> &[u8] {
        self.normal_path().unwrap_or(self.event.path())
    }

    /// Queries come at random, so this does not branch on them.
    #[inline]
    fn query(&self) -> &[u8] {
        let (url, path) = (self.event.url, self.event.path().len());
        let has_query = url.get(path.min(url.len().wrapping_sub(1))) == Some(&b'?');
        &url[select_unpredictable(has_query, path + 1, url.len()).min(url.len())..]
    }

    #[inline]
    fn logged_url(&self) -> Option<&[u8]> {
        let (url, query) = (self.event.url, self.query().len());
        let is_plain = self.event.path().len() + usize::from(query > 0) + query == url.len();
        (!is_plain || self.normal_path().is_some()).then_some(url)
    }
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

/// Builds the table's rows.
#[derive(Default)]
pub struct Rows {
    keys: Keys,
    values: Values,
    patterns: Patterns,
    rows: usize,
    /// Counts the batches that are finished.
    finished: u32,
    /// Nearly every new session brings a new user and client, so these need only catch the busiest. Larger
    /// ones would leave the cache between two uses.
    users: Interner<{ 1 << 12 }>,
    clients: Interner<{ 1 << 12 }>,
    agents: Interner<{ 1 << 14 }>,
    /// Of the texts that no column counts by itself.
    other_bytes: usize,
}

impl Rows {
    /// The most rows of a batch. Each may use up a number, and so may the empty text for each.
    pub const MOST: usize = MOST_NUMBERS / 2;

    /// The `patterns` are those that classified the hits.
    pub fn new(patterns: Patterns) -> Self {
        Self { patterns, ..Self::default() }
    }

    /// How many rows there are since the last [`finish`](Self::finish), and the bytes of their texts.
    #[inline]
    pub fn size(&self) -> (usize, usize) {
        let Values { method, host, path, query, referer, logged_url, .. } = &self.values;
        let requests = method.bytes + host.bytes + path.bytes + query.bytes + referer.bytes;
        (self.rows, requests + logged_url.bytes() + self.other_bytes)
    }

    /// The row of the `hit` that `event` is, at an offset of a source. It belongs to the batch in hand.
    #[inline(always)]
    pub fn prepare<'a>(
        &mut self,
        (source_id, byte_offset): (u64, u64),
        event: &'a Event<'a>,
        hit: Hit<'_>,
        (user_id, sender): (&[u8], &Sender<'_>),
        known: &mut SenderNumbers,
    ) -> Row<'a> {
        if known.batch != self.finished + 1 {
            *known = self.number_sender(hit, user_id, sender);
        }
        let normal_path = Some(hit.path).filter(|path| !std::ptr::eq(*path, event.path()));
        let more = (normal_path.is_some() || !hit.packed_place.is_empty()).then(|| {
            self.other_bytes += hit.packed_place.len();
            let packed_place = hit.packed_place.into();
            Box::new(More { normal_path: normal_path.map(Vec::from), packed_place })
        });
        Row {
            event,
            source_id,
            byte_offset,
            sender: *known,
            more,
            kind: hit.kind(),
            is_pageview: hit.is_pageview,
            is_mobile: hit.is_mobile,
            is_proxy: hit.is_from_proxy,
        }
    }

    #[inline(never)]
    fn number_sender(
        &mut self,
        hit: Hit<'_>,
        user_id: &[u8],
        sender: &Sender<'_>,
    ) -> SenderNumbers {
        // Whether an agent is a bot's may depend on the line.
        let hash = sender.class.agent.hash() ^ (u64::from(hit.is_bot) * u64::MAX);
        let agent = self.agents.number_by(hash, hit.event.user_agent);
        let (user, client) = (self.users.number(user_id), self.clients.number(hit.event.client_ip));
        let name = |text| if hit.is_bot { self.patterns.bot_name(sender.class, text) } else { b"" };
        let Values { user_id, client_ip, user_agent, bot, .. } = &mut self.values;
        bot.learn(Numbered { first_use: agent.first_use.map(name), ..agent });
        self.other_bytes += user_id.learn(user) + client_ip.learn(client) + user_agent.learn(agent);
        let [user, client, agent] = [user, client, agent].map(|text| text.number);
        SenderNumbers { batch: self.finished + 1, user, client, agent }
    }

    /// Adds rows, best a few dozen at a time.
    ///
    /// # Panics
    ///
    /// If the batch would have over [`MOST`](Self::MOST) rows, or a row was prepared for another.
    pub fn extend(&mut self, rows: &[Row<'_>]) {
        let Some(first) = rows.first() else { return };
        self.rows += rows.len();
        assert!(self.rows <= Self::MOST, "a batch of hits is finished before it is full");
        assert!(first.sender.batch == self.finished + 1, "rows are added before their batch ends");
        self.keys.extend(rows);
        self.values.extend(rows);
    }

    /// Takes the rows so far, as an array for each column. Most text comes as a dictionary.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        self.users.clear();
        self.clients.clear();
        self.agents.clear();
        (self.rows, self.other_bytes, self.finished) = (0, 0, self.finished + 1);
        [self.keys.finish(), self.values.finish()].concat()
    }
}
