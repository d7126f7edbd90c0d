//! Asks the processor to load memory that is about to be used.

/// Starts loading the first `lines` cache lines of `data`, without waiting for them.
#[inline]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
pub fn prefetch<T: ?Sized>(data: &T, lines: usize) {
    for line in 0..lines {
        let _address = std::ptr::from_ref(data).cast::<i8>().wrapping_add(64 * line);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is harmless.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}
