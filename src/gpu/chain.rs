//! Kernels that each start while the one before is ending.

use super::{Kernel, Launch, Stream};
use crate::error::Result;

/// A run of launches on one stream, with nothing else between them.
pub struct Chain<'a> {
    stream: &'a Stream,
    overlap: bool,
    urgent: bool,
    /// Only a kernel that depends on nothing but the kernel before it may start early.
    after_kernel: bool,
}

impl<'a> Chain<'a> {
    /// Without `overlap`, every launch is an ordinary one.
    pub fn new(stream: &'a Stream, overlap: bool) -> Self {
        Self { stream, overlap, urgent: false, after_kernel: false }
    }

    /// Whether its kernels get free SMs before those of other chains do.
    pub fn urgent(self, urgent: bool) -> Self {
        Self { urgent, ..self }
    }

    /// # Safety
    /// As [`Stream::launch`], and the kernel must run `griddepcontrol.wait` before it touches global memory.
    pub unsafe fn launch<A: Copy>(&mut self, kernel: &Kernel, shape: Launch, argument: &A) -> Result<()> {
        let overlapped = std::mem::replace(&mut self.after_kernel, true) && self.overlap;
        // SAFETY: the caller vouches for the argument.
        unsafe { self.stream.launch(kernel, Launch { overlapped, urgent: self.urgent, ..shape }, argument) }
    }

    /// Makes later launches here wait for what `other` holds now.
    pub fn follow(&mut self, other: &Chain) -> Result<()> {
        self.after_kernel = false;
        self.stream.follow(other.stream)
    }
}
