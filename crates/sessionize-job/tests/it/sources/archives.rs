//! xz files, and the members of tar and zip archives.

use std::io::{Cursor, Write};

use crate::harness::{Scratch, gzip};
use crate::numbered::lines;

/// Hits `0..20`.
const XZ: &[u8] = include_bytes!("twenty.xz");

/// Hits `0..300`, in members that overlap, and one that is no log.
fn members() -> [(&'static str, Vec<u8>); 3] {
    [("notes", "hello\n".into()), ("a/1.gz", gzip(&lines(0..150))), ("a/2", lines(100..300))]
}

fn tar() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in members() {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, name, &content[..]).unwrap();
    }
    tar.into_inner().unwrap()
}

fn zip() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members() {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn xz_is_read_like_gzip() {
    let scratch = Scratch::having_read(15);
    scratch.write("logs/packed", XZ);
    scratch.run(&["logs"]).counts(5);
    scratch.run_piped(XZ).counts(0);
    scratch.holds(0..20);
}

#[test]
fn each_member_is_a_source_that_is_known_by_its_content() {
    for archive in [tar(), gzip(&tar()), zip()] {
        let scratch = Scratch::having_read(50);
        scratch.write("logs/packed", &archive);
        scratch.run(&["logs"]).counts(300).says(&["packed/notes is not an access log"]);
        scratch.run(&["logs"]).counts(0);
        scratch.run_piped(&archive).counts(0);
        scratch.write("unpacked", lines(100..310));
        scratch.run(&["unpacked"]).counts(10);
        scratch.holds(0..310);
    }
}

#[test]
fn a_damaged_archive_counts_nothing_until_it_is_whole() {
    let cut = |whole: &[u8]| whole[..whole.len() * 3 / 4].to_vec();
    let flipped = |whole: &[u8]| {
        let mut bytes = whole.to_vec();
        bytes[whole.len() * 2 / 3] ^= 0x55;
        bytes
    };
    for (whole, end) in [(tar(), 300), (gzip(&tar()), 300), (zip(), 300), (XZ.to_vec(), 20)] {
        let scratch = Scratch::having_read(10);
        // A plain tar archive has no checksum of its members.
        for damaged in [cut(&whole)].into_iter().chain((whole != tar()).then(|| flipped(&whole))) {
            scratch.write("logs/packed", damaged);
            scratch.age("logs/packed");
            scratch.run(&["logs"]).exits(1).says(&["cannot read logs/packed"]);
            scratch.holds(0..10);
        }
        scratch.write("logs/packed", whole);
        scratch.run(&["logs"]).exits(0);
        scratch.holds(0..end);
    }
}

#[test]
fn inspect_shows_an_archives_first_log_and_one_without_any_fails_a_run() {
    let scratch = Scratch::new();
    scratch.write("packed.zip", zip());
    let shown = scratch.sessionize(&["inspect", "packed.zip"]).exits(0).stdout;
    assert!(shown.contains("150 accepted, 0 rejected"), "{shown}");
    scratch.write("notes.tar", [&tar()[..1024], &[0; 1024]].concat());
    scratch.run(&["notes.tar"]).exits(1);
}
