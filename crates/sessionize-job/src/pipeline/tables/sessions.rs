//! The `sessions` table, in order of `started_at`.
//!
//! A record's key is the start and the user. An upsert's value is the index, the length and the
//! encoded [`Activity`]; a delete's is the index.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::ArrayRef;
use arrow_array::builder::{BooleanBuilder, Float64Builder};
use arrow_schema::{DataType, Field, Schema};
use sessionize_core::codec::{self, DecodeError, Decoder};
use sessionize_core::key;
use sessionize_core::time::Timestamp;
use table_sink::Table;
use window_engine::Session;

use super::agents::AgentColumns;
use super::columns::{Counts, Texts, Times, count_field, optional, text_field, time_field};
use super::rows::{Columns, Layout, RowWriter, Slicing};
use crate::config::settings::Settings;
use crate::pipeline::fold::{Activity, Facts, SAMPLE_EVERY};

/// About how many fragments make a shard, and so a Parquet part: fewer if threads would idle.
const SHARD_FRAGMENTS: [usize; 2] = [18_000, 40_000];
const MOST_SHARDS: usize = 512;

pub(super) fn layout(name: &str) -> Result<Layout> {
    let optional_text = |name| optional(text_field(name));
    let schema = Schema::new(vec![
        text_field("user_id"),
        count_field("session_index"),
        time_field("started_at"),
        time_field("ended_at"),
        count_field("duration_us"),
        count_field("hits"),
        count_field("bytes_sent"),
        count_field("errors"),
        Field::new("is_mobile", DataType::Boolean, false),
        Field::new("mean_latency_ms", DataType::Float64, true),
        text_field("entry_url"),
        count_field("pageviews"),
        count_field("assets"),
        count_field("server_errors"),
        optional_text("landing_path"),
        optional_text("exit_path"),
        optional_text("referer"),
        optional_text("referer_host"),
        Field::new("is_external", DataType::Boolean, false),
        optional_text("host"),
        optional_text("client_ip"),
        optional_text("user_agent"),
        optional_text("bot"),
        optional_text("browser"),
        optional_text("os"),
    ]);
    Ok(Layout {
        table: Table::new(name, Arc::new(schema), &["user_id", "session_index"])?
            .cut_by("started_at")?,
        upserts: |settings| Box::new(Upserts { settings: settings.clone(), ..Upserts::default() }),
        deletes: || Box::new(Keys::default()),
    })
}

/// The instants that divide the sessions into slices of about equal size.
pub(crate) struct Cuts {
    instants: Vec<Timestamp>,
    pub shards: usize,
}

impl Cuts {
    pub(crate) fn new(mut sampled_starts: Vec<Timestamp>, threads: usize) -> Self {
        sampled_starts.sort_unstable();
        let samples = sampled_starts.len();
        let [least, most] = SHARD_FRAGMENTS.map(|fragments| fragments / SAMPLE_EVERY);
        let per_shard = samples.div_ceil(threads).clamp(least, most);
        let shards = samples.div_ceil(per_shard).clamp(1, MOST_SHARDS);
        let Slicing { slices, .. } = Slicing::of_shards(shards);
        let start_of = |slice| sampled_starts.get(slice * samples / slices).copied();
        Self { instants: (1..slices).filter_map(start_of).collect(), shards }
    }
}

fn put_identity(rows: &mut RowWriter, user_id: &[u8], index: u64, start: Timestamp) {
    key::push_time(&mut rows.key, start);
    key::push_group(&mut rows.key, user_id);
    codec::put_u64(&mut rows.value, index);
}

#[inline]
pub(crate) fn upsert(
    rows: &mut RowWriter,
    cuts: &Cuts,
    session: &Session<'_, Activity>,
) -> Result<()> {
    put_identity(rows, session.group, session.index, session.span.start());
    codec::put_u64(&mut rows.value, session.span.micros());
    rows.upsert(cuts.instants.partition_point(|cut| *cut <= session.span.start()), session.encoded)
}

pub(crate) fn delete(
    rows: &mut RowWriter,
    user_id: &[u8],
    index: u64,
    start: Timestamp,
) -> Result<()> {
    put_identity(rows, user_id, index, start);
    rows.delete()
}

#[derive(Default)]
struct Keys {
    user_id: Texts,
    session_index: Counts,
    started_at: Times,
}

impl Keys {
    #[inline]
    fn read<'k>(
        &mut self,
        key: &'k [u8],
        value: &mut Decoder<'_>,
    ) -> Result<(&'k [u8], Timestamp), DecodeError> {
        let (start, user) = key::split_time(key)?;
        let user_id = key::split_group(user)?.0;
        self.user_id.push(user_id);
        self.session_index.push(value.u64()?);
        self.started_at.push(start);
        Ok((user_id, start))
    }
}

impl Columns for Keys {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        self.read(key, &mut Decoder::new(value)).map(drop)
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        vec![self.user_id.finish(), self.session_index.finish(), self.started_at.finish()]
    }
}

#[derive(Default)]
struct Upserts {
    settings: Settings,
    host_of_referer: Vec<u8>,
    keys: Keys,
    ended_at: Times,
    duration_us: Counts,
    hits: Counts,
    bytes_sent: Counts,
    errors: Counts,
    is_mobile: BooleanBuilder,
    mean_latency_ms: Float64Builder,
    entry_url: Texts,
    pageviews: Counts,
    assets: Counts,
    server_errors: Counts,
    landing_path: Texts,
    exit_path: Texts,
    referer: Texts,
    referer_host: Texts,
    is_external: BooleanBuilder,
    host: Texts,
    client_ip: Texts,
    agents: AgentColumns,
}

impl Columns for Upserts {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        let mut value = Decoder::new(value);
        let ((user_id, start), duration) = (self.keys.read(key, &mut value)?, value.u64()?);
        self.ended_at.push(Timestamp::from_micros(start.micros().wrapping_add_unsigned(duration)));
        self.duration_us.push(duration);

        let facts = Facts::decode(&mut value)?;
        let (counts, landing) = (facts.counts, facts.landing);
        self.hits.push(counts.hits);
        self.bytes_sent.push(counts.bytes_sent);
        self.errors.push(counts.errors);
        self.is_mobile.append_value(counts.is_mobile);
        self.mean_latency_ms.append_option(counts.mean_latency_ms());
        self.entry_url.push(facts.entry_url);
        self.pageviews.push(counts.pageviews);
        self.assets.push(counts.assets);
        self.server_errors.push(counts.server_errors);
        self.landing_path.push_option(facts.paths.map(|(landing, _)| landing));
        self.exit_path.push_option(facts.paths.map(|(_, exit)| exit));

        let referer_host = &mut self.host_of_referer;
        let is_external = self.settings.is_external(landing.referer, landing.host, referer_host);
        self.referer.push_unless_empty(landing.referer);
        self.referer_host.push_unless_empty(referer_host);
        self.is_external.append_value(is_external);
        self.host.push_unless_empty(landing.host);
        self.client_ip.push_unless_empty(landing.client_ip(user_id));
        self.agents.push(landing.packed_agent);
        Ok(())
    }

    fn finish(&mut self) -> Vec<ArrayRef> {
        let mut columns = self.keys.finish();
        columns.extend([
            self.ended_at.finish(),
            self.duration_us.finish(),
            self.hits.finish(),
            self.bytes_sent.finish(),
            self.errors.finish(),
            Arc::new(self.is_mobile.finish()),
            Arc::new(self.mean_latency_ms.finish()),
            self.entry_url.finish(),
            self.pageviews.finish(),
            self.assets.finish(),
            self.server_errors.finish(),
            self.landing_path.finish(),
            self.exit_path.finish(),
            self.referer.finish(),
            self.referer_host.finish(),
            Arc::new(self.is_external.finish()),
            self.host.finish(),
            self.client_ip.finish(),
        ]);
        columns.extend(self.agents.finish());
        columns
    }
}
