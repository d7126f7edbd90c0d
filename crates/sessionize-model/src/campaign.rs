//! The `utm_*` parameters by which a link names its campaign.

use percent_encoding::percent_decode;

#[derive(Clone, Copy)]
pub(crate) enum Utm {
    Source,
    Medium,
    Campaign,
    Term,
    Content,
}

impl Utm {
    const COUNT: usize = 5;

    fn named(name: &[u8]) -> Option<Self> {
        Some(match name.strip_prefix(b"utm_")? {
            b"source" => Self::Source,
            b"medium" => Self::Medium,
            b"campaign" => Self::Campaign,
            b"term" => Self::Term,
            b"content" => Self::Content,
            _ => return None,
        })
    }
}

/// The decoded parameters of one session after another, in buffers that are reused.
#[derive(Default)]
pub(crate) struct Campaign {
    values: [Vec<u8>; Utm::COUNT],
    is_given: [bool; Utm::COUNT],
    has_click_id: bool,
    spaced: Vec<u8>,
}

/// Whether a parameter is one that a search engine adds to the link of an advertisement.
pub(crate) fn is_click_id(name: &[u8]) -> bool {
    matches!(name, b"gclid" | b"gbraid" | b"wbraid" | b"msclkid")
}

impl Campaign {
    /// Takes the parameters of the landing url if it has any, and else those of the entry url.
    #[inline]
    pub(crate) fn read(&mut self, landing_url: &[u8], entry_url: &[u8]) {
        (self.is_given, self.has_click_id) = ([false; Utm::COUNT], false);
        self.read_url(landing_url);
        if !self.is_given.contains(&true) && !std::ptr::eq(landing_url, entry_url) {
            self.read_url(entry_url);
        }
    }

    /// The value of a parameter, unless it is missing or empty.
    #[inline]
    pub(crate) fn get(&self, parameter: Utm) -> Option<&[u8]> {
        let value = &self.values[parameter as usize];
        (self.is_given[parameter as usize] && !value.is_empty()).then_some(value)
    }

    #[inline]
    pub(crate) fn has_click_id(&self) -> bool {
        self.has_click_id
    }

    #[inline]
    fn read_url(&mut self, url: &[u8]) {
        if let [b'?', query @ ..] = &url[access_log::path_of(url).len()..] {
            self.read_query(&query[..memchr::memchr(b'#', query).unwrap_or(query.len())]);
        }
    }

    /// Of a parameter that is given twice, the first counts.
    fn read_query(&mut self, query: &[u8]) {
        for pair in query.split(|byte| *byte == b'&') {
            let (name, value) = pair.split_at(memchr::memchr(b'=', pair).unwrap_or(pair.len()));
            self.has_click_id |= is_click_id(name);
            let Some(at) = Utm::named(name).map(|parameter| parameter as usize) else { continue };
            if !std::mem::replace(&mut self.is_given[at], true) {
                let spaced =
                    value.iter().skip(1).map(|&byte| if byte == b'+' { b' ' } else { byte });
                self.spaced.clear();
                self.spaced.extend(spaced);
                self.values[at].clear();
                self.values[at].extend(percent_decode(&self.spaced));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_landing_url_wins_if_it_has_any_parameter() {
        let cases: [(_, _, [Option<&[u8]>; 2]); _] = [
            ("/?utm_source=a+b%20c%2B&utm_term=%FF%zz", "/", [Some(b"a b c+"), Some(b"\xFF%zz")]),
            ("/?x=1", "/r?utm_source=entry", [Some(b"entry"), None]),
            ("/?utm_term=t", "/r?utm_source=entry", [None, Some(b"t")]),
            ("/?utm_source=", "/r?utm_source=entry", [None, None]),
            ("/?utm_source=1&utm_source=2#x&utm_term=t", "/", [Some(b"1"), None]),
            ("/#?utm_source=fragment", "/", [None, None]),
            ("/?xutm_source=a&utm_sourcex=b&utm_id=c", "/r?utm_term=a=b", [None, Some(b"a=b")]),
            ("/?utm_source", "/", [None, None]),
        ];
        let mut campaign = Campaign::default();
        for (landing, entry, expected) in cases {
            campaign.read(landing.as_bytes(), entry.as_bytes());
            assert_eq!([Utm::Source, Utm::Term].map(|it| campaign.get(it)), expected, "{landing}");
        }
    }
}
