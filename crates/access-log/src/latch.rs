//! A mark that any parser of one configuration may set, and none clears.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Debug, Default)]
pub(crate) struct Latch(Arc<AtomicBool>);

impl Latch {
    /// Threads write only the first time, so they do not fight over the cache line.
    #[inline]
    pub(crate) fn set(&self) {
        if !self.is_set() {
            self.0.store(true, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }
}
