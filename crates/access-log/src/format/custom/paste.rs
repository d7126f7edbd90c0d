//! Takes the format string out of what was pasted from a configuration file.

/// How values are escaped, as nginx's `escape=` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Escaping {
    #[default]
    Default,
    Json,
    None,
}

/// The format string itself, and how it escapes its values.
pub(super) fn unwrap(pasted: &str) -> Result<(String, Escaping), String> {
    // Tomcat's pattern is an attribute of server.xml.
    let attribute = pasted.trim().strip_prefix("pattern=\"").and_then(|rest| rest.rsplit_once('"'));
    if attribute.is_some() || pasted.contains("&quot;") {
        return Ok((
            attribute
                .map_or(pasted, |(value, _)| value)
                .trim()
                .trim_matches('"')
                .replace("&quot;", "\""),
            Escaping::Default,
        ));
    }
    let mut rest = pasted.trim();
    let mut escaping = Escaping::Default;
    let (first, after) = word(rest);
    let is_directive =
        ["log_format", "LogFormat"].iter().any(|name| first.eq_ignore_ascii_case(name));
    if is_directive {
        rest = after;
    }
    let (name, after) = word(rest);
    if is_name(name) {
        let is_quoted = || {
            pieces(after).is_some_and(|format| format.contains('$'))
                && (after.starts_with('\'') || after.ends_with(';'))
        };
        if first == "log_format" || after.starts_with("escape=") || is_quoted() {
            rest = after;
        }
    }
    if let Some(option) = rest.strip_prefix("escape=") {
        let kind;
        (kind, rest) = word(option);
        escaping = match kind {
            "default" => Escaping::Default,
            "json" => Escaping::Json,
            "none" => Escaping::None,
            _ => {
                return Err(format!("the log format has escape={kind}; use default, json or none"));
            }
        };
    }
    let format = match pieces(rest) {
        Some(format) => format,
        None if is_directive && rest.starts_with(['"', '\'']) => {
            return Err("the log format's quotes do not pair up; paste the whole directive".into());
        }
        None if is_directive => unescape(rest.trim_end_matches(';')),
        None => unescape(rest),
    };
    Ok((format.trim().to_owned(), escaping))
}

fn word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
}

/// Joins quoted pieces, if that is all there is before a `;` or a nickname.
fn pieces(text: &str) -> Option<String> {
    let (mut rest, mut format, mut count) = (text, String::new(), 0);
    while let Some(quote) = rest.chars().next().filter(|c| matches!(c, '"' | '\'')) {
        let mut is_escaped = false;
        let len = rest[1..].find(|c| {
            let closes = c == quote && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        })?;
        format += &unescape(&rest[1..=len]);
        count += 1;
        rest = rest[len + 2..].trim_start();
        while rest.starts_with('#') || rest.starts_with("\\\n") {
            rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
        }
    }
    // In `"$a" "$b"` the quotes belong to the line: joined, the values would run together.
    let is_literal = count > 1 && text.starts_with('"') && rest.is_empty() && !text.contains('\n');
    let is_all =
        rest.is_empty() || rest.starts_with(';') && !rest.contains(['$', '%']) || is_name(rest);
    (count > 0 && is_all && !is_literal).then_some(format)
}

/// Undoes the escapes of both servers' configuration files.
fn unescape(text: &str) -> String {
    let mut plain = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            None => plain.push(c),
            Some('t') => plain.push('\t'),
            Some('r') => plain.push('\r'),
            Some('n') => plain.push('\n'),
            Some('\n') => {}
            Some(quoted @ ('"' | '\'' | '\\')) => plain.push(quoted),
            Some(other) => plain.extend(['\\', other]),
        }
    }
    plain
}
