//! Writes rows in binary, and any value as text.

use std::fmt::{self, Write};

use super::{DOUBLE, FALSE, INT64, STRING, Scalar, TRUE, UINT64, Value};

/// Appends a map and its `;`, byte for byte as the official writer does.
#[inline]
pub fn row<'a>(out: &mut Vec<u8>, cells: impl IntoIterator<Item = (&'a str, Scalar<'a>)>) {
    out.push(b'{');
    for (name, cell) in cells {
        scalar(out, Scalar::String(name.as_bytes()));
        out.push(b'=');
        scalar(out, cell);
        out.push(b';');
    }
    out.extend_from_slice(b"};");
}

#[inline(always)]
fn scalar(out: &mut Vec<u8>, scalar: Scalar<'_>) {
    match scalar {
        Scalar::Entity => out.push(b'#'),
        Scalar::Boolean(value) => out.push(if value { TRUE } else { FALSE }),
        Scalar::Int64(value) => varint(out, INT64, ((value << 1) ^ (value >> 63)) as u64),
        Scalar::Uint64(value) => varint(out, UINT64, value),
        Scalar::Double(value) => {
            out.push(DOUBLE);
            out.extend_from_slice(&value.to_le_bytes());
        }
        Scalar::String(bytes) => {
            varint(out, STRING, 2 * bytes.len() as u64);
            out.extend_from_slice(bytes);
        }
    }
}

#[inline(always)]
fn varint(out: &mut Vec<u8>, marker: u8, mut number: u64) {
    out.push(marker);
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Printable ASCII, with a line for each item of a container that holds another.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text(f, self, 0)
    }
}

fn text(f: &mut fmt::Formatter<'_>, value: &Value<'_>, indent: usize) -> fmt::Result {
    match value {
        Value::Scalar(scalar) => text_scalar(f, *scalar),
        Value::List(items) => container(f, ['[', ']'], items.iter().map(|v| (None, v)), indent),
        Value::Map(pairs) => {
            container(f, ['{', '}'], pairs.iter().map(|(k, v)| (Some(*k), v)), indent)
        }
        Value::Attributed(pairs, value) => {
            container(f, ['<', '>'], pairs.iter().map(|(k, v)| (Some(*k), v)), indent)?;
            text(f, value, indent)
        }
    }
}

fn container<'a>(
    f: &mut fmt::Formatter<'_>,
    [open, close]: [char; 2],
    items: impl Iterator<Item = (Option<&'a [u8]>, &'a Value<'a>)> + Clone,
    indent: usize,
) -> fmt::Result {
    let is_flat = items.clone().all(|(_, value)| matches!(value, Value::Scalar(_)));
    f.write_char(open)?;
    for (at, (key, value)) in items.enumerate() {
        if !is_flat {
            write!(f, "\n{:1$}", "", indent + 2)?;
        } else if at > 0 {
            f.write_str("; ")?;
        }
        match key {
            Some(key @ [b'a'..=b'z', ..])
                if key.iter().all(|b| matches!(b, b'a'..=b'z' | b'_')) =>
            {
                write!(f, "{}=", key.escape_ascii())?;
            }
            Some(key) => write!(f, "\"{}\"=", key.escape_ascii())?,
            None => {}
        }
        text(f, value, indent + 2)?;
        if !is_flat {
            f.write_char(';')?;
        }
    }
    if !is_flat {
        write!(f, "\n{:indent$}", "")?;
    }
    f.write_char(close)
}

fn text_scalar(f: &mut fmt::Formatter<'_>, scalar: Scalar<'_>) -> fmt::Result {
    match scalar {
        Scalar::Entity => f.write_char('#'),
        Scalar::Boolean(value) => write!(f, "%{value}"),
        Scalar::Int64(value) => write!(f, "{value}"),
        Scalar::Uint64(value) => write!(f, "{value}u"),
        Scalar::Double(value) if value.is_nan() => f.write_str("%nan"),
        Scalar::Double(value) if value.is_infinite() => write!(f, "%{value}"),
        Scalar::Double(value) => write!(f, "{value:?}"),
        Scalar::String(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
    }
}
