//! A date order or a format that is given only after a source was met.

use std::fs;

use crate::harness::{Scratch, rows};
use crate::numbered::{LOG, lines};

fn csv(user: &str, dates: &[&str]) -> String {
    let rows = dates.iter().map(|date| format!("{user},{date} 10:00:00,/,200\n"));
    format!("user_id,timestamp,url,status\n{}", String::from_iter(rows))
}

/// The day in UTC on which a user was first seen.
fn first_day(scratch: &Scratch, user: &str) -> String {
    let users = rows(&scratch.out(), "users");
    let row = users.iter().find(|row| row["user_id"] == user).unwrap();
    let time = jiff::Timestamp::from_microsecond(row["first_seen"].as_i64().unwrap()).unwrap();
    time.strftime("%F").to_string()
}

#[test]
fn any_line_settles_its_sources_date_order_or_else_the_flag_does() {
    let scratch = Scratch::new();
    scratch.write("logs/a", csv("ada", &["01/02/2026", "13/02/2026"]));
    scratch.write("logs/b", csv("bob", &["01/02/2026", "01/13/2026"]));
    scratch.write("logs/c", csv("cy", &["03/04/2026"]));
    scratch.run(&["logs"]).exits(1).says(&["logs/c", "--date-order"]);
    scratch.append("logs/a", "di,05/06/2026 10:00:00,/,200\n");
    scratch.run(&["logs/a"]).counts(1);
    scratch.run(&["logs", "--date-order=mdy"]).counts(2);
    assert_eq!(
        ["ada", "bob", "cy", "di"].map(|user| first_day(&scratch, user)),
        ["2026-02-01", "2026-01-02", "2026-03-04", "2026-06-05"]
    );
}

#[test]
fn an_added_format_takes_up_rejects_once_even_if_the_tables_lag() {
    const FORMAT: &str = "--log-format=$status|$remote_addr|$time_local|$request|$body_bytes_sent";
    let scratch = Scratch::having_read(10);
    // As if a crash had come between a commit and its publication.
    let lagging = |args: &[&str]| {
        let kept = ["sessions", "users", "rejects", "traffic", "top", ".sessionize/cursors"];
        let place = |name| format!("sessionize-out/{name}");
        kept.iter().for_each(|name| scratch.copy_tree(&place(name), &name.replace('/', "-")));
        scratch.run(args).exits(0);
        for name in &kept {
            fs::remove_dir_all(scratch.path(&place(name))).unwrap();
            scratch.rename(&name.replace('/', "-"), &place(name));
        }
    };
    scratch.append(LOG, "200|192.0.2.3|02/Mar/2026:10:10:00 +0000|GET /page/000010 HTTP/1.1|512\n");
    scratch.append(LOG, [&b"nonsense\n"[..], &lines([11])].concat());
    lagging(&[LOG]);
    lagging(&[LOG, FORMAT]);
    scratch.run(&[LOG, FORMAT]).counts(0);
    scratch.holds(0..12);
    let rejects = rows(&scratch.out(), "rejects");
    assert_eq!(Vec::from_iter(rejects.iter().map(|row| &row["raw"])), ["nonsense"]);
}
