//! What syslog, container tools and `grep` put before or around a line.

use std::ops::Range;

use super::logfmt;
use crate::scratch::Scratch;
use crate::text::{find, is_escaped, is_iso_stamp, split_word, whole};
use crate::url::is_address;
use crate::value::calendar::Locale;
use crate::value::decimal::split_digits;

const SYSLOG: &str = "syslog";

/// The line behind a prefix, and the name of what wrote the prefix.
pub(crate) fn strip(line: &[u8]) -> Option<(&[u8], &'static str)> {
    let (inner, name) = match line {
        [b'<', rest @ ..] => (with_priority(rest)?, SYSLOG),
        _ if is_iso_stamp(line) => after_iso_stamp(split_word(line)?.1)
            .or_else(|| Some((caddy_console(line)?, "Caddy console")))?,
        _ => (syslog(line).map(|inner| (inner, SYSLOG)))
            .or_else(|| Some((compose(line)?, "Compose")))
            .or_else(|| Some((after_file_name(line)?, "grep")))
            .or_else(|| Some((caddy_console(line)?, "Caddy console")))?,
    };
    let inner = inner.strip_prefix("\u{feff}".as_bytes()).unwrap_or(inner).trim_ascii_start();
    (!inner.is_empty()).then_some((inner, name))
}

/// The time in a prefix, for a line that has none of its own.
pub(crate) fn stamp(prefix: &[u8]) -> Option<i64> {
    let caddy = find(b'\t', prefix).map(|tab| &prefix[..tab]);
    let stamp = caddy.or_else(|| {
        prefix.split(|byte| matches!(byte, b' ' | b'>')).find(|word| is_iso_stamp(word))
    })?;
    // Caddy's is in UTC, and says so nowhere.
    Locale::default().time(stamp).ok()
}

/// A copy of the line without its colours, or without the quotes around all of it, and which of those it had.
pub(super) fn undress<'a>(
    line: &'a [u8],
    scratch: &mut Scratch<'a>,
) -> Option<(&'a [u8], &'static str)> {
    let mut copy = |mut rest: &[u8], skip: fn(&[u8]) -> &[u8]| {
        &*scratch.keep(|room| {
            let mut len = 0;
            while let [byte, after @ ..] = skip(rest) {
                (room[len], len, rest) = (*byte, len + 1, after);
            }
            len
        })
    };
    match line {
        [0x1b, b'[', ..] => Some((copy(line, after_colour), "colour")),
        // LiteSpeed writes such a line if its format is given in quotes, and a spreadsheet saves one.
        [quote @ (b'"' | b'\''), inner @ .., last]
            if last == quote && find(b'[', inner)? < find(b'"', inner)? =>
        {
            let is_doubled = inner[find(b'"', inner)?..].starts_with(b"\"\"");
            Some((
                if is_doubled {
                    copy(inner, |text| &text[usize::from(text.starts_with(b"\"\""))..])
                } else {
                    inner
                },
                "quote",
            ))
        }
        _ => None,
    }
}

/// A line as CRI or Docker stores it, which may be a part of a longer one.
pub(crate) struct Part {
    /// 0 for standard output, 1 for standard error.
    pub(crate) stream: usize,
    pub(crate) text: Range<usize>,
    pub(crate) is_last: bool,
}

pub(crate) fn part(line: &[u8]) -> Option<Part> {
    let stream =
        |text: &[u8]| [b"stdout", b"stderr"].iter().position(|name| text.starts_with(*name));
    if let Some(rest) = line.strip_prefix(b"{\"log\":") {
        let start = line.len() - rest.trim_ascii_start().strip_prefix(b"\"")?.len();
        let key = (start..line.len())
            .rev()
            .find(|at| line[*at] == b'"' && line[*at..].starts_with(b"\"stream\":"))?;
        let text = line[start..key].trim_ascii_end().strip_suffix(b"\",")?;
        let is_last = text.ends_with(b"n") && is_escaped(text, text.len() - 1);
        let stream = stream(line[key + 9..].trim_ascii_start().get(1..)?)?;
        return Some(Part { stream, text: start..start + text.len(), is_last });
    }
    let rest = is_iso_stamp(line).then(|| split_word(line))??.1;
    let (stream, tags) = (stream(rest)?, rest[6..].strip_prefix(b" ")?);
    let (tags, text) = split_word(tags).unwrap_or((tags, b""));
    let is_last =
        matches!(tags, [b'F' | b'P'] | [b'F' | b'P', b':', ..]).then(|| tags[0] == b'F')?;
    Some(Part { stream, text: line.len() - text.len()..line.len(), is_last })
}

/// What follows `access.log:`, `access.log:12:` or `12:`.
pub(super) fn after_file_name(line: &[u8]) -> Option<&[u8]> {
    let is_in_name = |byte: &&u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'.' | b'/' | b'-' | b'_' | b'~' | b'+' | 0x80..)
    };
    let stdin = line.starts_with(b"(standard input):").then_some(16);
    let (name, rest) =
        line.split_at(stdin.unwrap_or_else(|| line.iter().take_while(is_in_name).count()));
    let rest = rest.strip_prefix(b":")?;
    // A number may also start an IPv6 address.
    let starts_line = |text: &[u8]| {
        !matches!(
            text.iter().find(|byte| !byte.is_ascii_hexdigit()),
            None | Some(b':' | b' ' | b',')
        )
    };
    let is_ordinary = match split_digits(rest) {
        (_, [] | [b' ' | b',', ..]) | ([], [b'/', b'/', ..]) => true,
        _ if name.len() <= 4 && !name.contains(&b'.') => {
            let word = rest.split(|byte| *byte <= b' ' || *byte == b',').next().unwrap_or_default();
            name == b"unix" || word.contains(&b':') && !word.contains(&b'.') || !starts_line(rest)
        }
        _ => is_address(name) || is_iso_stamp(line),
    };
    (!is_ordinary).then(|| match split_digits(rest) {
        ([_, ..], [b':', after @ ..]) if starts_line(after) => after,
        _ => rest,
    })
}

/// `time<tab>INFO<tab>http.log.access.log0<tab>handled request<tab>{...}`
fn caddy_console(line: &[u8]) -> Option<&[u8]> {
    let mut cells =
        line.first()?.is_ascii_digit().then(|| line.splitn(5, |byte| *byte == b'\t'))?;
    find(b'\t', &line[..line.len().min(40)])?;
    cells.nth(2)?.starts_with(b"http.log.access").then(|| cells.nth(1))?
}

fn after_iso_stamp(rest: &[u8]) -> Option<(&[u8], &'static str)> {
    if let Some(rest) = rest.strip_prefix(b"stdout ").or_else(|| rest.strip_prefix(b"stderr ")) {
        let (tags, inner) = split_word(rest)?;
        return matches!(tags, [b'F' | b'P'] | [b'F' | b'P', b':', ..]).then_some((inner, "CRI"));
    }
    if let Some(inner) = after_tag(rest, 2) {
        return Some((inner, SYSLOG));
    }
    // `docker logs -t` adds a stamp alone, but a load balancer's line starts with one too.
    let has_ncsa_time = || find(b'[', rest).is_some_and(|at| rest.get(at + 3) == Some(&b'/'));
    (rest.starts_with(b"{")
        || logfmt::starts_with_a_key(rest)
        || rest.strip_prefix(b"[").is_some_and(is_iso_stamp)
        || has_ncsa_time())
    .then_some((rest, "timestamp"))
}

/// Reads on from just inside `<190>`.
fn with_priority(text: &[u8]) -> Option<&[u8]> {
    let ([_, ..], [b'>', rest @ ..]) = split_digits(text) else { return None };
    match rest.strip_prefix(b"1 ") {
        Some(header) => rfc5424(header),
        None if is_iso_stamp(rest) => after_tag(split_word(rest)?.1, 2),
        None => syslog(rest).or_else(|| after_tag(rest, 1)),
    }
}

/// `time host app process id [data]... message`
fn rfc5424(mut rest: &[u8]) -> Option<&[u8]> {
    for _ in 0..5 {
        rest = split_word(rest)?.1;
    }
    if !rest.starts_with(b"[") {
        // Heroku's drains leave out the data.
        return rest
            .strip_prefix(b"- ")
            .or(Some(rest).filter(|rest| logfmt::starts_with_a_key(rest)));
    }
    let mut from = 0;
    loop {
        let end = from + find(b']', &rest[from..])?;
        if rest.get(end + 1) == Some(&b' ') && !is_escaped(rest, end) {
            return Some(&rest[end + 2..]);
        }
        from = end + 1;
    }
}

/// `Mar  2 10:00:03 host tag: message`, or one of journalctl's other stamps before the host.
fn syslog(line: &[u8]) -> Option<&[u8]> {
    let (first, rest) = split_word(line)?;
    match (first, rest) {
        // `Mon 2026-03-02 10:00:03 UTC`
        ([b'A'..=b'Z', _, _], [_, _, _, _, b'-', _, _, b'-', _, _, b' ', rest @ ..]) => {
            after_tag(after_clock(rest)?, 3)
        }
        ([b'A'..=b'Z', _, _], _) => {
            let (day, rest) = split_word(rest.trim_ascii_start())?;
            whole(day)?;
            let after_year = || after_clock(split_word(rest)?.1);
            after_tag(after_clock(rest).or_else(after_year)?, 2)
        }
        ([b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _], _) => after_tag(after_clock(rest)?, 3),
        // Over TCP, a message starts with its length.
        (_, [b'<', rest @ ..]) if whole(first).is_some() => with_priority(rest),
        // `1772445603.123456`
        _ => match split_digits(first) {
            (seconds, [b'.', ..]) if seconds.len() == 10 => after_tag(rest, 2),
            _ => None,
        },
    }
}

fn after_clock(text: &[u8]) -> Option<&[u8]> {
    let (clock, rest) = split_word(text)?;
    matches!(clock, [_, _, b':', _, _, b':', _, _, ..]).then_some(rest)
}

/// What follows a tag such as `nginx[7]:`, which must be among the first `words`.
fn after_tag(mut rest: &[u8], words: usize) -> Option<&[u8]> {
    for _ in 0..words {
        let word;
        (word, rest) = split_word(rest)?;
        match word {
            [b'{', ..] | [.., b':', b':'] => return None,
            [.., b':'] => return Some(rest),
            _ => {}
        }
    }
    None
}

/// `web-1  | message`, perhaps in colour, perhaps with a stamp before the message.
fn compose(line: &[u8]) -> Option<&[u8]> {
    let (service, rest) = split_word(after_colour(line))?;
    let rest = after_colour(rest.trim_ascii_start().strip_prefix(b"|")?);
    let inner = after_colour(rest.strip_prefix(b" ")?);
    if !service.first()?.is_ascii_alphanumeric() {
        return None;
    }
    if is_iso_stamp(inner) { Some(split_word(inner)?.1) } else { Some(inner) }
}

fn after_colour(mut text: &[u8]) -> &[u8] {
    while let [0x1b, b'[', rest @ ..] = text
        && let [b'm' | b'K', after @ ..] = &rest
            [rest.iter().take(32).take_while(|byte| matches!(byte, b'0'..=b'9' | b';')).count()..]
    {
        text = after;
    }
    text
}
