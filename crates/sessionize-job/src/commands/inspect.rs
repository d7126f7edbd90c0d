//! `sessionize inspect`: how a source's first lines parse, or where and why they fail.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::ControlFlow;

use access_log::{Event, Explanation, Joiner, Line, Parser, Reason};
use anyhow::{Error, Result, anyhow};
use log_source::LINES_TO_TRY;
use sessionize_engine::{Commit, Output, Rules};

use crate::cli::InspectArgs;
use crate::console::{self, counted};

/// How many characters of a failing line are shown on each side of the place.
const CONTEXT: usize = 70;

#[derive(Default)]
struct Findings {
    lines: u64,
    formats: BTreeMap<String, u64>,
    accepted: Vec<String>,
    rejected: Vec<String>,
    has_log_line: bool,
}

pub(crate) fn inspect(args: &InspectArgs) -> Result<Vec<Error>> {
    let saved = args.out.as_ref().map(|out| Commit::last(&Output::existing(out)?)).transpose()?;
    let settings = saved.map(|commit| commit.settings).unwrap_or_default();
    let rules = Rules::new(&settings.overridden_by(&args.settings.overrides))?;
    let (mut parser, mut found) = (Parser::with_config(rules.config()), Findings::default());
    let mut joiner = Joiner::default();
    log_source::visit_first_lines(&args.source, |line| {
        joiner.push(line, 0, &mut parser);
        found.take(&mut joiner, &mut parser, &rules);
        if found.lines < LINES_TO_TRY.max(args.lines as u64) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    joiner.finish(&mut parser);
    found.take(&mut joiner, &mut parser, &rules);

    let (accepted, rejected) = (found.accepted.len(), found.rejected.len());
    let skipped = found.lines as usize - accepted - rejected;
    let mut text = format!(
        "Of the first {}: {accepted} accepted, {rejected} rejected, {skipped} skipped",
        counted(found.lines, "line")
    );
    for (format, lines) in &found.formats {
        write!(text, "\nFormat: {format} ({})", counted(*lines, "line"))?;
    }
    for shown in
        [found.accepted, found.rejected].iter().flat_map(|lines| lines.iter().take(args.lines))
    {
        write!(text, "\n\n{shown}")?;
    }
    console::print(text)?;
    let failure = || {
        anyhow!(
            "{} is in no known format; describe it with --log-format or --field",
            args.source.display()
        )
    };
    Ok(Vec::from_iter((rejected > 0 && !found.has_log_line).then(failure)))
}

impl Findings {
    fn take(&mut self, joiner: &mut Joiner, parser: &mut Parser, rules: &Rules) {
        while let Some(record) = joiner.pop() {
            let was_table = parser.header().is_table();
            self.note(&record.text, &parser.explain(&record.text), rules);
            if !was_table && parser.header().is_table() && !self.has_log_line {
                // What stood above the header was its title.
                self.rejected.clear();
            }
        }
    }

    fn note(&mut self, raw: &[u8], explained: &Explanation<'_>, rules: &Rules) {
        self.lines += 1;
        let number = self.lines;
        if !matches!(
            explained.line,
            Line::Skipped | Line::Rejected(Reason::Malformed | Reason::LineTooLong)
        ) {
            self.has_log_line = true;
            *self.formats.entry(explained.format.clone()).or_default() += 1;
        }
        match &explained.line {
            line if rules.skips(raw, line) => {}
            Line::Event(event) => self.accepted.push(format!("Line {number}{}", fields(event))),
            Line::Rejected(reason) => {
                let (raw, (at, expected)) = (access_log::trim(raw), explained.problem.unzip());
                let (before, after) = raw.split_at(at.unwrap_or(0).min(raw.len()));
                let cut = before.len().saturating_sub(CONTEXT);
                let before = format!(
                    "{}{}",
                    if cut > 0 { "..." } else { "" },
                    shown(&before[cut..], CONTEXT)
                );
                let mut text = format!(
                    "Line {number}: {reason}\n  {before}{}",
                    shown(after, 2 * CONTEXT - at.map_or(0, |_| CONTEXT))
                );
                if let Some(expected) = expected {
                    let _ = write!(
                        text,
                        "\n  {:1$}^ as {2}, expected {expected}",
                        "",
                        before.chars().count(),
                        explained.format
                    );
                }
                self.rejected.push(text);
            }
            _ => {}
        }
    }
}

/// At most `most` bytes, on one line, with each character as wide as it will be printed.
fn shown(text: &[u8], most: usize) -> String {
    let more = if text.len() > most { "..." } else { "" };
    console::printable(String::from_utf8_lossy(&text[..text.len().min(most)])).replace('\n', "\\n")
        + more
}

fn fields(event: &Event<'_>) -> String {
    let mut user_id = Vec::new();
    event.write_user_id(&mut user_id);
    let time = jiff::Timestamp::from_microsecond(event.timestamp.micros());
    let text = |text| shown(text, 200);
    let fields = [
        ("user_id", text(&user_id)),
        (
            "timestamp",
            time.map_or_else(|_| event.timestamp.micros().to_string(), |time| time.to_string()),
        ),
        ("method", text(event.method)),
        ("host", text(event.host)),
        ("url", text(event.url)),
        ("status", event.status.to_string()),
        ("bytes_sent", event.bytes_sent.to_string()),
        (
            "latency_ms",
            event.latency_us.map(|micros| (micros as f64 / 1000.0).to_string()).unwrap_or_default(),
        ),
        ("client_ip", text(event.client_ip)),
        ("referer", text(event.referer)),
        ("user_agent", text(event.user_agent)),
        ("is_mobile", event.is_mobile.map(|is_mobile| is_mobile.to_string()).unwrap_or_default()),
    ];
    fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("\n  {name:<11}{value}"))
        .collect()
}
