use maud::Render;

use super::render;
use super::text::{self, Logged};
use super::time;
use crate::figures::*;

/// 2 March 2026, a Monday.
const MONDAY: i64 = 1_772_409_600;

fn list<Row>(row: Row) -> Ranking<Row> {
    Ranking { rows: vec![row], approximate: false }
}

/// A report of three hours, the middle one a gap, with `name` wherever a log's text can stand.
fn naming(name: &str) -> TrafficReport {
    let counts = || list(NamedCount { name: name.into(), count: 10 });
    let entries = || list(EntryPoint { name: name.into(), visits: 4, bounces: 1 });
    let agent = Some(name.to_owned());
    let clients = || list(Client { name: name.into(), agent: agent.clone(), ..Client::default() });
    let bucket = Bucket { visits: 2, hits: 5, p95_ms: Some(10.0), ..Bucket::default() };
    let buckets = vec![Some(bucket.clone()), None, Some(bucket)];
    TrafficReport {
        period: Some(Span { start: MONDAY, end: MONDAY + 3 * 3600 }),
        totals: PeriodTotals {
            visits: 4,
            bounces: 1,
            hits: 10,
            client_errors: 1,
            server_errors: 1,
            ..PeriodTotals::default()
        },
        timeline: Timeline { start: MONDAY, step: 3600, buckets },
        landings: entries(),
        sources: entries(),
        exits: counts(),
        pages: counts(),
        client_error_paths: counts(),
        server_error_paths: counts(),
        statuses: counts(),
        hosts: counts(),
        browsers: counts(),
        systems: counts(),
        bots: clients(),
        clients: clients(),
        scanners: clients(),
        quality: DataQuality {
            rejects: counts().rows,
            self_referral: counts().rows.pop(),
            ..DataQuality::default()
        },
        ..TrafficReport::default()
    }
}

#[test]
fn logged_text_changes_nothing_but_text() {
    let marked = render(&naming("</script><b id=\"x\">\u{202e}\u{1b}"), None);
    let escaped = r"&lt;/script&gt;&lt;b id=&quot;x&quot;&gt;\u{202e}\u{1b}";
    assert_eq!(marked.replace(escaped, "plain text"), render(&naming("plain text"), None));
}

#[test]
fn only_a_host_name_is_offered_for_a_command_line() {
    assert!(render(&naming("example.com"), None).contains("--site example.com<"));
    assert!(render(&naming("a.com;id"), None).contains("--site HOST<"));
}

#[test]
fn a_long_value_keeps_both_ends() {
    let shown = Logged(&format!("/start{}end", "é".repeat(9000))).render().into_string();
    assert!(shown.contains("/starté") && shown.contains("é…é") && shown.contains("éend"));
    assert!(shown.len() < 300);
}

#[test]
fn only_letters_are_decoded() {
    let shown = |value| Logged(value).render().into_string();
    assert!(shown("/caf%C3%A9%2F%3C%").contains(">/café%2F%3C%<"));
    assert!(shown("/a%20b%2520%41").contains(">/a b%2520%41<"));
    assert!(shown("/%FF%é").contains(">/%FF%é<"));
    assert!(shown("/%E2%80%AEa").contains(r">/\u{202e}a<"));
}

#[test]
fn visits_are_summed_into_round_buckets() {
    let buckets = vec![Some(Bucket { visits: 1, ..Bucket::default() }); 300];
    let timeline = Timeline { start: MONDAY + 1800, step: 900, buckets };
    let page = render(&TrafficReport { timeline, ..naming("/") }, None);
    assert!(page.contains("Visits per hour"));
    assert!(page.contains("Mon 2 Mar, 00:00–01:00</th><td>2</td>"));
    assert!(page.contains("Mon 2 Mar, 01:00–02:00</th><td>4</td>"));
}

#[test]
fn a_gap_is_shaded_and_breaks_the_line() {
    let page = render(&naming("/"), None);
    assert!(page.contains(r#"class="gap" d="M1 0h1V1000H1z""#));
    assert!(page.contains(r#"class="trace dots" d="M0.5 0h0M2.5 0h0""#));
}

#[test]
fn figures_are_compared_with_the_period_before() {
    let totals = PeriodTotals { visits: 2, bounces: 1, ..PeriodTotals::default() };
    let page =
        render(&TrafficReport { before: Some((Span::default(), totals)), ..naming("/") }, None);
    assert!(page.contains("▲ 100% from 2") && page.contains("▼ 25.0 points from 50.0%"));
}

#[test]
fn the_whole_log_shows_its_last_week_and_its_stray_hits() {
    let week = Span { start: MONDAY, end: MONDAY + 7 * 86_400 };
    let trend = [3, 2].map(|visits| (week, PeriodTotals { visits, ..PeriodTotals::default() }));
    let quality = DataQuality { stray_hits: 2, ..DataQuality::default() };
    let page = render(&TrafficReport { trend: Some(trend), quality, ..naming("/") }, None);
    assert!(page.contains("Last week 3: ▲ 50.0% from 2") && page.contains("leave out 2 hits"));
}

#[test]
fn only_a_refreshing_page_may_connect() {
    let (still, live) =
        (render(&TrafficReport::default(), None), render(&TrafficReport::default(), Some(5)));
    assert!(still.contains("No hits yet") && !still.contains("connect-src"));
    assert!(live.contains("connect-src 'self'") && live.contains(r#"data-refresh="5""#));
}

#[test]
fn numbers_read_well() {
    assert_eq!([0, 999, 1_234_567].map(text::count), ["0", "999", "1,234,567"]);
    assert_eq!([0, 1536, u64::MAX].map(text::bytes), ["0 B", "1.5 KiB", "16 EiB"]);
    assert_eq!([0.4, 59.6, 3720.0].map(text::length), ["0s", "1m 00s", "1h 02m"]);
    let shares = [0, 1, 2500, 9999, 10_000].map(|part| text::share(part, 10_000));
    assert_eq!(shares, ["0%", "<0.1%", "25.0%", ">99.9%", "100%"]);
}

#[test]
fn spans_name_their_last_day() {
    let period = |from, to| time::period(Span { start: MONDAY + from, end: MONDAY + to });
    assert_eq!(period(0, 86_400), "2 Mar 2026");
    assert_eq!(period(0, 7 * 86_400), "2 Mar 2026 – 8 Mar 2026");
    assert_eq!(period(86_100, 86_400), "2 Mar 2026, 23:55–24:00");
    assert_eq!(period(300, 90_000), "2 Mar 2026, 00:05 – 3 Mar 2026, 01:00");
}

#[test]
fn a_window_has_a_year_only_among_several() {
    let days = |n: i64| Span { start: MONDAY, end: MONDAY + n * 86_400 };
    assert_eq!(time::window(days(1), days(30)), "Mon 2 Mar");
    assert_eq!(time::window(days(1), days(400)), "2 Mar 2026");
}

#[test]
fn an_axis_of_any_length_has_a_few_ticks() {
    for length in (0..32).map(|doublings| 120_i64 << doublings) {
        let span = Span { start: MONDAY, end: MONDAY + length };
        let ticks = time::ticks(span, 60);
        assert!((2..=9).contains(&ticks.len()), "{length} s: {ticks:?}");
        assert!(ticks.iter().all(|(at, _)| (span.start..span.end).contains(at)));
    }
}
