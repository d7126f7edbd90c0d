use std::fs;

use serde_json::json;

use super::{by_value, referred};
use crate::harness::{Hit, Scratch};

#[test]
fn nothing_private_is_in_the_page_or_the_json() {
    let urls = [
        "/cart?token=SECRET",
        "/cart#SECRET",
        "/cart;jsessionid=SECRET",
        "/cart%3Bjsessionid%3DSECRET",
        "/cart&token=SECRET",
        "/(S(SECRET))/cart",
        "ftp://me:SECRET@198.51.100.77:21/file",
        "/go/https://me:SECRET@example.org/",
    ];
    let requests = (0..).zip(urls).flat_map(|(n, url)| {
        [200, 404, 500].map(|status| Hit {
            status,
            user_id: Some(format!("SECRET{n}").into()),
            host: Some("198.51.100.77".into()),
            ..Hit::get("198.51.100.77", 0, url)
        })
    });
    let others = [
        referred("2001:db8:1:77::77", "https://me:SECRET@www.example.org/SECRET?SECRET"),
        referred("::ffff:198.51.100.78", "http://198.51.100.77:8080/"),
        referred("SECRET.isp.example", "http://[2001:db8:1:77::77]/"),
        referred("198.51.100.77", "https://me:SECRET/x@example.org/"),
    ];
    let scratch = Scratch::with_hits(requests.chain(others), &[]);
    scratch.append("access.log", "a SECRET that is no request\n");
    scratch.run(&["access.log"]).counts(1);

    let report = scratch.report(&[]);
    for text in [report.to_string(), fs::read_to_string(scratch.out().join("report.html")).unwrap()]
    {
        for private in ["secret", "100.77", "100.78", "1:77"] {
            assert!(!text.to_lowercase().contains(private), "{private} in {text}");
        }
    }
    let paths = json!({"/cart": 6, "ftp://198.51.100.0/file": 1, "/go/https://example.org/": 1});
    assert_eq!(by_value(&report["panels"]["client-errors"], "hits"), paths);
    let sources = json!({
        "null": 8, "example.org": 1, "198.51.100.0/24": 1, "2001:db8:1::/48": 1,
        "(not a host name)": 1,
    });
    assert_eq!(by_value(&report["panels"]["sources"], "visits"), sources);

    let clients = by_value(&scratch.report(&["--show-addresses"])["panels"]["clients"], "hits");
    assert_eq!([&clients["198.51.100.77"], &clients["SECRET.isp.example"]], [25, 1]);
}

#[test]
fn hostile_text_stays_short_and_stays_text() {
    let long = format!("/{}", "é".repeat(200_000));
    let urls = ["/</script><b id=leak>", "/\x1b[2J\u{9b}2J\x7f", &long];
    let hits = (1..).zip(urls).map(|(n, url)| Hit::get(&format!("192.0.2.{n}"), 0, url));
    let scratch = Scratch::with_hits(hits, &[]);
    let json = scratch.sessionize(&["report", "--json"]).exits(0).stdout;
    assert!(!json.trim_end().contains(char::is_control), "{json}");
    let page = scratch.sessionize(&["report", "--html", "-"]).exits(0).stdout;
    assert!(page.len() < 200_000, "{}", page.len());
    assert!(page.contains("id=leak") && !page.contains("<b id=leak") && !page.contains('\x1b'));
}

#[test]
fn paths_that_differ_only_in_a_token_or_an_address_are_added_up() {
    let urls = [
        "/reset/3f9a61c07be24d58a1f0c9e7d6b5a432",
        "/reset/123e4567-e89b-12d3-a456-426614174000?next=1",
        "/users/ann@example.org/edit",
        "/blog/a-long-title-of-ordinary-words",
    ];
    let hits = (0..).zip(urls).flat_map(|(n, url)| {
        [200, 404, 500].map(|status| Hit { status, ..Hit::get(&format!("192.0.2.{n}"), 0, url) })
    });
    let scratch = Scratch::with_hits(hits, &[]);
    let report = scratch.report(&[]);
    let paths = json!({"/reset/(token)": 2, "/users/(email)/edit": 1, urls[3]: 1});
    for list in ["client-errors", "server-errors"] {
        assert_eq!(by_value(&report["panels"][list], "hits"), paths, "{list}");
    }
    assert_eq!(by_value(&report["panels"]["landings"], "visits"), paths);
    let shown = scratch.report(&["--show-addresses"]);
    assert_eq!(by_value(&shown["panels"]["pages"], "visits")[urls[0]], 1);
}
