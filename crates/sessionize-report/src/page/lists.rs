//! Ranked lists: short in a card, and open with search, sorting and a CSV.

use maud::{Markup, html};

use super::catalog::{self, Card, List, Metric};
use super::context::Page;
use super::notices;
use super::text::{ABSENT, Logged, count};
use super::view::{LIST, View};
use crate::error::Result;
use crate::query::{Answer, Figure};

const IN_A_CARD: &str = "9";
const IN_THE_REPORT: &str = "15";
const WHEN_OPEN: usize = 50;
const MOST_ROWS: usize = 5_000;

fn words(page: &Page<'_>, list: &List, metrics: &[&Metric], limit: &str) -> View {
    let words =
        page.words(list.require, metrics).with("by", list.by).with("sort", metrics[0].measures[0]);
    words.with("least", &list.least.to_string()).with("limit", limit)
}

/// One of its lists, and tabs for the others.
pub(super) fn card(page: &Page<'_>, card: &Card) -> Result<Markup> {
    let is_own = |id: &str| card.lists.iter().any(|list| list.id == id);
    let is_chosen = |list: &&List| page.view.all("tab").any(|id| id == list.id);
    let list = card.lists.iter().find(is_chosen).unwrap_or(&card.lists[0]);
    let others = page.view.keeping(|name, id| name != "tab" || !is_own(id));
    let metrics = &list.metrics[..2];
    let answer = page.ask(list.id, list.subject, &words(page, list, metrics, IN_A_CARD))?;
    Ok(html! {
        section.card id={ "card-" (card.lists[0].id) } aria-label=(card.title) {
            div.caption {
                h2 { (card.title) }
                nav.tabs aria-label=(card.title) {
                    @for tab in card.lists {
                        a id={ "tab-" (tab.id) } href=(others.adding("tab", tab.id).href())
                            aria-current=[(tab.id == list.id).then_some("true")] { (tab.title) }
                    }
                }
            }
            (table(page, list, metrics, &answer, None))
            @if !answer.rows.is_empty() {
                a.more id={ "open-" (list.id) } href=(page.view.with("list", list.id).href()) {
                    @if answer.values > answer.rows.len() as u64 { "All " (count(answer.values)) } @else { "Details" }
                }
            }
        }
    })
}

/// Each of its lists that has something to say, for the offline report.
pub(super) fn whole_card(page: &Page<'_>, card: &Card) -> Result<Markup> {
    Ok(html! {
        @for list in card.lists {
            @let metrics = &list.metrics[..2];
            @let answer = page.ask(list.id, list.subject, &words(page, list, metrics, IN_THE_REPORT))?;
            @if answer.rows.iter().any(|row| row.value != Figure::Null) || list.id == card.lists[0].id {
                section.card {
                    div.caption { h3 { (card.title) } }
                    (table(page, list, metrics, &answer, None))
                }
            }
        }
    })
}

pub(super) fn open(page: &Page<'_>, card: &Card, list: &List) -> Result<Markup> {
    let view = &page.view;
    let limit =
        view.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(WHEN_OPEN).min(MOST_ROWS);
    let sort = view.get("sort").unwrap_or(list.metrics[0].measures[0]);
    let words = words(page, list, list.metrics, &limit.to_string()).with("sort", sort);
    let words = words.with("search", view.get("search").unwrap_or_default());
    let answer = page.ask(list.id, list.subject, &words)?;
    let csv = words.with("limit", &answer.values.to_string()).with("format", "csv").href();
    Ok(html! {
        section.card.open #open aria-labelledby="open-title" {
            div.caption {
                h2 #open-title tabindex="-1" { (card.title) ": " (list.title.to_lowercase()) }
                form #search role="search" {
                    (view.without(&["search"]).as_fields())
                    input #search-text type="search" name="search" value=[view.get("search")]
                        placeholder="Search" aria-label="Search this list";
                }
                a.button #csv href={ "api/v1/" (list.subject.name()) (csv) } download={ (list.id) ".csv" } { "Save as CSV" }
                a.button #close href=(view.without(&LIST).href()) { "Close" }
            }
            (table(page, list, list.metrics, &answer, Some(sort)))
            p.note {
                (count(answer.rows.len() as u64)) " of " (count(answer.values)) " "
                @if answer.values > limit as u64 && limit < MOST_ROWS {
                    a #longer href=(view.with("limit", &(4 * limit).to_string()).href()) { "Show more" }
                }
            }
        }
    })
}

/// A value as a row or a chip shows it.
pub(super) fn value(column: &str, value: &str) -> Markup {
    html! {
        @match catalog::label(column, value) {
            Some(label) => (label),
            None if column == "country" => span data-country=(value) { (Logged(value)) },
            None => (Logged(value)),
        }
    }
}

/// `sort` is given if the headings sort the rows.
fn table(
    page: &Page<'_>,
    list: &List,
    metrics: &[&Metric],
    answer: &Answer,
    sort: Option<&str>,
) -> Markup {
    if answer.rows.is_empty() && notices::lacks_hits(answer) {
        return notices::needs_hits(page);
    }
    let most =
        answer.rows.iter().filter_map(|row| metrics[0].of(row)).fold(f64::MIN_POSITIVE, f64::max);
    let heading = |label: &str, key: Option<&str>| {
        html! {
            @let key = key.filter(|_| sort.is_some());
            @let order = if key == Some("value") { "ascending" } else { "descending" };
            th scope="col" aria-sort=[(key.is_some() && key == sort).then_some(order)] {
                @if let Some(key) = key {
                    a id={ "sort-" (key) } href=(page.view.with("sort", key).href()) { (label) }
                } @else { (label) }
            }
        }
    };
    let closed = page.view.without(&LIST);
    html! {
        div.rows { table id=(list.id) {
            thead { tr {
                (heading(list.title, Some("value")))
                @for metric in metrics { (heading(metric.label, (metric.measures.len() == 1).then(|| metric.measures[0]))) }
            } }
            tbody {
                @for row in &answer.rows {
                    @let text = row.value.to_text();
                    @let id = format!("{}-{:x}", list.id, twox_hash::XxHash3_64::oneshot(format!("{text:?}").as_bytes()));
                    tr id=(id) {
                        th scope="row" {
                            svg aria-hidden="true" {
                                rect width=(format!("{:.1}%", 100.0 * metrics[0].of(row).unwrap_or(0.0) / most)) height="100%" rx="3" {}
                            }
                            div {
                                a.name href=[page.link(&closed.choosing(list.by, false, text.as_deref()))] {
                                    @match &text { Some(text) => (value(list.by, text)), None => i { (list.null) } }
                                }
                                @if let Some(href) = page.link(&page.view.choosing(list.by, true, text.as_deref())) {
                                    a.exclude href=(href) title="Exclude" aria-label="Exclude this row" { "−" }
                                }
                            }
                        }
                        @for (at, metric) in metrics.iter().enumerate() {
                            td data-value=[metric.of(row)] {
                                (metric.of(row).map_or(ABSENT.into(), metric.show))
                                @if row.before.is_some() && (at == 0 || sort.is_some()) { " " (metric.change(row, false)) }
                            }
                        }
                    }
                }
            }
        } }
        @if answer.rows.is_empty() { p.empty { "Nothing here for this period and these filters." } }
        @if list.least > 0 || answer.rows.iter().all(|row| row.value == Figure::Null) { p.note { (list.remark) } }
    }
}
