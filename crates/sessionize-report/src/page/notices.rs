//! What limits the figures, each with its fix.

use maud::{Markup, html};

use super::text::{Logged, count, counted, share};
use crate::figures::TrafficReport;

pub(super) fn section(report: &TrafficReport) -> Markup {
    let notices = notices(report);
    html! {
        @if !notices.is_empty() {
            section #notices aria-labelledby="notices-title" {
                h2 #notices-title { "About this data" }
                ul { @for notice in notices { li { (notice) } } }
            }
        }
    }
}

fn notices(report: &TrafficReport) -> Vec<Markup> {
    let (quality, totals) = (&report.quality, &report.totals);
    let mut notices = Vec::new();
    if let Some(hits) = quality.proxy_hits {
        notices.push(html! {
            b { "A proxy seems to hide the clients." } " " (share(hits, totals.hits))
            " of hits come from private or proxy addresses, so people are merged. Log "
            "X-Forwarded-For, and run again with " code { "--rebuild --forwarded" } "."
        });
    }
    if quality.no_agents {
        notices.push(html! {
            b { "No user agents are logged," } " so bots count as visitors. Use the server’s "
            code { "combined" } " log format."
        });
    }
    if let Some(source) = &quality.self_referral {
        notices.push(html! {
            b { (Logged(&source.name)) " may be this site itself," } " yet counts as the source of "
            (counted(source.count, "visit")) ". If so, run again with "
            // The reader may paste this into a shell.
            code { "--site " (if is_host_name(&source.name) { &source.name } else { "HOST" }) } "."
        });
    }
    if quality.no_referers {
        notices.push(html! {
            b { "No referers are logged," } " so every visit counts as direct. Use the server’s "
            code { "combined" } " log format."
        });
    }
    if !quality.rejects.is_empty() {
        let lines = quality.rejects.iter().fold(0, |sum, reason| reason.count.saturating_add(sum));
        notices.push(html! {
            b { (counted(lines, "line")) " of the whole log " (if lines == 1 { "was" } else { "were" }) " rejected" }
            " ("
            @for (place, reason) in quality.rejects.iter().enumerate() {
                @if place > 0 { ", " }
                (count(reason.count)) " × “" (Logged(&reason.name)) "”"
            }
            "). See the " code { "rejects" } " table; " code { "sessionize inspect" }
            " shows why, and " code { "--log-format" } " describes a custom format."
        });
    }
    if quality.stray_hits > 0 {
        notices.push(html! {
            b { "The charts leave out " (counted(quality.stray_hits, "hit")) " stamped far from the rest." }
            " The totals have all hits. Check the servers’ clocks, or choose a period with "
            code { "--since" } " and " code { "--until" } "."
        });
    }
    if quality.no_latency {
        notices.push(html! {
            b { "No latency is logged." } " Append " code { "rt=$request_time" }
            " to nginx’s log format, or " code { "%{ms}Tms" } " to Apache’s."
        });
    }
    notices
}

fn is_host_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-'))
}
