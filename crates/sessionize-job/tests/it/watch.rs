//! `sessionize watch`, as a list and in a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};
use serde_json::json;

use crate::harness::Scratch;

fn line(client: &str, seconds_ago: i64, path: &str, status: u16) -> String {
    let time = (jiff::Timestamp::now() - jiff::SignedDuration::from_secs(seconds_ago))
        .strftime("%d/%b/%Y:%T %z");
    format!("{client} - - [{time}] \"GET {path} HTTP/1.1\" {status} 1 \"-\" \"Probe/1\" 0.012\n")
}

#[test]
fn once_prints_the_heaviest_rows_though_the_file_is_read_twice() {
    let scratch = Scratch::new();
    // The second header shows only after many rows were counted, and makes the reader start over.
    let rows = |row: fn(usize) -> String| String::from_iter((0..60_000).map(row));
    let first = rows(|n| {
        format!("192.0.2.{},1772445600,/{},200\n", n % 200, if n % 3 == 0 { 0 } else { n })
    });
    let second = rows(|n| format!("404,192.0.2.{},1772445600,/gone;x=1\n", n % 2));
    scratch.write(
        "a.csv",
        format!("client_ip,timestamp,url,status\n{first}status,client_ip,timestamp,url\n{second}"),
    );
    let ask = |more: &[&str]| {
        scratch
            .sessionize(&[&["watch", "a.csv", "--once", "--json"], more].concat())
            .exits(0)
            .summary()
    };
    let all = ask(&[]);
    assert_eq!(
        [&all["hits"], &all["rows"][0]["value"], &all["rows"][1]["value"]],
        [&json!(120_000), &json!("/gone"), &json!("/0")]
    );
    assert!((20_000..20_020).contains(&all["rows"][1]["hits"].as_u64().unwrap()));
    let rows = [0, 1].map(|n| json!({"value": format!("192.0.2.{n}"), "hits": 30_000}));
    assert_eq!(
        ask(&["--by=client_ip", "--filter=status=4xx"]),
        json!({"hits": 60_000, "rows": rows})
    );
    scratch
        .sessionize(&["watch", "a.csv", "--once", "--filter=browser=x"])
        .exits(2)
        .says(&["referer_host"]);
    scratch.sessionize(&["watch", "a.csv"]).exits(2).says(&["--once"]);
    assert!(!scratch.out().exists());
}

struct Terminal {
    child: Child,
    keyboard: File,
    device: File,
    screen: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    fn start(scratch: &Scratch) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&keyboard).and(unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, Vec::new()).unwrap();
        let device = File::from(
            rustix::fs::open(name, rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY, 0.into())
                .unwrap(),
        );
        tcsetwinsize(&keyboard, Winsize { ws_row: 30, ws_col: 110, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let end = || Stdio::from(device.try_clone().unwrap());
        // It must be the controlling terminal, or the view would ask the one that the tests run in.
        let mut command = std::process::Command::new("setsid");
        command
            .args(["--ctty", env!("CARGO_BIN_EXE_sessionize"), "watch", "access.log"])
            .current_dir(scratch.path(""));
        let child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let screen = Arc::new(Mutex::new(vt100::Parser::new(30, 110, 0)));
        let (mut output, painted, mut bytes) =
            (keyboard.try_clone().unwrap(), Arc::clone(&screen), [0; 4096]);
        std::thread::spawn(move || {
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                painted.lock().unwrap().process(&bytes[..count]);
            }
        });
        Self { child, keyboard, device, screen }
    }

    #[track_caller]
    fn wait(&self, is_done: impl Fn(&vt100::Screen) -> bool) {
        let start = Instant::now();
        while !is_done(self.screen.lock().unwrap().screen()) {
            assert!(
                start.elapsed().as_secs() < 30,
                "{}",
                self.screen.lock().unwrap().screen().contents()
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Presses `keys`, and waits until the screen has some texts and lacks others.
    #[track_caller]
    fn shows(&mut self, keys: &str, some: &[&str], none: &[&str]) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self.wait(|screen| {
            some.iter().all(|it| screen.contents().contains(it))
                && !none.iter().any(|it| screen.contents().contains(it))
        });
    }

    #[track_caller]
    fn is_restored(&mut self) {
        self.wait(|screen| !screen.alternate_screen() && !screen.hide_cursor());
        assert!(self.child.wait().unwrap().success());
        assert!(
            tcgetattr(&self.device)
                .or_else(|_| tcgetattr(&self.keyboard))
                .unwrap()
                .local_modes
                .contains(LocalModes::ECHO)
        );
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_view_narrows_follows_rotation_and_gives_the_terminal_back() {
    let scratch = Scratch::new();
    let log = [
        ("192.0.2.1", 9000, "/old", 200, 9),
        ("192.0.2.2", 0, "/login", 401, 5),
        ("192.0.2.3", 200, "/\\x1b[2J\\x1b[31m", 200, 1),
    ];
    scratch.write(
        "access.log",
        log.map(|(client, ago, path, status, times)| line(client, ago, path, status).repeat(times))
            .concat(),
    );
    let mut terminal = Terminal::start(&scratch);
    terminal.shows(
        "",
        &["15 hits, ≈3 clients", "≈9 /old", "[2J", "33.3% errors", "p50 ≈12", "Enter narrow"],
        &[],
    );
    terminal.shows("j\r", &["≈5 hits with path=/login", "192.0.2.2", "/old"], &["192.0.2.1"]);
    terminal.shows("\x7f5", &["6 hits", "192.0.2.3"], &["/old", "with path"]);
    terminal.shows("1", &["5 hits"], &["192.0.2.3"]);

    scratch.append("access.log", line("192.0.2.4", 0, "/before", 200));
    scratch.rename("access.log", "access.log.1");
    scratch.write("access.log", line("192.0.2.4", 0, "/after", 200));
    terminal.shows("a", &["17 hits", "≈1 /before", "≈1 /after"], &[]);

    terminal.screen.lock().unwrap().screen_mut().set_size(8, 40);
    tcsetwinsize(&terminal.keyboard, Winsize { ws_row: 8, ws_col: 40, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
    terminal.shows("l", &["Clients", "q quit"], &["Paths"]);
    terminal.shows("q", &[], &[]);
    terminal.is_restored();

    let mut terminal = Terminal::start(&scratch);
    terminal.shows("", &["1 hit"], &[]);
    kill_process(Pid::from_child(&terminal.child), Signal::TERM).unwrap();
    terminal.is_restored();
}
