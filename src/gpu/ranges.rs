//! Named ranges for nsys and ncu. They cost next to nothing when no profiler is attached.

use std::fmt::Display;
use std::marker::PhantomData;

/// An NVTX range on this thread, closed when dropped.
#[must_use]
pub struct NvtxRange(PhantomData<*const ()>);

/// Opens an NVTX range.
pub fn range(name: impl Display) -> NvtxRange {
    nvtx::range_push!("{name}");
    NvtxRange(PhantomData)
}

impl Drop for NvtxRange {
    fn drop(&mut self) {
        nvtx::range_pop!();
    }
}
