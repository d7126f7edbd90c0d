//! Hides what is personal in a path, a client's address, or text that a visitor chose.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use percent_encoding::percent_decode;
use regex::bytes::{Captures, Regex};

/// Stands for a segment that holds an email address.
pub const EMAIL: &str = "(email)";
/// Stands for a segment that holds a UUID, or a run of hexadecimal or base64 digits.
pub const TOKEN: &str = "(token)";

const TOKEN_DIGITS: usize = 20;

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?s-u){text}")).expect("the pattern is a valid constant")
}

/// From where parameters start, also if a broken link has escaped or dropped its `?`.
static PARAMETERS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[?#;].*|(?:&|%3f|%3b|%23|%26).*(?:=|%3d).*"));
/// ASP.NET's session in a path, as in `/(S(lit3py55t21z5v55vlm25s55))/cart`.
static SESSION_SEGMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"/\((?:[A-Z]\([^/()]*\))+\)"));
/// What leads up to a host, its user and password, and the host.
static AUTHORITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^[^/]*//|://|^)([^/]*@)?([^/]*)"));

/// A path or url without parameters, sessions and passwords. If it `is_masked`, it also loses what
/// [`text`] hides, and an address in a host's place is cut to its [`network`].
///
/// UTF-8 stays UTF-8, and masking twice changes nothing more.
///
/// ```
/// use sessionize_model::mask;
///
/// assert_eq!(*mask::path(b"/users/ann%40example.org/edit;id=7", true), *b"/users/(email)/edit");
/// ```
pub fn path(path: &[u8], is_masked: bool) -> Cow<'_, [u8]> {
    let is_special =
        |byte: &u8| matches!(byte, b'?' | b'#' | b';' | b'&' | b'=' | b'%' | b'(' | b':' | b'@');
    if path.starts_with(b"/") && !path.starts_with(b"//") && !path.iter().any(is_special) {
        return if is_masked { text(path) } else { path.into() };
    }
    let path = PARAMETERS.replace(path, b"");
    let path = SESSION_SEGMENT.replace_all(&path, b"");
    let path = AUTHORITY.replace_all(&path, |found: &Captures<'_>| match network(&found[3]) {
        Some(IpAddr::V4(first)) if is_masked => [&found[1], first.to_string().as_bytes()].concat(),
        Some(first) if is_masked => [&found[1], format!("[{first}]").as_bytes()].concat(),
        _ => [&found[1], &found[3]].concat(),
    });
    match &*path {
        [] => b"/".into(),
        path if is_masked => text(path).into_owned().into(),
        path => path.to_vec().into(),
    }
}

/// Replaces each part between slashes that holds an email address or a token, escaped or not. A token
/// keeps a file's ending, which tells what kind of thing it names.
pub fn text(text: &[u8]) -> Cow<'_, [u8]> {
    let segments = || text.split(|byte| *byte == b'/');
    if segments().all(|segment| stand_in(segment).is_none()) {
        return text.into();
    }
    let masked = |segment: &[u8]| match stand_in(segment) {
        None => segment.to_vec(),
        Some(TOKEN) => [TOKEN.as_bytes(), ending(segment)].concat(),
        Some(other) => other.into(),
    };
    Vec::from_iter(segments().map(masked)).join(&b'/').into()
}

/// The name of a campaign, its source or its medium, unless it holds an email address. Mailing tools
/// make up names that look like tokens, but all who get the mail share them.
pub fn campaign(name: &[u8]) -> &[u8] {
    if has_email(name) { EMAIL.as_bytes() } else { name }
}

fn ending(segment: &[u8]) -> &[u8] {
    let ending = memchr::memrchr(b'.', segment).map_or(&[][..], |dot| &segment[dot..]);
    let is_short =
        (3..=6).contains(&ending.len()) && ending[1..].iter().all(u8::is_ascii_alphanumeric);
    if is_short || ending == b".webmanifest" { ending } else { b"" }
}

/// The first address of the /24 or /48 of `host`, which may have brackets, a zone or a port. It is
/// nothing for a name.
pub fn network(host: &[u8]) -> Option<IpAddr> {
    let bare = str::from_utf8(host).ok()?.trim_start_matches('[').split([']', '%']).next()?;
    let address: IpAddr =
        bare.parse().or_else(|_| bare.split(':').next().unwrap_or_default().parse()).ok()?;
    Some(match address.to_canonical() {
        IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits() >> 8 << 8).into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 80 << 80).into(),
    })
}

fn stand_in(segment: &[u8]) -> Option<&'static str> {
    if segment.len() < TOKEN_DIGITS && !segment.iter().any(|byte| matches!(byte, b'@' | b'%')) {
        return None;
    }
    if has_email(segment) {
        return Some(EMAIL);
    }
    let text = Cow::from(percent_decode(segment));
    let runs = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_+/".contains(byte));
    let mut runs = runs.filter(|run| run.len() >= TOKEN_DIGITS);
    runs.any(|run| has_hex(run) || is_random(run)).then_some(TOKEN)
}

/// Whether there is an email address, which a link within a link has escaped twice.
fn has_email(text: &[u8]) -> bool {
    let once = Cow::from(percent_decode(text));
    let text = Cow::from(percent_decode(&once));
    memchr::memchr_iter(b'@', &text).any(|at| at > 0 && starts_with_domain(&text[at + 1..]))
}

/// Tells a mail domain from what follows the `@` in `logo@2x.png` and `vue@3.4.1.min.js`.
fn starts_with_domain(text: &[u8]) -> bool {
    let is_outside =
        |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric() && !b"-.".contains(byte);
    let mut labels = text.split(is_outside).next().unwrap_or_default().split(|byte| *byte == b'.');
    let (Some(first), Some(second)) = (labels.next(), labels.clone().next()) else { return false };
    let is_number = |label: &[u8]| label.iter().all(u8::is_ascii_digit);
    let is_scale = matches!(first, [b'1'..=b'9', b'x']);
    let is_version = is_number(first) && second.first().is_some_and(u8::is_ascii_digit);
    !is_scale && !is_version && labels.any(|label| label.len() > 1 && !label[0].is_ascii_digit())
}

/// Whether there is a UUID, or enough hexadecimal digits in a row.
fn has_hex(run: &[u8]) -> bool {
    let fits_uuid = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    run.split(|byte| !byte.is_ascii_hexdigit()).any(|digits| digits.len() >= TOKEN_DIGITS)
        || run.windows(36).any(|window| window.iter().enumerate().all(fits_uuid))
}

/// Tells base64 digits from words, which have more vowels and seldom change case or turn to digits.
fn is_random(run: &[u8]) -> bool {
    let count = |is_so: fn(&[u8]) -> bool, width| run.windows(width).filter(|it| is_so(it)).count();
    let letters = count(|it| it[0].is_ascii_alphabetic(), 1);
    let vowels = count(|it| b"aeiouy".contains(&it[0].to_ascii_lowercase()), 1);
    let to_or_from_digits = count(
        |it| {
            it.iter().all(u8::is_ascii_alphanumeric)
                && it[0].is_ascii_digit() != it[1].is_ascii_digit()
        },
        2,
    );
    let changes = to_or_from_digits
        + count(|it| matches!(it, [b'a'..=b'z', b'A'..=b'Z']), 2)
        + count(|it| matches!(it, [b'A'..=b'Z', b'A'..=b'Z', b'a'..=b'z']), 3);
    let has_few_vowels = vowels * 100 < letters * 27;
    let capitals = count(|it| it[0].is_ascii_uppercase(), 1);
    let has_mixed_case = (letters * 3..letters * 9).contains(&(capitals * 10));
    let is_unbroken =
        run.split(|byte| !byte.is_ascii_alphanumeric()).any(|word| word.len() >= TOKEN_DIGITS);
    let changes_every = |digits| changes * digits >= run.len();
    changes_every(3)
        || changes_every(4) && to_or_from_digits >= 3
        || changes_every(5) && has_few_vowels
        || changes_every(6) && has_mixed_case
        || is_unbroken && (has_few_vowels || to_or_from_digits >= 3)
}

#[cfg(test)]
mod tests {
    use twox_hash::XxHash3_64;

    use super::*;

    fn masked(segment: &str) -> String {
        let once = path(format!("/a/{segment}/").as_bytes(), true).into_owned();
        assert_eq!(path(&once, true), once);
        String::from_utf8(once[3..once.len() - 1].to_vec()).unwrap()
    }

    #[test]
    fn addresses_and_tokens_are_masked() {
        for email in [
            "ann@example.org",
            "a.b+c%40example.co.uk",
            "li@163.com",
            "gus%2540example.org",
            "zoë@münchen.de",
        ] {
            assert_eq!(masked(email), EMAIL, "{email}");
        }
        for token in [
            "3f9a61c07be24d58a1f0",
            "123E4567-E89B-12D3-A456-426614174000",
            "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.x",
            "c2VjcmV0IHBhc3N3b3JkIQ%3D%3D",
            "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        ] {
            assert_eq!(masked(token), TOKEN, "{token}");
        }
        assert_eq!(masked("invoice-00000000-0000-4000-8000-000000000001.pdf"), "(token).pdf");
    }

    #[test]
    fn words_and_file_names_are_kept() {
        for kept in [
            "a-long-title-of-ordinary-words",
            "iphone-15-pro-max-256gb-a2849",
            "2026-03-02-release-notes-v2",
            "List_of_HTTP_status_codes",
            "AbstractSingletonProxyFactoryBean.html",
            "geschwindigkeitsbegrenzung",
            "%D0%BD%D0%BE%D0%B2%D0%BE%D1%81%D1%82%D0%B8",
            "logo@2x.png",
            "vue@3.4.1.min.js",
            "@ann.smith",
            "3f9a61c07be2",
        ] {
            assert_eq!(masked(kept), kept);
        }
    }

    #[test]
    fn nearly_every_random_token_is_masked() {
        let digits = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-_";
        for (base, length, most_missed) in [(64, 22, 20), (64, 43, 5), (62, 20, 20), (36, 24, 20)] {
            let digit = |n: u32| digits[(XxHash3_64::oneshot(&n.to_le_bytes()) % base) as usize];
            let tokens = (0..2000).map(|n| Vec::from_iter((n * 64..n * 64 + length).map(digit)));
            let missed = tokens.filter(|token| stand_in(token).is_none()).count();
            assert!(missed <= most_missed, "{missed} of {length} digits in base {base}");
        }
    }
}
