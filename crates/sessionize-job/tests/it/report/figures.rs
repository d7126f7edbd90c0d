use serde_json::json;

use super::{DAY, FIREFOX, by_value};
use crate::harness::{Hit, SECOND, START, Scratch};

fn at(seconds: i64, url: &str) -> Hit {
    Hit { user_agent: Some(FIREFOX.into()), ..Hit::get("192.0.2.1", seconds, url) }
}

#[test]
fn every_panel_obeys_the_period_in_the_outputs_zone() {
    // The day starts in Tokyo five hours after the first hit.
    let failing = |seconds, url| Hit { status: 500, ..at(seconds, url) };
    let crawl = (0..3 * 144)
        .map(|step| Hit { user_agent: Some("Googlebot/2.1".into()), ..at(step * 600, "/") });
    let hits = crawl.chain([failing(5 * 3600 - 1, "/before"), failing(5 * 3600, "/within")]);
    let scratch = Scratch::with_hits(hits, &["--timezone=Asia/Tokyo"]);
    let day = ["--since=2026-03-03", "--until=2026-03-04"];
    let panels = &scratch.report(&day)["panels"];
    assert_eq!(by_value(&panels["server-errors"], "hits"), json!({"/within": 1}));
    assert_eq!(by_value(&panels["statuses"], "hits"), json!({"200": 144, "500": 1}));
    assert_eq!(by_value(&panels["names"], "hits"), json!({"Googlebot": 144}));
    assert_eq!(panels["health-over-time"]["rows"][0]["value"], "2026-03-03T00:00:00+09:00");
    let panels = &scratch.report(&[day[0], day[1], "--timezone=UTC"])["panels"];
    assert_eq!(by_value(&panels["server-errors"], "hits"), json!({}));
}

#[test]
fn stray_stamps_are_counted_but_not_drawn() {
    let hours = (0..40).map(|hour| hour * 3600).chain([1 - START / SECOND, 2_000_000_000]);
    let scratch = Scratch::with_hits(hours.map(|seconds| at(seconds, "/")), &[]);
    let report = scratch.report(&[]);
    assert_eq!([&report["visits"], &report["panels"]["people-over-time"]["values"]], [42, 40]);
    assert!(scratch.page(&[]).contains("stamped far from the rest"));
}

#[test]
fn rows_are_compared_ranked_and_printed() {
    let hits = [(0, "/a"), (DAY, "/a"), (DAY + 1, "/a"), (DAY + 2, "=1+1"), (DAY + 3, "/\x1b[2J")];
    let scratch = Scratch::with_hits(
        hits.map(|(seconds, url)| Hit { latency_micros: Some(1500), ..at(seconds, url) }),
        &[],
    );
    let words = [
        "query",
        "hits",
        "--by=path",
        "--since=2026-03-03",
        "--until=2026-03-04",
        "--compare",
        "--measures=hits,latency_p95_ms",
    ];
    let [table, csv] =
        [&[][..], &["--csv"]].map(|more| scratch.sessionize(&[&words, more].concat()).exits(0));
    insta::assert_snapshot!(format!(
        "{}\n{}\n{}",
        table.stdout,
        table.stderr,
        csv.stdout.replace('\x1b', "ESC")
    ));
}

#[test]
fn a_duration_and_a_named_period_go_by_the_clock() {
    let now = jiff::Timestamp::now().as_second() - START / SECOND;
    let scratch = Scratch::with_hits([1, 2, 5, 9].map(|days| at(now - days * DAY, "/")), &[]);
    for (flags, visits) in [
        (&["--since=7d"][..], 3),
        (&["--since=7d", "--until=36h"], 2),
        (&["--period=last-30-days"], 4),
    ] {
        assert_eq!(scratch.query(&[&["visits"], flags].concat())["rows"][0]["visits"], visits);
    }
    scratch.sessionize(&["report", "--since=1h"]).exits(0).says(&["no hit falls in this period"]);
}

#[test]
fn a_funnel_is_split_by_the_hit_of_its_first_step() {
    let hits = [(0, "/shop/a"), (1, "/shop/b"), (2, "/cart"), (DAY, "/shop/b")];
    let scratch = Scratch::with_hits(hits.map(|(seconds, url)| at(seconds, url)), &[]);
    let answer = scratch.query(&["funnel", "--step=/shop/*", "--step=GET /cart 2xx", "--by=path"]);
    let rows = answer["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["value"], row["step"], row["share"]]));
    assert_eq!(
        json!(Vec::from_iter(rows)),
        json!([["/shop/a", 1, 1.0], ["/shop/a", 2, 1.0], ["/shop/b", 1, 1.0], ["/shop/b", 2, 0.0]])
    );
}

#[test]
fn without_hits_whole_windows_are_counted_and_the_rest_says_what_it_needs() {
    let scratch = Scratch::with_hits([at(0, "/"), at(400, "/")], &["--no-hits"]);
    assert_eq!(scratch.query(&["hits", "--since=2026-03-02T10:05"])["rows"][0]["hits"], 1);
    for words in
        [["hits", "--since=2026-03-02T10:06"], ["hits", "--by=path"], ["visits", "--filter=path=/"]]
    {
        let answer = scratch.query(&words);
        assert!(
            answer["rows"] == json!([]) && answer["notes"].to_string().contains("--hits"),
            "{answer}"
        );
    }
    assert!(scratch.page(&[]).contains("<code>--hits</code>"));
}

#[test]
fn the_page_leads_with_people_or_says_why_not() {
    let page = Scratch::with_hits([at(0, "/"), at(1, "/a.css"), at(DAY, "/")], &[]).page(&[]);
    assert!(page.contains("<b>2 visits</b> in all: 1 by people, and 1 unconfirmed"));
    assert!(
        Scratch::with_hits([at(0, "/")], &[])
            .page(&[])
            .contains("People cannot be told from programs")
    );
}

#[test]
fn a_wrong_word_is_refused_with_the_right_ones() {
    let scratch = Scratch::with_hits([at(0, "/")], &[]);
    for (word, advice) in [
        ("--by=chanel", "channel"),
        ("--filter=path", "NAME=VALUE"),
        ("--filter=is_mobile=yes", "true or false"),
        ("--sort=hits", "bounces"),
        ("--period=lately", "last-week"),
        ("--timezone=Mars", "Europe/Paris"),
        ("--step=/a", "only a funnel"),
    ] {
        scratch.sessionize(&["query", "visits", word]).exits(2).says(&[advice]);
    }
}
