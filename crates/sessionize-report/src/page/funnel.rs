//! Builds a funnel on the page, and draws how far visits get.

use maud::{Markup, html};

use super::catalog::{PEOPLE, VISITS};
use super::context::Page;
use super::text::{ABSENT, Logged, percent, whole};
use super::{lists, notices};
use crate::error::{Error, Result};
use crate::query::{self, MOST_STEPS, Row, Subject};

pub(super) fn section(page: &Page<'_>) -> Result<Markup> {
    let (view, steps) = (&page.view, Vec::from_iter(page.view.all("step")));
    let pages = page
        .words(&["is_pageview=true"], &[])
        .without(&["compare"])
        .with("by", "path")
        .with("measures", "hits");
    let pages = page.ask("suggestions", Subject::Hits, &pages.with("limit", "200"))?;
    if notices::lacks_hits(&pages) {
        return Ok(html! { div.card { (notices::needs_hits(page)) } });
    }
    let result = match result(page, &steps) {
        Err(Error::BadQuestion(problem)) => html! { p.problem role="alert" { (problem) } },
        other => other?,
    };
    Ok(html! {
        div.funnel {
            form.card #steps {
                h2 { "Steps" }
                (view.without(&["step", "by"]).as_fields())
                @for at in 0..(steps.len() + 1).clamp(3, MOST_STEPS) {
                    label {
                        span { "Step " (at + 1) }
                        input id={ "step-" (at + 1) } name="step" value=[steps.get(at)] list="paths" autocomplete="off"
                            autocapitalize="off" spellcheck="false";
                    }
                }
                datalist #paths { @for path in pages.rows.iter().filter_map(|row| row.value.to_text()) { option value=(path) {} } }
                label {
                    span { "Split by" }
                    select #split name="by" {
                        option value="" { "nothing" }
                        @for name in ["day", "week", "month"].into_iter().chain(query::names(page.exposure())) {
                            option selected[view.get("by") == Some(name)] { (name) }
                        }
                    }
                }
                button #draw { "Show the funnel" }
                p.note {
                    "A step is a path, as in " code { "/cart" } " or " code { "/shop/*" } ". It may have a method and a status: "
                    code { "POST /pay 3xx" } ". Empty a step to remove it."
                }
            }
            section.card #funnel aria-label="The funnel" { (result) }
        }
    })
}

fn result(page: &Page<'_>, steps: &[&str]) -> Result<Markup> {
    if steps.is_empty() {
        return Ok(
            html! { p.empty { "Name the steps, to see how many visits take each in turn." } },
        );
    }
    let words = page.words(&[PEOPLE], &[]).followed_by("step", steps);
    let totals = page.ask("funnel", Subject::Funnel, &words)?;
    let split = page.view.get("by").map(|by| (by, words.with("by", by).with("limit", "50")));
    let share = |row: &Row| row.get("share").map_or(ABSENT.into(), percent);
    let visits = |row: &Row| {
        html! {
            b data-value=[VISITS.of(row)] { (whole(VISITS.of(row).unwrap_or(0.0))) } " " span.share { (share(row)) }
            @if row.before.is_some() { " " (VISITS.change(row, false)) }
        }
    };
    Ok(html! {
        div.caption {
            h2 { @if page.leads_with_people() { "Visits by people" } @else { "Visits" } }
            a.button href={ "api/v1/funnel" (split.as_ref().map_or(&words, |it| &it.1).with("limit", "100000").with("format", "csv").href()) }
                download="funnel.csv" { "Save as CSV" }
        }
        ol.stages {
            @for (at, (step, row)) in steps.iter().zip(&totals.rows).enumerate() {
                li {
                    p { span.step { (Logged(step)) } span { (visits(row)) } }
                    svg aria-hidden="true" { rect width=(format!("{:.1}%", 100.0 * row.get("share").unwrap_or(0.0))) height="100%" rx="4" {} }
                    @if let Some((now, next)) = VISITS.of(row).zip(totals.rows.get(at + 1).and_then(|it| VISITS.of(it))) {
                        @if now > 0.0 { p.note { (whole(now - next)) " went no further (" (percent(1.0 - next / now)) ")" } }
                    }
                }
            }
        }
        @if let Some((by, words)) = &split {
            @let answer = page.ask("funnel-split", Subject::Funnel, words)?;
            div.rows { table #funnel-split {
                thead { tr { th scope="col" { (by) } @for at in 1..=steps.len() { th scope="col" { "Step " (at) } } } }
                tbody {
                    @for rows in answer.rows.chunks(steps.len()) {
                        @let text = rows[0].value.to_text();
                        @let is_column = query::names(page.exposure()).contains(by);
                        tr {
                            th scope="row" { div { a.name href=[is_column.then(|| page.view.choosing(by, false, text.as_deref()).href())] {
                                @match &text { Some(text) => (lists::value(by, text)), None => i { "None" } }
                            } } }
                            @for row in rows { td { (visits(row)) } }
                        }
                    }
                }
            } }
            @if answer.values > 50 { p.note { "The 50 largest of " (whole(answer.values as f64)) "." } }
        }
        div.remarks { (notices::of_answer(&totals)) }
    })
}
