//! The live view: one thread reads the logs into sketches, and this one draws them and takes the keys.

mod feed;
mod figures;
mod hit;
mod screen;
mod sketch;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use anyhow::{Context, Result};
use octo_sketch::ReadHandle;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

pub(crate) use self::feed::Feed;
use self::feed::{Status, TICK};
use self::figures::{Figures, Span};
pub(crate) use self::hit::Column;
use self::screen::View;
pub(crate) use self::screen::shown;
use self::sketch::Seen;

/// The figures of all that `feed` has read.
pub(crate) fn totals(feed: &Feed) -> Result<Figures> {
    Ok(feed
        .handles()
        .0
        .read(|seen| Figures::of(seen, Span::Everything, &Default::default(), sketch::now()))?)
}

/// Shows the view until a key or a signal ends it.
pub(crate) fn show(feed: Feed, names: &[PathBuf]) -> Result<()> {
    let (seen, status) = feed.handles();
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::clone(&status.stop))
            .context("cannot listen for signals")?;
    }
    // This also makes a panic restore the terminal.
    let mut terminal =
        ratatui::try_init().context("cannot use the terminal; add --once to print a list")?;
    thread::scope(|scope| {
        let reader = scope.spawn(|| feed.follow(names));
        let shown = interact(&mut terminal, &seen, &status, || reader.is_finished());
        status.stop.store(true, SeqCst);
        reader.thread().unpark();
        // A terminal that has hung up needs no restoring, and cannot hear that it failed.
        if terminal.show_cursor().and(ratatui::try_restore()).is_err() {
            std::mem::forget(terminal);
        }
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(shown)
    })
}

fn interact(
    terminal: &mut DefaultTerminal,
    seen: &ReadHandle<Seen>,
    status: &Status,
    has_failed: impl Fn() -> bool,
) -> Result<()> {
    let (mut view, mut figures, mut drawn) = (View::default(), Figures::default(), None);
    while !status.stop.load(SeqCst) && !has_failed() {
        let now = sketch::now();
        let state = Some((
            status.version.load(SeqCst),
            if view.span == Span::Everything { 0 } else { now },
        ));
        if drawn != state {
            figures = seen.read(|seen| Figures::of(seen, view.span, &view.choice, now))?;
            terminal.draw(|frame| screen::draw(frame, &view, &figures, status))?;
            drawn = state;
        }
        if event::poll(TICK)? {
            if let Event::Key(key) = event::read()?
                && !press(key, &mut view, &figures)
            {
                break;
            }
            drawn = None;
        }
    }
    Ok(())
}

/// Returns whether to go on.
fn press(key: KeyEvent, view: &mut View, figures: &Figures) -> bool {
    let (list, row, columns) = (&figures.lists[view.column], view.row(figures), Column::ALL.len());
    let value_at = |row: usize| list.get(row).or(list.last()).map(|(value, _)| value.clone());
    match key.code {
        KeyCode::Char('q') => return false,
        KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
        KeyCode::Char('1') => view.span = Span::Minute,
        KeyCode::Char('5') => view.span = Span::FiveMinutes,
        KeyCode::Char('a') => view.span = Span::Everything,
        KeyCode::Down | KeyCode::Char('j') => view.cursor = value_at(row + 1),
        KeyCode::Up | KeyCode::Char('k') => view.cursor = value_at(row.saturating_sub(1)),
        KeyCode::Right | KeyCode::Tab | KeyCode::Char('l') => {
            (view.column, view.cursor) = ((view.column + 1) % columns, None)
        }
        KeyCode::Left | KeyCode::BackTab | KeyCode::Char('h') => {
            (view.column, view.cursor) = ((view.column + columns - 1) % columns, None)
        }
        KeyCode::Enter | KeyCode::Char(' ') => {
            view.cursor = value_at(row);
            let chosen = &mut view.choice[view.column];
            *chosen = view.cursor.clone().filter(|value| chosen.as_ref() != Some(value));
        }
        KeyCode::Esc | KeyCode::Backspace => view.choice = Default::default(),
        _ => {}
    }
    true
}
