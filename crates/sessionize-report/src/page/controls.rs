//! The top of the page: the sections, the period and the filters.

use maud::{Markup, html};

use super::context::Page;
use super::lists;
use super::view::{LIST, PERIOD};
use crate::filter;
use crate::period::{self, Period, Unit, word_for};
use crate::query;

pub(super) const VIEWS: [(&str, &str); 4] =
    [("people", "People"), ("funnels", "Funnels"), ("health", "Health"), ("bots", "Bots")];

const PERIODS: [(&str, &str); 8] = [
    ("today", "Today"),
    ("yesterday", "Yesterday"),
    ("last-7-days", "Last 7 days"),
    ("last-30-days", "Last 30 days"),
    ("this-month", "This month"),
    ("last-month", "Last month"),
    ("this-year", "This year"),
    ("all", "All time"),
];

pub(super) fn sections(page: &Page<'_>, current: &str) -> Markup {
    let rest = page.view.without(&LIST).without(&["metric"]);
    html! {
        nav.sections aria-label="Sections" {
            @for (id, title) in VIEWS {
                @if let Some(href) = page.link(&rest.with("view", id)) {
                    a id={ "view-" (id) } href=(href) aria-current=[(id == current).then_some("page")] { (title) }
                } @else if id != "funnels" {
                    a href={ "#" (id) } { (title) }
                }
            }
        }
    }
}

/// A period in words. Whole days are named with their last, and not the first moment after it.
pub(super) fn describe(period: &Period) -> String {
    let zone = &period.zone;
    let is_days = [period.since, period.until]
        .iter()
        .flatten()
        .all(|at| Unit::Day.start(*at, 0, zone) == *at);
    let show = |at: i64, form| period::zoned(at, zone).strftime(form).to_string();
    let clock =
        |at: i64| if at % period::MINUTE == 0 { show(at, "%H:%M") } else { show(at, "%T%.f") };
    let day = |at| show(at, "%-d %b %Y");
    let moment = |at| if is_days { day(at) } else { format!("{}, {}", day(at), clock(at)) };
    match (period.since, period.until) {
        (None, None) => "All time".into(),
        (Some(since), None) => format!("Since {}", moment(since)),
        (None, Some(until)) => format!("Before {}", moment(until)),
        (Some(since), Some(until)) => match (is_days, day(since) == day(until - 1)) {
            (true, true) => day(since),
            (true, false) => format!("{} – {}", day(since), day(until - 1)),
            (false, true) => format!("{} – {}", moment(since), clock(until)),
            (false, false) => format!("{} – {}", moment(since), moment(until)),
        },
    }
}

pub(super) fn toolbar(page: &Page<'_>) -> Markup {
    let view = &page.view;
    html! {
        div.toolbar {
            ul.chips aria-label="Filters" {
                @for text in view.all("filter") {
                    @let (name, is_negated, value) = filter::split(text).unwrap_or_default();
                    li.chip {
                        span { (name) (if is_negated { " is not " } else { " is " }) }
                        b { @if value.is_empty() { "empty" } @else { (lists::value(name, &value.replace("\\*", "*"))) } }
                        @if let Some(href) = page.link(&view.keeping(|name, other| (name, other) != ("filter", text))) {
                            a href=(href) title="Remove" aria-label={ "Remove the filter on " (name) } { "×" }
                        }
                    }
                }
                @if page.liveness.is_some() { li #add { (filter_form(page)) } }
            }
            div.period {
                @if let Some(before) = &page.before { span.note #compared { "against " (describe(before)) } }
                @if page.liveness.is_some() { (period_menu(page)) } @else { b #period { (describe(&page.period)) } }
            }
        }
    }
}

fn filter_form(page: &Page<'_>) -> Markup {
    html! {
        details.menu {
            summary.button #add-filter { "+ Filter" }
            form.panel #filter-form {
                (page.view.as_fields())
                label { span { "Column" } select name="name" {
                    @for name in query::names(page.exposure()) { option selected[name == "path"] { (name) } }
                } }
                label { span { "Test" } select name="is" { option value="" { "is" } option value="not" { "is not" } } }
                label { span { "Value" } input name="value" placeholder="/blog/*" autocapitalize="off"; }
                button { "Add the filter" }
            }
        }
    }
}

fn period_menu(page: &Page<'_>) -> Markup {
    let (view, zone) = (&page.view, &page.period.zone);
    let between =
        |since, until| view.between(&word_for(since, zone), &word_for(until, zone)).href();
    let step = |direction| {
        page.period.shifted(direction).and_then(|it| Some(between(it.since?, it.until?)))
    };
    let last_days = |days: i64| {
        page.extent.as_ref().map(|hits| {
            between(
                Unit::Day.start(hits.end - 1, 1 - days, zone),
                Unit::Day.start(hits.end - 1, 1, zone),
            )
        })
    };
    let local =
        |at: Option<i64>| at.map(|at| period::zoned(at, zone).strftime("%FT%R").to_string());
    let named = PERIODS.iter().find(|(id, _)| view.get("period") == Some(id));
    html! {
        @if let Some(href) = step(-1) { a.button #earlier href=(href) aria-label="The period before" { "‹" } }
        details.menu #periods {
            summary.button #period { (named.map_or_else(|| describe(&page.period), |it| it.1.into())) }
            div.panel {
                nav aria-label="Periods" {
                    @for (id, title) in PERIODS { a href=(view.without(&PERIOD).with("period", id).href()) { (title) } }
                    @if let Some(href) = last_days(1) { a href=(href) { "The log’s last day" } }
                    @if let Some(href) = last_days(7) { a href=(href) { "The log’s last week" } }
                }
                form #period-form {
                    (view.without(&PERIOD).as_fields())
                    label { span { "From" } input type="datetime-local" name="since" value=[local(page.period.since)]; }
                    label { span { "Until" } input type="datetime-local" name="until" value=[local(page.period.until)]; }
                    button { "Show this period" }
                }
                @if page.before.is_some() {
                    a #compare href=(view.with("compare", "off").href()) { "Stop comparing" }
                } @else if page.period.since.is_some() {
                    a #compare href=(view.without(&["compare"]).href()) { "Compare with the period before" }
                }
            }
        }
        @if let Some(href) = step(1) { a.button #later href=(href) aria-label="The period after" { "›" } }
    }
}
