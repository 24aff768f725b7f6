//! A hint to the processor.

const LINE_BYTES: usize = 64;
/// Past this, the processor sees for itself that memory is being read in order.
const MOST_BYTES: usize = 512;

/// Starts to bring memory into the processor's cache, and does not wait for it.
#[inline]
pub fn prefetch<T>(values: &[T]) {
    let (start, bytes) = (values.as_ptr().cast::<u8>(), size_of_val(values).min(MOST_BYTES));
    let mut at = 0;
    while at < bytes + start.addr() % LINE_BYTES {
        hint(start.wrapping_add(at));
        at += LINE_BYTES;
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn hint(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn hint(_: *const u8) {}
