//! Hides the email addresses and tokens in a path.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// Stands for a segment that holds an email address.
pub const EMAIL: &str = "(email)";
/// Stands for a segment that holds a UUID, or a run of hexadecimal or base64 digits.
pub const TOKEN: &str = "(token)";

const TOKEN_DIGITS: usize = 20;

/// Replaces each segment of `path` that holds an email address or a token, escaped or not.
///
/// `path` should have no query. UTF-8 stays UTF-8, and masking twice changes nothing more.
///
/// ```
/// use sessionize_model::mask;
///
/// assert_eq!(*mask::path(b"/users/ann%40example.org/edit"), *b"/users/(email)/edit");
/// ```
pub fn path(path: &[u8]) -> Cow<'_, [u8]> {
    let segments = || path.split(|byte| *byte == b'/');
    if segments().all(|segment| stand_in(segment).is_none()) {
        return path.into();
    }
    let masked = segments().map(|segment| stand_in(segment).map_or(segment, str::as_bytes));
    Vec::from_iter(masked).join(&b'/').into()
}

fn stand_in(segment: &[u8]) -> Option<&'static str> {
    if segment.len() < TOKEN_DIGITS && !segment.iter().any(|byte| matches!(byte, b'@' | b'%')) {
        return None;
    }
    let text = Cow::from(percent_decode(segment));
    if memchr::memchr_iter(b'@', &text).any(|at| at > 0 && starts_with_domain(&text[at + 1..])) {
        return Some(EMAIL);
    }
    let runs = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_+/".contains(byte));
    let mut runs = runs.filter(|run| run.len() >= TOKEN_DIGITS);
    runs.any(|run| has_hex(run) || is_random(run)).then_some(TOKEN)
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
        let once = path(format!("/a/{segment}/").as_bytes()).into_owned();
        assert_eq!(path(&once), once);
        String::from_utf8(once[3..once.len() - 1].to_vec()).unwrap()
    }

    #[test]
    fn addresses_and_tokens_are_masked() {
        for email in ["ann@example.org", "a.b+c%40example.co.uk", "li@163.com", "zoë@münchen.de"]
        {
            assert_eq!(masked(email), EMAIL, "{email}");
        }
        for token in [
            "3f9a61c07be24d58a1f0",
            "123E4567-E89B-12D3-A456-426614174000",
            "invoice-00000000-0000-4000-8000-000000000001.pdf",
            "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.x",
            "c2VjcmV0IHBhc3N3b3JkIQ%3D%3D",
            "01ARZ3NDEKTSV4RRFFQ69G5FAV",
        ] {
            assert_eq!(masked(token), TOKEN, "{token}");
        }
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
