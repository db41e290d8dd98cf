//! Launching the GEMM kernels of both families.

use super::layer::{GROUP, WeightedLayer};
use super::maps::{EpilogueOutput, FeatureMap};
use super::selection::{KernelFamily, Pass};
use super::tile::{ELEMENTS_PER_CHANNEL, TileChoice, TileDescription};
use super::update::{UpdateTarget, Updater};
use crate::error::Result;
use crate::gpu::{Buffer, Kernel, Launch, LaunchChain, Pointer, Stream, mirror};
use bytemuck::{Pod, Zeroable};

/// The bf16 weights in a cache line.
const WEIGHTS_PER_LINE: usize = 64;

impl TileChoice<'_> {
    fn tiling(&self, layer: &WeightedLayer, groups: usize) -> Tiling {
        let (counts, steps) = self.tile.cover(layer, groups * GROUP);
        Tiling {
            counts: [0, 1, 2].map(|axis| counts[axis] as u32),
            steps: steps as u32,
            splits: self.splits as u32,
            work_items: (counts.iter().product::<usize>() * self.splits) as u32,
            launches_dependents: 1,
            clustered: self.clustered.into(),
        }
    }

    fn prepared<R>(
        &self,
        stream: &Stream,
        operands: [TensorView; 2],
        tiling: Tiling,
        result: R,
    ) -> Result<PreparedLaunch<R>> {
        let TileDescription { threads, shared_bytes, resident, boxes, .. } = self.tile.description;
        let encode = |index: usize| {
            let tensor = operands[index];
            match self.tile.family {
                KernelFamily::Wgmma => {
                    stream.gpu.tensor_map(tensor.base, tensor.sizes, tensor.strides, boxes[index]).map(bytemuck::cast)
                }
                KernelFamily::Mma => Ok(tensor),
            }
        };
        let blocks = match self.tile.family {
            KernelFamily::Wgmma if !self.clustered => {
                tiling.work_items.min(stream.gpu.multiprocessors * resident).min(self.max_blocks)
            }
            _ => tiling.work_items,
        };
        let cluster = if self.clustered { tiling.splits } else { 1 };
        let shape = Launch { shared_bytes, cluster, ..Launch::blocks(blocks, threads) };
        Ok(PreparedLaunch {
            kernel: self.tile.kernel.clone(),
            shape,
            arguments: GemmArguments { a: encode(0)?, b: encode(1)?, tiling, result },
        })
    }
}

/// A four-dimensional operand. For a `wgmma` kernel, the same 128 bytes hold a tensor map instead.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct TensorView {
    base: Pointer,
    sizes: [u32; 4],
    strides: [u32; 3],
    unused: [u8; 92],
}

impl TensorView {
    /// A dense array of lines of `channels`, with these further sizes, the fastest first, seen in this order.
    fn new(base: Pointer, channels: usize, sizes: [usize; 3], order: [usize; 3]) -> Self {
        let line = channels * ELEMENTS_PER_CHANNEL;
        let strides = [line, line * sizes[0], line * sizes[0] * sizes[1]];
        let sizes = [line, sizes[order[0]], sizes[order[1]], sizes[order[2]]].map(|size| size as u32);
        Self { base, sizes, strides: order.map(|axis| strides[axis] as u32), unused: [0; 92] }
    }

    /// `order` numbers the columns 0, the rows 1 and the groups 2. A dense layer sees one position.
    fn of_map(map: &FeatureMap, dense: bool, order: [usize; 3]) -> Self {
        let side = if dense { 1 } else { map.shape.side };
        let channels = map.shape.channels * (map.shape.side / side).pow(2);
        Self::new(map.values.pointer(), channels, [side, side, map.shape.groups], order)
    }
}

/// How a GEMM is cut into work items: tiles of its result, times splits along K.
#[derive(Clone, Copy)]
#[repr(C)]
struct Tiling {
    counts: [u32; 3],
    steps: u32,
    splits: u32,
    work_items: u32,
    launches_dependents: u32,
    clustered: u32,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct GemmArguments<R> {
    a: TensorView,
    b: TensorView,
    tiling: Tiling,
    result: R,
}

struct PreparedLaunch<R> {
    kernel: Kernel,
    shape: Launch,
    arguments: GemmArguments<R>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct PropagationOutput {
    output: EpilogueOutput,
    channels: u32,
    parts: Pointer,
    arrivals: Pointer,
    next_weights: Pointer,
    next_weight_lines: u32,
}

/// A forward pass or a data gradient, ready to launch.
pub(super) struct Propagation {
    prepared: PreparedLaunch<PropagationOutput>,
    _splits: (Buffer<f32>, Buffer<u32>),
    /// Whether an early start could crowd it: put two of its blocks on one SM while another SM gets none.
    pub can_crowd: bool,
}

impl Propagation {
    pub fn new(
        stream: &Stream,
        choice: TileChoice,
        layer: &WeightedLayer,
        weights: Pointer,
        from: &FeatureMap,
        output: EpilogueOutput,
    ) -> Result<Self> {
        assert!(!choice.clustered || choice.can_cluster());
        let layer = layer.padded();
        let tile = choice.tile;
        let tiling = choice.tiling(&layer, from.shape.groups);
        let shape = tile.description.shape.map(|size| size as usize);
        let split_items = if tiling.splits > 1 && !choice.clustered { tiling.work_items as usize } else { 0 };
        let parts = stream.zeros(split_items * shape.iter().product::<usize>())?;
        let arrivals = stream.zeros(split_items * shape[0] / 16 * shape[2])?;
        let weights = TensorView::new(weights, layer.tap_inputs(), [layer.outputs / 8, layer.taps(), 1], [0, 1, 2]);
        let channels = if tile.pass == Pass::Forward { layer.outputs } else { layer.tap_inputs() } as u32;
        let result = PropagationOutput {
            output,
            channels,
            parts: parts.pointer(),
            arrivals: arrivals.pointer(),
            next_weights: Pointer::NULL,
            next_weight_lines: 0,
        };
        let prepared =
            choice.prepared(stream, [weights, TensorView::of_map(from, layer.dense, [2, 0, 1])], tiling, result)?;
        let can_crowd =
            !layer.dense && tile.description.resident > 1 && tiling.work_items < 2 * stream.gpu.multiprocessors;
        Ok(Self { prepared, _splits: (parts, arrivals), can_crowd })
    }

    /// Says whether the next GEMM [can crowd](Self::can_crowd). If so, it starts only once this one has ended.
    pub fn precede(&mut self, next_can_crowd: bool) {
        self.prepared.arguments.tiling.launches_dependents = u32::from(!next_can_crowd);
    }

    /// Has a `wgmma` kernel fetch a later layer's bf16 weights into the L2 cache while it works.
    pub fn prefetch(&mut self, layer: &WeightedLayer, weights: Pointer) {
        let result = &mut self.prepared.arguments.result;
        result.next_weights = weights;
        result.next_weight_lines = (layer.padded().weights() / WEIGHTS_PER_LINE) as u32;
    }

    /// # Safety
    /// What `new` was given must fit the layer, and it and `self` must live until the kernel is done.
    pub unsafe fn launch(&self, chain: &mut LaunchChain) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { chain.launch(&self.prepared.kernel, self.prepared.shape, &self.prepared.arguments) }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct WeightGradientOutput {
    target: UpdateTarget,
    parts: Pointer,
    /// Half the number of parameters.
    pairs: u32,
    inputs: u32,
    outputs: u32,
    side: u32,
}

mirror! {
    "net/passes.cuh";
    TensorView { base, sizes, strides, unused }
    Tiling { counts, steps, splits, work_items, launches_dependents, clustered }
    GemmArguments<R = PropagationOutput, WeightGradientOutput> { a, b, tiling, result }
    PropagationOutput { output, channels, parts, arrivals, next_weights, next_weight_lines }
    WeightGradientOutput { target, parts, pairs, inputs, outputs, side };
    "MATRIX_BYTES / sizeof(u16)" = WEIGHTS_PER_LINE,
}

/// A weight and bias gradient with its update, ready to launch.
pub(super) struct WeightGradient {
    prepared: PreparedLaunch<()>,
    layer: WeightedLayer,
    updater: Updater,
}

impl WeightGradient {
    pub fn new(
        stream: &Stream,
        choice: TileChoice,
        layer: &WeightedLayer,
        input: &FeatureMap,
        gradient: &FeatureMap,
    ) -> Result<Self> {
        let layer = layer.padded();
        let operands = [gradient, input].map(|map| TensorView::of_map(map, layer.dense, [0, 1, 2]));
        let prepared = choice.prepared(stream, operands, choice.tiling(&layer, input.shape.groups), ())?;
        Ok(Self { prepared, layer, updater: Updater::new(stream)? })
    }

    /// The floats of scratch memory that it needs. With none, the GEMM kernel makes the update itself.
    pub fn scratch(&self) -> usize {
        match self.prepared.arguments.tiling.splits {
            1 => 0,
            splits => splits as usize * self.layer.parameters(),
        }
    }

    /// Whether the GEMM only fills the scratch memory, and leaves the target to [`update`](Self::update).
    pub fn is_split(&self) -> bool {
        self.prepared.arguments.tiling.splits > 1
    }

    /// # Safety
    /// What `new` was given and the target must fit the layer, and live until the kernel is done.
    pub unsafe fn multiply(&self, chain: &mut LaunchChain, target: UpdateTarget, scratch: &Buffer<f32>) -> Result<()> {
        assert!(scratch.len() >= self.scratch());
        let GemmArguments { a, b, tiling, .. } = self.prepared.arguments;
        let layer = &self.layer;
        let parts = if self.is_split() { scratch.pointer() } else { Pointer::NULL };
        let result = WeightGradientOutput {
            target,
            parts,
            pairs: (layer.parameters() / 2) as u32,
            inputs: layer.tap_inputs() as u32,
            outputs: layer.outputs as u32,
            side: layer.output_side() as u32,
        };
        let arguments = GemmArguments { a, b, tiling, result };
        // SAFETY: the caller vouches for the memory.
        unsafe { chain.launch(&self.prepared.kernel, self.prepared.shape, &arguments) }
    }

    /// # Safety
    /// It must follow [`multiply`](Self::multiply), with the same arguments.
    pub unsafe fn update(&self, chain: &mut LaunchChain, target: UpdateTarget, scratch: &Buffer<f32>) -> Result<()> {
        if !self.is_split() {
            return Ok(());
        }
        let sizes = [self.prepared.arguments.tiling.splits as usize, self.layer.parameters()];
        // SAFETY: the caller vouches for the memory.
        unsafe { self.updater.launch(chain, target, scratch.pointer(), sizes) }
    }
}
