//! Hints to the memory system. They change no result, and do nothing where they are not known.

/// Starts to bring a line into the second-level cache. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// A pass walks through dozens of matrices at once, which with small pages would keep missing in the TLB.
pub fn ask_for_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let ends = memory.as_mut_ptr_range();
    let first = ends.start.addr().next_multiple_of(HUGE_PAGE);
    let bytes = ends.end.addr().saturating_sub(first) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the pages lie within the memory, and this advice leaves their contents alone.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(ends.start.with_addr(first).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}
