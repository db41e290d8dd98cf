//! Tells nsys and ncu when to record.

use super::Gpu;
use crate::error::Result;

/// The span that `nsys --capture-range=cudaProfilerApi` records, ended when dropped.
#[must_use]
pub struct Capture(());

impl Capture {
    pub fn start(gpu: &Gpu) -> Result<Self> {
        gpu.context.bind_to_thread()?;
        cudarc::driver::profiler_start()?;
        Ok(Self(()))
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        cudarc::driver::profiler_stop().ok();
    }
}
