//! Who may read an output.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;

use crate::harness::{Scratch, TABLES, table_files};
use crate::numbered::{LOG, lines};

pub(crate) fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

fn run_under(umask: &str, scratch: &Scratch) {
    let script = format!("umask {umask}; exec \"$0\" run -q {LOG}");
    let mut run = Command::new("sh");
    run.args(["-c", &script, env!("CARGO_BIN_EXE_sessionize")]).current_dir(scratch.path(""));
    assert!(run.status().unwrap().success());
}

#[test]
fn an_output_starts_closed_and_one_chmod_opens_a_table_for_good() {
    for umask in ["000", "077"] {
        let scratch = Scratch::new();
        scratch.write(LOG, lines(0..10));
        run_under(umask, &scratch);
        for dir in TABLES.into_iter().chain([".sessionize"]) {
            assert_eq!(mode(&scratch.out().join(dir)), 0o700, "{dir}");
        }
        fs::set_permissions(scratch.out().join("users"), Permissions::from_mode(0o755)).unwrap();
        scratch.append(LOG, lines(10..20));
        run_under(umask, &scratch);
        assert_eq!(mode(&scratch.out().join("users")), 0o755);
        assert_eq!(mode(&table_files(&scratch.out(), "users")[0]), 0o644);
    }
}

#[test]
fn a_report_with_addresses_is_closed_even_where_an_open_one_was() {
    let scratch = Scratch::having_read(10);
    let page = scratch.out().join("report.html");
    scratch.sessionize(&["report", "--show-addresses"]).exits(0);
    assert_eq!(mode(&page), 0o600);
    fs::set_permissions(&page, Permissions::from_mode(0o644)).unwrap();
    scratch.sessionize(&["report"]).exits(0);
    assert_eq!(mode(&page), 0o644);
    scratch.sessionize(&["report", "--show-addresses"]).exits(0);
    assert_eq!(mode(&page), 0o640);
}

/// Only root can give files away, so anyone else checks that they stay their own.
#[test]
fn every_new_file_belongs_to_the_owner_of_the_output() {
    let scratch = Scratch::having_read(10);
    let all = || WalkDir::new(scratch.out()).into_iter().map(|entry| entry.unwrap().into_path());
    let owner_of =
        |path: &Path| fs::metadata(path).map(|found| (found.uid(), found.gid())).unwrap();
    if owner_of(&scratch.out()).0 == 0 {
        all().for_each(|path| chown(path, Some(65_534), Some(4)).unwrap());
    }
    scratch.append(LOG, lines(10..20));
    for command in [&["run", LOG][..], &["run", LOG, "--rebuild"], &["report"]] {
        scratch.sessionize(command).exits(0);
        let strays =
            Vec::from_iter(all().filter(|path| owner_of(path) != owner_of(&scratch.out())));
        assert!(strays.is_empty(), "{command:?}: {strays:?}");
    }
}
