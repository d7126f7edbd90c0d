//! Filters such as `path=/blog/*` and `client_ip!=10.0.0.0/8`.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
use percent_encoding::{CONTROLS, percent_encode};
use sessionize_model::normal_path;

use crate::error::{Result, bad};

/// Conditions that must all hold. Those with `=` on one name are alternatives.
///
/// ```
/// let filters = sessionize_report::Filters::parse(["status=4xx", "status=500", "path!=/admin*"])?;
/// assert!(filters.allows("status", Some("404")) && !filters.allows("path", Some("/admin/a")));
/// # Ok::<(), sessionize_report::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Filters(pub(crate) Vec<Clause>);

/// What one name must be one of, or none of.
#[derive(Clone, Debug)]
pub(crate) struct Clause {
    pub name: String,
    pub is_negated: bool,
    pub patterns: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub(crate) enum Pattern {
    Null,
    /// The texts between the stars.
    Text(Vec<String>),
    Network(IpNet),
    /// A value as it was typed, and as the tables would spell it.
    Either(Box<[Self; 2]>),
}

/// Splits a filter into its name, whether it is negated, and its value.
pub(crate) fn split(filter: &str) -> Option<(&str, bool, &str)> {
    let (name, value) = filter.split_once('=')?;
    Some((name.trim_end_matches('!').trim(), name.ends_with('!'), value))
}

/// The filter that only `value` passes, or only it fails.
pub(crate) fn exactly(name: &str, is_negated: bool, value: Option<&str>) -> String {
    let sign = if is_negated { "!=" } else { "=" };
    format!("{name}{sign}{}", value.unwrap_or_default().replace('*', "\\*"))
}

impl Filters {
    /// Reads filters of the forms `NAME=VALUE` and `NAME!=VALUE`. An empty value is null, `*` matches
    /// any text unless it is written `\*`, a status may be `4xx`, and a client may be a network.
    pub fn parse(filters: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut clauses = Vec::<Clause>::new();
        for filter in filters {
            let filter = filter.as_ref();
            let Some((name, is_negated, value)) = split(filter) else {
                return bad(format!("{filter:?} is no filter; write NAME=VALUE or NAME!=VALUE"));
            };
            let pattern = Pattern::of(name, value)?;
            match clauses.iter_mut().find(|it| it.name == name && it.is_negated == is_negated) {
                Some(clause) => clause.patterns.push(pattern),
                None => {
                    clauses.push(Clause { name: name.into(), is_negated, patterns: vec![pattern] })
                }
            }
        }
        Ok(Self(clauses))
    }

    /// The names that are filtered.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|clause| &*clause.name)
    }

    /// Whether the filters on `name` let this value pass.
    pub fn allows(&self, name: &str, value: Option<&str>) -> bool {
        self.0.iter().all(|clause| clause.name != name || clause.holds(value))
    }
}

impl Clause {
    #[inline]
    pub(crate) fn holds(&self, value: Option<&str>) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(value)) != self.is_negated
    }
}

impl Pattern {
    pub(crate) fn of(name: &str, value: &str) -> Result<Self> {
        let spelled = match (name, value.as_bytes()) {
            (_, []) => return Ok(Self::Null),
            ("status", [b'1'..=b'5', b'x' | b'X', b'x' | b'X']) => format!("{}*", &value[..1]),
            ("client_ip", _) if value.contains('/') || value.parse::<Ipv6Addr>().is_ok() => {
                let network = value.parse().or_else(|_| value.parse::<IpAddr>().map(IpNet::from));
                return network.map(|network| Self::Network(network.trunc())).or_else(|_| {
                    bad(format!("{value:?} is no network; write it as in 192.0.2.0/24"))
                });
            }
            ("path" | "landing_path" | "exit_path", path) => {
                if path.contains(&b'?') {
                    return bad(format!(
                        "a path has no ?, so {value:?} would match nothing; leave the query out"
                    ));
                }
                let escaped = percent_encode(path, CONTROLS).to_string().replace(' ', "%20");
                String::from_utf8_lossy(normal_path(escaped.as_bytes(), &mut Vec::new())).into()
            }
            ("referer_host", _) => value.to_lowercase().trim_start_matches("www.").into(),
            _ if name.ends_with("_ms")
                && let Ok(number) = value.parse::<f64>() =>
            {
                number.to_string()
            }
            _ => value.into(),
        };
        let typed = Self::with_stars(value);
        Ok(if spelled == value {
            typed
        } else {
            Self::Either([typed, Self::with_stars(&spelled)].into())
        })
    }

    fn with_stars(value: &str) -> Self {
        let mut pieces = vec![String::new()];
        for (at, text) in value.split('*').enumerate() {
            let last = pieces.last_mut().expect("there is always a piece");
            match at {
                0 => last.push_str(text),
                _ if last.ends_with('\\') => *last = format!("{}*{text}", &last[..last.len() - 1]),
                _ => pieces.push(text.into()),
            }
        }
        Self::Text(pieces)
    }

    #[inline]
    pub(crate) fn matches(&self, value: Option<&str>) -> bool {
        match (self, value) {
            (Self::Null, value) => value.is_none(),
            (_, None) => false,
            (Self::Either(both), value) => both.iter().any(|pattern| pattern.matches(value)),
            (Self::Text(pieces), Some(value)) => match &pieces[..] {
                [first, middle @ .., last] => {
                    let inner = value.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
                    let after = |rest, piece: &String| Some(str::split_once(rest, &**piece)?.1);
                    inner.and_then(|inner| middle.iter().try_fold(inner, after)).is_some()
                }
                whole => whole[0] == value,
            },
            // A masked client is a network itself.
            (Self::Network(network), Some(value)) => match value.parse::<IpAddr>() {
                Ok(address) => network.contains(&address),
                Err(_) => value.parse::<IpNet>().is_ok_and(|inner| network.contains(&inner)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_a_pattern() {
        for (filter, passing, failing) in [
            ("path=/a*b*c", Some("/abbc"), Some("/acb")),
            ("path=a*a", Some("aa"), Some("a")),
            (r"path=/\**", Some("/*x"), Some("/x")),
            ("path=", None, Some("/")),
            ("path!=", Some("/"), None),
            ("path!=*", None, Some("/")),
            ("path=a=b", Some("a=b"), None),
            ("path=/café/*", Some("/caf%C3%A9/1"), Some("/cafe/1")),
            ("path=/café/*", Some("/café/1"), None),
            ("referer_host=www.Example.org", Some("example.org"), None),
            ("latency_ms=5.00", Some("5"), Some("50")),
            ("status=5XX", Some("503"), Some("405")),
            ("client_ip=2001:DB8:0::1", Some("2001:db8::1"), Some("2001:db8::2")),
            ("client_ip=10.1.2.3/16", Some("10.1.9.0/24"), Some("10.0.0.0/8")),
            ("client_ip=2001:db8::/32", Some("2001:db8::1"), Some("host.example")),
        ] {
            let (filters, name) = (Filters::parse([filter]).unwrap(), split(filter).unwrap().0);
            assert!(filters.allows(name, passing) && !filters.allows(name, failing), "{filter}");
        }
        for never in ["path=/?s=a", "client_ip=192.0.2.0/33"] {
            assert!(Filters::parse([never]).is_err(), "{never}");
        }
        for value in ["*", r"\*", r"a\", "**"] {
            let filters = Filters::parse([exactly("path", false, Some(value))]).unwrap();
            assert!(
                filters.allows("path", Some(value)) && !filters.allows("path", Some("a")),
                "{value}"
            );
        }
    }
}
