//! Chains of programmatic dependent launches, in which each kernel starts while the one before is ending.

use super::{Kernel, KernelArguments, Launch, Stream};
use crate::error::Result;

/// Consecutive launches on one stream, with nothing else between them.
pub struct LaunchChain<'a> {
    stream: &'a Stream,
    overlap: bool,
    high_priority: bool,
    /// Only a kernel that depends on nothing but the kernel before it may start early.
    after_kernel: bool,
}

impl<'a> LaunchChain<'a> {
    /// Without `overlap`, every launch is an ordinary one.
    pub fn new(stream: &'a Stream, overlap: bool) -> Self {
        Self { stream, overlap, high_priority: false, after_kernel: false }
    }

    /// Whether its kernels get free SMs before those of other chains do.
    pub fn high_priority(self, high_priority: bool) -> Self {
        Self { high_priority, ..self }
    }

    /// # Safety
    /// As [`Stream::launch`], and the kernel must run `griddepcontrol.wait` before it touches global memory.
    pub unsafe fn launch<A: KernelArguments>(&mut self, kernel: &Kernel, shape: Launch, argument: &A) -> Result<()> {
        let overlapped = std::mem::replace(&mut self.after_kernel, true) && self.overlap;
        // SAFETY: the caller vouches for the argument.
        unsafe {
            self.stream.launch(kernel, Launch { overlapped, high_priority: self.high_priority, ..shape }, argument)
        }
    }

    /// Makes later launches here wait for what `other` holds now.
    pub fn wait_for(&mut self, other: &LaunchChain) -> Result<()> {
        self.after_kernel = false;
        self.stream.wait_for(other.stream)
    }
}
