//! Draws the view.

use std::sync::atomic::Ordering::SeqCst;

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span as Text};
use ratatui::widgets::{Block, BorderType, Row, Sparkline, Table, TableState};
use sessionize_core::parallel::lock;

use super::feed::Status;
use super::figures::{Choice, Figures, Span};
use super::hit::Column;
use super::sketch::Sums;
use crate::console::{counted, printable};

const TITLES: [&str; Column::ALL.len()] = ["Paths", "Clients", "Agents", "Referers", "Statuses"];
const KEYS: [(&str, &str); 6] = [
    ("q", "quit"),
    ("↑↓", "row"),
    ("←→", "list"),
    ("Enter", "narrow"),
    ("Esc", "widen"),
    ("1 5 a", "span"),
];

/// What the user has chosen.
#[derive(Default)]
pub(super) struct View {
    pub span: Span,
    pub choice: Choice,
    pub column: usize,
    /// The value under the cursor, which stays there as the rows change places.
    pub cursor: Option<Vec<u8>>,
}

impl View {
    pub(super) fn row(&self, figures: &Figures) -> usize {
        figures.lists[self.column]
            .iter()
            .position(|(value, _)| Some(value) == self.cursor.as_ref())
            .unwrap_or(0)
    }
}

/// A log's text, in which nothing can move the cursor or set a colour.
pub(crate) fn shown(value: &[u8]) -> String {
    if value.is_empty() {
        "(none)".into()
    } else {
        printable(String::from_utf8_lossy(value)).replace('\n', "\\n")
    }
}

pub(super) fn draw(frame: &mut Frame<'_>, view: &View, figures: &Figures, status: &Status) {
    let chart_rows = if frame.area().height >= 20 { 5 } else { 0 };
    let [head, charts, chosen, lists, problem, keys] = Layout::vertical([
        Length(1),
        Length(chart_rows),
        Length(1),
        Fill(1),
        Length(lock(&status.problem).is_some().into()),
        Length(1),
    ])
    .areas(frame.area());
    frame.render_widget(heading(view, figures, status), head);
    draw_charts(frame, charts, figures);
    let values = view.choice.iter().zip(Column::ALL).filter_map(|(value, column)| {
        Some(format!("{}={}", column.name(), shown(value.as_ref()?)))
    });
    let narrowed = match Vec::from_iter(values).join("  ") {
        none if none.is_empty() => " Figures with ≈ are estimates".dim(),
        values => {
            format!(" Lists of ≈{} with {values}", counted(figures.chosen_hits, "hit")).yellow()
        }
    };
    frame.render_widget(narrowed, chosen);
    if lists.width < 70 || lists.height < 10 {
        draw_list(frame, lists, view.column, view, figures);
    } else {
        let [upper, lower] = Layout::vertical([Fill(3), Fill(2)]).areas(lists);
        let (upper, lower) = (
            Layout::horizontal([Fill(3), Fill(2)]).split(upper),
            Layout::horizontal([Fill(3), Fill(2), Length(19)]).split(lower),
        );
        upper
            .iter()
            .chain(lower.iter())
            .enumerate()
            .for_each(|(column, area)| draw_list(frame, *area, column, view, figures));
    }
    if let Some(text) = &*lock(&status.problem) {
        frame.render_widget(shown(text.replace("\n ", ";").as_bytes()).red(), problem);
    }
    frame.render_widget(
        Line::from_iter(
            KEYS.iter()
                .flat_map(|(key, use_)| [format!(" {key} ").bold(), format!("{use_} ").dim()]),
        ),
        keys,
    );
}

fn heading(view: &View, figures: &Figures, status: &Status) -> Line<'static> {
    let spans =
        [(Span::Minute, " 1 min "), (Span::FiveMinutes, " 5 min "), (Span::Everything, " All ")];
    let mut line =
        Line::from_iter(spans.map(|(span, name)| {
            if span == view.span { name.reversed().bold() } else { name.dim() }
        }));
    line += Text::from(format!(
        "  {}, ≈{}",
        counted(figures.sums.hits, "hit"),
        counted(figures.clients, "client")
    ));
    if let rejected @ 1.. = status.rejected.load(SeqCst) {
        line += format!(", {} unreadable", counted(rejected, "line")).dim();
    }
    if let Some(percent) =
        (100 * status.bytes_done.load(SeqCst)).checked_div(status.bytes_in_all.load(SeqCst))
    {
        line += format!("  reading, {}%", percent.min(99)).yellow();
    }
    line
}

fn frame_of(title: String) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dim())
        .title(format!(" {title} ").not_dim())
}

fn draw_charts(frame: &mut Frame<'_>, area: Rect, figures: &Figures) {
    let (all, seconds) = (figures.sums, (figures.seconds.end - figures.seconds.start).max(1));
    let latency = figures.latencies_ms.map_or("No latencies".into(), |[p50, p95, p99]| {
        format!("ms p50 ≈{p50:.0} p95 ≈{p95:.0} p99 ≈{p99:.0}")
    });
    type Height = fn(&Sums) -> f64;
    let charts: [(String, Color, Height); 3] = [
        (format!("{:.1} hits/s", all.hits as f64 / seconds as f64), Color::Cyan, |sums| {
            sums.hits as f64
        }),
        (
            format!("{:.1}% errors", 100.0 * all.errors as f64 / all.hits.max(1) as f64),
            Color::Red,
            |sums| sums.errors as f64,
        ),
        (latency, Color::Magenta, |sums| sums.millis / sums.timed.max(1) as f64),
    ];
    for ((title, colour, height), area) in
        charts.into_iter().zip(Layout::horizontal([Fill(2), Fill(2), Fill(3)]).split(area).iter())
    {
        // Each bar has as many steps as the next, or some would stand out for no reason.
        let room = u64::from(area.width.saturating_sub(2).max(1));
        let per_bar = seconds
            .unsigned_abs()
            .div_ceil(room)
            .next_multiple_of(figures.step.unsigned_abs().max(1));
        let mut bars = vec![Sums::default(); seconds.unsigned_abs().div_ceil(per_bar) as usize];
        for (start, sums) in &figures.timeline {
            bars.get_mut((start.abs_diff(figures.seconds.start) / per_bar) as usize)
                .into_iter()
                .for_each(|bar| bar.add(sums));
        }
        let heights = bars.iter().map(|bar| (height(bar) * 1000.0) as u64);
        frame.render_widget(
            Sparkline::default().data(heights).fg(colour).block(frame_of(title)),
            *area,
        );
    }
}

fn draw_list(frame: &mut Frame<'_>, area: Rect, column: usize, view: &View, figures: &Figures) {
    let (list, has_focus) = (&figures.lists[column], column == view.column);
    let rows = list.iter().map(|(value, hits)| {
        let row = Row::new([Line::from(format!("≈{hits}")).right_aligned(), shown(value).into()]);
        if view.choice[column].as_ref() == Some(value) { row.yellow().bold() } else { row }
    });
    let width = list.first().map_or(0, |(_, hits)| hits.max(&1).ilog10() as u16 + 2);
    let block = frame_of(TITLES[column].into());
    let block = if has_focus { block.border_style(Style::new().cyan()) } else { block };
    let table = Table::new(rows, [Length(width), Fill(1)])
        .block(block)
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(
        table,
        area,
        &mut TableState::new().with_selected(has_focus.then(|| view.row(figures))),
    );
}
