//! Where a session came from: its source, and the channel that Google Analytics would put it in.

use crate::campaign::{Campaign, Utm};
use crate::services::{Service, ServiceKind};
use crate::vocabulary::vocabulary;

vocabulary! {
    pub(crate) enum Channel {
        Direct = "Direct",
        Internal = "Internal",
        Display = "Display",
        PaidShopping = "Paid Shopping",
        PaidSearch = "Paid Search",
        PaidSocial = "Paid Social",
        PaidVideo = "Paid Video",
        PaidOther = "Paid Other",
        AiAssistant = "AI Assistant",
        Email = "Email",
        OrganicShopping = "Organic Shopping",
        OrganicSocial = "Organic Social",
        OrganicVideo = "Organic Video",
        OrganicSearch = "Organic Search",
        Affiliates = "Affiliates",
        Audio = "Audio",
        Sms = "SMS",
        MobilePush = "Mobile Push",
        Referral = "Referral",
        Unassigned = "Unassigned",
    }
}

/// What a session's referer is to the site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Referer<'a> {
    Absent,
    Internal,
    /// With its host.
    External(&'a [u8]),
}

pub(crate) struct Origin<'a> {
    pub(crate) source: Option<&'a [u8]>,
    pub(crate) channel: Channel,
}

impl<'a> Origin<'a> {
    #[inline]
    pub(crate) fn of(referer: Referer<'a>, campaign: &'a Campaign) -> Self {
        let (utm_source, medium) = (campaign.get(Utm::Source), campaign.get(Utm::Medium));
        let is_tagged = utm_source.is_some() || medium.is_some() || campaign.has_click_id();
        let host = match referer {
            Referer::Absent if !is_tagged => {
                return Self { source: None, channel: Channel::Direct };
            }
            Referer::Internal if !is_tagged => {
                return Self { source: None, channel: Channel::Internal };
            }
            Referer::External(host) => Some(host),
            _ => None,
        };
        let lower = |text: Option<&[u8]>| text.unwrap_or_default().to_ascii_lowercase();
        let (named, medium) = (lower(utm_source), lower(medium));
        let service = match utm_source {
            Some(_) => Service::called(&named),
            None => host.and_then(Service::at),
        };
        let is_webmail = |host: &[u8]| host.starts_with(b"webmail.") || host.starts_with(b"mail.");
        let kind = match service {
            Some(service) => service.kind,
            None if is_email(&named) || utm_source.or(host).is_some_and(is_webmail) => {
                ServiceKind::Email
            }
            None => ServiceKind::Other,
        };
        let otherwise = match (&named[..], host) {
            (b"sms", _) => Channel::Sms,
            (_, Some(_)) => Channel::Referral,
            _ => Channel::Unassigned,
        };
        let source = utm_source.or(service.map(|service| service.name.as_bytes())).or(host);
        Self {
            source: source.filter(|source| !source.is_empty()),
            channel: channel(kind, &medium, campaign.has_click_id()).unwrap_or(otherwise),
        }
    }
}

fn is_email(word: &[u8]) -> bool {
    matches!(word, b"email" | b"e-mail" | b"e_mail" | b"e mail" | b"mail" | b"newsletter")
}

/// The first channel that fits a kind of source and a medium in lower case.
fn channel(kind: ServiceKind, medium: &[u8], has_click_id: bool) -> Option<Channel> {
    let has = |part: &[u8]| medium.windows(part.len()).any(|window| window == part);
    let is_paid =
        has(b"cp") || medium.starts_with(b"paid") || matches!(medium, b"ppc" | b"retargeting");
    Some(match (kind, medium) {
        (_, b"display" | b"banner" | b"expandable" | b"interstitial" | b"cpm") => Channel::Display,
        (ServiceKind::Shopping, _) if is_paid => Channel::PaidShopping,
        (ServiceKind::Search, _) if is_paid => Channel::PaidSearch,
        _ if has_click_id => Channel::PaidSearch,
        (ServiceKind::Social, _) if is_paid => Channel::PaidSocial,
        (ServiceKind::Video, _) if is_paid => Channel::PaidVideo,
        _ if is_paid => Channel::PaidOther,
        (ServiceKind::Ai, _) => Channel::AiAssistant,
        _ if kind == ServiceKind::Email || is_email(medium) => Channel::Email,
        (ServiceKind::Shopping, _) => Channel::OrganicShopping,
        _ if kind == ServiceKind::Social || medium.starts_with(b"social") => Channel::OrganicSocial,
        _ if kind == ServiceKind::Video || has(b"video") => Channel::OrganicVideo,
        (ServiceKind::Search, _) | (_, b"organic") => Channel::OrganicSearch,
        (_, b"affiliate" | b"affiliates") => Channel::Affiliates,
        (_, b"audio") => Channel::Audio,
        (_, b"sms") => Channel::Sms,
        _ if medium.ends_with(b"push") || has(b"mobile") || has(b"notification") => {
            Channel::MobilePush
        }
        (_, b"referral" | b"app" | b"link") => Channel::Referral,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_channel_that_fits_wins() {
        let mut campaign = Campaign::default();
        for (query, host, source, channel) in [
            ("", None, None, "Direct"),
            ("", Some("bing.com"), Some("Bing"), "Organic Search"),
            ("", Some("webmail.uni.example"), Some("webmail.uni.example"), "Email"),
            ("", Some("blog.example"), Some("blog.example"), "Referral"),
            ("msclkid=1", Some("bing.com"), Some("Bing"), "Paid Search"),
            ("gclid=1&utm_medium=banner", None, None, "Display"),
            ("utm_source=FB&utm_medium=Paid_Social", None, Some("FB"), "Paid Social"),
            ("utm_source=youtube&utm_medium=cpv", None, Some("youtube"), "Paid Video"),
            ("utm_source=partner&utm_medium=cpc", None, Some("partner"), "Paid Other"),
            ("utm_source=perplexity", None, Some("perplexity"), "AI Assistant"),
            ("utm_medium=E-Mail", Some("t.co"), Some("X"), "Email"),
            ("utm_source=a&utm_medium=web_push", None, Some("a"), "Mobile Push"),
            ("utm_source=flyer", None, Some("flyer"), "Unassigned"),
        ] {
            campaign.read(format!("/?{query}").as_bytes(), b"/");
            let referer = host.map_or(Referer::Absent, |host| Referer::External(host.as_bytes()));
            let origin = Origin::of(referer, &campaign);
            let expected = (source.map(str::as_bytes), channel);
            assert_eq!((origin.source, origin.channel.as_str()), expected, "{query} {host:?}");
        }
    }
}
