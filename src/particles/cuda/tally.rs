//! Launches the kernels that reduce columns on the device, so that only their results are copied.

use super::scratch::Scratch;
use crate::error::Result;
use crate::gpu::{Gpu, Kernel, Launch, Pointer, Stream};
use crate::particles::real::Real;
use crate::particles::tally::{Frame, PIECE, Sums};
use std::sync::Arc;

const THREADS: u32 = 256;

/// Columns of `particles` values on the device.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Columns {
    values: Pointer,
    particles: u32,
    pieces: u32,
}

impl Columns {
    pub fn new(values: Pointer, particles: usize) -> Self {
        Self { values, particles: particles as u32, pieces: particles.div_ceil(PIECE) as u32 }
    }
}

/// Every kernel takes the columns and then a few words of its own.
#[derive(Clone, Copy)]
#[repr(C)]
struct Job<const WORDS: usize>(Columns, [u64; WORDS]);

pub struct Reducer<T> {
    /// Its kernels go before the blocks that the next span has waiting.
    pub stream: Stream,
    kernels: [Kernel; 3],
    /// The channels' limits, on the device and as last sent there.
    limits: (Scratch<[f64; 2]>, Vec<[f64; 2]>),
    sums: Scratch<Sums>,
    frames: Scratch<Frame>,
    counts: Scratch<u32>,
    heads: Scratch<T>,
}

impl<T: Real> Reducer<T> {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let (stream, module) = (&gpu.high_priority_stream()?, gpu.module("particles/tally")?);
        let kernel = |name: &str| module.kernel(&format!("{name}_{}", T::PRECISION));
        Ok(Self {
            stream: stream.clone(),
            kernels: [kernel("tally_sums")?, kernel("tally_counts")?, kernel("pack_heads")?],
            limits: (Scratch::new(stream)?, Vec::new()),
            sums: Scratch::new(stream)?,
            frames: Scratch::new(stream)?,
            counts: Scratch::new(stream)?,
            heads: Scratch::new(stream)?,
        })
    }

    /// # Safety
    /// There must be `count` columns.
    pub unsafe fn sums(&mut self, columns: Columns, count: usize, limits: &[[f64; 2]]) -> Result<Vec<Sums>> {
        let blocks = count * columns.pieces as usize;
        if self.limits.1 != limits {
            self.limits.0.fill(limits)?;
            self.limits.1 = limits.into();
        }
        let job = Job(columns, [self.limits.0.buffer.pointer().0, self.sums.reserve(blocks)?.0, limits.len() as u64]);
        // SAFETY: each block writes one element, and the read waits for them.
        unsafe { self.stream.launch(&self.kernels[0], Launch::blocks(blocks as u32, THREADS), &job) }?;
        self.sums.read(&self.stream, blocks)
    }

    /// # Safety
    /// The frames must name columns that exist, and lie within `length` counts.
    pub unsafe fn counts(&mut self, columns: Columns, frames: &[Frame], length: usize) -> Result<Vec<u32>> {
        let job = Job(columns, [self.frames.fill(frames)?.0, self.counts.zeros(length)?.0]);
        let shape = Launch::blocks(frames.len() as u32 * columns.pieces, THREADS);
        // SAFETY: the kernel keeps each bin within its frame, and the read waits for it.
        unsafe { self.stream.launch(&self.kernels[1], shape, &job) }?;
        self.counts.read(&self.stream, length)
    }

    /// # Safety
    /// There must be `count` columns of at least `taken` particles.
    pub unsafe fn heads(&mut self, columns: Columns, count: usize, taken: usize) -> Result<Vec<T>> {
        let total = count * taken;
        let job = Job(columns, [self.heads.reserve(total)?.0, taken as u64, total as u64]);
        // SAFETY: each of `total` threads writes one element, and the read waits for them.
        unsafe { self.stream.launch(&self.kernels[2], Launch::covering(total, THREADS), &job) }?;
        self.heads.read(&self.stream, total)
    }
}
