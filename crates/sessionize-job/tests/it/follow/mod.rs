//! `follow`, with a short interval. Tests poll for what they expect, and never time it.

mod files;
mod outages;
mod pipes;
mod serve;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::{Outcome, Scratch};

#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool, context: impl Fn() -> String) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(30), "gave up: {}", context());
        thread::sleep(Duration::from_millis(10));
    }
}

/// What a stream has brought so far, in whole lines.
struct Transcript(Arc<Mutex<String>>, Option<JoinHandle<()>>);

impl Transcript {
    fn of(stream: impl Read + Send + 'static) -> Self {
        let text = Arc::<Mutex<String>>::default();
        let shared = Arc::clone(&text);
        let add = move |line: String| shared.lock().unwrap().push_str(&(line + "\n"));
        let read = move || BufReader::new(stream).lines().map(Result::unwrap).for_each(add);
        Self(text, Some(thread::spawn(read)))
    }

    fn text(&self) -> String {
        self.0.lock().unwrap().clone()
    }

    fn finish(&mut self) -> String {
        self.1.take().unwrap().join().unwrap();
        self.text()
    }
}

struct Following {
    child: Child,
    stdout: Transcript,
    stderr: Transcript,
}

const FOLLOW: [&str; 6] = ["follow", "--json", "--interval", "20ms", "--serve", "0"];

impl Scratch {
    fn follow(&self, args: &[&str]) -> Following {
        Following::start(self.command(&[&FOLLOW, args].concat()))
    }
}

impl Following {
    fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let following =
            Self { child, stdout: Transcript::of(stdout), stderr: Transcript::of(stderr) };
        following.says("serving http://");
        following
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    fn until(&self, is_so: impl FnMut() -> bool) {
        eventually(is_so, || self.stdout.text() + &self.stderr.text());
    }

    #[track_caller]
    fn says(&self, part: &str) {
        self.until(|| self.stderr.text().contains(part));
    }

    /// Waits until the commits so far add up to this many lines.
    #[track_caller]
    fn counts(&self, lines: u64) {
        self.until(|| counted(&self.stdout.text()) >= lines);
        assert_eq!(counted(&self.stdout.text()), lines);
    }

    /// Waits for a pass that started after this call.
    #[track_caller]
    fn looks_again(&self) {
        let asked = Instant::now();
        self.until(|| {
            let waited = asked.elapsed().as_secs_f64();
            self.metric("lag_seconds").unwrap() < waited && self.metric("commits_total") > Some(0.0)
        });
    }

    fn connect(&self) -> TcpStream {
        let said = self.stderr.text();
        TcpStream::connect(said.split("http://").nth(1).unwrap().split('/').next().unwrap())
            .unwrap()
    }

    fn request(&self, request: &str) -> String {
        let (mut stream, mut response) = (self.connect(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    fn get(&self, path: &str) -> String {
        self.request(&format!(
            "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        ))
    }

    /// The first sample whose name and labels start like this.
    fn metric(&self, start: &str) -> Option<f64> {
        let (page, start) = (self.get("/metrics"), format!("sessionize_{start}"));
        page.lines().find(|line| line.starts_with(&start))?.rsplit(' ').next()?.parse().ok()
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    fn stop(self) -> Outcome {
        self.signal("TERM");
        self.ends().exits(0)
    }

    #[track_caller]
    fn end_input(mut self) -> Outcome {
        self.child.stdin = None;
        self.ends()
    }

    #[track_caller]
    fn ends(mut self) -> Outcome {
        eventually(|| self.child.try_wait().unwrap().is_some(), || self.stderr.text());
        let code = self.child.wait().unwrap().code();
        Outcome { code, stdout: self.stdout.finish(), stderr: self.stderr.finish() }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn counted(summaries: &str) -> u64 {
    let lines = |line| serde_json::from_str::<Value>(line).unwrap()["lines"].as_u64().unwrap();
    summaries.lines().map(lines).sum()
}
