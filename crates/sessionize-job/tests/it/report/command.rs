use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::thread;

use crate::harness::{Scratch, table_files};
use crate::numbered::{LOG, lines};

#[test]
fn the_tables_alone_are_enough() {
    let scratch = Scratch::having_read(40);
    let with_state = scratch.report(&[]);
    fs::remove_dir_all(scratch.out().join(".sessionize")).unwrap();
    scratch.write("sessionize-out/sessions/_SUCCESS", "");
    let said = scratch.sessionize(&["report"]).exits(0).warns_of_nothing().stdout;
    assert_eq!(said, "Wrote the report on 14 visits to sessionize-out/report.html\n");
    assert_eq!(scratch.report(&[]), with_state);
}

#[test]
fn an_empty_output_has_a_page() {
    assert!(Scratch::with_hits([], &[]).page(&[]).contains("No hits yet"));
}

#[test]
fn a_replaced_page_keeps_its_link_and_its_mode() {
    let scratch = Scratch::having_read(10);
    scratch.write("www/page.html", "old");
    let page = scratch.path("www/page.html");
    fs::set_permissions(&page, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&page, scratch.path("link.html")).unwrap();
    scratch.report(&["--html", "link.html"]);
    assert!(fs::read_to_string(&page).unwrap().contains("</html>"));
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(scratch.path("www")).unwrap().count(), 1);
}

#[test]
fn missing_and_foreign_tables_are_named() {
    Scratch::new().sessionize(&["report"]).exits(1).says(&["a sessions table", "check --out"]);

    let (scratch, stranger) = (Scratch::having_read(10), "sessionize-out/sessions/other.parquet");
    scratch.write(stranger, fs::read(&table_files(&scratch.out(), "users")[0]).unwrap());
    scratch.sessionize(&["report"]).exits(1).says(&[stranger, "it has no column"]);
    scratch.write(stranger, "not Parquet at all");
    scratch.sessionize(&["report"]).exits(1).says(&[stranger, "move the file away"]);
    assert!(!scratch.out().join("report.html").exists());
}

#[test]
fn wrong_flags_are_refused() {
    let scratch = Scratch::having_read(10);
    for (flags, code, message) in [
        (["--since", "yesterday"], 2, "as in 7d"),
        (["--since=1d", "--until=2d"], 2, "must be before until"),
        (["--json", "--html=-"], 2, "both need standard output"),
        (["--html", "nowhere/page.html"], 1, "choose another --html"),
    ] {
        scratch.sessionize(&["report", flags[0], flags[1]]).exits(code).says(&[message]);
    }
}

#[test]
fn it_works_during_writes() {
    let scratch = Scratch::having_read(20);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for first in (20..220).step_by(20) {
                scratch.append(LOG, lines(first..first + 20));
                scratch.run(&[LOG]).counts(20);
                scratch.sessionize(&["reap"]).exits(0);
            }
        });
        while !writer.is_finished() {
            // Each run adds a session for each of the seven users.
            let visits = scratch.report(&[])["visits"].as_u64().unwrap();
            assert!(visits > 0 && visits.is_multiple_of(7), "{visits}");
        }
    });
    assert_eq!(scratch.report(&[])["visits"], 77);
}

#[test]
fn zeros_come_with_their_reason() {
    let scratch = Scratch::having_read(10);
    scratch.sessionize(&["query", "hits", "--since=2h"]).exits(0).says(&["after the last hit"]);
    scratch.sessionize(&["query", "visits", "--filter=verdict=people"]).exits(2).says(&["person"]);
}
