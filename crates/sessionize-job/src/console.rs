//! Everything said to the terminal. A closed pipe is no error, and text from a log or a file's
//! name never reaches the terminal as a control sequence.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
pub(crate) use sessionize_report::text::counted;
use sessionize_report::text::{escape, is_invisible};

/// Whether `c` is invisible, and no newline.
pub(crate) fn is_unprintable(c: char) -> bool {
    c != '\n' && is_invisible(c)
}

pub(crate) fn printable(text: impl Display) -> String {
    escape(&text.to_string(), is_unprintable)
}

/// Prints a command's result.
pub(crate) fn print(text: impl Display) -> anyhow::Result<()> {
    print_document((printable(text) + "\n").as_bytes())
}

/// Prints a result in the form that the flags ask for.
pub(crate) fn print_result(
    result: &(impl Display + serde::Serialize),
    is_json: bool,
    is_quiet: bool,
) -> anyhow::Result<()> {
    match (is_json, is_quiet) {
        (true, _) => print_json(result),
        (false, true) => Ok(()),
        (false, false) => print(result),
    }
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print_document((printable_json(value)? + "\n").as_bytes())
}

fn printable_json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    // JSON itself escapes only the characters below the space. The others can stand only in strings.
    let mut json = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if is_unprintable(c) {
            json.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            json.push(c);
        }
    }
    Ok(json)
}

/// Prints the program's own text, unchanged. It may be bound for a file, so a full disk is an error.
pub(crate) fn print_document(text: &[u8]) -> anyhow::Result<()> {
    match io::stdout().write_all(text).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Passes on another's message, which may be indented with tabs.
pub(crate) fn relay(text: &str) {
    let _ =
        writeln!(io::stderr(), "{}", Vec::from_iter(text.split('\t').map(printable)).join("\t"));
}

pub(crate) fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {}", printable(text));
}

/// Prints the first few, since a directory may hold thousands of files with one fault.
pub(crate) fn warn_of_some(warnings: &[String]) {
    const SHOWN: usize = 20;
    warnings.iter().take(SHOWN).for_each(warn);
    if warnings.len() > SHOWN {
        warn(format_args!("and {} more", warnings.len() - SHOWN));
    }
}

pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "note: {}", printable(text));
}

pub(crate) fn error(text: impl Display) {
    let _ = writeln!(io::stderr(), "error: {}", printable(text));
}

/// Prints the libraries' events: their decisions from one `-v` on, and all from two.
pub(crate) fn log_events(verbosity: u8) {
    use tracing_subscriber::prelude::*;
    let level = match verbosity {
        0 => return,
        1 => tracing::Level::DEBUG,
        _ => tracing::Level::TRACE,
    };
    // Other crates' events may hold a request's headers.
    let ours = tracing_subscriber::filter::Targets::new()
        .with_targets([("log_source", level), ("sessionize", level)]);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .with_level(false);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(ours).init();
}

/// A bar of bytes read, drawn only if standard error is a terminal.
pub(crate) struct Bar(ProgressBar);

impl Bar {
    pub(crate) fn new(is_quiet: bool) -> Self {
        if is_quiet {
            return Self(ProgressBar::hidden());
        }
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}");
        Self(ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
    }

    pub(crate) fn clear(&self) {
        self.0.finish_and_clear();
    }
}

impl log_source::Progress for Bar {
    fn restart(&self) {
        self.0.set_position(0);
        self.0.set_length(0);
    }

    fn add_total(&self, bytes: u64) {
        self.0.inc_length(bytes);
    }

    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}

impl sessionize_engine::Progress for Bar {
    fn start(&self, activity: &'static str) {
        self.0.set_message(activity);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_json_reads_back_as_it_was() {
        let text = "a\u{1b}\u{202e}\u{e0041}";
        let json = printable_json(&text).unwrap();
        assert_eq!(json, r#""a\u001b\u202e\udb40\udc41""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
