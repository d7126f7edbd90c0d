//! The one spelling of a path, under which its hits are counted together.

/// Returns `path` without its `;name=value` parameters, and with its percent escapes normalised as
/// in RFC 3986. It is made in `buffer` only if it may differ.
///
/// ```
/// let mut buffer = Vec::new();
/// let path = sessionize_model::normal_path(b"/%7Eann/caf%c3%a9;jsessionid=A1", &mut buffer);
/// assert_eq!(path, b"/~ann/caf%C3%A9");
/// ```
#[inline]
pub fn normal_path<'a>(path: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
    if memchr::memchr2(b'%', b';', path).is_none() {
        return path;
    }
    normalise(path, buffer);
    buffer
}

#[cold]
fn normalise(path: &[u8], out: &mut Vec<u8>) {
    out.clear();
    for segment in path.split(|byte| *byte == b'/') {
        let mut pieces = segment.split(|byte| *byte == b';');
        push_unescaped(pieces.next().unwrap_or_default(), out);
        for piece in pieces.filter(|piece| !piece.contains(&b'=')) {
            out.push(b';');
            push_unescaped(piece, out);
        }
        out.push(b'/');
    }
    out.pop();
    if out.is_empty() {
        out.push(b'/');
    }
}

/// Unreserved characters lose their escapes, and the other escapes get capital digits.
fn push_unescaped(mut text: &[u8], out: &mut Vec<u8>) {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    while let [first, rest @ ..] = text {
        text = rest;
        if let (b'%', [high, low, rest @ ..]) = (first, rest)
            && let Some((sixteens, ones)) = digit(high).zip(digit(low))
        {
            match (sixteens * 16 + ones) as u8 {
                byte if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => out.push(byte),
                _ => out.extend([b'%', high.to_ascii_uppercase(), low.to_ascii_uppercase()]),
            }
            text = rest;
        } else {
            out.push(*first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_parameters_and_escapes_change() {
        for (given, normal) in [
            ("/a;v=1/b;x=2;y=3", "/a/b"),
            ("/a;b/c;", "/a;b/c;"),
            (";jsessionid=1", "/"),
            ("/a%2fb%41%zz%4", "/a%2FbA%zz%4"),
            ("//a/../b/", "//a/../b/"),
        ] {
            assert_eq!(normal_path(given.as_bytes(), &mut Vec::new()), normal.as_bytes());
        }
    }
}
