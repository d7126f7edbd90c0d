//! What clap cannot do with the words: tell a source from an optional value, and refuse a word
//! without showing a password or a control sequence.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::builder::Styles;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::{Cli, serve, settings};
use crate::console;

/// Exits with status 2 on wrong usage.
pub(crate) fn parse() -> Cli {
    let mut words = Vec::from_iter(std::env::args_os());
    let own_words = words.split_mut(|word| word == "--").next().unwrap_or_default();
    detach_sources(own_words);
    // Any other message about a misplaced URL would show its password.
    if own_words.array_windows().any(|[before, word]| is_misplaced_url(before, word)) {
        wrong_usage("each database URL goes after its own --to");
    }
    exit_if_error_is_unprintable(&words);
    Cli::parse_from(words)
}

pub(crate) fn wrong_usage(message: impl std::fmt::Display) -> ! {
    Cli::command().error(ErrorKind::InvalidValue, console::printable(message)).exit()
}

/// Spells out the optional value of a flag that a source follows, which clap would take for it.
fn detach_sources(words: &mut [OsString]) {
    for at in 1..words.len() {
        let (next, text) = (&words[at], words[at].to_string_lossy());
        let (is_value, alone) = match words[at - 1].to_str() {
            Some("--forwarded") => {
                (settings::check("forwarded", &text).is_ok(), "--forwarded=first")
            }
            Some("--serve") => (serve::looks_like_address(&text), "--serve=localhost"),
            _ => continue,
        };
        if !is_value && could_be_source(next) {
            words[at - 1] = alone.into();
        }
    }
}

/// A bare word that names no file is more likely a mistyped value, and `--forwarded` is saved for good.
fn could_be_source(word: &OsStr) -> bool {
    let text = word.to_string_lossy();
    let is_bare = text.chars().all(|c| c.is_ascii_alphanumeric());
    let is_address = text.parse::<std::net::IpAddr>().is_ok();
    !(is_bare || is_address) || Path::new(word).exists()
}

/// Also as part of a word, as in a quoted `--to URL` or after `jdbc:`.
fn is_misplaced_url(before: &OsString, word: &OsString) -> bool {
    let word = word.to_string_lossy();
    let is_value_of = |flag: &str| before == flag || word.starts_with(&format!("{flag}="));
    let is_database = |(front, _): (&str, _)| front.contains("postgres") || front.contains("doris");
    word.split_once("://").is_some_and(is_database)
        && !["--to", "--filter", "--exclude", "--page", "--not-page", "--bot"]
            .into_iter()
            .any(is_value_of)
}

/// clap quotes a wrong word as it is, among colour codes of its own, and a glob can make a word of
/// any file's name. Without the colours, its message can be escaped.
fn exit_if_error_is_unprintable(words: &[OsString]) {
    if words.iter().any(|word| word.to_string_lossy().contains(console::is_unprintable))
        && let Err(error) = Cli::command().styles(Styles::plain()).try_get_matches_from(words)
        && error.use_stderr()
    {
        console::relay(error.render().ansi().to_string().trim_end());
        std::process::exit(error.exit_code());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_after_an_optional_value_stays_a_source_and_a_typo_does_not_become_one() {
        let sources = ["logs/a.log", "a.log", "-", "src"];
        for (flag, values) in [
            ("--serve", ["0", "h:1", "::1", "everywhere"]),
            ("--forwarded", ["2", "0", "last", "192.0.2.1"]),
        ] {
            for next in sources.into_iter().chain(values) {
                let mut words = [flag, next].map(OsString::from);
                detach_sources(&mut words);
                assert_eq!(words[0] == flag, values.contains(&next), "{flag} {next}");
            }
        }
    }
}
