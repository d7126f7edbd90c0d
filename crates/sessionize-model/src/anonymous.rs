//! Urls and referers as an anonymised output keeps them.

use crate::campaign::is_click_id;
use crate::kind::Target;
use crate::mask;

/// Appends `url` as a page shows it, with its `utm_*` parameters, and the bare names of those that decide a
/// kind or a channel.
///
/// ```
/// let mut url = Vec::new();
/// sessionize_model::anonymous::write_url(b"/a;id=7?token=1&gclid=2&utm_source=mail#3", &mut url);
/// assert_eq!(url, b"/a?gclid&utm_source=mail");
/// ```
pub fn write_url(url: &[u8], out: &mut Vec<u8>) {
    let path = access_log::path_of(url);
    out.extend_from_slice(&mask::path(crate::normal_path(path, &mut Vec::new()), true));
    write_parameters(&url[path.len()..], out);
}

/// The same for the referer of a request to `host`. An address is cut to its network, unless it is that host.
pub fn write_referer(referer: &[u8], host: &[u8], out: &mut Vec<u8>) {
    if referer.is_empty() {
        return;
    }
    access_log::referer_host(referer, out);
    let (is_own, path) = (out == host, access_log::path_of(referer));
    out.clear();
    let bare = mask::path(path, false);
    // A host's name may look like a token, and decides the source.
    let host_end = memchr::memmem::find(&bare, b"://").map_or(0, |at| {
        memchr::memchr(b'/', &bare[at + 3..]).map_or(bare.len(), |length| at + 3 + length)
    });
    let (origin, rest) = bare.split_at(host_end);
    let name = origin.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    if name.contains(&b'.') && mask::network(name).is_none() {
        out.extend([origin, &mask::text(rest)].concat());
    } else {
        out.extend_from_slice(&mask::text(&mask::path(path, !is_own)));
    }
    write_parameters(&referer[path.len()..], out);
}

fn write_parameters(after_path: &[u8], out: &mut Vec<u8>) {
    let [b'?', query @ ..] = after_path else { return };
    let (query, mut joint) = (query.split(|byte| *byte == b'#').next().unwrap_or_default(), b'?');
    for pair in query.split(|byte| *byte == b'&') {
        let (name, value) = pair.split_at(memchr::memchr(b'=', pair).unwrap_or(pair.len()));
        let is_campaign = name.starts_with(b"utm_") && *mask::text(name) == *name;
        if is_campaign || is_click_id(name) || Target::of_parameter(pair).is_some() {
            out.push(std::mem::replace(&mut joint, b'&'));
            out.extend_from_slice(name);
            if let ([b'=', value @ ..], true) = (value, is_campaign) {
                out.push(b'=');
                match name {
                    b"utm_source" | b"utm_medium" | b"utm_campaign" => {
                        out.extend(mask::campaign(value))
                    }
                    _ => out.extend_from_slice(&mask::text(value)),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_decides_a_source_or_a_campaign_stays() {
        let hex = "3f9a61c07be24d58a1f0";
        for (given, kept) in [
            ("https://HEX.ads.example/r/HEX?x=1", "https://HEX.ads.example/r/(token)"),
            ("https://u:p@192.0.2.7/a", "https://192.0.2.0/a"),
            ("/?utm_campaign=HEX&utm_term=HEX", "/?utm_campaign=HEX&utm_term=(token)"),
            ("/?utm_source=ann%40example.org", "/?utm_source=(email)"),
        ] {
            let mut out = Vec::new();
            write_referer(given.replace("HEX", hex).as_bytes(), b"", &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), kept.replace("HEX", hex));
        }
    }
}
