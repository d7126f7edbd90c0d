//! One measure over time, in SVG.
//!
//! Labels sit at percentages of an outer drawing, and the data in an inner one that stretches, so
//! a chart fits any width with neither a script nor distorted text.

use maud::{Markup, html};

use super::time;
use crate::figures::{Bucket, Span, Timeline};

/// The inner drawing's height; its width is the number of buckets.
const HEIGHT: f64 = 1000.0;
/// So that one error beside thousands still shows.
const LEAST_BAR: f64 = 15.0;

/// Reads a measure from a bucket, if it has one.
pub(super) type Measure = fn(&Bucket) -> Option<f64>;

pub(super) enum Shape {
    Bars,
    /// Bars, whose lower part is this measure.
    SplitBars(Measure),
    /// A line, broken where there is no value.
    Line,
}

pub(super) struct Chart<'a> {
    pub title: &'a str,
    /// The style sheet's name for its colour and height.
    pub class: &'static str,
    pub measure: Measure,
    pub shape: Shape,
    /// Writes a value of the measure.
    pub value: fn(f64) -> String,
    /// Writes a round value, in little room.
    pub tick: fn(f64) -> String,
}

impl Chart<'_> {
    /// The chart with its caption; `None` if the measure never rises above zero.
    pub(super) fn draw(&self, timeline: &Timeline, legend: Markup) -> Option<Markup> {
        let values = series(timeline, self.measure);
        let (place, highest) = values
            .iter()
            .enumerate()
            .filter_map(|(place, value)| Some((place, value.filter(|value| *value > 0.0)?)))
            .reduce(|peak, next| if next.1 > peak.1 { next } else { peak })?;
        let top = round_up(highest);
        let when = bucket_name(timeline, place);
        let summary = format!("Peak {} on {when}", (self.value)(highest));
        Some(html! {
            div.caption { h3 { (self.title) } (legend) p.note { (summary) } }
            svg class={ "chart " (self.class) } role="img" aria-label={ (self.title) ". " (summary) } {
                svg viewBox={ "0 0 " (values.len()) " " (HEIGHT) } preserveAspectRatio="none" {
                    path.gap d=(gaps(timeline)) {}
                }
                @for (y, value) in [("0", (self.tick)(top)), ("50%", (self.tick)(top / 2.0)), ("100%", "0".into())] {
                    line.grid x2="100%" y1=(y) y2=(y) {}
                    text.level x="-8" y=(y) dy="4" { (value) }
                }
                @for (x, _) in ticks(timeline) { line.grid x1=(x) x2=(x) y2="100%" {} }
                svg viewBox={ "0 0 " (values.len()) " " (HEIGHT) } preserveAspectRatio="none" {
                    @match self.shape {
                        Shape::Bars => { path.bars d=(bars(&values, top)) {} }
                        Shape::SplitBars(lower) => {
                            path.upper d=(bars(&values, top)) {}
                            path.bars d=(bars(&series(timeline, lower), top)) {}
                        }
                        Shape::Line => {
                            @let (line, dots) = line_and_dots(&values, top);
                            path.trace d=(line) {}
                            path.trace.dots d=(dots) {}
                        }
                    }
                }
            }
        })
    }
}

/// The labels below a chart, or below several that share them.
pub(super) fn axis(timeline: &Timeline) -> Markup {
    let ticks = ticks(timeline);
    // A narrow screen has room for every second label: dates rather than times of day.
    let first_date = ticks.iter().position(|(_, label)| !label.contains(':')).unwrap_or(0);
    html! {
        svg.axis aria-hidden="true" {
            @for (place, (x, label)) in ticks.iter().enumerate() {
                @let is_minor = ticks.len() > 4 && place % 2 != first_date % 2;
                text class=[is_minor.then_some("minor")] x=(x) y="16" { (label) }
            }
        }
    }
}

/// When a bucket is, in words.
pub(super) fn bucket_name(timeline: &Timeline, place: usize) -> String {
    time::window(bucket_span(timeline, place), extent(timeline))
}

fn extent(timeline: &Timeline) -> Span {
    Span { start: timeline.start, end: bucket_span(timeline, timeline.buckets.len()).start }
}

pub(super) fn bucket_span(timeline: &Timeline, place: usize) -> Span {
    let start = timeline.start + place as i64 * timeline.step;
    Span { start, end: start + timeline.step }
}

fn ticks(timeline: &Timeline) -> Vec<(String, String)> {
    let Span { start, end } = extent(timeline);
    let x = |at: i64| format!("{:.2}%", (at - start) as f64 * 100.0 / (end - start) as f64);
    time::ticks(Span { start, end }, timeline.step)
        .into_iter()
        .map(|(at, label)| (x(at), label))
        .collect()
}

fn series(timeline: &Timeline, measure: Measure) -> Vec<Option<f64>> {
    timeline.buckets.iter().map(|bucket| bucket.as_ref().and_then(measure)).collect()
}

/// The top of a scale: a round number whose half is whole, and round too.
fn round_up(highest: f64) -> f64 {
    let magnitude = 10_f64.powf(highest.max(1.0).log10().floor());
    [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]
        .into_iter()
        .map(|factor| factor * magnitude)
        .find(|top| *top >= highest && top % 2.0 == 0.0)
        .unwrap_or(10.0 * magnitude)
}

fn gaps(timeline: &Timeline) -> String {
    let (mut path, mut x) = (String::new(), 0);
    for run in timeline.buckets.chunk_by(|a, b| a.is_some() == b.is_some()) {
        if run[0].is_none() {
            path += &format!("M{x} 0h{}V{HEIGHT}H{x}z", run.len());
        }
        x += run.len();
    }
    path
}

fn bars(values: &[Option<f64>], top: f64) -> String {
    // Many bars touch, as slits between them would flicker; a few stay slim.
    let width = if values.len() > 120 { 1.0 } else { (values.len() as f64 / 8.0).min(0.8) };
    let mut path = String::new();
    for (place, value) in values.iter().enumerate() {
        if let Some(value) = value.filter(|value| *value > 0.0) {
            let x = place as f64 + (1.0 - width) / 2.0;
            let height = (value / top * HEIGHT).max(LEAST_BAR);
            path += &format!("M{x:.2} {HEIGHT}v-{height:.0}h{width:.2}V{HEIGHT}z");
        }
    }
    path
}

/// The runs of adjoining values, and the values that stand alone between gaps.
fn line_and_dots(values: &[Option<f64>], top: f64) -> (String, String) {
    let (mut line, mut dots, mut x) = (String::new(), String::new(), 0);
    for run in values.chunk_by(|a, b| a.is_some() == b.is_some()) {
        let point =
            |(value, x): (&f64, usize)| format!("{x}.5 {:.0}", HEIGHT - value / top * HEIGHT);
        let points: Vec<_> = run.iter().flatten().zip(x..).map(point).collect();
        match points.as_slice() {
            [] => {}
            [point] => dots += &format!("M{point}h0"),
            points => line += &format!("M{}", points.join("L")),
        }
        x += run.len();
    }
    (line, dots)
}
