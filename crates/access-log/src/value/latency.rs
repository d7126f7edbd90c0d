//! How long a request took.

use super::decimal::Decimal;

/// Below this many microseconds, arithmetic in doubles gives the same answer as in integers.
const EXACT_IN_A_DOUBLE: u128 = 1 << 48;

/// A longer latency is a stamp in its place.
pub(crate) const MOST_MICROS: u64 = 86_400_000_000;

/// A line's latency, before it is judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Latency {
    #[default]
    Absent,
    Micros(u64),
    /// Negative or not finite.
    Invalid,
}

/// What a logged latency counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Latency {
    /// Reads a number of `unit`s; `None` if `text` is no number.
    pub(crate) fn parse(text: &[u8], unit: Unit) -> Option<Self> {
        let (shift, millis_per_unit) = match unit {
            Unit::Seconds => (6, 1000.0),
            Unit::Millis => (3, 1.0),
            Unit::Micros => (0, 1e-3),
            Unit::Nanos => (-3, 1e-6),
        };
        if let Some(number) = Decimal::parse(text).filter(|number| !number.is_negative) {
            let micros = number.scaled(shift);
            if micros.is_exact && micros.value < EXACT_IN_A_DOUBLE {
                return Some(Self::Micros(micros.value as u64));
            }
        }
        // Rounding goes through a double of milliseconds, so that a latency gives the same
        // microseconds whether it was stored as text or as a double.
        let millis = str::from_utf8(text).ok()?.parse::<f64>().ok()? * millis_per_unit;
        Some(Self::from_millis(millis))
    }

    #[inline]
    pub(crate) fn from_millis(millis: f64) -> Self {
        if millis >= 0.0 && millis.is_finite() {
            Self::Micros((millis * 1000.0).round_ties_even() as u64)
        } else {
            Self::Invalid
        }
    }
}

/// Caddy's seconds; or its nanoseconds, which are whole and never below 1,000; or `6.31ms`.
pub(crate) fn caddy(text: &[u8]) -> Option<Latency> {
    let is_nanos = text.len() > 3 && text.iter().all(u8::is_ascii_digit);
    Latency::parse(text, if is_nanos { Unit::Nanos } else { Unit::Seconds })
        .or_else(|| with_units(text))
}

/// A duration such as `12 ms` or `1m30.5s`.
pub(crate) fn with_units(mut text: &[u8]) -> Option<Latency> {
    let in_number = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let mut total: u64 = text.first().map(|_| 0)?;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.iter().position(|byte| !in_number(byte))?);
        let (name, rest) = rest.split_at(rest.iter().position(in_number).unwrap_or(rest.len()));
        let (unit, times) = match str::from_utf8(name).ok()?.trim() {
            "h" => (Unit::Seconds, 3600),
            "m" => (Unit::Seconds, 60),
            "s" => (Unit::Seconds, 1),
            "ms" => (Unit::Millis, 1),
            "us" | "µs" | "μs" => (Unit::Micros, 1),
            "ns" => (Unit::Nanos, 1),
            _ => return None,
        };
        let Latency::Micros(micros) = Latency::parse(number, unit)? else { return None };
        (total, text) = (total.saturating_add(micros.saturating_mul(times)), rest);
    }
    Some(Latency::Micros(total))
}
