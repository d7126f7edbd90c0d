//! The allocator, and its part in keeping to `--memory`.

use std::num::NonZeroUsize;

use sessionize_engine::Resources;

// Buffers pass between threads by the hundred megabytes. The system allocator hands them back to
// the kernel and faults them in again, a small page at a time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The job's resources. If they are tight, freed memory goes back to the system at once from now on.
pub(crate) fn resources(threads: Option<NonZeroUsize>, memory: Option<u64>) -> Resources {
    let resources = Resources::new(threads, memory);
    if resources.is_tight() {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
    resources
}
