//! Runs the binary against `rclone serve s3`, through a relay that counts and disturbs requests.
//! Every run has its own environment, with keys and a loopback endpoint.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "hunter2")];

/// What the relay does with one fetch of an object.
enum Fault {
    Answer(&'static str),
    CutAfter(u64),
    Before(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
struct Relay {
    fetches: AtomicUsize,
    next_fault: Mutex<Option<Fault>>,
}

impl Relay {
    fn pass_on(&self, mut client: TcpStream, port: u16) -> io::Result<()> {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\r\n");
        let mut limit = u64::MAX;
        if head.starts_with("GET") && !head.contains("list-type") {
            self.fetches.fetch_add(1, SeqCst);
            match self.next_fault.lock().unwrap().take() {
                Some(Fault::Answer(status)) => {
                    return write!(client, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{head}");
                }
                Some(Fault::CutAfter(bytes)) => limit = bytes,
                Some(Fault::Before(action)) => action(),
                None => {}
            }
        }
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        server.write_all(format!("{head}\r\nConnection: close\r\n\r\n").as_bytes())?;
        io::copy(&mut server.take(limit), &mut client).map(drop)
    }
}

struct Bucket {
    dir: TempDir,
    server: Child,
    relay: Arc<Relay>,
    endpoint: String,
}

impl Bucket {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir_all(dir.path().join("store/logs")).unwrap();
        let listen = || TcpListener::bind("127.0.0.1:0").unwrap();
        let (listener, port) = (listen(), listen().local_addr().unwrap().port());
        let server = Command::new(std::env::var_os("RCLONE").unwrap_or("rclone".into()))
            .args("serve s3 store --auth-key key,hunter2 --dir-cache-time 0s".split(' '))
            .args(["--config", "/dev/null", "--addr", &format!("127.0.0.1:{port}")])
            .current_dir(&dir)
            .stderr(Stdio::null())
            .spawn()
            .expect("rclone is on the path");
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let bucket = Self { dir, server, relay: Arc::default(), endpoint };
        let mut tries = (0..600).inspect(|_| thread::sleep(Duration::from_millis(50)));
        assert!(tries.any(|_| TcpStream::connect(("127.0.0.1", port)).is_ok()), "rclone is down");
        let relay = Arc::clone(&bucket.relay);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let relay = Arc::clone(&relay);
                thread::spawn(move || relay.pass_on(client, port));
            }
        });
        bucket
    }

    fn put(&self, key: &str, numbers: Range<u32>) {
        write_hits(&self.dir.path().join("store/logs").join(key), numbers);
    }

    fn disturb(&self, fault: Fault) {
        *self.relay.next_fault.lock().unwrap() = Some(fault);
    }

    fn run(&self, url: &str, variables: &[(&str, &str)]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_sessionize"))
            .args(["run", url, "--out", "out", "--json", "-vv"])
            .current_dir(&self.dir)
            .env_clear()
            .env("HOME", self.dir.path())
            .envs(["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"].map(|name| (name, &self.endpoint)))
            .envs(variables.iter().copied())
            .output()
            .unwrap()
    }

    fn new_lines(&self, url: &str, variables: &[(&str, &str)]) -> u64 {
        let output = self.run(url, variables);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        summary["lines"].as_u64().unwrap()
    }

    #[track_caller]
    fn assert_fails(&self, url: &str, variables: &[(&str, &str)], words: &str) {
        let output = self.run(url, variables);
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{said}");
        assert!(said.contains(words) && !said.contains("hunter"), "{said}");
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// Each line takes about 1 KiB.
fn write_hits(path: &Path, numbers: Range<u32>) {
    let hit = |n| format!("192.0.2.7 - - [02/Mar/2026:10:00:00 +0000] \"GET /{n:01000}\" 200 5\n");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, String::from_iter(numbers.map(hit))).unwrap();
}

#[test]
fn a_prefix_is_like_a_directory_and_a_small_object_is_fetched_once() {
    let bucket = Bucket::start();
    bucket.put("web/a b+é%20.log", 0..10);
    bucket.put("web/deep/b.log", 10..30);
    bucket.put("web-other/c.log", 30..70);
    assert_eq!(bucket.new_lines("s3://logs/web", &KEYS), 30);
    assert_eq!(bucket.new_lines("s3://logs/web/", &KEYS), 0);
    assert_eq!(bucket.relay.fetches.load(SeqCst), 2);
    assert_eq!(bucket.new_lines("s3://logs/web-other/c.log", &KEYS), 40);
    bucket.put("web/deep/b.log", 10..30);
    bucket.put("top.log", 70..75);
    assert_eq!(bucket.new_lines("s3://logs", &KEYS), 5);
}

#[test]
fn a_large_object_is_streamed() {
    let bucket = Bucket::start();
    bucket.put("large.log", 0..17_000);
    assert_eq!(bucket.new_lines("s3://logs", &KEYS), 17_000);
}

#[test]
fn a_fetch_is_tried_again() {
    let bucket = Bucket::start();
    bucket.put("a.log", 0..100);
    bucket.disturb(Fault::Answer("503 Slow Down"));
    assert_eq!(bucket.new_lines("s3://logs", &KEYS), 100);
    bucket.put("b.log", 100..200);
    bucket.disturb(Fault::CutAfter(50_000));
    assert_eq!(bucket.new_lines("s3://logs", &KEYS), 100);
    assert_eq!(bucket.relay.fetches.load(SeqCst), 4);
}

#[test]
fn an_object_that_changes_or_goes_after_the_listing_is_listed_again() {
    let bucket = Bucket::start();
    let path = bucket.dir.path().join("store/logs/a.log");
    bucket.put("a.log", 0..10);
    bucket.disturb(Fault::Before(Box::new(move || write_hits(&path, 0..25))));
    assert_eq!(bucket.new_lines("s3://logs", &KEYS), 25);
    let path = bucket.dir.path().join("store/logs/b.log");
    bucket.put("b.log", 25..30);
    bucket.disturb(Fault::Before(Box::new(move || fs::remove_file(path).unwrap())));
    assert_eq!(bucket.new_lines("s3://logs", &KEYS), 0);
}

#[test]
fn a_profile_gives_the_keys() {
    let bucket = Bucket::start();
    bucket.put("a.log", 0..10);
    let aws = bucket.dir.path().join(".aws");
    fs::create_dir(&aws).unwrap();
    let keys = "[web]\naws_access_key_id = key\naws_secret_access_key = hunter2\n\
                [default]\naws_access_key_id = key\naws_secret_access_key = hunter3\n";
    fs::write(aws.join("credentials"), keys).unwrap();
    fs::write(aws.join("config"), "[profile staff]\nsso_session = work\n").unwrap();
    assert_eq!(bucket.new_lines("s3://logs", &[("AWS_PROFILE", "web")]), 10);
    bucket.assert_fails("s3://logs", &[], "403");
    bucket.assert_fails("s3://logs", &[("AWS_PROFILE", "staff")], "export-credentials");
    bucket.assert_fails("s3://logs", &[("AWS_PROFILE", "typo")], "no AWS profile \"typo\"");
}

#[test]
fn errors_name_the_next_step_and_no_secret() {
    let bucket = Bucket::start();
    bucket.put("web/a.log", 0..10);
    bucket.assert_fails("s3://logs/we", &KEYS, "no object is at or under it; check the path");
    bucket.assert_fails("s3://typo", &KEYS, "check the bucket's name");
    bucket.assert_fails("s3://key:hunter2@logs/web", &KEYS, "keys in the environment");
    bucket.assert_fails("s3://logs", &[KEYS[1]], "incomplete or malformed");
    bucket.assert_fails("s3://logs", &[("AWS_ACCESS_KEY_ID", "k\ney"), KEYS[1]], "malformed");
    // This answer quotes the request's headers, as S3's does to a wrong signature.
    bucket.disturb(Fault::Answer("403 Forbidden"));
    let with_token = [KEYS[0], KEYS[1], ("AWS_SESSION_TOKEN", "hunter4")];
    bucket.assert_fails("s3://logs", &with_token, "403 (Forbidden); check AWS_ACCESS_KEY_ID");
}
