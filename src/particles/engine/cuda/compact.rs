//! Launches the kernel that lists running particles before stopped ones.

use super::scratch::Scratch;
use crate::error::Result;
use crate::gpu::{Kernel, Launch, Pointer, Stream, mirror};
use crate::particles::engine::real::Precision;

const THREADS: u32 = 256;
const PARTICLES_PER_THREAD: usize = 8;

#[derive(Clone, Copy)]
#[repr(C)]
struct CompactArguments {
    flags: Pointer,
    order: Pointer,
    totals: Pointer,
    particles: u64,
}

mirror! {
    "particles/compact.cu";
    CompactArguments as "CompactArguments<float>" { flags, order, totals, particles };
    "THREADS" = THREADS,
    "PARTICLES_PER_THREAD" = PARTICLES_PER_THREAD,
}

pub struct Compactor {
    stream: Stream,
    kernel: Kernel,
    order: Scratch<u32>,
}

impl Compactor {
    pub fn new(stream: &Stream, precision: Precision) -> Result<Self> {
        let kernel = stream.gpu.module("particles/compact")?.kernel(&format!("compact_{precision}"))?;
        Ok(Self { stream: stream.clone(), kernel, order: Scratch::new(stream)? })
    }

    /// Returns the list, which lasts until the next. The first of the `totals` becomes the number of running particles.
    ///
    /// # Safety
    /// `flags` must be a column of so many particles.
    pub unsafe fn launch(&mut self, flags: Pointer, particles: usize, totals: &mut Scratch<u32>) -> Result<Pointer> {
        let order = self.order.reserve(particles)?;
        let arguments = CompactArguments { flags, order, totals: totals.zeros(2)?, particles: particles as u64 };
        let shape = Launch::covering(particles.div_ceil(PARTICLES_PER_THREAD), THREADS);
        // SAFETY: the kernel gives each particle a place of its own in the list.
        unsafe { self.stream.launch(&self.kernel, shape, &arguments) }.map(|()| order)
    }
}
