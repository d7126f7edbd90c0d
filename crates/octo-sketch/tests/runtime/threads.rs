//! Which thread gets an item, where it runs, and what it does in between.

use std::collections::BTreeSet;

use octo_sketch::{Aggregator, Config, Error, Input, Plan, Routing, Runtime, Threshold, Worker};

use crate::config;

/// A sketch that only notes who handled each item.
#[derive(Default)]
struct Witness {
    index: usize,
    /// Each item and its worker's index.
    routes: Vec<(u64, usize)>,
    /// The workers and the aggregator, as Linux names them under `/proc`.
    threads: BTreeSet<std::path::PathBuf>,
}

impl Witness {
    fn note_thread(&mut self) {
        self.threads.extend(std::fs::canonicalize("/proc/thread-self"));
    }
}

impl Worker for Witness {
    type Delta = Self;

    fn count(&mut self, input: Input<'_>, _: Threshold, promote: &mut impl FnMut(Self)) {
        let mut delta = Self { routes: vec![(input.hash, self.index)], ..Self::default() };
        delta.note_thread();
        promote(delta);
    }

    fn release(&mut self, _: &mut impl FnMut(Self)) {}
}

impl Aggregator for Witness {
    type Delta = Self;

    fn apply(&mut self, delta: Self) -> Result<(), Error> {
        self.routes.extend(delta.routes);
        self.threads.extend(delta.threads);
        self.note_thread();
        Ok(())
    }
}

impl Plan for Witness {
    type Item = u64;
    type Delta = Self;
    type Worker = Self;
    type Parent = Self;

    fn prepare<'a>(&self, &item: &'a u64, weight: u64) -> Input<'a> {
        Input::new(item, &[], weight)
    }

    fn worker(&self, index: usize) -> Self {
        Self { index, ..Self::default() }
    }

    fn parent(&self) -> Self {
        Self::default()
    }
}

/// A runtime that has counted 31 items six times each.
fn flushed(config: &Config) -> Runtime<Witness> {
    let mut runtime = Runtime::start(Witness::default(), config).unwrap();
    (0..6 * 31).for_each(|item| runtime.insert(&(item % 31), 1).unwrap());
    runtime.flush().unwrap();
    runtime
}

#[test]
fn a_key_has_one_worker_unless_they_take_turns() {
    for (routing, workers_per_key) in [(Routing::ByKey, 1), (Routing::RoundRobin, 3)] {
        let runtime = flushed(&config(|config| (config.workers, config.routing) = (3, routing)));
        let routes = BTreeSet::from_iter(runtime.finish().unwrap().routes);
        assert_eq!(routes.len(), 31 * workers_per_key);
        assert_eq!(BTreeSet::from_iter(routes.iter().map(|route| route.1)), [0, 1, 2].into());
    }
}

#[cfg(target_os = "linux")]
mod on_linux {
    use std::path::Path;
    use std::time::Duration;

    use octo_sketch::Adaptive;

    use super::*;

    fn status(thread: &Path, field: &str) -> String {
        let status = std::fs::read_to_string(thread.join("status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().to_owned()
    }

    /// A field of the status of both workers and the aggregator.
    fn statuses(runtime: &Runtime<Witness>, field: &str) -> Vec<String> {
        let threads = runtime.reader().read(|parent| parent.threads.clone()).unwrap();
        assert_eq!(threads.len(), 3);
        threads.iter().map(|thread| status(thread, field)).collect()
    }

    /// A thread that spins is never asleep, and one that polls goes to sleep again and again. A
    /// slow machine only needs more tries.
    #[test]
    fn idle_threads_sleep_and_are_never_woken() {
        let runtime = flushed(&config(|config| config.adaptive = Some(Adaptive::default())));
        let are_asleep = || statuses(&runtime, "State:").iter().all(|state| state.starts_with('S'));
        let times_slept = || statuses(&runtime, "voluntary_ctxt_switches:");
        let is_still = |_| {
            let before = (are_asleep(), times_slept());
            std::thread::sleep(Duration::from_millis(250));
            before == (true, times_slept()) && are_asleep()
        };
        assert!((0..40).any(is_still));
    }

    #[test]
    fn threads_take_cores_in_turn_only_if_pinned() {
        const CORES: &str = "Cpus_allowed_list:";
        let ours = status("/proc/thread-self".as_ref(), CORES);
        assert_eq!(statuses(&flushed(&Config::default()), CORES), [&ours[..]; 3]);

        let pinned = statuses(&flushed(&config(|config| config.pin_cores = true)), CORES);
        let cores = BTreeSet::from_iter(pinned.iter().map(|core| core.parse::<u32>().unwrap()));
        assert_eq!(cores.len(), core_affinity::get_core_ids().unwrap().len().min(3));
    }
}

#[test]
fn feeders_count_on_their_own_threads_and_fail_once_the_runtime_is_gone() {
    let plan = octo_sketch::CountMinPlan::new(3, 64, 1).unwrap();
    let mut runtime = Runtime::start(plan, &Config::default()).unwrap();
    let mut feeders = [runtime.feeder(), runtime.feeder()];
    std::thread::scope(|scope| {
        for feeder in &mut feeders {
            scope.spawn(|| {
                (0..50_000).try_for_each(|_| feeder.insert(b"a", 1)).and(feeder.flush()).unwrap()
            });
        }
    });
    assert_eq!(runtime.finish().unwrap().estimate(b"a"), 100_000);
    assert_eq!(feeders[0].flush(), Err(Error::Closed));
}
