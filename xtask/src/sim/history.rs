//! One seed's history: actions, then a run with faults, then a recovery, over and over.
//!
//! An odd seed's history has `--lateness` and a mirror.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use rand::{RngExt, SeedableRng};

use super::Random;
use super::actions::{self, APPEND, Action, Orders, REBUILD, SET_LATENESS, World};
use super::case::Sweep;
use super::fault::{Ending, Fault, FaultKind};
use super::logs::Logs;
use super::mirror::{Mirror, Schedule};
use super::output::{Bench, Invocation, Output};
use super::step::{Outcome, Step};
use super::trial::{self, Tally, Trial};

const STEPS: usize = 8;
/// Faults tried on copies of the output, before the one that the history goes on from.
const SAMPLES: usize = 2;
/// About how many calls of `reap` or `reload` change the output.
const CALLS_OF_A_CHORE: usize = 50;
const STEPS_BEFORE_A_SWEEP: usize = 3;

pub(super) struct History<'a> {
    /// A sweep fails one call in so many.
    pub(super) stride: usize,
    bench: Bench<'a>,
    world: World,
    /// Apart from the world's, so that a race between threads cannot change the logs.
    dice: Random,
    /// The output is as one of these, since an interrupted run may or may not have committed.
    committed: Vec<Outcome>,
    pub(super) journal: Vec<String>,
    pub(super) tally: Tally,
}

impl<'a> History<'a> {
    pub(super) fn new(bench: Bench<'a>, seed: u64) -> Result<Self> {
        let mut random = Random::seed_from_u64(seed);
        let dice = Random::from_rng(&mut random);
        let logs = Logs::create(bench.dir.join("logs"))?;
        let world = World::new(random, logs, seed % 2 == 1);
        let mut history = Self {
            stride: 1,
            bench,
            world,
            dice,
            committed: vec![Outcome::default()],
            journal: Vec::new(),
            tally: Tally::default(),
        };
        history.act(&APPEND)?;
        Ok(history)
    }

    pub(super) fn sample(&mut self) -> Result<()> {
        let mut output = Output::absent(self.bench, "out")?;
        let schedule = self.world.seals().then(|| Schedule::draw(&mut self.world.random));
        let seals_from = self.world.random.random_range(0..=2);
        for number in 0..STEPS {
            self.dice = Random::from_rng(&mut self.world.random);
            self.act_at_random(number == seals_from)?;
            if let Some(schedule) = &schedule {
                self.tend_mirror(&mut output, schedule, number);
            }
            let step = Step::plan(self.bench, &mut self.world, &self.committed)?;
            let calls = self.on_copy(&output, &step, None)?.calls;
            for _ in 0..SAMPLES {
                let fault = self.any_fault(calls);
                self.on_copy(&output, &step, Some(fault))?;
            }
            // A fault would mostly end the run before it finds the mirror down.
            let meets_outage = output.mirror.as_ref().is_some_and(|it| it.is_down() && it.is_named);
            let fault = Some(self.any_fault(calls)).filter(|_| !meets_outage);
            self.attempt(&mut output, &step.invocation, &step, fault)?;
            if let Some(mirror) = &mut output.mirror {
                mirror.is_named = !mirror.is_down();
            }
            if std::mem::take(&mut self.world.orders.reap) && output.has_state() {
                self.reap(&mut output, &step)?;
            }
            // Logs move on while nobody notices the crash. An order, though, is repeated at once.
            let may_wait = number + 1 < STEPS && !self.world.orders.are_urgent();
            if may_wait && self.world.random.random_bool(0.4) {
                self.committed.extend(step.wanted);
            } else {
                self.recover(&mut output, &step, calls)?;
                let amendment = self.world.orders.amendment;
                self.settle(&output, step)?;
                if let Some(amendment) = amendment {
                    let step =
                        Step::amend(self.bench, &mut self.world, &self.committed, amendment)?;
                    let calls = self.on_copy(&output, &step, None)?.calls;
                    self.recover(&mut output, &step, calls)?;
                    self.settle(&output, step)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn sweep(&mut self, sweep: Sweep, kind: FaultKind) -> Result<()> {
        let mut output = Output::absent(self.bench, "out")?;
        for number in 0..if sweep == Sweep::First { 0 } else { STEPS_BEFORE_A_SWEEP } {
            self.act_at_random(number == 0)?;
            let step = Step::plan(self.bench, &mut self.world, &self.committed)?;
            self.attempt(&mut output, &step.invocation, &step, None)?;
            self.settle(&output, step)?;
        }
        match sweep {
            Sweep::Recompute => {
                let step =
                    Step::amend(self.bench, &mut self.world, &self.committed, actions::recompute)?;
                return self.fail_each_call(&output, &step, kind);
            }
            Sweep::Anonymize => {
                std::fs::write(self.bench.dir.join("key"), "a secret")?;
                return self.sweep_order(
                    &output,
                    &["recompute", "--anonymize", "--secret-file=key"],
                    kind,
                );
            }
            Sweep::Erase => {
                return self.sweep_order(&output, &["erase", "--client=192.0.2.13"], kind);
            }
            Sweep::Keep => {
                // The clock moves during the sweep, so the cut-off lies where there is no line.
                let cutoff = self.world.lines.pause();
                self.act(&APPEND)?;
                let step = Step::plan(self.bench, &mut self.world, &self.committed)?;
                self.attempt(&mut output, &step.invocation, &step, None)?;
                self.settle(&output, step)?;
                let keep = format!("--keep={}s", jiff::Timestamp::now().as_second() - cutoff);
                return self.sweep_order(&output, &["run", "-", "--force", &keep], kind);
            }
            _ => {}
        }
        if self.world.seals() {
            self.act(&SET_LATENESS)?;
        }
        self.act(&APPEND)?;
        if sweep == Sweep::Rebuild {
            self.act(&REBUILD)?;
        }
        let step = Step::plan(self.bench, &mut self.world, &self.committed)?;
        self.fail_each_call(&output, &step, kind)
    }

    /// After a fault and a plain run, an order to delete is either not begun or carried out in full.
    fn sweep_order(&mut self, output: &Output<'a>, order: &[&str], kind: FaultKind) -> Result<()> {
        let [invocation, recovery] =
            [order, &["run", "-"]].map(|args| Invocation::default().with(args));
        let mut undisturbed = output.copy("fresh")?;
        trial::check_exit(&undisturbed.run(&invocation, None)?, None)?;
        let versions = [output.tables()?, undisturbed.tables()?];
        let left = format!("{:?}", versions[1]);
        ensure!(versions[0] != versions[1], "the order changes nothing");
        ensure!(order[0] == "run" || !left.contains("192.0.2.13"), "the order leaves an address");
        let wanted = versions.map(|tables| Outcome { tables, ..Outcome::default() }).into();
        self.fail_each_call(output, &Step { invocation, recovery, wanted }, kind)
    }

    /// No fresh run gives the tables of an old output, so a run without a fault stands for one.
    pub(super) fn sweep_upgrade(&mut self, kind: FaultKind) -> Result<()> {
        let output = Output::of_format_1(self.bench)?;
        let mut undisturbed = output.copy("fresh")?;
        let mut outcome_of = |invocation: &Invocation| {
            trial::check_exit(&undisturbed.run(invocation, None)?, None)?;
            anyhow::Ok(vec![Outcome { tables: undisturbed.tables()?, ..Outcome::default() }])
        };
        let run = Invocation::default().with(&["run", "-"]);
        self.committed = outcome_of(&run)?;
        self.committed.push(Outcome { tables: output.tables()?, ..Outcome::default() });
        let run = Invocation { input: self.world.lines.batch(&mut self.world.random), ..run };
        let step = Step { wanted: outcome_of(&run)?, recovery: run.clone(), invocation: run };
        self.fail_each_call(&output, &step, kind)
    }

    fn fail_each_call(&mut self, output: &Output<'a>, step: &Step, kind: FaultKind) -> Result<()> {
        for call in (1..).step_by(self.stride) {
            if self.on_copy(output, step, Some(Fault { kind, call }))?.struck.is_none() {
                ensure!(call > 1, "the tracer saw no change to the output");
                break;
            }
        }
        Ok(())
    }

    fn act(&mut self, action: &Action) -> Result<()> {
        self.journal.push(action.name.to_owned());
        (action.apply)(&mut self.world)
    }

    fn act_at_random(&mut self, starts_sealing: bool) -> Result<()> {
        for _ in 0..self.world.random.random_range(1..=4) {
            let action = self.world.any_action()?;
            self.act(action)?;
        }
        // Only new lines move the watermark.
        if self.world.seals() {
            self.act(&APPEND)?;
            if starts_sealing {
                self.act(&SET_LATENESS)?;
            }
        }
        Ok(())
    }

    fn tend_mirror(&mut self, output: &mut Output<'a>, schedule: &Schedule, step: usize) {
        if step < schedule.added_at {
            return;
        }
        let mirror = output.mirror.get_or_insert_with(Mirror::empty);
        mirror.set_down(schedule.outage.contains(&step));
        // A run takes seconds to give up on it, and one without --to leaves it as far behind.
        mirror.is_named = !mirror.is_down() || step + 1 == schedule.outage.end;
        if mirror.is_down() {
            self.journal.push("the mirror is down".to_owned());
        } else if self.dice.random_bool(0.3) {
            self.journal.push(mirror.spoil_a_load(&mut self.dice));
        }
    }

    /// After a run that nothing disturbed.
    fn settle(&mut self, output: &Output<'a>, step: Step) -> Result<()> {
        self.world.logs.mark_counted();
        self.world.orders = Orders::default();
        let found = output.tables()?;
        self.committed = step.wanted;
        self.committed.retain(|outcome| outcome.tables == found);
        Ok(())
    }

    fn any_fault(&mut self, calls: usize) -> Fault {
        let kinds = FaultKind::value_variants();
        let kind = kinds[self.dice.random_range(0..kinds.len())];
        Fault { kind, call: 1 + (self.dice.random::<f64>() * calls as f64) as usize }
    }

    /// Tries a fault and the recovery from it, and leaves no trace if all goes well.
    fn on_copy(
        &mut self,
        output: &Output<'a>,
        step: &Step,
        fault: Option<Fault>,
    ) -> Result<Ending> {
        let (mut copy, journaled) = (output.copy("copy")?, self.journal.len());
        self.journal.push("on a copy of the output:".to_owned());
        // As a mirror added now, and often left half loaded.
        if self.world.seals() && self.dice.random_bool(0.3) {
            copy.mirror = Some(Mirror::empty());
        }
        let ending = self.attempt(&mut copy, &step.invocation, step, fault)?;
        if ending.struck.is_some() {
            self.recover(&mut copy, step, ending.calls)?;
        }
        self.journal.truncate(journaled);
        Ok(ending)
    }

    /// Finishes the step, and brings the mirror up to date if it is named.
    fn recover(&mut self, output: &mut Output<'a>, step: &Step, calls: usize) -> Result<()> {
        let mut ending = self.see_through(output, &step.recovery, step, calls)?;
        // At most one load was spoiled in each step, and one reload is enough.
        for _ in 0..=STEPS {
            if !ending.left_mirror_behind {
                break;
            }
            let is_refused = output.mirror.as_ref().is_some_and(|mirror| mirror.may_be_foreign);
            let reload = Invocation::default().with(&["reload"]);
            let next = if is_refused { &reload } else { &step.recovery };
            ending = self.see_through(output, next, step, CALLS_OF_A_CHORE)?;
        }
        ensure!(!ending.left_mirror_behind, "the mirror never catches up: {}", ending.stderr);
        Ok(())
    }

    /// A cycle that may be cut short, or be a dry run.
    fn reap(&mut self, output: &mut Output<'a>, step: &Step) -> Result<()> {
        let reap = Invocation::default().with(&["reap"]);
        let fault = self.any_fault(CALLS_OF_A_CHORE);
        match self.dice.random_range(0..4) {
            0 => self.attempt(output, &reap.with(&["--dry-run"]), step, None),
            1 => self.attempt(output, &reap, step, Some(fault)),
            _ => self.see_through(output, &reap, step, CALLS_OF_A_CHORE),
        }
        .map(drop)
    }

    /// A clean run, often after one that meets a fault within about `calls` calls.
    fn see_through(
        &mut self,
        output: &mut Output<'a>,
        invocation: &Invocation,
        step: &Step,
        calls: usize,
    ) -> Result<Ending> {
        let fault = Some(self.any_fault(calls)).filter(|_| self.dice.random_bool(0.5));
        let ending = self.attempt(output, invocation, step, fault)?;
        if ending.struck.is_none() {
            return Ok(ending);
        }
        self.attempt(output, invocation, step, None)
    }

    fn attempt(
        &mut self,
        output: &mut Output<'a>,
        invocation: &Invocation,
        step: &Step,
        fault: Option<Fault>,
    ) -> Result<Ending> {
        self.world.logs.keep_half_line_recent()?;
        let trial = Trial { invocation, fault, wanted: &step.wanted, committed: &self.committed };
        trial.run(output, &mut Random::from_rng(&mut self.dice), &mut self.journal, &mut self.tally)
    }
}
