//! What an answer may show: a list of the columns that are allowed, and how each is masked.

use std::borrow::Cow;

use sessionize_model::mask;

const HIDDEN_CLIENT: &str = "(name hidden)";
/// Stands for text in a host's place, which could be anything.
const NO_HOST: &str = "(not a host name)";

/// How much of the tables' personal data an answer has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exposure {
    /// No user, whole address, query string or single session, and no token or email address in a path.
    #[default]
    Masked,
    /// Every column, but paths and hosts without parameters and passwords.
    Addresses,
    /// The tables as they are.
    Raw,
}

#[derive(Clone, Copy)]
enum Mask {
    None,
    Path,
    Host,
    Client,
    /// Text that a visitor chose, which may hold an address or a token.
    Free,
    Campaign,
    /// Either that or a host.
    Source,
}

fn mask_of(column: &str) -> Option<Mask> {
    Some(match column {
        "path" | "landing_path" | "exit_path" => Mask::Path,
        "host" | "referer_host" => Mask::Host,
        "client_ip" => Mask::Client,
        "source" => Mask::Source,
        "utm_source" | "utm_medium" | "utm_campaign" => Mask::Campaign,
        "bot" | "method" | "utm_term" | "utm_content" => Mask::Free,
        "status" | "kind" | "is_pageview" | "is_mobile" | "is_external" | "browser" | "os"
        | "verdict" | "verdict_reason" | "bot_category" | "channel" | "country" | "region"
        | "city" | "asn" | "as_org" | "hits" | "pageviews" | "assets" | "errors"
        | "server_errors" | "reason" => Mask::None,
        _ => return None,
    })
}

impl Exposure {
    pub(crate) fn allows(self, column: &str) -> bool {
        self != Self::Masked || mask_of(column).is_some()
    }

    /// What makes a column's values fit to show, unless they are.
    pub(crate) fn mask(self, column: &str) -> Option<impl Fn(&str) -> Cow<'_, str>> {
        let is_masked = self == Self::Masked;
        let mask = match mask_of(column)? {
            mask @ (Mask::Path | Mask::Host | Mask::Source) if self != Self::Raw => mask,
            mask @ (Mask::Client | Mask::Free | Mask::Campaign) if is_masked => mask,
            _ => return None,
        };
        fn for_any_text(mask: impl Fn(&str) -> Cow<'_, str>) -> impl Fn(&str) -> Cow<'_, str> {
            mask
        }
        Some(for_any_text(move |text| match mask {
            Mask::Path => as_text(mask::path(text.as_bytes(), is_masked), text),
            Mask::Host => host(text, is_masked),
            Mask::Source
                if text.contains(':') && !text.contains(' ') || network(text).is_some() =>
            {
                host(text, is_masked)
            }
            Mask::Source if !is_masked => text.into(),
            Mask::Client => network(text).map_or(HIDDEN_CLIENT.into(), Cow::from),
            Mask::Source | Mask::Campaign => as_text(mask::campaign(text.as_bytes()).into(), text),
            _ => as_text(mask::text(text.as_bytes()), text),
        }))
    }
}

fn as_text<'a>(masked: Cow<'_, [u8]>, text: &'a str) -> Cow<'a, str> {
    if *masked == *text.as_bytes() {
        return text.into();
    }
    String::from_utf8_lossy(&masked).into_owned().into()
}

fn network(text: &str) -> Option<String> {
    let first = mask::network(text.as_bytes())?;
    Some(format!("{first}/{}", if first.is_ipv4() { 24 } else { 48 }))
}

/// A referer's host or the site's, without a user and password.
fn host(host: &str, is_masked: bool) -> Cow<'_, str> {
    let host = host.rsplit_once('@').map_or(host, |(_, host)| host.trim_start_matches("www."));
    let host = host.trim_end_matches('.');
    let is_name = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_');
    match network(host) {
        Some(network) if is_masked => network.into(),
        None if host.is_empty() || !host.chars().all(is_name) => NO_HOST.into(),
        _ => host.into(),
    }
}
