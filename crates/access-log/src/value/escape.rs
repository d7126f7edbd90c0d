//! Backslash escapes. What an escape stands for is never longer than the escape.

use memchr::memchr;

use crate::scratch::Scratch;

/// The bytes that an escape stands for.
pub(crate) struct Escape {
    bytes: [u8; 4],
    len: usize,
    /// The length of the escape itself, with its backslash.
    pub(crate) width: usize,
}

impl Escape {
    fn byte(byte: u8, width: usize) -> Self {
        Self { bytes: [byte, 0, 0, 0], len: 1, width }
    }

    /// Reads the escape that `text` starts with, as nginx and Apache write them.
    pub(crate) fn ncsa(text: &[u8]) -> Option<Self> {
        let byte = match *text.get(1)? {
            b'x' => return Some(Self::byte(hex(text.get(2..4)?)? as u8, 4)),
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'r' => b'\r',
            literal @ (b'"' | b'\\') => literal,
            _ => return None,
        };
        Some(Self::byte(byte, 2))
    }

    /// Reads the JSON escape that `text` starts with, or nginx's `\xNN`.
    pub(crate) fn json(text: &[u8]) -> Option<Self> {
        match *text.get(1)? {
            b'u' => Self::unicode(text),
            b'/' => Some(Self::byte(b'/', 2)),
            b'f' => Some(Self::byte(0x0c, 2)),
            b'v' => None,
            _ => Self::ncsa(text),
        }
    }

    /// Reads HAProxy's `#22`.
    pub(crate) fn haproxy(text: &[u8]) -> Option<Self> {
        Some(Self::byte(hex(text.get(1..3)?)? as u8, 3))
    }

    fn unicode(text: &[u8]) -> Option<Self> {
        let unit_at = |at: usize| hex(text.get(at..at + 6)?.strip_prefix(b"\\u")?);
        let first = unit_at(0)?;
        let units = std::iter::once(first).chain(unit_at(6));
        let mut bytes = [0; 4];
        let (len, width) = match char::decode_utf16(units).next()? {
            Ok(character) => (character.encode_utf8(&mut bytes).len(), 6 * character.len_utf16()),
            // Half a pair, as left by cutting a string short, keeps its identity in WTF-8.
            Err(_) => {
                let tail = |bits: u16| 0x80 | (bits & 0x3f) as u8;
                bytes = [0xed, tail(first >> 6), tail(first), 0];
                (3, 6)
            }
        };
        Some(Self { bytes, len, width })
    }
}

fn hex(digits: &[u8]) -> Option<u16> {
    digits.iter().try_fold(0, |sum, &digit| Some(sum << 4 | char::from(digit).to_digit(16)? as u16))
}

/// Replaces each escape that `read` knows; any other backslash stays.
pub(crate) fn unescape<'a>(
    text: &'a [u8],
    read: impl Fn(&[u8]) -> Option<Escape>,
    scratch: &mut Scratch<'a>,
) -> &'a [u8] {
    unescape_by(b'\\', text, read, scratch)
}

/// The same for escapes that start with `mark`.
pub(crate) fn unescape_by<'a>(
    mark: u8,
    mut text: &'a [u8],
    read: impl Fn(&[u8]) -> Option<Escape>,
    scratch: &mut Scratch<'a>,
) -> &'a [u8] {
    if memchr(mark, text).is_none() {
        return text;
    }
    scratch.keep(|room| {
        let mut len = 0;
        let mut push = |bytes: &[u8]| {
            room[len..][..bytes.len()].copy_from_slice(bytes);
            len += bytes.len();
        };
        while let Some(backslash) = memchr(mark, text) {
            let escape = read(&text[backslash..]).unwrap_or(Escape::byte(mark, 1));
            push(&text[..backslash]);
            push(&escape.bytes[..escape.len]);
            text = &text[backslash + escape.width..];
        }
        push(text);
        len
    })
}
