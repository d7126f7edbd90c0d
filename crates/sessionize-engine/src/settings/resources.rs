//! How threads and memory are shared among the stages. None of it affects the tables.

use std::num::NonZeroUsize;
use std::thread;

/// What a thread needs whatever its budget: blocks, the longest line, caches.
const THREAD_OVERHEAD: usize = 16 << 20;
/// How much of that may come out of the 128 MiB allowed beyond `--memory`.
const OVERHEAD_ALLOWANCE: usize = 80 << 20;

/// The threads and the memory that a job may take. The default is all cores, and a quarter of the
/// machine's memory or of its cgroup's limit.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub(crate) threads: usize,
    memory: usize,
    /// For each thread's fragments, before they spill.
    pub(crate) fragment_bytes: usize,
    /// For each thread's changed rows, before they spill.
    pub(crate) row_bytes: usize,
    /// For each sink, which starts once the fragments are freed.
    pub(crate) sink_bytes: usize,
    /// How many fragments a thread keeps open for more hits.
    pub(crate) open_fragments: usize,
}

impl Default for Resources {
    fn default() -> Self {
        Self::new(None, None)
    }
}

impl Resources {
    /// At most `threads`, and `memory` bytes before records spill to disk. Peak memory stays within
    /// that plus 128 MiB. What is not given has its default.
    pub fn new(threads: Option<NonZeroUsize>, memory: Option<u64>) -> Self {
        let memory = memory.unwrap_or_else(|| machine_memory().unwrap_or(4 << 30) / 4);
        let memory = usize::try_from(memory).unwrap_or(usize::MAX / 2);
        let wanted = threads.or_else(|| thread::available_parallelism().ok());
        let affordable = (memory / 2 + OVERHEAD_ALLOWANCE) / THREAD_OVERHEAD;
        let threads = wanted.map_or(1, NonZeroUsize::get).min(affordable);
        let free = memory - (threads * THREAD_OVERHEAD).saturating_sub(OVERHEAD_ALLOWANCE);
        Self {
            threads,
            memory: free,
            fragment_bytes: free / 5 * 2 / threads,
            row_bytes: free / 5 * 2 / threads,
            sink_bytes: free / 5 * 2,
            open_fragments: (free / threads / (16 << 10)).clamp(16, 2048),
        }
    }

    /// How many threads may work.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The bytes that they may share.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Whether the memory leaves no room for what an allocator holds back of freed blocks. Under long
    /// lines that is tens of megabytes for each thread.
    pub fn is_tight(&self) -> bool {
        self.fragment_bytes < 96 << 20
    }

    /// The share of each of `count` mirrors, which may work beside a pass.
    pub(crate) fn for_mirror(self, count: usize) -> Self {
        let share = |bytes: usize| bytes / 2 / count.max(1);
        Self {
            fragment_bytes: share(self.fragment_bytes),
            row_bytes: share(self.row_bytes),
            ..self
        }
    }

    /// How many users' state expires in one commit. Their ids are held a few times over.
    pub(crate) fn expiry_batch(&self) -> usize {
        (self.sink_bytes >> 11).clamp(16, 1 << 20)
    }

    /// How many changed files one commit takes.
    pub(crate) fn most_files(&self) -> usize {
        (self.sink_bytes / 3000).max(2000)
    }

    /// Enough that threads finish together, and that one partition sorts within the cache.
    pub(crate) fn partitions(&self) -> usize {
        (self.threads * 8).max((self.fragment_bytes >> 18).clamp(64, 256))
    }
}

/// The machine's memory, or the limit of this process's cgroup if that is less.
fn machine_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let total = Some(system.total_memory()).filter(|total| *total > 0)?;
    Some(cgroup_limit(&mut system).map_or(total, |limit| limit.min(total)))
}

fn cgroup_limit(system: &mut sysinfo::System) -> Option<u64> {
    let own = sysinfo::get_current_pid().ok()?;
    let nothing = sysinfo::ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[own]), false, nothing);
    let limits = system.process(own)?.cgroup_limits().or_else(|| system.cgroup_limits());
    limits.map(|limits| limits.total_memory)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(threads: usize, memory: Option<u64>) -> Resources {
        Resources::new(NonZeroUsize::new(threads), memory)
    }

    #[test]
    fn the_default_is_a_quarter_of_the_machine() {
        let quarter = machine_memory().map(|memory| memory / 4);
        assert!(quarter.is_some());
        assert_eq!(given(2, None).sink_bytes, given(2, quarter).sink_bytes);
    }

    #[test]
    fn the_shares_stay_within_the_budget_on_any_number_of_threads() {
        for (memory, wanted) in [(1 << 20, 1), (1 << 20, 64), (256 << 20, 64), (4 << 30, 1000)] {
            let it = given(wanted, Some(memory as u64));
            let each = it.fragment_bytes + it.row_bytes + THREAD_OVERHEAD;
            assert!(it.threads > 0 && it.threads * each <= memory + OVERHEAD_ALLOWANCE, "{it:?}");
        }
    }
}
