//! CUDA streams.

use super::Gpu;
use crate::error::Result;
use cudarc::driver::{CudaStream, sys};
use std::sync::Arc;

/// A stream of work on one GPU.
#[derive(Clone)]
pub struct Stream {
    pub(super) inner: Arc<CudaStream>,
    pub gpu: Arc<Gpu>,
}

impl Gpu {
    pub fn stream(self: &Arc<Self>) -> Result<Stream> {
        Ok(Stream { inner: self.context.new_stream()?, gpu: self.clone() })
    }

    /// A stream whose blocks are scheduled ahead of those that ordinary streams have waiting.
    pub fn high_priority_stream(self: &Arc<Self>) -> Result<Stream> {
        self.context.bind_to_thread()?;
        let mut lowest = 0;
        let mut highest = 0;
        // SAFETY: the call only writes the two numbers.
        unsafe { sys::cuCtxGetStreamPriorityRange(&mut lowest, &mut highest) }.result()?;
        Ok(Stream { inner: self.context.new_stream_with_priority(highest)?, gpu: self.clone() })
    }
}

impl Stream {
    /// Blocks until the queued work is done.
    pub fn wait(&self) -> Result<()> {
        Ok(self.inner.synchronize()?)
    }

    /// Makes later work here wait for what `other` holds now. During a capture this forks or joins a branch.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        Ok(self.inner.join(&other.inner)?)
    }
}
