//! The `sessions` table: a row for each session, made from its [`Facts`].

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, RecordBatch};
use sessionize_core::time::{Span, Timestamp};

use super::TableSchema;
use super::agents::{AgentNumbers, AgentText, NumberedAgent};
use super::columns::{Count, Flag, OptionalFloat, Time, columns};
use super::text::{OptionalText, Text, unescape, unless_empty};
use crate::campaign::{Campaign, Utm};
use crate::{Counts, Facts, Landing, Sites, packed_agent};

/// The table's name, columns and key.
pub static SCHEMA: TableSchema = TableSchema {
    name: "sessions",
    key: &["user_id", "session_index"],
    cut_by: Some("started_at"),
    original_columns: 25,
    groups: [Keys::COLUMNS, Values::COLUMNS],
};

columns! {
    /// Builds the columns by which a delete names a session.
    pub struct Keys(user_id: &[u8], index: u64, start: Timestamp) {
        /// The user.
        user_id: Text = user_id,
        /// The session's place among the user's, from 0 in time order.
        session_index: Count = index,
        /// The time of the first hit.
        started_at: Time = start,
    }
}

columns! {
    struct Values(span: Span, facts: &Facts<'_>, derived: &Derived<'_>) {
        /// The time of the last hit.
        ended_at: Time = span.end(),
        /// The microseconds from the first hit to the last.
        duration_us: Count = span.micros(),
        /// All hits.
        hits: Count = facts.counts.hits,
        /// The sizes of the responses together.
        bytes_sent: Count = facts.counts.bytes_sent,
        /// Hits with status 400 or more.
        errors: Count = facts.counts.errors,
        /// Whether any hit is from a mobile device.
        is_mobile: Flag = facts.counts.is_mobile,
        /// The mean over the hits that have a latency.
        mean_latency_ms: OptionalFloat = facts.counts.mean_latency_ms(),
        /// The url of the first hit.
        entry_url: Text = facts.entry_url,
        /// Hits that are pageviews.
        pageviews: Count = facts.counts.pageviews,
        /// Hits for assets.
        assets: Count = facts.counts.assets,
        /// Hits with status 500 or more.
        server_errors: Count = facts.counts.server_errors,
        /// The path of the first pageview.
        landing_path: OptionalText = facts.paths.map(|(landing, _)| landing),
        /// The path of the last pageview.
        exit_path: OptionalText = facts.paths.map(|(_, exit)| exit),
        /// The landing hit's referer.
        referer: OptionalText = unless_empty(facts.landing.referer),
        /// The host of that referer.
        referer_host: OptionalText = unless_empty(derived.referer_host),
        /// Whether that referer is another site.
        is_external: Flag = derived.is_external,
        /// The host that the landing hit asked.
        host: OptionalText = unless_empty(facts.landing.host),
        /// The landing hit's client.
        client_ip: OptionalText = unless_empty(derived.client_ip),
        /// The landing hit's agent.
        user_agent: AgentText = derived.agent.text(),
        /// The name of the bot that has that agent.
        bot: AgentText = derived.agent.name(|agent| agent.bot()),
        /// The family of that agent's browser.
        browser: AgentText = derived.agent.name(|agent| agent.browser()),
        /// The family of that agent's operating system.
        os: AgentText = derived.agent.name(|agent| agent.os()),
        /// Who sent the visitor, as the link's `utm_source` says.
        utm_source: OptionalText = derived.campaign.get(Utm::Source),
        /// By what means, as the link's `utm_medium` says.
        utm_medium: OptionalText = derived.campaign.get(Utm::Medium),
        /// The link's `utm_campaign`.
        utm_campaign: OptionalText = derived.campaign.get(Utm::Campaign),
        /// The link's `utm_term`.
        utm_term: OptionalText = derived.campaign.get(Utm::Term),
        /// The link's `utm_content`.
        utm_content: OptionalText = derived.campaign.get(Utm::Content),
    }
}

/// What is worked out once for a row, because several columns use it. None of it is stored.
struct Derived<'a> {
    client_ip: &'a [u8],
    referer_host: &'a [u8],
    is_external: bool,
    agent: NumberedAgent<'a>,
    campaign: &'a Campaign,
}

/// Builds the table's rows.
#[derive(Default)]
pub struct Rows {
    keys: Keys,
    values: Values,
    sites: Sites,
    referer_host: Vec<u8>,
    agents: AgentNumbers,
    campaign: Campaign,
}

impl Rows {
    /// Referers from `sites` will be internal.
    pub fn new(sites: Sites) -> Self {
        Self { sites, ..Self::default() }
    }

    /// Adds the row of a user's session.
    #[inline]
    pub fn push(&mut self, user_id: &[u8], index: u64, span: Span, facts: &Facts<'_>) {
        let Landing { url, referer, host, packed_agent, .. } = facts.landing;
        self.campaign.read(url, facts.entry_url);
        let derived = Derived {
            client_ip: facts.landing.client_ip(user_id),
            is_external: self.sites.is_external(referer, host, &mut self.referer_host),
            referer_host: &self.referer_host,
            agent: self.agents.look_up(packed_agent),
            campaign: &self.campaign,
        };
        self.keys.push(user_id, index, span.start());
        self.values.push(span, facts, &derived);
    }

    /// Takes the rows so far, as an array for each column. Text may come as a dictionary.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        self.agents.end_batch();
        [self.keys.finish(), self.values.finish()].concat()
    }

    /// Adds rows for those that an earlier release published, from what their columns tell. That is
    /// all that is left of a sealed session. It returns nothing if `stored` lacks an original column.
    ///
    /// Only the columns that `stored` lacks are meant for use: a mean, for one, is not made again.
    pub fn push_published(&mut self, stored: &RecordBatch) -> Option<()> {
        let texts = |name| stored.column_by_name(name)?.as_string_opt::<i32>();
        let counts = |name| stored.column_by_name(name)?.as_primitive_opt::<Int64Type>();
        let times =
            |name| stored.column_by_name(name)?.as_primitive_opt::<TimestampMicrosecondType>();
        let [user_id, entry_url, landing_path, exit_path] =
            ["user_id", "entry_url", "landing_path", "exit_path"].map(texts);
        let [referer, host, client_ip, user_agent] =
            ["referer", "host", "client_ip", "user_agent"].map(texts);
        let [index, hits, bytes_sent, errors] =
            ["session_index", "hits", "bytes_sent", "errors"].map(counts);
        let [server_errors, pageviews, assets] =
            ["server_errors", "pageviews", "assets"].map(counts);
        let [started_at, ended_at] = ["started_at", "ended_at"].map(times);
        let is_mobile = stored.column_by_name("is_mobile")?.as_boolean_opt()?;

        for row in 0..stored.num_rows() {
            let text = |column: Option<&arrow_array::StringArray>| {
                column
                    .map(|texts| unescape(if texts.is_valid(row) { texts.value(row) } else { "" }))
            };
            let count = |column: Option<&arrow_array::Int64Array>| {
                column.map(|counts| counts.value(row).unsigned_abs())
            };
            let counts = Counts {
                hits: count(hits)?,
                bytes_sent: count(bytes_sent)?,
                errors: count(errors)?,
                server_errors: count(server_errors)?,
                pageviews: count(pageviews)?,
                assets: count(assets)?,
                is_mobile: is_mobile.value(row),
                ..Counts::default()
            };
            let (entry_url, landing_path) = (text(entry_url)?, text(landing_path)?);
            // The landing hit's query was published only if that hit was also the first.
            let is_first = !counts.is_visit() || access_log::path_of(&entry_url) == landing_path;
            let mut packed = Vec::new();
            packed_agent::pack(&text(user_agent)?, &mut packed);
            let (client_ip, exit_path) = (text(client_ip)?, text(exit_path)?);
            let landing = Landing {
                url: if is_first { &entry_url } else { &landing_path },
                referer: &text(referer)?,
                host: &text(host)?,
                client_ip: Some(&client_ip),
                packed_agent: &packed,
            };
            let [start, end] = [started_at?, ended_at?].map(|times| times.value(row));
            let span = Span::new(Timestamp::from_micros(start), Timestamp::from_micros(end));
            let facts = Facts::new(counts, &entry_url, landing, &exit_path);
            self.push(&text(user_id)?, count(index)?, span, &facts);
        }
        Some(())
    }
}
