//! Compression and text encodings, which are known by content and never by name.

use std::io::Write;

use crate::harness::{Hit, Scratch, gzip};
use crate::model::{Settings, assert_tables};
use crate::numbered::{LOG, hit, lines};

type Encode = fn(&[u8]) -> Vec<u8>;

const BOM: &[u8] = "\u{feff}".as_bytes();

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16_le(text: &[u8]) -> Vec<u8> {
    str::from_utf8(text).unwrap().encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn utf16_be(text: &[u8]) -> Vec<u8> {
    str::from_utf8(text).unwrap().encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// Asserts that `content` is hits `0..count`, as a file that is read once and as a pipe.
#[track_caller]
fn assert_reads(content: &[u8], count: i64) {
    let scratch = Scratch::new();
    scratch.write(LOG, content);
    scratch.run(&[LOG]).accepts_and_skips(count as usize, 0).warns_of_nothing();
    scratch.run(&[LOG]).counts(0);
    scratch.holds(0..count);

    let scratch = Scratch::new();
    scratch.run_piped(content).accepts_and_skips(count as usize, 0);
    scratch.holds(0..count);
}

#[test]
fn a_lone_cr_ends_the_lines_of_a_file_without_lf() {
    let old_mac =
        Vec::from_iter(lines(0..200).into_iter().map(|b| if b == b'\n' { b'\r' } else { b }));
    for content in [gzip(&old_mac), utf16_le(&[BOM, &old_mac].concat()), old_mac] {
        assert_reads(&content, 200);
    }
}

#[test]
fn zstd_and_bzip2_are_read() {
    for compress in [zstd, bzip2] {
        assert_reads(&compress(&lines(0..200)), 200);
    }
}

#[test]
fn every_member_is_read_even_if_one_is_empty_or_ends_within_a_line() {
    let text = lines(0..200);
    for compress in [gzip, zstd, bzip2] {
        assert_reads(&[&text[..5000], &[], &text[5000..]].map(compress).concat(), 200);
    }
}

#[test]
fn a_log_that_was_read_and_then_compressed_adds_only_its_new_lines() {
    for compress in [zstd, bzip2] {
        let scratch = Scratch::having_read(100);
        scratch.remove(LOG);
        scratch.write("logs/archive", compress(&lines(0..120)));
        scratch.run(&["logs"]).counts(20);
        scratch.holds(0..120);
    }
}

#[test]
fn an_old_archive_that_ends_early_is_named() {
    for compress in [zstd, bzip2] {
        let (scratch, whole) = (Scratch::new(), compress(&lines(0..200)));
        scratch.write("archive", &whole[..whole.len() - 5]);
        scratch.age("archive");
        scratch.run(&["archive"]).exits(1).says(&["archive"]);
    }
}

#[test]
fn nuls_after_the_last_gzip_member_are_padding() {
    for padding in [1, 512, 100_000] {
        assert_reads(&[gzip(&lines(0..60)), vec![0; padding]].concat(), 60);
    }
}

#[test]
fn a_bom_names_the_encoding_also_within_an_archive() {
    let text = [BOM, &lines(0..60)].concat();
    for encode in [<[u8]>::to_vec, utf16_le, utf16_be] {
        assert_reads(&encode(&text), 60);
        assert_reads(&gzip(&encode(&text)), 60);
    }
}

#[test]
fn a_file_with_a_bom_may_grow() {
    // The first letter has a line feed's byte in UTF-16, and the second takes two code units.
    let url = |number| format!("/\u{10a}\u{1f375}/{number}");
    let wide = |number| Hit { url: url(number).into(), ..hit(number) };
    let line = |number| [wide(number).json(), b"\r\n".into()].concat();
    let encodings: [Encode; 3] = [<[u8]>::to_vec, utf16_le, utf16_be];
    for encode in encodings {
        let scratch = Scratch::new();
        scratch.write(LOG, encode(BOM));
        for numbers in [0..5, 5..400, 400..400, 400..410] {
            scratch.append(LOG, encode(&Vec::from_iter(numbers.clone().flat_map(line))));
            scratch
                .run(&[LOG, "--memory=16K", "--threads=3"])
                .accepts_and_skips(numbers.count(), 0);
        }
        assert_tables(&scratch.out(), &Vec::from_iter((0..410).map(wide)), &Settings::default());
    }
}

#[test]
fn utf16_that_breaks_off_within_a_code_unit_waits_for_the_rest() {
    for encode in [utf16_le, utf16_be] {
        let (scratch, whole) = (Scratch::new(), encode(&[BOM, &lines(0..60)].concat()));
        let (first, rest) = whole.split_at(whole.len() - 101);
        scratch.write(LOG, first);
        scratch.run(&[LOG]).counts_and_leaves(59, 1);
        scratch.append(LOG, rest);
        scratch.run(&[LOG]).accepts_and_skips(1, 0);
        scratch.holds(0..60);
    }
}

#[test]
fn a_zstd_window_past_the_limit_names_the_way_round() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(28).unwrap();
    std::io::Write::write_all(&mut encoder, &crate::numbered::lines(0..3)).unwrap();
    let scratch = Scratch::new();
    scratch.write("log.zst", encoder.finish().unwrap());
    scratch.run(&["log.zst"]).exits(1).says(&["log.zst", "zstd -dc --long=31"]);
}
