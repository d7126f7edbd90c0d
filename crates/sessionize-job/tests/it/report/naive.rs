//! Random questions, against their answers from all rows in memory.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use sessionize_report::{Exposure, Options, Question, Reader};

use super::{DAY, FIREFOX};
use crate::harness::{Hit, Row, SECOND, START, Scratch, rows};

const FILTERS: [&str; 16] = [
    "path=/p/1*",
    "path=/p/2",
    "path!=/p/3",
    "path!=*.css",
    "status=404",
    "status=5*",
    "status!=200",
    "browser=Firefox",
    "browser!=Firefox",
    "browser=",
    "verdict=person",
    "landing_path=/p/1",
    "host=a.example",
    "host!=b.example",
    "is_pageview=true",
    "query!=",
];
const GROUPS: [&str; 9] =
    ["", "path", "status", "browser", "landing_path", "host", "user_id", "day", "query"];
const STEPS: [&str; 4] = ["/p/1", "/p/*", "/p/2", "*.css"];

/// Three days. Some users are a bot and a browser by turns, and many hits share a second.
fn busy_days(random: &mut StdRng) -> Vec<Hit> {
    let agents = [
        Some(FIREFOX),
        Some("Mozilla/5.0 (iPhone) Mobile/15E148 Safari/604.1"),
        Some("curl/8.5.0"),
        None,
    ];
    let mut hits = Vec::new();
    for _ in 0..250 {
        let (user, start) = (random.random_range(0..60), random.random_range(0..3 * DAY));
        for _ in 0..random.random_range(1..8) {
            let url = format!(
                "/p/{}{}",
                random.random_range(0..14) / 2,
                ["", "", "?q=1", ".css"].choose(random).unwrap()
            );
            hits.push(Hit {
                user_id: Some(format!("user{user}").into()),
                status: *[200, 200, 200, 304, 404, 503].choose(random).unwrap(),
                bytes_sent: random.random_range(0..9000),
                user_agent: agents
                    [if user % 7 == 0 { random.random_range(0..4) } else { user % 4 }]
                .map(Into::into),
                host: Some(["a.example", "b.example"].choose(random).unwrap().as_bytes().into()),
                latency_micros: Some(random.random_range(0..900_000)),
                ..Hit::get(
                    &format!("192.0.2.{user}"),
                    start + 300 * random.random_range(0..4),
                    &url,
                )
            });
        }
    }
    hits
}

fn number(row: &Row, column: &str) -> i64 {
    row[column].as_i64().unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(
        || if value.is_null() { String::new() } else { value.to_string() },
        String::from,
    )
}

/// The patterns here have a star at one end at most.
fn matches(pattern: &str, value: &Value) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => text(value).ends_with(end),
        (_, Some(start)) => text(value).starts_with(start),
        _ => text(value) == pattern,
    }
}

/// A filter's name, whether it is negated, and its pattern.
type Filter<'a> = (&'a str, bool, &'a str);

fn is_wanted(filters: &[Filter<'_>], row: &Row) -> bool {
    let alternatives =
        |name: &str| filters.iter().any(|it| it.0 == name && !it.1 && matches(it.2, &row[name]));
    filters.iter().all(|it| it.1 || alternatives(it.0))
}

fn is_unwanted(filters: &[Filter<'_>], row: &Row) -> bool {
    filters.iter().any(|it| it.1 && matches(it.2, &row[it.0]))
}

/// Tries every way to give the steps a hit each.
fn reached(steps: &[&str], hits: &[&Row], from: i64) -> usize {
    let Some((step, later)) = steps.split_first() else { return 0 };
    let fits = |hit: &Row| {
        matches(step, &hit["path"])
            && number(hit, "status") < 400
            && number(hit, "timestamp") >= from
    };
    let after = |at: usize| {
        1 + reached(later, &[&hits[..at], &hits[at + 1..]].concat(), number(hits[at], "timestamp"))
    };
    (0..hits.len()).filter(|at| fits(hits[*at])).map(after).max().unwrap_or(0)
}

struct Asked<'a> {
    subject: &'a str,
    by: &'a str,
    filters: Vec<Filter<'a>>,
    steps: Vec<&'a str>,
    period: std::ops::Range<i64>,
}

/// The figures of each value.
fn answer(asked: &Asked<'_>, sessions: &[(&Row, Vec<&Row>)]) -> BTreeMap<String, Vec<i64>> {
    let (any_session, any_hit) = (sessions[0].0, sessions[0].1[0]);
    let is_of_hits = |name: &str| {
        any_hit.get(name).is_some() && (asked.subject == "hits" || any_session.get(name).is_none())
    };
    let (on_hits, on_sessions): (Vec<_>, Vec<_>) =
        asked.filters.iter().partition(|it| is_of_hits(it.0));
    let value = |session: &Row, hit: &Row, time: i64| match asked.by {
        "" => String::new(),
        "day" => jiff::Timestamp::from_microsecond(time).unwrap().strftime("%F").to_string(),
        by => text(if is_of_hits(by) { &hit[by] } else { &session[by] }),
    };
    let (mut groups, mut seen) = (BTreeMap::<_, Vec<i64>>::new(), BTreeSet::new());
    let mut add = |value: String, figures: Vec<i64>| {
        let sums = groups.entry(value).or_insert(vec![0; figures.len()]);
        sums.iter_mut().zip(figures).for_each(|(sum, more)| *sum += more);
    };
    for (session, hits) in sessions
        .iter()
        .filter(|(it, _)| is_wanted(&on_sessions, it) && !is_unwanted(&on_sessions, it))
    {
        let (start, pageviews) = (number(session, "started_at"), number(session, "pageviews"));
        let wanted = Vec::from_iter(hits.iter().filter(|hit| is_wanted(&on_hits, hit)));
        if asked.subject == "hits" {
            for hit in wanted.iter().filter(|hit| {
                !is_unwanted(&on_hits, hit) && asked.period.contains(&number(hit, "timestamp"))
            }) {
                let status = number(hit, "status");
                let figures = [
                    1,
                    (hit["is_pageview"] == true).into(),
                    (status >= 400).into(),
                    (status >= 500).into(),
                    number(hit, "bytes_sent"),
                ];
                add(value(session, hit, number(hit, "timestamp")), figures.into());
            }
        } else if pageviews > 0
            && asked.period.contains(&start)
            && !hits.iter().any(|hit| is_unwanted(&on_hits, hit))
        {
            for value in BTreeSet::from_iter(wanted.iter().map(|hit| value(session, hit, start))) {
                let reached = reached(&asked.steps, hits, 0);
                if asked.subject == "visits" {
                    let is_new = seen.insert((value.clone(), text(&session["user_id"])));
                    add(
                        value,
                        vec![
                            1,
                            (session["verdict"] == "person").into(),
                            is_new.into(),
                            pageviews,
                            (pageviews == 1).into(),
                        ],
                    );
                } else if reached > 0 {
                    add(
                        value,
                        (0..asked.steps.len()).map(|step| (step < reached).into()).collect(),
                    );
                }
            }
        }
    }
    groups
}

#[test]
fn random_questions_have_the_answers_of_a_naive_model_in_any_memory() {
    let (scratch, mut random) = (Scratch::new(), StdRng::seed_from_u64(9));
    // Several runs make several files.
    for some in busy_days(&mut random).chunks(400) {
        scratch.append(
            "log",
            Vec::from_iter(some.iter().map(|hit| [hit.json(), b"\n".into()].concat())).concat(),
        );
        scratch.run(&["log"]).counts(some.len());
    }
    let (sessions, hits) = (rows(&scratch.out(), "sessions"), rows(&scratch.out(), "hits"));
    let is_own = |session: &Row, hit: &Row| {
        hit["user_id"] == session["user_id"]
            && (number(session, "started_at")..=number(session, "ended_at"))
                .contains(&number(hit, "timestamp"))
    };
    let sessions = Vec::from_iter(
        sessions.iter().map(|it| (it, hits.iter().filter(|hit| is_own(it, hit)).collect())),
    );
    let readers = [1 << 30, 24 << 10].map(|memory| {
        let mut options = Options::default();
        (options.memory, options.threads, options.exposure) = (memory, 2, Exposure::Raw);
        Reader::new(scratch.out(), options)
    });
    let mut answered = 0;
    for round in 0..150 {
        let subject = *["visits", "hits", "funnel"].choose(&mut random).unwrap();
        // A funnel that is split by a hit's column has its own test.
        let by = *GROUPS
            .choose(&mut random)
            .filter(|by| subject != "funnel" || !["path", "status", "query"].contains(by))
            .unwrap_or(&"");
        let filters = Vec::from_iter(
            (0..random.random_range(0..4)).map(|_| *FILTERS.choose(&mut random).unwrap()),
        );
        let steps = Vec::from_iter(
            (0..if subject == "funnel" { 3 } else { 0 })
                .map(|_| *STEPS.choose(&mut random).unwrap()),
        );
        let since = START + random.random_range(-DAY..DAY) * SECOND;
        let period = since..since + random.random_range(DAY..4 * DAY) * SECOND;
        let [since, until] = [period.start, period.end]
            .map(|at| jiff::Timestamp::from_microsecond(at).unwrap().to_string());
        let mut words = vec![("by", by), ("since", &since), ("until", &until), ("limit", "999")];
        words.extend(
            filters.iter().map(|it| ("filter", *it)).chain(steps.iter().map(|it| ("step", *it))),
        );

        let split = |filter: &&'static str| {
            filter
                .split_once('=')
                .map(|(name, it)| (name.trim_end_matches('!'), name.ends_with('!'), it))
        };
        let expected = answer(
            &Asked {
                subject,
                by,
                filters: filters.iter().filter_map(split).collect(),
                steps,
                period,
            },
            &sessions,
        );
        let mut found = BTreeMap::<_, Vec<i64>>::new();
        for row in
            readers[round % 2].ask(&Question::parse(subject, words.clone()).unwrap()).unwrap().rows
        {
            let measures =
                row.figures.iter().filter(|it| subject != "funnel" || it.0 == "visits").take(5);
            found
                .entry(text(&json!(row.value)))
                .or_default()
                .extend(measures.map(|it| it.1.as_f64().unwrap() as i64));
        }
        found.retain(|_, figures| figures[0] > 0);
        assert_eq!(found, expected, "{subject} {words:?}");
        answered += usize::from(!found.is_empty());
    }
    assert!(answered > 90, "{answered}");
}
