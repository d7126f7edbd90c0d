//! Four weeks of the tea shop with something for each part of the dashboard: sources and campaigns, a
//! checkout, an outage, crawlers and scanners.

use std::fmt::Write;

use jiff::Timestamp;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::site::{GOOGLEBOT, ORIGIN, Site};
use super::traffic::{RHYTHM, popular};
use super::{DAY, EPOCH, HOUR, Random, SECOND, shop};

/// Each way's referer and query.
const WAYS: [(&str, &str); 10] = [
    ("https://www.google.com/", ""),
    ("", ""),
    ("https://chatgpt.com/", ""),
    ("", "?utm_source=newsletter&utm_medium=email&utm_campaign=first-flush"),
    ("https://www.google.com/", "?utm_source=google&utm_medium=cpc&utm_campaign=winter-teas"),
    ("https://www.instagram.com/", ""),
    ("https://forum.example.org/t/1187", ""),
    ("https://duckduckgo.com/", ""),
    ("https://www.perplexity.ai/", ""),
    ("https://www.youtube.com/", ""),
];
const COUNTRIES: [&str; 12] =
    ["US", "DE", "GB", "JP", "FR", "NL", "CA", "IN", "SE", "AU", "BR", "NZ"];
const CRAWLERS: [&str; 8] = [
    GOOGLEBOT,
    "Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)",
    "Mozilla/5.0 (compatible; ClaudeBot/1.0; +claudebot@anthropic.com)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)",
    "Mozilla/5.0 (compatible; PerplexityBot/1.0; +https://perplexity.ai/perplexitybot)",
    "Mozilla/5.0 (compatible; ChatGPT-User/1.0; +https://openai.com/bot)",
    "python-requests/2.32.5",
];
const PROBES: [&str; 4] = ["/.env", "/wp-login.php", "/.git/config", "/phpmyadmin/"];
const OUTAGE: std::ops::Range<u64> = 23 * DAY + 13 * HOUR..23 * DAY + 18 * HOUR;

struct Writer {
    site: Site,
    random: Random,
    lines: Vec<(u64, String)>,
}

/// The log, as JSON lines.
pub(crate) fn showcase() -> String {
    let mut writer = Writer { site: shop(), random: Random::seed_from_u64(4), lines: Vec::new() };
    writer
        .site
        .pages
        .retain(|page| !page.contains('?') && !["/cart", "/checkout"].contains(&&**page));
    for hour in 0..28 * 24 {
        let weekday = [10, 11, 11, 10, 9, 7, 8][(hour / 24 % 7) as usize];
        let busy = RHYTHM[(hour % 24) as usize] * weekday * (900 + hour) / 16_000;
        (0..writer.random.random_range(0..=busy)).for_each(|_| writer.visit(hour * HOUR));
        (0..writer.random.random_range(0..12)).for_each(|_| writer.crawl(hour * HOUR));
    }
    writer.lines.sort();
    writer.lines.into_iter().map(|(_, line)| line).collect()
}

impl Writer {
    fn pick<T: Clone>(random: &mut Random, ranked: &[T]) -> T {
        ranked[popular(random.random(), ranked.len())].clone()
    }

    fn visit(&mut self, hour: u64) {
        let (mut time, client) =
            (hour + self.random.random_range(0..HOUR), self.random.random_range(20..3000));
        let agent = Self::pick(&mut Random::seed_from_u64(client), &self.site.browsers);
        let (referer, query) = Self::pick(&mut self.random, &WAYS);
        let mut page = Self::pick(&mut self.random, &self.site.pages);
        self.log(time, client, &agent, ("GET", &(page.clone() + query)), referer);
        if self.random.random_bool(0.88) {
            self.log(
                time + SECOND,
                client,
                &agent,
                ("GET", "/static/site.css"),
                &format!("{ORIGIN}{page}"),
            );
        }
        while page != "/pay" && self.random.random_bool(0.58) {
            let next = match &*page {
                "/checkout" => "/pay".into(),
                "/cart" => "/checkout".into(),
                tea if tea.starts_with("/teas/") && self.random.random_bool(0.6) => "/cart".into(),
                _ => Self::pick(&mut self.random, &self.site.pages),
            };
            time += self.random.random_range(5..120) * SECOND;
            self.log(
                time,
                client,
                &agent,
                (if next == "/pay" { "POST" } else { "GET" }, &next),
                &format!("{ORIGIN}{page}"),
            );
            page = next;
        }
    }

    fn crawl(&mut self, hour: u64) {
        let time = hour + self.random.random_range(0..HOUR);
        if self.random.random_ratio(1, 50) {
            let (client, agent) = (self.random.random_range(10..20), self.site.browsers[0].clone());
            return PROBES.iter().for_each(|url| self.log(time, client, &agent, ("GET", url), ""));
        }
        let client = popular(self.random.random(), CRAWLERS.len());
        let page = self.site.pages.choose(&mut self.random).cloned().unwrap_or_default();
        self.log(time, client as u64, CRAWLERS[client], ("GET", &page), "");
    }

    fn log(
        &mut self,
        time: u64,
        client: u64,
        agent: &str,
        (method, url): (&str, &str),
        referer: &str,
    ) {
        let is_down = OUTAGE.contains(&time) && (url.starts_with("/teas") || url == "/cart");
        let (status, bytes, usual_ms) = match url {
            _ if is_down => (502, 160, 3000),
            _ if PROBES.contains(&url) => (404, 160, 2),
            "/pay" => (303, 0, 600),
            _ if self.random.random_ratio(1, 400) => (500, 160, 90),
            _ => (200, 9000 + 700 * url.len().min(30), 10 + 2 * url.len().min(30)),
        };
        let latency = usual_ms + self.random.random_range(0..=usual_ms);
        let (address, country) = (
            (self.site.address)(client),
            Self::pick(&mut Random::seed_from_u64(!client), &COUNTRIES),
        );
        let stamp = Timestamp::from_second(((EPOCH + time) / SECOND) as i64).unwrap_or_default();
        let mut line = format!(
            r#"{{"timestamp":"{stamp}","client_ip":"{address}","country":"{country}","method":"{method}","#
        );
        let _ = writeln!(
            line,
            r#""url":"{url}","status":{status},"bytes_sent":{bytes},"latency_ms":{latency},"referer":"{referer}","user_agent":"{agent}"}}"#
        );
        self.lines.push((time, line));
    }
}
