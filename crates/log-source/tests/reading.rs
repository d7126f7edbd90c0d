//! Reads files in a temporary directory, and checks which lines come.

use std::fs::{self, File};
use std::io::{Cursor, Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use access_log::{Line, Parser};
use flate2::write::GzEncoder;
use log_source::{
    ChunkRange, Error, LineConsumer, Lines, LogReader, Options, Outline, Progress, ReadSummary,
    SourceError, Sources, Spaces, Warning, known_sources, remove_saved_text,
};
use sessionize_core::state::{self, MemoryStore, Space, StateError, StateStore, StateWriter};
use tempfile::TempDir;

const SPACES: Spaces = Spaces::new(Space(2), Space(3), Space(4));

/// Keeps each line's url, or its reason for being rejected.
#[derive(Default)]
struct Urls {
    parser: Parser,
    urls: Vec<String>,
}

impl LineConsumer for Urls {
    type Error = Error;

    fn consume(&mut self, lines: Lines<'_>) -> Result<u64, Error> {
        for line in lines.iter() {
            match self.parser.parse(line) {
                Line::Event(event) => self.urls.push(String::from_utf8_lossy(event.url).into()),
                Line::Rejected(reason) => self.urls.push(reason.to_string()),
                _ => {}
            }
        }
        Ok(lines.iter().count() as u64)
    }

    fn parser(&mut self) -> &mut Parser {
        &mut self.parser
    }
}

struct Logs {
    dir: TempDir,
    store: MemoryStore,
    options: Options,
}

impl Logs {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut options = Options::new(SPACES, dir.path());
        (options.threads, options.thread_bytes) = (NonZeroUsize::new(3).unwrap(), 0);
        Self { dir, store: MemoryStore::default(), options }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes a file that looks finished.
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = File::create(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    }

    /// Reads and commits, and returns the new urls in sorted order.
    fn read(&mut self, name: &str) -> (Vec<String>, ReadSummary) {
        let sources = Sources::open(&[self.path(name)]).unwrap();
        let reader = LogReader::new(&self.store, &sources, &self.options);
        let (consumers, positions, summary) = reader.read(Urls::default).unwrap();
        positions.save(&self.store).unwrap();
        self.store.commit().unwrap();
        let mut urls = Vec::from_iter(consumers.into_iter().flat_map(|consumer| consumer.urls));
        urls.sort();
        (urls, summary)
    }
}

fn urls(numbers: std::ops::Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("/{number:05}")).collect()
}

fn hits(numbers: std::ops::Range<u32>) -> String {
    let hit = |url| format!("192.0.2.7 - - [02/Mar/2026:10:00:00 +0000] \"GET {url}\" 200 5\n");
    urls(numbers).into_iter().map(hit).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn rotation_and_compression_lose_and_repeat_nothing() {
    let mut logs = Logs::new();
    logs.write("access.log", hits(0..1000));
    assert_eq!(logs.read("access.log").0, urls(0..1000));
    logs.write("access.log.1.gz", gzip(&hits(0..1500)));
    logs.write("access.log", hits(1500..1600));
    assert_eq!(logs.read("access.log").0, urls(1000..1600));
    assert_eq!(logs.read("").0, urls(0..0));
    let known = known_sources(&logs.store, SPACES).unwrap();
    assert_eq!(Vec::from_iter(known.values().map(|source| source.lines())), [1500, 100]);
}

#[test]
fn copies_in_one_read_count_once() {
    let mut logs = Logs::new();
    logs.write("a", hits(0..300));
    logs.write("b", hits(0..900));
    let (read, summary) = logs.read("");
    assert_eq!((read, summary.old_copies), (urls(0..900), vec![logs.path("a")]));
}

#[test]
fn a_source_that_fails_midway_contributes_nothing() {
    let mut logs = Logs::new();
    let packed = gzip(&hits(100..9000));
    logs.write("cut.gz", &packed[..packed.len() - 100]);
    logs.write("whole", hits(0..100));
    let (read, summary) = logs.read("");
    assert_eq!(read, urls(0..100));
    assert!(
        matches!(&summary.failures[..], [SourceError::Unreadable { path, .. }] if path.ends_with("cut.gz"))
    );
}

#[test]
fn an_edited_file_is_refused() {
    let mut logs = Logs::new();
    logs.write("log", hits(0..500));
    logs.read("log");
    logs.write("log", hits(0..500).replace("/00400", "/other"));
    let (read, summary) = logs.read("log");
    assert!(read.is_empty() && matches!(summary.failures[..], [SourceError::Edited { .. }]));
}

#[test]
fn a_file_that_is_no_log_is_news_once() {
    let mut logs = Logs::new();
    logs.write("notes", "oops\n");
    let (first, second) = (logs.read("").1, logs.read("").1);
    assert!(matches!(first.warnings[..], [Warning::NotALog { .. }]));
    assert!(matches!(first.failures[..], [SourceError::NoAccessLog]));
    assert_eq!((second.warnings.len(), second.reminders.len()), (0, 1));
}

fn has_stored(store: &MemoryStore, text: &str) -> bool {
    let mut is_found = false;
    for space in 2..=4 {
        state::scan_bytes::<StateError>(store, Space(space), |_, value| {
            is_found |= String::from_utf8_lossy(value).contains(text);
            Ok(())
        })
        .unwrap();
    }
    is_found
}

#[test]
fn text_of_what_is_no_log_is_shown_only_if_it_was_named_and_is_never_saved() {
    let mut logs = Logs::new();
    logs.write("named", "KEY=hunter2\n");
    assert!(logs.read("named").1.warnings[0].to_string().contains("KEY=hunter2"));
    let texts = [
        "KEY=hunter2\n",
        "# hunter2\n",
        "[{\"key\": \"hunter2\"}]",
        "{\"key\": \"hunter2\"}\n",
        "{\"user\": \"ann\", \"url\": \"db\", \"password\": \"hunter2\"}\n",
        "url,user,hunter2\n/a,ann,hunter2\n",
    ];
    for (number, text) in texts.iter().enumerate() {
        logs.write(&format!("named.{number}"), text);
    }
    assert!(!has_stored(&logs.store, "hunter2"));
    logs.write("named", "oops\n");
    for name in ["named", "", ""] {
        let (read, summary) = logs.read(name);
        assert!(
            read.is_empty() && !format!("{summary:?}").contains("hunter2"),
            "{read:?} {summary:?}"
        );
        assert!(!has_stored(&logs.store, "hunter2"));
    }
}

#[test]
fn the_text_that_the_first_release_saved_can_be_removed() {
    let mut store = MemoryStore::default();
    let (space, key, value) = FIRST_RELEASE[6];
    let mut writer = store.writer(Space(space));
    writer.put(key, value).unwrap();
    writer.finish().unwrap();
    store.commit().unwrap();
    assert!(has_stored(&store, "oops"));
    remove_saved_text(&store, SPACES).unwrap();
    store.commit().unwrap();
    assert!(!has_stored(&store, "oops"));
}

#[test]
fn a_skipped_directory_is_passed_over_and_refused_by_name() {
    let mut logs = Logs::new();
    logs.options.skip_dir = Arc::new(|dir: &Path| dir.ends_with("out"));
    fs::create_dir(logs.path("out")).unwrap();
    logs.write("out/log", hits(5..9));
    logs.write("log", hits(0..5));
    assert_eq!(logs.read("").0, urls(0..5));
    assert!(matches!(logs.read("out").1.failures[..], [SourceError::SkippedDirectory { .. }]));
}

#[test]
fn progress_reaches_the_stored_size() {
    #[derive(Default)]
    struct Bytes {
        total: AtomicU64,
        done: AtomicU64,
    }
    impl Progress for Bytes {
        fn restart(&self) {
            self.total.store(0, Relaxed);
            self.done.store(0, Relaxed);
        }
        fn add_total(&self, bytes: u64) {
            self.total.fetch_add(bytes, Relaxed);
        }
        fn advance(&self, bytes: u64) {
            self.done.fetch_add(bytes, Relaxed);
        }
    }
    let logs = Logs::new();
    let (plain, packed) = (hits(0..500), gzip(&hits(500..900)));
    logs.write("a", &plain);
    logs.write("b", &packed);
    let sources = Sources::open(&[logs.path("")]).unwrap();
    let bytes = Arc::new(Bytes::default());
    let reader = LogReader::new(&logs.store, &sources, &logs.options).with_progress(bytes.clone());
    let _ = reader.read(Urls::default).unwrap();
    let size = (plain.len() + packed.len()) as u64;
    assert_eq!((bytes.total.load(Relaxed), bytes.done.load(Relaxed)), (size, size));
}

#[test]
fn chunks_of_an_outline_have_each_line_once_wherever_they_are_cut() {
    let text = hits(0..3);
    let open = |offset: u64| {
        Ok(Box::new(Cursor::new(text[offset as usize..].to_owned())) as Box<dyn Read + Send>)
    };
    let outline = Outline::of(&open, text.len() as u64, false, true, &mut Parser::new()).unwrap();
    for cut in 1..text.len() as u64 {
        let mut consumer = Urls::default();
        for (start, end) in [(0, Some(cut)), (cut, None)] {
            outline.read(&open, 1, &ChunkRange { start, end }, &mut consumer).unwrap().unwrap();
        }
        assert_eq!(consumer.urls, urls(0..3), "{cut}");
    }
}

/// The UTF-16 file behind [`FIRST_RELEASE`], which had this text and half a character more.
const COUNTED_TEXT: &str =
    "user_id,timestamp,url,status\r\nann,1772445600,/\u{e9}\u{1f600},200\r\n";

/// What the first release stored for that file, a pipe, an empty file and an error log, with the
/// directory of the files shortened.
const FIRST_RELEASE: [(u8, &[u8], &[u8]); 7] = [
    (2, b"\0\0\0\0\0\0\0\x01", b"\x05a.csv\x0b/logs/a.csv:\x02\x00\x1dTuser_id,timestamp,url,status\x03\xfc\x84~\xc4\xea\xfc\x84~\xc4\xea\xfc\x1b6\xf7%\x00"),
    (2, b"\0\0\0\0\0\0\0\x02", b"\x01-\x01-F\x01\x00\x00\x02\xfcr\xea+\xee\xfc\tm)i\x01\xfd\x00P\xbeL\x0f\x98\x0c\x00\xfd\x00P\xbeL\x0f\x98\x0c\x00"),
    (3, b"\0\0\0\0\0\0\0\x01", b"\x01\xfd\x0b@#\xbe\xecM\xd3C\x03\xfc\x84~\xc4\xea\xfc\x84~\xc4\xea\xfc\x1b6\xf7%\x1cuser_id,timestamp,url,status"),
    (3, b"\0\0\0\0\0\0\0\x02", b"\x01\xfdp\xaf\xe7\x8d\n3\x96\xce\x02\xfcr\xea+\xee\xfc\tm)iE203.0.113.7 - - [02/Mar/2026:10:00:00 +0000] \"GET / HTTP/1.1\" 200 512"),
    (4, b"/logs/a.csv", b"\xfb\x00\xfe\xfc\x8cC\xa1\x00\xfd\xeeFE\xf1.\xd2\xeb1q\xfd\x00\x00\xfc\xf8G\xba11\x01\x01:\x00"),
    (4, b"/logs/empty.log", b"\xfb\x00\xfe\xfc\x8fC\xa1\x00\xfdL\xf5i\xf3.\xd2\xeb1\x00\xfd\x00\x00\xfc\xf8G\xba11\x00\x00"),
    (4, b"/logs/error.log", b"\xfb\x00\xfe\xfc\x8eC\xa1\x00\xfd\xee\x8e-\xf3.\xd2\xeb1\x05\xfd\x00\x00\xfc\xf8G\xba11\x02\xfdvO\xcdE\x06.(q<it begins: oops\n  as NCSA, it lacks a space after the client\x00"),
];

#[test]
fn the_first_releases_records_are_read_on_from() {
    let mut logs = Logs::new();
    for (space, key, value) in FIRST_RELEASE {
        let mut writer = logs.store.writer(Space(space));
        writer.put(key, value).unwrap();
        writer.finish().unwrap();
    }
    logs.store.commit().unwrap();
    let known = known_sources(&logs.store, SPACES).unwrap();
    let known = known.values().map(|it| (it.last_path().to_str().unwrap(), it.bytes(), it.lines()));
    assert_eq!(Vec::from_iter(known), [("/logs/a.csv", 58, 2), ("-", 70, 1)]);

    logs.write("a.csv", utf16(&format!("{COUNTED_TEXT}bob,1772445601,/b,200\r\n")));
    let piped = "203.0.113.7 - - [02/Mar/2026:10:00:00 +0000] \"GET / HTTP/1.1\" 200 512\n";
    logs.write("piped", piped);
    assert_eq!(logs.read("").0, ["/b"]);
}

#[test]
fn a_fingerprint_has_the_hashes_of_the_first_release_and_no_text() {
    let mut logs = Logs::new();
    logs.write("a.csv", [&utf16(COUNTED_TEXT)[..], b"b"].concat());
    assert_eq!(logs.read("").0, ["/\u{e9}\u{1f600}"]);
    let mut stored = Vec::new();
    state::scan_bytes::<StateError>(&logs.store, Space(3), |_, value| {
        stored.push(value.to_vec());
        Ok(())
    })
    .unwrap();
    let hashes = FIRST_RELEASE[2].2.strip_suffix(b"\x1cuser_id,timestamp,url,status").unwrap();
    assert_eq!(stored, [[hashes, &[3, 235, 11, 188]].concat()]);
}
