//! Draws the dashboard and the offline report. Both are whole without their script.
//!
//! `maud` escapes whatever is spliced into markup, so a log's text stays text. Only this module's
//! own style sheet and script bypass it, and the page's policy allows nothing but those two.

mod text;
mod view;

mod catalog;
mod context;
mod notices;

mod chart;
mod controls;
mod funnel;
mod lists;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::tz::TimeZone;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde::Serialize;
use sha2::{Digest, Sha256};

use self::catalog::SECTIONS;
pub(crate) use self::context::Liveness;
use self::context::Page;
use self::text::Logged;
use self::view::View;
use crate::error::{Error, Result, unknown};
use crate::period;
use crate::query::Answer;
use crate::tables::Reader;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The offline report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// One HTML document, which needs no network.
    #[serde(skip)]
    pub html: String,
    /// The visits in all.
    pub visits: u64,
    /// The hits in all, unless a filter needs the `hits` table and there is none.
    pub hits: Option<u64>,
    /// The answer behind each panel.
    pub panels: BTreeMap<String, Answer>,
}

impl Reader {
    /// Draws the report. It takes the parameters `filter`, `since`, `until`, `period` and `timezone`.
    pub fn report<'a>(
        &self,
        parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Report> {
        let view = View::parse(&Vec::from_iter(
            parameters.into_iter().map(|(name, value)| (name.into(), value.into())),
        ))?;
        self.with_tables(|tables| {
            let page = Page::new(tables, view.clone(), None)?;
            let body = html! {
                @for section in &SECTIONS {
                    h2.section id=(section.id) { (section.title) }
                    (chart::headline(&page, section)?)
                    div.cards.many { @for card in section.cards { (lists::whole_card(&page, card)?) } }
                }
            };
            let html = frame(&page, "", body)?;
            let panels = page.answers.into_inner();
            let total = |panel: &str, measure| Some(panels.get(panel)?.rows.first()?.get(measure)? as u64);
            Ok(Report { html, visits: total("visits", "visits").unwrap_or(0), hits: total("health", "hits"), panels })
        })
    }
}

pub(crate) fn dashboard(
    reader: &Reader,
    parameters: &[(String, String)],
    liveness: Liveness,
) -> Result<String> {
    let view = View::parse(parameters)?;
    let current = view.get("view").unwrap_or("people");
    let drawn = reader.with_tables(|tables| {
        let page = Page::new(tables, view.clone(), Some(liveness))?;
        let body = match SECTIONS.iter().find(|section| section.id == current) {
            None if current == "funnels" => funnel::section(&page)?,
            None => return unknown("view", current, controls::VIEWS.map(|it| it.0)),
            Some(section) => html! {
                @let mut lists = section.cards.iter().flat_map(|card| card.lists.iter().map(move |list| (card, list)));
                (chart::headline(&page, section)?)
                @match lists.find(|(_, list)| view.get("list") == Some(list.id)) {
                    Some((card, list)) => (lists::open(&page, card, list)?),
                    None => div.cards #cards { @for card in section.cards { (lists::card(&page, card)?) } },
                }
            },
        };
        frame(&page, current, body)
    });
    match drawn {
        // The writer makes the tables with its first hit.
        Err(Error::NoTable { .. }) if liveness.is_following => {
            Ok(bare(notices::without_hits(None, Some(liveness))?, liveness))
        }
        drawn => drawn,
    }
}

/// The page for a view that cannot be shown.
pub(crate) fn failure(problem: &str, liveness: Liveness) -> String {
    let body = html! {
        div.card.empty { h2 { "This view cannot be shown" } p.problem role="alert" { (problem) } a href="?" { "Start again" } }
    };
    bare(body, liveness)
}

fn bare(body: Markup, liveness: Liveness) -> String {
    let body = html! { header { h1 { "Traffic" } (status(Some(liveness), &TimeZone::UTC)) } main { (body) } };
    document("Traffic", None, Some(liveness), body)
}

fn frame(page: &Page<'_>, current: &str, body: Markup) -> Result<String> {
    let sites = page.tables.coverage.sites.hosts();
    let mask = page.exposure().mask("host");
    let site = sites
        .first()
        .filter(|_| sites.len() == 1)
        .map(|site| mask.map_or(site.into(), |mask| mask(site)));
    let title = site.as_deref().unwrap_or("Traffic");
    let body = html! {
        header { h1 { (Logged(title)) } (controls::sections(page, current)) (status(page.liveness, &page.period.zone)) }
        @if page.extent.is_some() {
            (controls::toolbar(page))
            main { (body) }
            (notices::footer(page)?)
        } @else {
            main { (notices::without_hits(Some(page), page.liveness)?) }
        }
    };
    Ok(document(title, page.link(&page.view), page.liveness, body))
}

fn status(liveness: Option<Liveness>, zone: &TimeZone) -> Markup {
    let now = period::zoned(period::now(), zone);
    html! {
        p.status {
            @match liveness {
                Some(Liveness { is_failing: true, .. }) => span #live .trouble { "Not updating; see the warnings of follow" },
                Some(Liveness { is_following: true, .. }) => span #live .live { "Live" },
                _ => span #live {},
            }
            " Figures of " time #made datetime=(now.timestamp().strftime("%FT%TZ")) { (now.strftime("%-d %b %Y, %T %Z")) }
        }
    }
}

fn document(title: &str, url: Option<String>, liveness: Option<Liveness>, body: Markup) -> String {
    let hash = |source: &str| BASE64_STANDARD.encode(Sha256::digest(source));
    let reach = if liveness.is_some() { "'self'" } else { "'none'" };
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; \
         base-uri 'none'; form-action {reach}; connect-src {reach}",
        hash(STYLE),
        hash(SCRIPT),
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                meta name="robots" content="noindex";
                title { (text::readable(title)) " · sessionize" }
                // Without an icon, a browser asks the server for one.
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                div #page data-version=[liveness] data-url=[url] { (body) }
                div #readout aria-hidden="true" hidden {}
                p #news .unseen role="status" {}
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}
