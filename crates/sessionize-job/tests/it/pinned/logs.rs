//! The logs behind the pinned output, and how they go on.
//!
//! What [`Logs::pinned`] writes must never change: the state holds its hashes.

use jiff::Timestamp;

use crate::harness::{Hit, Log, SECOND};
use crate::model::AGENTS;

/// 2024-03-04 00:00:00 UTC, in seconds. It is long past, as the watermark never passes the clock.
const ORIGIN: i64 = 1_709_510_400;
const DAY: i64 = 86_400;
/// From here on, all is after the pinned watermark.
const OPEN: i64 = 5 * DAY;
/// The time of the crowd, which puts the watermark two days earlier.
const NEWEST: i64 = OPEN + DAY;
/// Enough for a HyperLogLog to switch to registers.
const CROWD: i64 = 1600;
/// A client with enough sessions for pages.
pub(super) const REGULAR: &str = "192.0.2.200";

#[derive(Default)]
pub(super) struct Logs {
    /// All of its rows are sealed.
    pub old: Log,
    pub live: Log,
    /// Its second `#Fields` line is in force.
    pub w3c: Log,
    pub piped: Log,
}

impl Logs {
    pub(super) fn pinned(format: u32) -> Self {
        let mut logs = Self::default();
        ncsa(&mut logs.old, (0..60).map(|n| varied(n, n * 25)));
        ncsa(&mut logs.old, (0..3).map(|n| plain(REGULAR, n * 1000)));
        logs.old.rejected(b"upstream timed out", "malformed line");

        ncsa(&mut logs.live, (0..300).map(|n| plain(REGULAR, OPEN + n * 180)));
        ncsa(&mut logs.live, (0..CROWD).map(|n| in_crowd(n, NEWEST)));
        logs.live.rejected(b"not \xff a request", "malformed line");
        ncsa(&mut logs.live, (0..90).filter(|n| n % 6 != 5).map(open_varied));

        logs.w3c.skipped(b"#Fields: date time c-ip cs-method cs-uri-stem sc-status sc-bytes");
        logs.w3c
            .accepted(b"2024-03-09 00:00:00 192.0.2.100 GET / 200 512", plain("192.0.2.100", OPEN));
        logs.w3c.skipped(b"#Fields: sc-bytes sc-status cs-uri-stem c-ip cs-method date time");
        logs.add_w3c(OPEN + 200);

        for n in 0..8 {
            logs.piped.accepted(&member(n).json(), member(n));
        }
        for log in [&mut logs.old, &mut logs.live, &mut logs.w3c, &mut logs.piped] {
            log.hits.iter_mut().for_each(|hit| hit.is_earlier = format == 1);
        }
        logs
    }

    /// Lines that change stored sessions, windows and days, and one that is too late.
    pub(super) fn add_late_lines(&mut self) {
        ncsa(&mut self.live, (0..90).filter(|n| n % 6 == 5).map(open_varied));
        // These precede, join and follow the sessions in a page, and those in the head.
        let seconds = [-600, 90, 270, 100 * 180 + 90, 298 * 180 + 90, 400 * 180];
        ncsa(&mut self.live, seconds.map(|second| plain(REGULAR, OPEN + second)));
        // Of these visitors, the window's sketch has seen all but 200.
        ncsa(&mut self.live, (CROWD - 400..CROWD + 200).map(|n| in_crowd(n, NEWEST + 30)));
        // Only this client's totals are left in the state.
        ncsa(&mut self.live, [varied(11, OPEN + 5000)]);
        self.live.rejected(&plain(REGULAR, OPEN - DAY - 1).ncsa(), "too late");
        self.add_w3c(OPEN + 100);
        ncsa(&mut self.live, [plain(REGULAR, OPEN - DAY)]);
    }

    /// Lines that seal all before them.
    pub(super) fn add_next_month(&mut self) {
        ncsa(&mut self.live, (0..120).map(|n| varied(n, 30 * DAY + n)));
    }

    pub(super) fn hits(&self) -> Vec<Hit> {
        [&self.old, &self.live, &self.w3c, &self.piped].map(|log| log.hits.clone()).concat()
    }

    fn add_w3c(&mut self, second: i64) {
        let time = Timestamp::from_second(ORIGIN + second).unwrap().strftime("%F %T");
        let line = format!("512 200 / 192.0.2.100 GET {time}");
        self.w3c.accepted(line.as_bytes(), plain("192.0.2.100", second));
    }
}

fn ncsa(log: &mut Log, hits: impl IntoIterator<Item = Hit>) {
    hits.into_iter().for_each(|hit| log.accepted(&hit.ncsa(), hit));
}

fn plain(client: &str, second: i64) -> Hit {
    Hit { micros: (ORIGIN + second) * SECOND, ..Hit::get(client, 0, "/") }
}

fn in_crowd(n: i64, second: i64) -> Hit {
    plain(&format!("2001:db8::{n}"), second)
}

/// A client makes five hits in a row, which between them give each stored field a value.
fn varied(n: i64, second: i64) -> Hit {
    let (client, n) = (n as usize / 5, n as usize);
    let urls = ["/app.css", "/", "/tea?sort=price", "/cart", "/logo.png", "/tea/7", "/about"];
    let referers = ["https://example.com/", "https://search.example/?q=tea", "/tea"];
    Hit {
        url: urls[n % urls.len()].into(),
        status: [200, 200, 304, 200, 404, 200, 200, 200, 502][n % 9],
        bytes_sent: (n * n * 37) as u64,
        referer: referers.get(n % 4).map(|&referer| referer.into()),
        user_agent: Some(AGENTS[client % 6].text.into()),
        latency_micros: (n % 8 != 3).then_some((n * n * 211 % 900_000) as u64),
        ..plain(&format!("192.0.2.{client}"), second)
    }
}

/// Under a gap of two minutes, a client's hits are one session only if none is missing.
fn open_varied(n: i64) -> Hit {
    let hit = varied(n + 25, OPEN + n * 70);
    let referer = (n % 5 < 2).then(|| b"https://blog.example/tea".into());
    Hit { referer: referer.or(hit.referer), ..hit }
}

/// What only JSON can say.
fn member(n: i64) -> Hit {
    let hit = varied(n, OPEN + 40 * n);
    Hit {
        user_id: Some(format!("member-{}", n % 2).into()),
        host: Some(b"shop.example.com".into()),
        is_mobile: Some(n % 2 == 0),
        micros: hit.micros + 1001 * n,
        ..hit
    }
}
