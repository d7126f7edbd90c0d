use test_servers::Postgres;

use crate::harness::Scratch;
use crate::mirrors::Database;
use crate::numbered::{LOG, lines};

/// A limit on the size of files stands in for a full disk.
#[cfg(target_os = "linux")]
#[test]
fn piped_lines_outlast_failing_passes() {
    use std::process::Command;

    let scratch = Scratch::new();
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_sessionize")]);
    command.args(super::FOLLOW).arg("-").current_dir(scratch.path(""));
    let mut following = super::Following::start(command);
    let pid = following.child.id().to_string();
    let limit = |size: &str| {
        let set =
            Command::new("prlimit").args(["--pid", &pid, &format!("--fsize={size}:")]).status();
        assert!(set.unwrap().success());
    };
    following.send(lines(0..3500));
    following.counts(3500);

    limit("100");
    following.send(lines(3500..3600));
    following.until(|| following.metric("failures_total{step=\"pass\"}") >= Some(3.0));
    assert!(following.get("/healthz").starts_with("HTTP/1.1 503"));
    scratch.run(&["-"]).exits(1).says(&["another sessionize is writing"]);
    following.send(lines(3600..3700));

    limit("unlimited");
    following.until(|| following.get("/healthz").starts_with("HTTP/1.1 200"));
    let outcome = following.end_input().exits(0).says(&["up to date again"]);
    assert!(outcome.stderr.contains("(retrying)"));
    scratch.holds(0..3700);
}

#[test]
fn a_mirror_that_is_down_delays_nothing_and_catches_up() {
    let (scratch, mut database) = (Scratch::new(), Postgres::start());
    scratch.write(LOG, lines(0..30));
    let following = scratch.follow(&[LOG, "--to", &database.url()]);
    following.until(|| following.metric("mirror_up") == Some(1.0));

    database.set_down(true);
    for count in [40, 50] {
        scratch.append(LOG, lines(count - 10..count));
        following.counts(count as u64);
    }
    following.until(|| following.metric("mirror_failures_total") >= Some(2.0));
    following.until(|| following.metric("mirror_lag_commits") == Some(2.0));
    assert!(!following.get("/metrics").contains(Postgres::PASSWORD));

    database.set_down(false);
    following.says("has caught up");
    assert_eq!(following.metric("mirror_lag_seconds"), Some(0.0));
    database.equals(&scratch, "sessionize-out");
    following.stop().says(&["is behind the local tables"]);
}

#[test]
fn an_output_that_is_replaced_by_its_copy_is_opened_again() {
    let scratch = Scratch::having_read(10);
    scratch.copy_tree("sessionize-out", "copy");
    scratch.append(LOG, lines(10..20));
    let following = scratch.follow(&[LOG]);
    following.counts(10);
    scratch.rename("sessionize-out", "moved");
    following.says("was moved or replaced");
    assert!(!scratch.out().exists());
    scratch.rename("copy", "sessionize-out");
    following.counts(20);
    scratch.holds(0..20);
}

#[test]
fn a_table_that_goes_missing_comes_back_while_the_logs_are_quiet() {
    let scratch = Scratch::having_read(10);
    let following = scratch.follow(&[LOG]);
    scratch.append(LOG, lines(10..20));
    following.counts(10);
    scratch.rename("sessionize-out/users", "users");
    following.until(|| scratch.out().join("users").exists());
    scratch.holds(0..20);
}
