//! What limits the figures, and what to do about it. No advice here needs the output's lock while
//! `follow` holds it.

use maud::{Markup, html};
use sessionize_model::tables::rejects;

use super::context::{Liveness, Page};
use super::text::counted;
use crate::error::Result;
use crate::period;
use crate::query::{Answer, NEEDS_HITS};

pub(super) fn lacks_hits(answer: &Answer) -> bool {
    answer.notes.iter().any(|note| note.starts_with(NEEDS_HITS))
}

fn is_following(liveness: Option<Liveness>) -> bool {
    liveness.is_some_and(|it| it.is_following)
}

pub(super) fn needs_hits(page: &Page<'_>) -> Markup {
    html! {
        p.empty {
            "This needs a row for each hit, which this output does not keep. "
            @if is_following(page.liveness) {
                "Start " code { "sessionize follow" } " again with " code { "--hits" }
            } @else {
                "Add " code { "--hits" } " to the next " code { "sessionize run" }
            }
            " to keep them from then on."
        }
    }
}

pub(super) fn of_answer(answer: &Answer) -> Markup {
    html! {
        @for note in &answer.notes {
            @let (first, rest) = note.split_at_checked(1).unwrap_or_default();
            p.note { (first.to_uppercase()) (rest) "." }
        }
    }
}

fn rejected(page: &Page<'_>) -> Result<u64> {
    let table = page.tables.get(&rejects::SCHEMA)?;
    Ok(table
        .groups(&(i64::MIN..i64::MAX), page.exposure())
        .iter()
        .map(|group| group.rows as u64)
        .sum())
}

/// What stands in place of all figures, while there is no hit.
pub(super) fn without_hits(page: Option<&Page<'_>>, liveness: Option<Liveness>) -> Result<Markup> {
    let has_rejects = page.map(rejected).transpose()?.is_some_and(|lines| lines > 0);
    Ok(html! {
        div.card.empty #empty {
            @if has_rejects || liveness.is_some_and(|it| it.has_unread_files) {
                h2 { "Nothing could be read as an access log" }
                p { code { "sessionize inspect FILE" } " shows why, and " code { "--log-format" } " describes a format of your own." }
            } @else if is_following(liveness) {
                h2 { "Waiting for the first hit" }
                p { "The figures appear here as soon as the log has one." }
            } @else {
                h2 { "No hits yet" }
                p { "The logs that were read are empty." }
            }
        }
    })
}

pub(super) fn footer(page: &Page<'_>) -> Result<Markup> {
    // Rejected lines have no time and no columns, so they obey no period and no filter.
    let is_everything = page.period.is_all() && page.view.get("filter").is_none();
    let rejected = if is_everything { rejected(page)? } else { 0 };
    let day = |at: i64| period::zoned(at, &page.period.zone).strftime("%-d %b %Y").to_string();
    Ok(html! {
        footer {
            @if rejected > 0 {
                p { "The figures leave out " (counted(rejected, "rejected line")) "; " code { "sessionize export rejects" } " lists them, with the reasons." }
            }
            @if let Some(at) = page.tables.coverage.upgraded_at {
                p {
                    "Lines read before the upgrade of " (day(at.micros())) " were counted by earlier rules, which miss some bots. "
                    "A rebuild from the logs corrects them" @if is_following(page.liveness) { ", once " code { "follow" } " is stopped" } "."
                }
            }
            p {
                "A visit is a session with a pageview, and belongs to the period in which it starts. A bounce has one pageview. "
                "Latency is within 1%, and all else is exact. Times are in " (page.period.zone.iana_name().unwrap_or("UTC")) ". "
                "Query strings are left out"
                @if page.exposure() == crate::Exposure::Masked { ", and addresses are masked" } "."
            }
        }
    })
}
