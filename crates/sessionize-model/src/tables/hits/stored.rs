//! Reads published hits back as the events that they were.

use access_log::{Event, User};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_buffer::NullBuffer;
use sessionize_core::time::Timestamp;

use super::SERVED;
use crate::Place;
use crate::tables::text::unescape;
use crate::vocabulary::Vocabulary;

/// One row of the table.
#[non_exhaustive]
pub struct StoredHit<'a> {
    /// The number of its source, and its offset there.
    pub position: (u64, u64),
    /// Its fields. The user is named by the whole `user_id`.
    pub event: Event<'a>,
    /// Whether its client is a proxy.
    pub is_proxy: bool,
    /// Its client's place.
    pub place: Place<'a>,
}

/// A column of text, with the bytes that each row stands for.
struct Texts<'a> {
    keys: Option<&'a [i32]>,
    values: &'a StringArray,
    nulls: Option<&'a NullBuffer>,
    /// By row, and only if some row has an escape.
    unescaped: Vec<Vec<u8>>,
}

impl<'a> Texts<'a> {
    fn of(column: &'a dyn Array) -> Option<Self> {
        let packed = column.as_dictionary_opt::<Int32Type>();
        let values = packed.map_or(column, |packed| packed.values()).as_string_opt()?;
        let keys = packed.map(|packed| &packed.keys().values()[..]);
        let mut texts = Self { keys, values, nulls: column.nulls(), unescaped: Vec::new() };
        if memchr::memchr(b'\\', values.value_data()).is_some() {
            texts.unescaped = (0..column.len()).map(|row| unescape(texts.escaped(row))).collect();
        }
        Some(texts)
    }

    #[inline]
    fn escaped(&self, row: usize) -> &'a str {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return "";
        }
        self.values.value(self.keys.map_or(row, |keys| keys[row] as usize))
    }

    #[inline]
    fn get(&self, row: usize) -> &[u8] {
        self.unescaped.get(row).map_or_else(|| self.escaped(row).as_bytes(), Vec::as_slice)
    }
}

/// Some published rows.
pub struct StoredHits<'a> {
    times: &'a [i64],
    /// The source, offset, status, bytes and network.
    counts: [&'a Int64Array; 5],
    latencies: &'a Float64Array,
    /// Whether it is mobile, names its user, and comes from a proxy.
    flags: [&'a BooleanArray; 3],
    /// The user, method, host, referer, client and agent.
    fields: [Texts<'a>; 6],
    /// The country, region, city and network's owner, and then the line's own country and headers.
    rare: [Texts<'a>; 6],
    has_rare: bool,
    urls: Vec<u8>,
    url_ends: Vec<usize>,
}

fn all<T, const N: usize>(found: [Option<T>; N]) -> Option<[T; N]> {
    found.into_iter().collect::<Option<Vec<T>>>()?.try_into().ok()
}

impl<'a> StoredHits<'a> {
    /// It returns nothing if `rows` lack one of the table's columns.
    pub fn of(rows: &'a RecordBatch) -> Option<Self> {
        let column = |name| rows.column_by_name(name);
        let texts = |name| Texts::of(column(name)?);
        let [paths, queries, logged] = all(["path", "query", "logged_url"].map(texts))?;
        let (mut urls, mut url_ends) = (Vec::new(), vec![0]);
        for row in 0..rows.num_rows() {
            match (logged.get(row), queries.get(row)) {
                ([], []) => urls.extend_from_slice(paths.get(row)),
                ([], query) => [paths.get(row), b"?", query].iter().for_each(|it| urls.extend(*it)),
                (url, _) => urls.extend_from_slice(url),
            }
            url_ends.push(urls.len());
        }
        let counts = ["source_id", "byte_offset", "status", "bytes_sent", "asn"];
        let flags = ["is_mobile", "has_own_user", "is_proxy"];
        let rare = ["country", "region", "city", "as_org", "logged_country", "served"];
        Some(Self {
            times: column("timestamp")?.as_primitive_opt::<TimestampMicrosecondType>()?.values(),
            counts: all(counts.map(|name| column(name)?.as_primitive_opt::<Int64Type>()))?,
            latencies: column("latency_ms")?.as_primitive_opt::<Float64Type>()?,
            flags: all(flags.map(|name| column(name)?.as_boolean_opt()))?,
            fields: all(
                ["user_id", "method", "host", "referer", "client_ip", "user_agent"].map(texts)
            )?,
            has_rare: (rare.iter().chain(&["asn"]).filter_map(|name| column(name)))
                .any(|column| column.null_count() < column.len()),
            rare: all(rare.map(texts))?,
            urls,
            url_ends,
        })
    }

    /// The hit in a row.
    #[inline]
    pub fn get(&self, row: usize) -> StoredHit<'_> {
        let count = |at: usize| {
            let column = self.counts[at];
            column.is_valid(row).then(|| column.value(row).unsigned_abs())
        };
        let [source_id, byte_offset, status, bytes_sent] =
            [0, 1, 2, 3].map(|at| count(at).unwrap_or(0));
        let [user_id, method, host, referer, client, agent] =
            self.fields.each_ref().map(|it| it.get(row));
        let [is_mobile, has_own_user, is_proxy] = self.flags.map(|flags| flags.value(row));
        let url = &self.urls[self.url_ends[row]..self.url_ends[row + 1]];
        let time = Timestamp::from_micros(self.times[row]);
        let mut event = Event::new(User::Named(user_id), time, url, status.min(599) as u16);
        (event.method, event.host, event.referer) = (method, host, referer);
        (event.client_ip, event.user_agent, event.bytes_sent) = (client, agent, bytes_sent);
        (event.is_mobile, event.has_own_user) = (Some(is_mobile), has_own_user);
        let latency_ms = self.latencies.is_valid(row).then(|| self.latencies.value(row));
        event.latency_us = latency_ms.map(|millis| (millis * 1000.0 + 0.5) as u64);
        let mut place = Place::default();
        if self.has_rare {
            let [country, region, city, as_org, logged, served] =
                self.rare.each_ref().map(|it| it.get(row));
            place = Place { country, region, city, as_org, asn: count(4).map(|asn| asn as u32) };
            event.country = logged.try_into().ok();
            let at = access_log::Served::WORDS.iter().position(|word| word.as_bytes() == served);
            event.served = SERVED[at.unwrap_or_default()];
        }
        StoredHit { position: (source_id, byte_offset), event, is_proxy, place }
    }
}
