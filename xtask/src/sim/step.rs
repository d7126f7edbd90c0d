//! The next run of a history, and the tables that it may give.

use std::rc::Rc;
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use rand::RngExt;

use super::actions::{Amendment, World};
use super::ledger::Ledger;
use super::logs::LIVE_NAME;
use super::output::{Bench, Invocation, Output};
use super::tables::{self, Tables};
use super::trial;

/// What an output may have committed, and the tables that go with it.
#[derive(Clone, Default)]
pub(super) struct Outcome {
    pub(super) ledger: Ledger,
    pub(super) tables: Tables,
}

pub(super) struct Step {
    pub(super) invocation: Invocation,
    /// What is run after a fault.
    pub(super) recovery: Invocation,
    /// Several, if it matters whether an interrupted run has committed.
    pub(super) wanted: Vec<Outcome>,
}

impl Step {
    /// The output is as one of `committed`.
    pub(super) fn plan(bench: Bench<'_>, world: &mut World, committed: &[Outcome]) -> Result<Self> {
        let (invocation, recovery) = commands(world);
        let all_lines = world.logs.all_lines();
        let after = |ledger: &Ledger| {
            let ledger = if world.orders.rebuild { &Ledger::default() } else { ledger };
            ledger.after(&all_lines, world.lateness)
        };
        let mut wanted = Vec::<Outcome>::new();
        for ledger in committed.iter().map(|outcome| after(&outcome.ledger)) {
            if wanted.iter().all(|outcome| outcome.ledger != ledger) {
                let tables = fresh_run(bench, world, &ledger).context("the fresh run fails")?;
                wanted.push(Outcome { ledger, tables });
            }
        }
        world.undisturbed = after(&world.undisturbed);
        world.lines.watermark = world.undisturbed.watermark;
        Ok(Self { invocation, recovery, wanted })
    }

    /// A command that reads no new line. All lines so far are in one of `committed`.
    pub(super) fn amend(
        bench: Bench<'_>,
        world: &mut World,
        committed: &[Outcome],
        amendment: Amendment,
    ) -> Result<Self> {
        let invocation = Invocation { args: amendment(world), ..Invocation::default() };
        let amended = |Outcome { ledger, .. }: &Outcome| {
            Ok(Outcome { ledger: ledger.clone(), tables: fresh_run(bench, world, ledger)? })
        };
        let wanted = committed.iter().map(amended).collect::<Result<_>>()?;
        Ok(Self { recovery: invocation.clone(), invocation, wanted })
    }
}

/// The run, and its repetition after a fault.
fn commands(world: &mut World) -> (Invocation, Invocation) {
    let mut plain = Invocation::default().with(&["run"]).with(world.fixed_settings());
    let World { random, logs, site, lateness, orders, lines, .. } = world;
    let names_dir = orders.rebuild || !logs.live_name_covers_all() || random.random_bool(0.5);
    let source = if names_dir { "logs".to_owned() } else { format!("logs/{LIVE_NAME}") };
    plain = plain.with(&[&source]);
    if let Some(piped) = &orders.piped {
        plain = Invocation { input: piped.clone(), ..plain.with(&["-"]) };
    }
    plain = plain.with(&["--threads", &random.random_range(1..=4).to_string()]);
    if random.random_bool(0.4) {
        plain = plain.with(&["--memory", "16K"]);
    }
    if let Some(site) = site.filter(|_| orders.change_site) {
        plain = plain.with(&["--site", site]);
    }
    if orders.change_lateness {
        let lateness = lateness.map_or_else(|| "none".to_owned(), |seconds| format!("{seconds}s"));
        plain = plain.with(&["--lateness", &lateness]);
    }

    let (mut invocation, mut recovery) = (plain.clone(), plain);
    if orders.rebuild {
        invocation = invocation.with(&["--rebuild"]);
        let drops_lines = !mem::take(&mut logs.only_in_tables).is_empty();
        if drops_lines {
            invocation = invocation.with(&["--force"]);
        }
        // Otherwise a plain run gives the same tables whether or not the rebuild was committed.
        if drops_lines || lines.are_for_sealing || random.random_bool(0.3) {
            recovery = invocation.clone();
        }
    }
    logs.only_in_tables += &invocation.input;
    (invocation, recovery)
}

/// The tables of one run without `--lateness` over the lines in time, and the others as rejects.
fn fresh_run(bench: Bench<'_>, world: &World, ledger: &Ledger) -> Result<Tables> {
    let all_lines = world.logs.all_lines();
    let in_time =
        all_lines.split_inclusive('\n').filter(|line| !ledger.too_late.contains(line.trim_end()));
    fs::write(bench.dir.join("all.log"), String::from_iter(in_time))?;
    let mut invocation = Invocation::default()
        .with(&["run", "all.log", "--threads", "1", "--gap", world.gap])
        .with(world.fixed_settings());
    if let Some(site) = world.site {
        invocation = invocation.with(&["--site", site]);
    }
    let mut output = Output::absent(bench, "fresh")?;
    trial::check_exit(&output.run(&invocation, None)?, None)?;
    let mut tables = output.tables()?;
    ensure!(!tables.is_empty(), "it wrote no table");

    let rejects = Rc::make_mut(tables.get_mut("rejects").context("it wrote no rejects table")?);
    let reason = tables::cell("reason", Some("too late"));
    let row = |line: &String| vec![reason.clone(), tables::cell("raw", Some(line))];
    rejects.extend(ledger.too_late.iter().map(row));
    rejects.sort_unstable();
    Ok(tables)
}
