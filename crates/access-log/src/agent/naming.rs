//! Names an agent that no list names, from its own text.

use memchr::memmem;

/// Only this much of an agent is searched for a name.
const SEARCH_LIMIT: usize = 512;
const NAME_LIMIT: usize = 64;
/// What many bots say, and so tells none from another.
const COMMON: [&str; 8] =
    ["bot", "robot", "crawler", "spider", "compatible", "Mozilla", "MSIE", "User-Agent"];

/// The name that a bot gives itself. `gives_away` says whether a phrase calls its sender a bot.
pub(super) fn own_name(agent: &[u8], gives_away: impl Fn(&[u8]) -> bool) -> &[u8] {
    let text = &agent[..agent.len().min(SEARCH_LIMIT)];
    let phrases = || text.split(|byte| b";,()[]".contains(byte)).flat_map(products);
    let after_compatible =
        || phrases().skip_while(|phrase| *phrase != b"compatible").nth(1).filter(is_telling);
    let name = (phrases().filter(is_telling).find(|phrase| gives_away(phrase)))
        .or_else(|| phrases().next().filter(is_telling))
        .or_else(after_compatible)
        .or_else(|| linked_host(text));
    name.map_or_else(|| first_word(agent), shortened)
}

/// The first word without its version. Only a blank agent has none.
pub(super) fn first_word(agent: &[u8]) -> &[u8] {
    let mut words = agent.split(|byte| byte.is_ascii_whitespace() || b"/;,()[]".contains(byte));
    shortened(words.find(|word| !word.is_empty()).unwrap_or(agent.trim_ascii()))
}

/// The runs of words between versions and addresses: `A B/1 C 2.0` holds `A B` and `C`.
fn products(text: &[u8]) -> Vec<&[u8]> {
    let (mut found, mut start, mut at) = (Vec::new(), 0, 0);
    for word in text.split(|&byte| byte == b' ') {
        let kept = match word {
            _ if is_version(word) || is_address(word) || word == b"-" => Some(0),
            _ => memchr::memchr(b'/', word),
        };
        if let Some(kept) = kept {
            found.push(text[start..at + kept].trim_ascii());
            start = text.len().min(at + word.len() + 1);
        }
        at += word.len() + 1;
    }
    found.push(text[start..].trim_ascii());
    found.retain(|phrase| !phrase.is_empty());
    found
}

fn is_version(word: &[u8]) -> bool {
    let number = word.strip_prefix(b"v").unwrap_or(word);
    matches!(number, [b'0'..=b'9', ..])
        && number.split(|&byte| byte == b'.').take(1).flatten().all(u8::is_ascii_digit)
}

fn is_address(word: &[u8]) -> bool {
    word.starts_with(b"+") || word.iter().any(|byte| b"@:".contains(byte))
}

fn is_telling(phrase: &&[u8]) -> bool {
    !COMMON.iter().any(|word| phrase.eq_ignore_ascii_case(word.as_bytes()))
}

fn linked_host(text: &[u8]) -> Option<&[u8]> {
    let rest = &text[memmem::find(text, b"://")? + 3..];
    let host = rest.split(|byte| !byte.is_ascii_alphanumeric() && !b".-".contains(byte)).next()?;
    Some(host.strip_prefix(b"www.").unwrap_or(host)).filter(|host| !host.is_empty())
}

/// Cuts between characters, so that UTF-8 stays valid.
fn shortened(name: &[u8]) -> &[u8] {
    let is_boundary = |&end: &usize| name.get(end).is_none_or(|byte| byte & 0xc0 != 0x80);
    let end = (1..=NAME_LIMIT).rev().find(is_boundary).unwrap_or(NAME_LIMIT);
    &name[..name.len().min(end)]
}
