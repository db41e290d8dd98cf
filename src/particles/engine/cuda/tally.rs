//! Launches the kernels that reduce columns on the device, so that only their results are copied.

use super::scratch::Scratch;
use crate::error::Result;
use crate::gpu::{Gpu, Kernel, Launch, Pointer, Stream, mirror};
use crate::particles::engine::real::Real;
use crate::particles::engine::tally::{Axis, CHUNK, Frame, Outside, Sums};
use std::sync::Arc;

const THREADS: u32 = 256;

/// Columns of `particles` values on the device.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DeviceColumns {
    values: Pointer,
    particles: u32,
    /// A block reduces one chunk of one column.
    chunks: u32,
}

impl DeviceColumns {
    pub fn new(values: Pointer, particles: usize) -> Self {
        Self { values, particles: particles as u32, chunks: particles.div_ceil(CHUNK) as u32 }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct SumArguments {
    columns: DeviceColumns,
    limits: Pointer,
    sums: Pointer,
    channels: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct CountArguments {
    columns: DeviceColumns,
    frames: Pointer,
    counts: Pointer,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct PackArguments {
    columns: DeviceColumns,
    heads: Pointer,
    taken: u64,
    total: u64,
}

mirror! {
    "particles/tally.cu";
    DeviceColumns as "DeviceColumns<float>" { values, particles, chunks }
    SumArguments as "SumArguments<float>" { columns, limits, sums, channels }
    CountArguments as "CountArguments<float>" { columns, frames, counts }
    PackArguments as "PackArguments<float>" { columns, heads, taken, total }
    Sums { count, shift, powers, least, most, outside }
    Outside { below, above, shortfall, excess }
    Frame { axes, offset }
    Axis { low, high, scale, first, column, bins };
    "THREADS" = THREADS,
    "CHUNK" = CHUNK,
}

pub struct Reducer<T> {
    /// Its kernels go before the blocks that the next span has waiting.
    pub stream: Stream,
    sum_kernel: Kernel,
    count_kernel: Kernel,
    pack_kernel: Kernel,
    /// The channels' limits, on the device and as last sent there.
    limits: Scratch<[f64; 2]>,
    sent_limits: Vec<[f64; 2]>,
    sums: Scratch<Sums>,
    frames: Scratch<Frame>,
    counts: Scratch<u32>,
    heads: Scratch<T>,
}

impl<T: Real> Reducer<T> {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let stream = &gpu.high_priority_stream()?;
        let module = gpu.module("particles/tally")?;
        let kernel = |name: &str| module.kernel(&format!("{name}_{}", T::PRECISION));
        Ok(Self {
            stream: stream.clone(),
            sum_kernel: kernel("tally_sums")?,
            count_kernel: kernel("tally_counts")?,
            pack_kernel: kernel("pack_heads")?,
            limits: Scratch::new(stream)?,
            sent_limits: Vec::new(),
            sums: Scratch::new(stream)?,
            frames: Scratch::new(stream)?,
            counts: Scratch::new(stream)?,
            heads: Scratch::new(stream)?,
        })
    }

    /// # Safety
    /// There must be `count` columns.
    pub unsafe fn sums(&mut self, columns: DeviceColumns, count: usize, limits: &[[f64; 2]]) -> Result<Vec<Sums>> {
        let blocks = count * columns.chunks as usize;
        if self.sent_limits != limits {
            self.limits.fill(limits)?;
            self.sent_limits = limits.into();
        }
        let arguments = SumArguments {
            columns,
            limits: self.limits.buffer.pointer(),
            sums: self.sums.reserve(blocks)?,
            channels: limits.len() as u64,
        };
        // SAFETY: each block writes one element, and the read waits for them.
        unsafe { self.stream.launch(&self.sum_kernel, Launch::blocks(blocks as u32, THREADS), &arguments) }?;
        self.sums.read(&self.stream, blocks)
    }

    /// # Safety
    /// The frames must name columns that exist, and lie within `length` counts.
    pub unsafe fn counts(&mut self, columns: DeviceColumns, frames: &[Frame], length: usize) -> Result<Vec<u32>> {
        let arguments =
            CountArguments { columns, frames: self.frames.fill(frames)?, counts: self.counts.zeros(length)? };
        let shape = Launch::blocks(frames.len() as u32 * columns.chunks, THREADS);
        // SAFETY: the kernel keeps each bin within its frame, and the read waits for it.
        unsafe { self.stream.launch(&self.count_kernel, shape, &arguments) }?;
        self.counts.read(&self.stream, length)
    }

    /// Downloads the first `taken` values of each column.
    ///
    /// # Safety
    /// There must be `count` columns of at least `taken` particles.
    pub unsafe fn heads(&mut self, columns: DeviceColumns, count: usize, taken: usize) -> Result<Vec<T>> {
        let total = count * taken;
        let arguments =
            PackArguments { columns, heads: self.heads.reserve(total)?, taken: taken as u64, total: total as u64 };
        // SAFETY: each of `total` threads writes one element, and the read waits for them.
        unsafe { self.stream.launch(&self.pack_kernel, Launch::covering(total, THREADS), &arguments) }?;
        self.heads.read(&self.stream, total)
    }
}
