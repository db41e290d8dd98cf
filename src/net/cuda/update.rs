//! Parameters on the device, and the kernel that updates them.

use super::draws::MAX_STEPS;
use crate::error::Result;
use crate::gpu::{Buffer, Kernel, Launch, LaunchChain, Pointer, Stream, mirror};
use crate::net::optimizer::{NetOptimizer, UpdateRule};
use half::bf16;

const THREADS: u32 = 256;

/// Where a gradient g goes: by a rule or else value += sign·(shrink·value + g), and then into any bf16 copy.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(super) struct UpdateTarget {
    values: Pointer,
    rounded: Pointer,
    buffers: [Pointer; 2],
    rule: Pointer,
    sign: f32,
    shrink: f32,
}

impl UpdateTarget {
    /// The same, from a later parameter on.
    pub fn starting_at(self, first: usize) -> Self {
        let buffers = self.buffers.map(|buffer| later(buffer, 4 * first));
        Self { values: later(self.values, 4 * first), rounded: later(self.rounded, 2 * first), buffers, ..self }
    }

    /// The same, for a later one of the steps that were drawn together.
    pub fn in_step(self, number: usize) -> Self {
        assert!(number < MAX_STEPS);
        Self { rule: later(self.rule, number * size_of::<UpdateRule>()), ..self }
    }
}

fn later(pointer: Pointer, bytes: usize) -> Pointer {
    if pointer == Pointer::NULL { pointer } else { Pointer(pointer.0 + bytes as u64) }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct UpdateArguments {
    target: UpdateTarget,
    parts: Pointer,
    part_count: u32,
    quads: u32,
    log2_lanes: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DigestArguments {
    words: Pointer,
    sum: Pointer,
    count: u32,
}

mirror! {
    "net/update.cu";
    UpdateTarget { values, rounded, buffers, rule, sign, shrink }
    UpdateArguments { target, parts, part_count, quads, log2_lanes }
    DigestArguments { words, sum, count };
    "THREADS" = THREADS,
}

/// Adds up partial gradients and applies them. It has a kernel for each number of buffers.
#[derive(Clone)]
pub(super) struct Updater([Kernel; 3]);

impl Updater {
    pub fn new(stream: &Stream) -> Result<Self> {
        let module = stream.gpu.module("net/update")?;
        let [plain, momentum, adam] =
            ["update", "update_momentum", "update_adam"].map(|name| module.kernel(name)?.preferring_shared_memory());
        Ok(Self([plain?, momentum?, adam?]))
    }

    /// # Safety
    /// The target must hold `length` values and `parts` that many for each part. `length` is a multiple of four.
    pub unsafe fn launch(
        &self,
        chain: &mut LaunchChain,
        target: UpdateTarget,
        parts: Pointer,
        [part_count, length]: [usize; 2],
    ) -> Result<()> {
        // Many parts mean few values, which alone would not keep enough loads in flight.
        let lanes = (part_count / 4).next_power_of_two().min(8);
        let quads = length / 4;
        let arguments = UpdateArguments {
            target,
            parts,
            part_count: part_count as u32,
            quads: quads as u32,
            log2_lanes: lanes.ilog2(),
        };
        let kernel = &self.0[target.buffers.iter().filter(|&&buffer| buffer != Pointer::NULL).count()];
        // SAFETY: the caller vouches for the memory.
        unsafe { chain.launch(kernel, Launch::covering(quads * lanes, THREADS), &arguments) }
    }
}

/// A network's parameters in one of the paths' layouts.
pub(super) struct Parameters {
    stream: Stream,
    updater: Updater,
    shrink: f32,
    pub master: Buffer<f32>,
    /// The bf16 path's copy of `master`.
    pub rounded: Option<Buffer<bf16>>,
    /// Σ c ∇U, for work that does not go straight into the weights.
    pub sums: Buffer<f32>,
    /// The optimizer's.
    pub buffers: Vec<Buffer<f32>>,
    /// Those of the steps that were last drawn, unless the optimizer is plain.
    pub rules: Option<Buffer<UpdateRule>>,
}

impl Parameters {
    pub fn new(stream: &Stream, length: usize, with_rounded: bool, optimizer: &NetOptimizer) -> Result<Self> {
        let length = length.next_multiple_of(4);
        Ok(Self {
            stream: stream.clone(),
            updater: Updater::new(stream)?,
            shrink: optimizer.rule(0).decay,
            master: stream.zeros(length)?,
            rounded: with_rounded.then(|| stream.zeros(length)).transpose()?,
            sums: stream.zeros(length)?,
            buffers: optimizer.buffers().iter().map(|_| stream.zeros(length)).collect::<Result<_>>()?,
            rules: (!optimizer.is_plain()).then(|| stream.zeros(MAX_STEPS)).transpose()?,
        })
    }

    pub fn rounded_at(&self, index: usize) -> Pointer {
        self.rounded.as_ref().map_or(Pointer::NULL, |rounded| rounded.at(index))
    }

    /// For taking the first of the steps that were last drawn.
    pub fn weights_target(&self) -> UpdateTarget {
        UpdateTarget {
            values: self.master.pointer(),
            rounded: self.rounded_at(0),
            buffers: [0, 1].map(|place| self.buffers.get(place).map_or(Pointer::NULL, Buffer::pointer)),
            rule: self.rules.as_ref().map_or(Pointer::NULL, Buffer::pointer),
            sign: -1.0,
            shrink: self.shrink,
        }
    }

    pub fn sums_target(&self) -> UpdateTarget {
        UpdateTarget {
            values: self.sums.pointer(),
            rounded: Pointer::NULL,
            buffers: [Pointer::NULL; 2],
            rule: Pointer::NULL,
            sign: 1.0,
            shrink: 0.0,
        }
    }

    /// Takes the weights and buffers of parameters of the same length, precision and optimizer.
    pub fn copy_weights(&mut self, from: &Self) -> Result<()> {
        self.stream.copy(&from.master, &mut self.master)?;
        from.buffers.iter().zip(&mut self.buffers).try_for_each(|(from, to)| self.stream.copy(from, to))?;
        from.rounded.iter().zip(&mut self.rounded).try_for_each(|(from, to)| self.stream.copy(from, to))
    }

    /// A number that differs for weights that differ in any bit.
    pub fn digest(&self) -> Result<u64> {
        let kernel = self.stream.gpu.module("net/update")?.kernel("digest")?;
        let sum = self.stream.zeros::<u64>(1)?;
        let arguments =
            DigestArguments { words: self.master.pointer(), sum: sum.pointer(), count: self.master.len() as u32 };
        // SAFETY: the kernel stays within `count`, and the download waits for it.
        unsafe {
            self.stream.launch(&kernel, Launch::blocks(8 * self.stream.gpu.multiprocessors, THREADS), &arguments)
        }?;
        Ok(self.stream.download(&sum)?[0])
    }

    pub fn clear_sums(&mut self) -> Result<()> {
        self.stream.clear(&mut self.sums)
    }

    /// Takes the step whose gradient is in `sums`, which has this number among those that were last drawn.
    pub fn apply_sums(&mut self, number: usize) -> Result<()> {
        let chain = &mut LaunchChain::new(&self.stream, false);
        // SAFETY: the buffers have one length.
        unsafe {
            self.updater.launch(chain, self.weights_target().in_step(number), self.sums.pointer(), [1, self.sums.len()])
        }
    }
}
