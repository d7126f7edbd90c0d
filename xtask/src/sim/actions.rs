//! What happens between two runs. To add an action, list it in [`ACTIONS`].

use std::fs;

use anyhow::Result;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Random;
use super::ledger::Ledger;
use super::lines::{self, Lines, SITES};
use super::logs::{Log, Logs};

/// Values of `--lateness`, in seconds.
const LATENESSES: [i64; 4] = [60, 600, 3600, 4 * 3600];

const GAPS: [&str; 3] = ["30m", "5m", "2h"];

/// Fewer equal hits in two files may be chance, and then count twice. Health checks prove nothing.
fn proves_a_repeat(hits: &[&str]) -> bool {
    hits.iter().filter(|hit| !hit.contains("kube-probe")).count() >= 8
}

pub(super) struct World {
    pub(super) random: Random,
    pub(super) lines: Lines,
    pub(super) logs: Logs,
    pub(super) site: Option<&'static str>,
    /// In seconds.
    pub(super) lateness: Option<i64>,
    pub(super) gap: &'static str,
    /// What would be committed if no run had met a fault, which no race can change.
    pub(super) undisturbed: Ledger,
    /// What the operator asks for, until a run has done it.
    pub(super) orders: Orders,
}

impl World {
    pub(super) fn new(random: Random, logs: Logs, seals: bool) -> Self {
        let (lines, undisturbed, orders) =
            (Lines::new(seals), Ledger::default(), Orders::default());
        Self { random, lines, logs, site: None, lateness: None, gap: GAPS[0], undisturbed, orders }
    }

    pub(super) fn seals(&self) -> bool {
        self.lines.are_for_sealing
    }

    /// Keyed by address alone, one user can have a bot's hits and a browser's. Sealed sessions keep the
    /// sites of their time, so those are named and not found.
    pub(super) fn fixed_settings(&self) -> &'static [&'static str] {
        if self.seals() { &["--user-key", "ip", "--site", "shop.example"] } else { &[] }
    }

    pub(super) fn any_action(&mut self) -> Result<&'static Action> {
        let own = if self.seals() { WITH_SEALING } else { WITHOUT_SEALING };
        let actions = Vec::from_iter(ACTIONS.iter().chain(own));
        Ok(actions.choose_weighted(&mut self.random, |action| action.weight)?)
    }
}

#[derive(Default)]
pub(super) struct Orders {
    pub(super) piped: Option<String>,
    pub(super) change_site: bool,
    pub(super) change_lateness: bool,
    pub(super) rebuild: bool,
    /// After the next run, whether or not that ends well.
    pub(super) reap: bool,
    /// After the next run that ends well.
    pub(super) amendment: Option<Amendment>,
}

/// Changes what is counted already, and returns the command that does so.
pub(super) type Amendment = fn(&mut World) -> Vec<String>;

pub(super) fn recompute(world: &mut World) -> Vec<String> {
    world.gap = GAPS[world.random.random_range(0..GAPS.len())];
    ["recompute", "--gap", world.gap].map(String::from).into()
}

fn order(world: &mut World, amendment: Amendment) -> Result<()> {
    world.orders.amendment = Some(amendment);
    Ok(())
}

impl Orders {
    /// Whether a run that fails must be repeated before the logs move on.
    pub(super) fn are_urgent(&self) -> bool {
        self.piped.is_some() || self.rebuild || self.change_site || self.change_lateness
    }
}

pub(super) struct Action {
    pub(super) name: &'static str,
    pub(super) weight: u32,
    pub(super) apply: fn(&mut World) -> Result<()>,
}

pub(super) const APPEND: Action = Action { name: "append", weight: 10, apply: append };
pub(super) const REBUILD: Action = Action { name: "rebuild", weight: 2, apply: rebuild };
pub(super) const SET_LATENESS: Action =
    Action { name: "set lateness", weight: 3, apply: set_lateness };

const ACTIONS: &[Action] = &[
    APPEND,
    Action { name: "write half a line", weight: 3, apply: write_half_a_line },
    Action { name: "rename", weight: 2, apply: rename },
    Action { name: "copytruncate", weight: 2, apply: copytruncate },
    Action { name: "rename and compress", weight: 2, apply: |world| rotate_and_compress(world, 0) },
    Action { name: "delaycompress", weight: 2, apply: |world| rotate_and_compress(world, 1) },
    Action { name: "copy", weight: 2, apply: copy },
    Action { name: "delete", weight: 3, apply: |world| world.logs.delete_oldest() },
    Action { name: "pipe", weight: 2, apply: pipe },
    Action { name: "reap", weight: 4, apply: reap },
    Action { name: "recompute", weight: 4, apply: |world| order(world, recompute) },
    REBUILD,
];

/// Sealed sessions keep their `--site`, so no fresh run would give their tables. Sealed hits are not
/// known when they come again, and the ledger cannot tell equal lines apart.
const WITHOUT_SEALING: &[Action] = &[
    Action { name: "change site", weight: 2, apply: change_site },
    Action {
        name: "overlap",
        weight: 3,
        apply: |world| bring_back(world, |hits| drop(hits.drain(..hits.len() / 3))),
    },
    Action {
        name: "sort",
        weight: 3,
        apply: |world| bring_back(world, |hits| hits.sort_unstable()),
    },
    Action {
        name: "filter",
        weight: 3,
        apply: |world| bring_back(world, |hits| hits.retain(|hit| hit.contains("\" 200 "))),
    },
    Action { name: "join", weight: 4, apply: join },
    Action { name: "split over two servers", weight: 3, apply: split },
];

const WITH_SEALING: &[Action] =
    &[SET_LATENESS, Action { name: "clear lateness", weight: 2, apply: clear_lateness }];

fn append(world: &mut World) -> Result<()> {
    world.logs.append(&world.lines.batch(&mut world.random))
}

fn write_half_a_line(world: &mut World) -> Result<()> {
    let line = world.lines.good(&mut world.random);
    // Stop before the status: as a file's first line, a longer part could be a whole line.
    let longest = if world.logs.live.text.is_empty() { 60 } else { line.len() - 2 };
    let written = world.random.random_range(1..=longest);
    world.logs.begin_line(line, written)
}

fn rename(world: &mut World) -> Result<()> {
    world.logs.rotate(|from, to| fs::rename(from, to))
}

fn copytruncate(world: &mut World) -> Result<()> {
    world.logs.rotate(|from, to| fs::copy(from, to).map(drop))
}

fn rotate_and_compress(world: &mut World, spared: usize) -> Result<()> {
    rename(world)?;
    world.logs.compress(spared)
}

/// Copies a log, or its beginning.
fn copy(World { random, logs, .. }: &mut World) -> Result<()> {
    let path = logs.new_copy_path();
    let index = random.random_range(0..=logs.rotated.len());
    let log = logs.rotated.get_mut(index).unwrap_or(&mut logs.live);
    let whole = log.text.len();
    let length = if random.random_bool(0.5) { whole } else { random.random_range(0..=whole) };
    fs::write(&path, &log.text[..length])?;
    log.copies.push(path);
    Ok(())
}

/// Bad lines are left out, since a repeated reject may be listed twice.
fn hits_of(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').filter(|line| lines::time_of(line).is_some()).collect()
}

/// Writes hits of a log to another file.
fn bring_back(World { random, logs, .. }: &mut World, change: fn(&mut Vec<&str>)) -> Result<()> {
    let path = logs.new_copy_path();
    let index = random.random_range(0..=logs.rotated.len());
    let log = logs.rotated.get_mut(index).unwrap_or(&mut logs.live);
    let mut hits = hits_of(&log.text);
    change(&mut hits);
    if proves_a_repeat(&hits) {
        fs::write(&path, hits.concat())?;
        log.copies.push(path);
    }
    Ok(())
}

/// Rotates, and joins the rotated logs in one file, which goes when the oldest of them does.
fn join(world: &mut World) -> Result<()> {
    rename(world)?;
    let path = world.logs.new_copy_path();
    let is_long = |log: &&mut Log| proves_a_repeat(&hits_of(&log.text));
    let mut joined = Vec::from_iter(world.logs.rotated.iter_mut().filter(is_long));
    let text = String::from_iter(joined.iter().rev().flat_map(|log| hits_of(&log.text)));
    if let Some(oldest) = joined.first_mut() {
        fs::write(&path, text)?;
        oldest.copies.push(path);
    }
    Ok(())
}

/// Each server gets every other hit, and both log the same health checks.
fn split(World { random, lines, logs, .. }: &mut World) -> Result<()> {
    let mut shares = [String::new(), String::new()];
    for _ in 0..random.random_range(10..40) {
        let own = [lines.good(random), lines.good(random)];
        for (share, hit) in shares.iter_mut().zip(own) {
            *share += &(hit + &lines.health_check());
        }
    }
    logs.append(&shares[0])?;
    logs.append_to_second_server(&shares[1])
}

fn pipe(world: &mut World) -> Result<()> {
    *world.orders.piped.get_or_insert_default() += &world.lines.batch(&mut world.random);
    Ok(())
}

fn change_site(world: &mut World) -> Result<()> {
    world.site = SITES.choose(&mut world.random).copied();
    world.orders.change_site = true;
    Ok(())
}

fn set_lateness(world: &mut World) -> Result<()> {
    world.lateness = LATENESSES.choose(&mut world.random).copied();
    world.orders.change_lateness = true;
    Ok(())
}

fn clear_lateness(world: &mut World) -> Result<()> {
    world.lateness = None;
    world.orders.change_lateness = true;
    Ok(())
}

fn reap(world: &mut World) -> Result<()> {
    world.orders.reap = true;
    Ok(())
}

fn rebuild(world: &mut World) -> Result<()> {
    world.orders.rebuild = true;
    Ok(())
}
