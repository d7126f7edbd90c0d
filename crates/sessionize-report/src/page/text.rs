//! Numbers and logged values, as the page writes them.

use std::sync::LazyLock;

use maud::{Markup, Render, html};
use percent_encoding::percent_decode_str;
use regex::Regex;

pub(super) use crate::text::{count, counted};
use crate::text::{escape, is_invisible};

/// Stands for a figure that does not exist, such as the bounce rate of no visits.
pub(super) const ABSENT: &str = "–";

/// How many characters of a long value's start, and of its end, are shown.
const HEAD: usize = 64;
const TAIL: usize = 24;

/// A value from the log: shortened, with nothing invisible, and unable to reorder its neighbours.
pub(super) struct Logged<'a>(pub &'a str);

impl Render for Logged<'_> {
    fn render(&self) -> Markup {
        html! { bdi dir="ltr" translate="no" { (readable(self.0)) } }
    }
}

pub(super) fn readable(value: &str) -> String {
    // The last four are the replacement characters and two that Unicode never assigns.
    let is_unclear = |c| is_invisible(c) || matches!(c, '\u{fffc}'..='\u{ffff}');
    let escaped = escape(decode_letters(value).as_deref().unwrap_or(value), is_unclear);
    let mut shown = Vec::from_iter(escaped.chars());
    if shown.len() > HEAD + 1 + TAIL {
        shown.splice(HEAD..shown.len() - TAIL, ['…']);
    }
    if shown.is_empty() { "(empty)".into() } else { shown.into_iter().collect() }
}

/// Makes `/caf%C3%A9` readable, if it is UTF-8. Punctuation stays encoded: `%2F` is not `/`.
fn decode_letters(value: &str) -> Option<String> {
    static PUNCTUATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("%([013-7][[:xdigit:]]|2[1-9a-fA-F])").expect("the pattern is a valid constant")
    });
    let encoded_twice = PUNCTUATION.replace_all(value, "%25$1");
    percent_decode_str(&encoded_twice).decode_utf8().ok().map(String::from)
}

/// A count that has come through arithmetic.
pub(super) fn whole(n: f64) -> String {
    count(n as u64)
}

/// A round number for an axis: `500`, `2.5k`, `10M`.
pub(super) fn compact(n: f64) -> String {
    let (scale, suffix) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|&(scale, _)| n >= scale)
        .unwrap_or((1.0, ""));
    format!("{}{suffix}", rounded(n / scale))
}

/// To three significant digits, or to a whole number if that has more.
fn rounded(n: f64) -> f64 {
    let scale = match n {
        100.0.. => 1.0,
        10.0.. => 10.0,
        _ => 100.0,
    };
    (n * scale).round() / scale
}

/// A ratio in percent; never 0 for some, nor 100 for not quite all.
pub(super) fn percent(ratio: f64) -> String {
    match ratio * 100.0 {
        p if p > 0.0 && p < 0.05 => "<0.1%".into(),
        p if (99.95..100.0).contains(&p) => ">99.9%".into(),
        p if p == 0.0 || p == 100.0 => format!("{p}%"),
        p => format!("{p:.1}%"),
    }
}

/// A size in binary units.
pub(super) fn bytes(n: f64) -> String {
    let power = (n as u64).max(1).ilog(1024);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
    format!("{} {unit}", rounded(n / 1024_u64.pow(power) as f64))
}

/// A latency given in milliseconds.
pub(super) fn latency(ms: f64) -> String {
    if ms >= 1000.0 { format!("{} s", rounded(ms / 1000.0)) } else { format!("{} ms", rounded(ms)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_readable_and_short() {
        assert_eq!(readable("/caf%C3%A9%2Fa\u{202e}"), "/café%2Fa\\u{202e}");
        assert_eq!(readable(&"a".repeat(999)).chars().count(), HEAD + 1 + TAIL);
    }

    #[test]
    fn some_is_never_none_and_most_never_all() {
        assert_eq!(
            [0.0, 0.0001, 0.5, 0.9999, 1.0].map(percent),
            ["0%", "<0.1%", "50.0%", ">99.9%", "100%"]
        );
    }
}
