//! Log lines from few visitors, so that late ones often extend, join and renumber sessions.
//!
//! With so few visitors, paths and statuses, the sketches behind `traffic` and `top` are exact, so
//! those tables too must equal a fresh run's. That ends at 400 values a day and dimension.

use jiff::Timestamp;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Random;

pub(super) const SITES: [&str; 3] = ["shop.example", "blog.example", "search.example"];

/// An hour before a midnight, in seconds since the epoch.
const START: i64 = 1_793_574_000;
const TIME_FORMAT: &str = "%d/%b/%Y:%H:%M:%S %z";
const AGENTS: [&str; 3] = [
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Mobile/15E148 Safari/604.1",
    "curl/8.5.0",
];
const PATHS: [&str; 5] = ["/", "/cart", "/items/7", "/app.js", "/logo.png"];
const STATUSES: [u16; 6] = [200, 200, 200, 304, 404, 502];

#[derive(Default)]
pub(super) struct Lines {
    seconds: i64,
    /// No line is earlier than this.
    resumed_at: i64,
    /// Makes every line distinct, so that no log is the beginning of another by chance.
    serial: u64,
    /// Then times are whole minutes, so that some fall exactly on a limit, a few lie days ahead,
    /// and an address changes its agent, so that a bot's session may become a visit.
    pub(super) are_for_sealing: bool,
    /// Where half of the late lines aim, in seconds since the epoch.
    pub(super) watermark: Option<i64>,
}

/// In seconds since the epoch. Nothing for a bad line.
pub(super) fn time_of(line: &str) -> Option<i64> {
    let (time, _) = line.split_once('[')?.1.split_once(']')?;
    let time = Timestamp::strptime(TIME_FORMAT, time).ok()?;
    (line.matches('"').count() == 6).then(|| time.as_second())
}

impl Lines {
    pub(super) fn new(are_for_sealing: bool) -> Self {
        Self { are_for_sealing, ..Self::default() }
    }

    /// The first and the last line are good: one makes a file a log, the other is what a
    /// half-written line is measured against.
    pub(super) fn batch(&mut self, random: &mut Random) -> String {
        let count = if random.random_bool(0.2) {
            random.random_range(1..4)
        } else {
            random.random_range(20..150)
        };
        let line = |index| {
            let may_be_bad = index != 0 && index != count - 1;
            if may_be_bad && random.random_bool(0.06) {
                self.bad(random)
            } else {
                self.good(random)
            }
        };
        (0..count).map(line).collect()
    }

    pub(super) fn good(&mut self, random: &mut Random) -> String {
        self.serial += 1;
        self.seconds += random.random_range(0..180);
        let time = Timestamp::from_second(self.next_time(random)).unwrap_or_default();
        let visitor = random.random_range(0..24);
        let agent = visitor + usize::from(self.are_for_sealing && random.random_bool(0.25));
        let referer = SITES.choose(random).filter(|_| random.random_bool(0.7));
        format!(
            "192.0.2.{visitor} - - [{}] \"GET {}?n={} HTTP/1.1\" {} {} \"{}\" \"{}\"\n",
            time.strftime(TIME_FORMAT),
            PATHS[random.random_range(0..PATHS.len())],
            self.serial,
            STATUSES[random.random_range(0..STATUSES.len())],
            random.random_range(0..50_000),
            referer.map_or_else(|| "-".to_owned(), |site| format!("https://{site}/")),
            AGENTS[agent % AGENTS.len()],
        )
    }

    /// Lets ten days pass without a line, and returns a time amid those, in seconds since the epoch.
    pub(super) fn pause(&mut self) -> i64 {
        self.seconds += 10 * 86_400;
        (self.resumed_at, self.watermark) = (self.seconds, None);
        START + self.seconds - 4 * 86_400
    }

    /// The same line until the next good one.
    pub(super) fn health_check(&self) -> String {
        let time = Timestamp::from_second(START + self.seconds).unwrap_or_default();
        let time = time.strftime(TIME_FORMAT);
        format!("192.0.2.99 - - [{time}] \"GET / HTTP/1.1\" 200 2 \"-\" \"kube-probe/1.30\"\n")
    }

    fn next_time(&self, random: &mut Random) -> i64 {
        let is_late = random.random_bool(0.2);
        let time = START
            + if is_late {
                random.random_range(self.resumed_at..=self.seconds)
            } else {
                self.seconds
            };
        if !self.are_for_sealing {
            return time;
        }
        match self.watermark.filter(|_| is_late && random.random_bool(0.5)) {
            Some(watermark) if random.random_bool(0.5) => watermark + random.random_range(-1..=1),
            Some(watermark) => watermark + 60 * random.random_range(-10..40),
            None if random.random_bool(0.01) => time + 3 * 86_400,
            None => time - time % 60,
        }
    }

    fn bad(&mut self, random: &mut Random) -> String {
        match random.random_range(0..4) {
            0 => "\n".to_owned(),
            1 => "upstream timed out\n".to_owned(),
            2 => self.good(random).replacen("/Nov/", "/Now/", 1),
            _ => format!("{}\n", &self.good(random)[..50]),
        }
    }
}
