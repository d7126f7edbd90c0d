//! The grammar of one record, for both decoders.

use super::reader::closing_quote;
use super::{
    DOUBLE, FALSE, INT64, MAX_DEPTH, Malformed, STRING, TRUE, UINT64, is_blank, is_word, varint,
};

/// A value that is no list or map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    /// Null.
    Entity,
    /// A boolean.
    Boolean(bool),
    /// A signed integer.
    Int64(i64),
    /// An unsigned integer.
    Uint64(u64),
    /// A floating-point number.
    Double(f64),
    /// Any bytes.
    String(&'a [u8]),
}

/// How a value begins.
pub(super) enum Start<'a> {
    Scalar(Scalar<'a>),
    List,
    Map,
    Attributes,
}

pub(super) struct Lexer<'a> {
    rest: &'a [u8],
    /// Room for the strings that have escapes. All others are borrowed from the record.
    free: &'a mut [u8],
    depth: usize,
}

impl<'a> Lexer<'a> {
    #[inline]
    pub(super) fn new(record: &'a [u8], scratch: &'a mut Vec<u8>) -> Self {
        if scratch.len() < record.len() {
            scratch.resize(record.len(), 0);
        }
        Self { rest: record, free: scratch, depth: 0 }
    }

    /// Takes `mark` if it comes next.
    #[inline(always)]
    pub(super) fn eat(&mut self, mark: u8) -> bool {
        while let [byte, rest @ ..] = self.rest {
            if *byte != mark && !is_blank(*byte) {
                break;
            }
            self.rest = rest;
            if *byte == mark {
                return true;
            }
        }
        false
    }

    pub(super) fn finish(self) -> Result<(), Malformed> {
        if self.rest.iter().copied().all(is_blank) { Ok(()) } else { Err(Malformed) }
    }

    /// Calls `item` at each item of the container that was just opened, and takes its `close`.
    #[inline(always)]
    pub(super) fn items(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        if self.depth == MAX_DEPTH {
            return Err(Malformed);
        }
        self.depth += 1;
        let mut is_separated = true;
        while !self.eat(close) {
            if !is_separated {
                return Err(Malformed);
            }
            item(self)?;
            is_separated = self.eat(b';');
        }
        self.depth -= 1;
        Ok(())
    }

    /// Takes a key and its `=`.
    #[inline(always)]
    pub(super) fn key(&mut self) -> Result<&'a [u8], Malformed> {
        if let [STRING, twice @ ..0x80, rest @ ..] = self.rest
            && twice & 1 == 0
            && let Some((key, [b'=', rest @ ..])) = rest.split_at_checked(usize::from(twice / 2))
        {
            self.rest = rest;
            return Ok(key);
        }
        match self.start()? {
            Start::Scalar(Scalar::String(key)) if self.eat(b'=') => Ok(key),
            _ => Err(Malformed),
        }
    }

    #[inline(always)]
    pub(super) fn start(&mut self) -> Result<Start<'a>, Malformed> {
        loop {
            let from_first = self.rest;
            let first;
            (first, self.rest) = self.rest.split_first().ok_or(Malformed)?;
            return Ok(Start::Scalar(match *first {
                STRING => {
                    let len = usize::try_from(self.signed()?).map_err(|_| Malformed)?;
                    Scalar::String(self.rest.split_off(..len).ok_or(Malformed)?)
                }
                INT64 => Scalar::Int64(self.signed()?),
                UINT64 => Scalar::Uint64(self.unsigned()?),
                DOUBLE => {
                    let bytes;
                    (bytes, self.rest) = self.rest.split_first_chunk().ok_or(Malformed)?;
                    Scalar::Double(f64::from_le_bytes(*bytes))
                }
                FALSE | TRUE => Scalar::Boolean(*first == TRUE),
                b'#' => Scalar::Entity,
                b'"' => Scalar::String(self.quoted()?),
                b'[' => return Ok(Start::List),
                b'{' => return Ok(Start::Map),
                b'<' => return Ok(Start::Attributes),
                byte if is_blank(byte) => continue,
                _ => {
                    let word;
                    let len = from_first.iter().take_while(|&&byte| is_word(byte)).count();
                    (word, self.rest) = from_first.split_at(len);
                    text_scalar(word).ok_or(Malformed)?
                }
            }));
        }
    }

    #[inline(always)]
    fn unsigned(&mut self) -> Result<u64, Malformed> {
        let (number, len) = varint(self.rest)?.ok_or(Malformed)?;
        self.rest = &self.rest[len..];
        Ok(number)
    }

    #[inline(always)]
    fn signed(&mut self) -> Result<i64, Malformed> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn quoted(&mut self) -> Result<&'a [u8], Malformed> {
        let (text, rest) = self.rest.split_at(closing_quote(self.rest).map_err(|_| Malformed)?);
        self.rest = &rest[1..];
        if !text.contains(&b'\\') {
            return Ok(text);
        }
        let len = unescape(text, self.free);
        Ok(self.free.split_off_mut(..len).ok_or(Malformed)?)
    }
}

fn text_scalar(word: &[u8]) -> Option<Scalar<'_>> {
    let text = str::from_utf8(word).ok()?;
    Some(match word {
        b"%true" => Scalar::Boolean(true),
        b"%false" => Scalar::Boolean(false),
        b"%nan" => Scalar::Double(f64::NAN),
        b"%inf" | b"%+inf" => Scalar::Double(f64::INFINITY),
        b"%-inf" => Scalar::Double(f64::NEG_INFINITY),
        [b'A'..=b'Z' | b'a'..=b'z' | b'_', ..] if !text.contains(['%', '+']) => {
            Scalar::String(word)
        }
        [b'0'..=b'9', .., b'u'] => Scalar::Uint64(text[..text.len() - 1].parse().ok()?),
        _ if text.contains(['.', 'e', 'E']) => Scalar::Double(text.parse().ok()?),
        _ => Scalar::Int64(text.parse().ok()?),
    })
}

/// Writes `text` without its C escapes to `out`, which is at least as long, and returns the length.
fn unescape(mut text: &[u8], out: &mut [u8]) -> usize {
    let mut len = 0;
    loop {
        let (plain, rest) = text.split_at(memchr::memchr(b'\\', text).unwrap_or(text.len()));
        out[len..][..plain.len()].copy_from_slice(plain);
        len += plain.len();
        let [_, code, after @ ..] = rest else { return len };
        text = after;
        if let Some((character, after)) = unicode(*code, after) {
            len += character.encode_utf8(&mut out[len..]).len();
            text = after;
            continue;
        }
        out[len] = match code {
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            b'x' if after.first().is_some_and(u8::is_ascii_hexdigit) => {
                take_digits(&mut text, 16, 2) as u8
            }
            b'0'..=b'7' => {
                text = &rest[1..];
                take_digits(&mut text, 8, if *code <= b'3' { 3 } else { 2 }) as u8
            }
            other => *other,
        };
        len += 1;
    }
}

/// The character of a `\uXXXX` or `\UXXXXXXXX`, and what follows it.
fn unicode(code: u8, text: &[u8]) -> Option<(char, &[u8])> {
    let digits = match code {
        b'u' => 4,
        b'U' => 8,
        _ => return None,
    };
    let mut rest = text;
    let character = char::from_u32(take_digits(&mut rest, 16, digits))?;
    (text.len() - rest.len() == digits).then_some((character, rest))
}

fn take_digits(text: &mut &[u8], radix: u32, most: usize) -> u32 {
    let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (number, len) = digits.fold((0, 0), |(number, len), next| (number * radix + next, len + 1));
    *text = &text[len..];
    number
}
