//! The `sessions` table: a row for each session, made from its [`Facts`].

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use sessionize_core::time::{Span, Timestamp};

use super::TableSchema;
use super::agents::{AgentNumbers, NumberedAgent};
use super::columns::{Count, Flag, OptionalCount, OptionalFloat, Time, Word, columns};
use super::interned::NumberedText;
use super::text::{OptionalText, Text, text_at, unescape, unless_empty};
use crate::activity::AGENT_SUFFIX_BYTES;
use crate::campaign::{Campaign, Utm};
use crate::origin::{Channel, Origin, Referer};
use crate::{BotReason, Counts, Facts, Landing, Patterns, Place, Sites, Verdict};
use crate::{normal_path, packed_agent};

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
        /// Hits that are pageviews. A bot's session has none.
        pageviews: Count = derived.paths.map_or(0, |_| facts.counts.pageviews),
        /// Hits for assets.
        assets: Count = facts.counts.assets,
        /// Hits with status 500 or more.
        server_errors: Count = facts.counts.server_errors,
        /// The path of the first pageview.
        landing_path: OptionalText = derived.paths.map(|(landing, _)| landing),
        /// The path of the last pageview.
        exit_path: OptionalText = derived.paths.map(|(_, exit)| exit),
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
        user_agent: NumberedText = derived.agent.name(|names| names.text),
        /// The name of the bot that has that agent.
        bot: NumberedText = derived.agent.name(|names| names.bot),
        /// The family of that agent's browser.
        browser: NumberedText = derived.agent.name(|names| names.browser),
        /// The family of that agent's operating system.
        os: NumberedText = derived.agent.name(|names| names.os),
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
        /// Whose session it is: `bot`, `person` or `unconfirmed`.
        verdict: Word<Verdict> = Some(derived.verdict),
        /// Why it is a bot's: `named`, `agent`, `probe`, `errors` or `rate`.
        verdict_reason: Word<BotReason> = derived.reason,
        /// What the bot with that agent comes for.
        bot_category: NumberedText = derived.agent.name(|names| names.bot_category),
        /// Who sent the visitor: `utm_source`, a well-known service, or the referer's host.
        source: OptionalText = derived.origin.source,
        /// The kind of way by which the visitor came.
        channel: Word<Channel> = Some(derived.origin.channel),
        /// The country of the landing hit's client.
        country: OptionalText = unless_empty(derived.place.country),
        /// The region of that client.
        region: OptionalText = unless_empty(derived.place.region),
        /// The city of that client.
        city: OptionalText = unless_empty(derived.place.city),
        /// The number of that client's network.
        asn: OptionalCount = derived.place.asn.map(u64::from),
        /// Whose network that is.
        as_org: OptionalText = unless_empty(derived.place.as_org),
    }
}

/// The original columns that follow from the verdict or the lists of agents.
const JUDGED_COLUMNS: [&str; 6] =
    ["pageviews", "landing_path", "exit_path", "bot", "browser", "os"];

/// What is worked out once for a row, because several columns use it. None of it is stored.
struct Derived<'a> {
    client_ip: &'a [u8],
    referer_host: &'a [u8],
    is_external: bool,
    agent: NumberedAgent<'a>,
    campaign: &'a Campaign,
    verdict: Verdict,
    reason: Option<BotReason>,
    /// The landing and exit paths of a visit.
    paths: Option<(&'a [u8], &'a [u8])>,
    origin: Origin<'a>,
    place: Place<'a>,
}

/// Builds the table's rows.
#[derive(Default)]
pub struct Rows {
    keys: Keys,
    values: Values,
    sites: Sites,
    agents: AgentNumbers,
    campaign: Campaign,
    /// For the hosts of two referers, and two paths.
    buffers: [Vec<u8>; 4],
}

impl Rows {
    /// Referers from `sites` will be internal. The `patterns` are those that classified the hits.
    pub fn new(sites: Sites, patterns: Patterns) -> Self {
        Self { sites, agents: AgentNumbers::new(patterns), ..Self::default() }
    }

    /// Adds the row of a user's session.
    #[inline]
    pub fn push(&mut self, user_id: &[u8], index: u64, span: Span, facts: &Facts<'_>) {
        self.push_with(user_id, index, span, facts, None);
    }

    #[inline]
    fn push_with(
        &mut self,
        user_id: &[u8],
        index: u64,
        span: Span,
        facts: &Facts<'_>,
        was_external: Option<bool>,
    ) {
        let Landing { url, referer, host, packed_agent, has_own_user, .. } = facts.landing;
        let [referer_host, redirect_host, landing_path, exit_path] = &mut self.buffers;
        let is_external = self.sites.is_external(referer, host, referer_host);
        let is_external = was_external.unwrap_or(is_external);
        let came_from = match facts.redirect_referer {
            _ if is_external => Referer::External(referer_host),
            earlier @ [_, ..] if self.sites.is_external(earlier, host, redirect_host) => {
                Referer::External(redirect_host)
            }
            _ if referer.is_empty() => Referer::Absent,
            _ => Referer::Internal,
        };
        self.campaign.read(url, facts.entry_url);
        let agent = self.agents.look_up(packed_agent, has_own_user);
        let reason = agent.reason.or(facts.counts.fault(span));
        let visit = facts.counts.visit(span);
        let derived = Derived {
            client_ip: facts.landing.client_ip(user_id),
            is_external,
            referer_host,
            agent,
            campaign: &self.campaign,
            verdict: reason.map(|_| Verdict::Bot).or(visit).unwrap_or(Verdict::Unconfirmed),
            reason,
            paths: visit.map(|_| {
                let first = normal_path(access_log::path_of(url), landing_path);
                (first, normal_path(facts.exit_path, exit_path))
            }),
            origin: Origin::of(came_from, &self.campaign),
            place: Place::unpack(facts.landing.packed_place),
        };
        self.keys.push(user_id, index, span.start());
        self.values.push(span, facts, &derived);
    }

    /// Takes the rows so far, as an array for each column. Text may come as a dictionary.
    pub fn finish(&mut self) -> Vec<ArrayRef> {
        self.agents.end_batch();
        [self.keys.finish(), self.values.finish()].concat()
    }

    /// Makes all of today's columns for rows that the first release published, from what theirs tell.
    /// That is all that is left of a sealed session. It returns nothing if `stored` lacks a column.
    pub fn upgrade(mut self, stored: &RecordBatch) -> Option<Vec<ArrayRef>> {
        (0..stored.num_rows()).try_for_each(|row| self.push_published(stored, row))?;
        let mut columns = self.finish();
        let kept = stored.schema_ref().fields().iter().zip(stored.columns()).zip(&mut columns);
        for ((field, old), new) in kept {
            if !JUDGED_COLUMNS.contains(&field.name().as_str()) {
                *new = Arc::clone(old);
            }
        }
        Some(columns)
    }

    fn push_published(&mut self, stored: &RecordBatch, row: usize) -> Option<()> {
        let column = |name| stored.column_by_name(name);
        let text = |name| Some(unescape(text_at(column(name)?, row).unwrap_or_default()));
        let count =
            |name| Some(column(name)?.as_primitive_opt::<Int64Type>()?.value(row).unsigned_abs());
        let time = |name| {
            let times = column(name)?.as_primitive_opt::<TimestampMicrosecondType>()?;
            Some(Timestamp::from_micros(times.value(row)))
        };
        let mut counts = Counts {
            pageviews: count("pageviews")?,
            assets: count("assets")?,
            ..Counts::default()
        };
        let (user_id, client_ip) = (text("user_id")?, text("client_ip")?);
        let (entry_url, landing_path) = (text("entry_url")?, text("landing_path")?);
        // The landing hit's query was published only if that hit was also the first.
        let is_first = counts.pageviews == 0 || access_log::path_of(&entry_url) == landing_path;
        let mut packed = Vec::new();
        packed_agent::pack(&text("user_agent")?, &mut packed);
        let suffix = user_id.strip_prefix(&client_ip[..]).unwrap_or_default();
        let landing = Landing {
            url: if is_first { &entry_url } else { &landing_path },
            referer: &text("referer")?,
            host: &text("host")?,
            client_ip: Some(&client_ip),
            packed_agent: &packed,
            has_own_user: !(suffix.starts_with(b"#") && suffix.len() == AGENT_SUFFIX_BYTES),
            packed_place: b"",
        };
        counts.judge_earlier(&landing);
        let (entry_url, exit_path) = (&entry_url[..], &text("exit_path")?[..]);
        let facts = Facts { counts, entry_url, redirect_referer: b"", landing, exit_path };
        let span = Span::new(time("started_at")?, time("ended_at")?);
        let is_external = column("is_external")?.as_boolean_opt()?.value(row);
        self.push_with(&user_id, count("session_index")?, span, &facts, Some(is_external));
        Some(())
    }
}

/// The user and the start of each published session, with its verdict if it is a visit. It returns
/// nothing if `rows` lack a column.
pub fn published_visits(
    rows: &RecordBatch,
) -> Option<impl Iterator<Item = (Vec<u8>, Timestamp, Option<Verdict>)>> {
    let (users, verdicts) = (rows.column_by_name("user_id")?, rows.column_by_name("verdict")?);
    let starts =
        rows.column_by_name("started_at")?.as_primitive_opt::<TimestampMicrosecondType>()?;
    let pageviews = rows.column_by_name("pageviews")?.as_primitive_opt::<Int64Type>()?;
    Some((0..rows.num_rows()).map(|row| {
        let verdict = text_at(verdicts, row).filter(|_| pageviews.value(row) > 0);
        let user_id = unescape(text_at(users, row).unwrap_or_default());
        (user_id, Timestamp::from_micros(starts.value(row)), verdict.and_then(Verdict::named))
    }))
}
