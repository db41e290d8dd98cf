//! Launching the product kernels of both families.

use super::maps::{Map, Output};
use super::selection::{Family, Pass};
use super::stage::{GROUP, Stage};
use super::tile::{Choice, Description, ELEMENTS_PER_CHANNEL};
use super::update::{Target, Updater};
use crate::error::Result;
use crate::gpu::{Buffer, Chain, Kernel, Launch, Pointer, Stream};
use bytemuck::{Pod, Zeroable};

/// The bf16 weights in a line of the cache.
const WEIGHTS_PER_LINE: usize = 64;

impl Choice<'_> {
    fn tiling(&self, stage: &Stage, groups: usize) -> Tiling {
        let (counts, steps) = self.tile.cover(stage, groups * GROUP);
        Tiling {
            counts: [0, 1, 2].map(|axis| counts[axis] as u32),
            steps: steps as u32,
            splits: self.splits as u32,
            shares: (counts.iter().product::<usize>() * self.splits) as u32,
            hands_over: 1,
            clustered: self.clustered.into(),
        }
    }

    fn call<R>(&self, stream: &Stream, operands: [Tensor; 2], tiling: Tiling, result: R) -> Result<Call<R>> {
        let Description { threads, shared_bytes, resident, boxes, .. } = self.tile.description;
        let encode = |place: usize| {
            let tensor = operands[place];
            match self.tile.family {
                Family::Wgmma => stream.gpu.tensor_map(tensor.base, tensor.sizes, tensor.strides, boxes[place]),
                Family::Mma => Ok(bytemuck::cast(tensor)),
            }
        };
        let blocks = match self.tile.family {
            Family::Wgmma if !self.clustered => {
                tiling.shares.min(stream.gpu.multiprocessors * resident).min(self.most_blocks)
            }
            _ => tiling.shares,
        };
        let cluster = if self.clustered { tiling.splits } else { 1 };
        let shape = Launch { shared_bytes, cluster, ..Launch::blocks(blocks, threads) };
        Ok(Call {
            kernel: self.tile.kernel.clone(),
            shape,
            job: Product { operands: [encode(0)?, encode(1)?], tiling, result },
        })
    }
}

/// `Tensor` in `kernels/net/tile.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tensor {
    base: Pointer,
    sizes: [u32; 4],
    strides: [u32; 3],
    unused: [u32; 23],
}

impl Tensor {
    /// A dense array of lines of `channels`, with these further sizes, the fastest first, seen in this order.
    fn new(base: Pointer, channels: usize, sizes: [usize; 3], order: [usize; 3]) -> Self {
        let line = channels * ELEMENTS_PER_CHANNEL;
        let strides = [line, line * sizes[0], line * sizes[0] * sizes[1]];
        let sizes = [line, sizes[order[0]], sizes[order[1]], sizes[order[2]]].map(|size| size as u32);
        Self { base, sizes, strides: order.map(|axis| strides[axis] as u32), unused: [0; 23] }
    }

    /// `order` numbers the columns 0, the rows 1 and the groups 2. A dense layer sees one position.
    fn of_map(map: &Map, dense: bool, order: [usize; 3]) -> Self {
        let side = if dense { 1 } else { map.extent.side };
        let channels = map.extent.channels * (map.extent.side / side).pow(2);
        Self::new(map.values.pointer(), channels, [side, side, map.extent.groups], order)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Tiling {
    counts: [u32; 3],
    steps: u32,
    splits: u32,
    shares: u32,
    hands_over: u32,
    clustered: u32,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Product<R> {
    operands: [[u64; 16]; 2],
    tiling: Tiling,
    result: R,
}

struct Call<R> {
    kernel: Kernel,
    shape: Launch,
    job: Product<R>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Propagated {
    output: Output,
    channels: u32,
    parts: Pointer,
    arrivals: Pointer,
    upcoming: Pointer,
    upcoming_lines: u32,
}

/// A forward pass or a data gradient, ready to launch.
pub(super) struct Propagation {
    call: Call<Propagated>,
    _splits: (Buffer<f32>, Buffer<u32>),
    /// Whether two of its blocks could end up on one SM while another SM has none.
    pub can_crowd: bool,
}

impl Propagation {
    pub fn new(
        stream: &Stream,
        choice: Choice,
        stage: &Stage,
        weights: Pointer,
        from: &Map,
        output: Output,
    ) -> Result<Self> {
        assert!(!choice.clustered || choice.can_cluster());
        let (stage, tile) = (stage.padded(), choice.tile);
        let tiling = choice.tiling(&stage, from.extent.groups);
        let shape = tile.description.shape.map(|size| size as usize);
        let split_shares = if tiling.splits > 1 && !choice.clustered { tiling.shares as usize } else { 0 };
        let parts = stream.zeros(split_shares * shape.iter().product::<usize>())?;
        let arrivals = stream.zeros(split_shares * shape[0] / 16 * shape[2])?;
        let weights = Tensor::new(weights, stage.tap_inputs(), [stage.outputs / 8, stage.taps(), 1], [0, 1, 2]);
        let channels = if tile.pass == Pass::Forward { stage.outputs } else { stage.tap_inputs() } as u32;
        let result = Propagated {
            output,
            channels,
            parts: parts.pointer(),
            arrivals: arrivals.pointer(),
            upcoming: Pointer::NULL,
            upcoming_lines: 0,
        };
        let call = choice.call(stream, [weights, Tensor::of_map(from, stage.dense, [2, 0, 1])], tiling, result)?;
        let can_crowd = !stage.dense && tile.description.resident > 1 && tiling.shares < 2 * stream.gpu.multiprocessors;
        Ok(Self { call, _splits: (parts, arrivals), can_crowd })
    }

    /// Says whether the product that is launched next can crowd. It is then placed only once this has left the card.
    pub fn precede(&mut self, next_can_crowd: bool) {
        self.call.job.tiling.hands_over = u32::from(!next_can_crowd);
    }

    /// Has a `wgmma` kernel fetch a later stage's bf16 weights into the L2 cache while it works.
    pub fn prefetch(&mut self, stage: &Stage, weights: Pointer) {
        let result = &mut self.call.job.result;
        result.upcoming = weights;
        result.upcoming_lines = (stage.padded().weights() / WEIGHTS_PER_LINE) as u32;
    }

    /// # Safety
    /// What `new` was given must fit the stage, and it and `self` must live until the kernel is done.
    pub unsafe fn launch(&self, chain: &mut Chain) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { chain.launch(&self.call.kernel, self.call.shape, &self.call.job) }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Gradients {
    target: Target,
    parts: Pointer,
    /// Pairs of parameters, inputs, outputs and side.
    sizes: [u32; 4],
}

/// A weight and bias gradient with its update, ready to launch.
pub(super) struct WeightGradient {
    call: Call<()>,
    stage: Stage,
    updater: Updater,
}

impl WeightGradient {
    pub fn new(stream: &Stream, choice: Choice, stage: &Stage, input: &Map, gradient: &Map) -> Result<Self> {
        let stage = stage.padded();
        let operands = [gradient, input].map(|map| Tensor::of_map(map, stage.dense, [0, 1, 2]));
        let call = choice.call(stream, operands, choice.tiling(&stage, input.extent.groups), ())?;
        Ok(Self { call, stage, updater: Updater::new(stream)? })
    }

    /// The floats of scratch memory that it needs. With none, the product kernel makes the update itself.
    pub fn scratch(&self) -> usize {
        match self.call.job.tiling.splits {
            1 => 0,
            splits => splits as usize * self.stage.parameters(),
        }
    }

    /// Whether the product only fills the scratch memory, and leaves the target to [`update`](Self::update).
    pub fn is_split(&self) -> bool {
        self.call.job.tiling.splits > 1
    }

    /// # Safety
    /// What `new` was given and the target must fit the stage, and live until the kernel is done.
    pub unsafe fn multiply(&self, chain: &mut Chain, target: Target, scratch: &Buffer<f32>) -> Result<()> {
        assert!(scratch.len() >= self.scratch());
        let (Product { operands, tiling, .. }, stage) = (self.call.job, &self.stage);
        let parts = if self.is_split() { scratch.pointer() } else { Pointer::NULL };
        let sizes =
            [stage.parameters() / 2, stage.tap_inputs(), stage.outputs, stage.output_side()].map(|size| size as u32);
        let job = Product { operands, tiling, result: Gradients { target, parts, sizes } };
        // SAFETY: the caller vouches for the memory.
        unsafe { chain.launch(&self.call.kernel, self.call.shape, &job) }
    }

    /// # Safety
    /// It must follow [`multiply`](Self::multiply), with the same arguments.
    pub unsafe fn update(&self, chain: &mut Chain, target: Target, scratch: &Buffer<f32>) -> Result<()> {
        if !self.is_split() {
            return Ok(());
        }
        let sizes = [self.call.job.tiling.splits as usize, self.stage.parameters()];
        // SAFETY: the caller vouches for the memory.
        unsafe { self.updater.launch(chain, target, scratch.pointer(), sizes) }
    }
}
