//! The bf16 path's kernels other than its GEMMs: the input, the last layer with the loss, and pools that follow a pool.

use super::batch::Batch;
use super::layer::GROUP;
use super::maps::{EpilogueOutput, FeatureMap, MapShape};
use crate::error::Result;
use crate::gpu::{Kernel, Launch, LaunchChain, Pointer, Stream, mirror};

const THREADS: u32 = 256;
const GATHER_POSITIONS: usize = 64;
const HEAD_THREADS: u32 = 512;

#[derive(Clone, Copy)]
#[repr(C)]
struct GatherArguments {
    batch: Batch,
    rows: Pointer,
}

/// The last layer with the loss, which one kernel takes forward and backward.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct LastLayer {
    pub input: Pointer,
    pub weights: Pointer,
    pub bias: Pointer,
    pub logit_gradient: Pointer,
    pub input_gradient: EpilogueOutput,
    pub inputs: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct HeadArguments {
    batch: Batch,
    layer: LastLayer,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct PoolArguments {
    from: Pointer,
    to: EpilogueOutput,
}

mirror! {
    "net/auxiliary.cu";
    GatherArguments { batch, rows }
    LastLayer { input, weights, bias, logit_gradient, input_gradient, inputs }
    HeadArguments { batch, layer }
    PoolArguments { from, to };
    "THREADS" = THREADS,
    "GATHER_POSITIONS" = GATHER_POSITIONS,
    "32 * HEAD_WARPS" = HEAD_THREADS,
}

/// # Safety
/// In every method, the maps must fit each other and the batch, and live until the kernel is done.
pub(super) struct AuxiliaryKernels {
    gather: Kernel,
    heads: [Kernel; 2],
    pool: Kernel,
    unpool: Kernel,
}

#[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the one contract above")]
impl AuxiliaryKernels {
    pub fn new(stream: &Stream) -> Result<Self> {
        let module = stream.gpu.module("net/auxiliary")?;
        let [gather, head, head_any, pool, unpool] = ["gather", "head", "head_any", "pool", "unpool"]
            .map(|name| module.kernel(name)?.preferring_shared_memory());
        Ok(Self { gather: gather?, heads: [head?, head_any?], pool: pool?, unpool: unpool? })
    }

    pub unsafe fn gather(&self, chain: &mut LaunchChain, batch: Batch, to: &FeatureMap) -> Result<()> {
        let grid = [to.shape.side.pow(2).div_ceil(GATHER_POSITIONS) as u32, to.shape.groups as u32, 1];
        let shape = Launch { grid, ..Launch::blocks(1, THREADS) };
        chain.launch(&self.gather, shape, &GatherArguments { batch, rows: to.values.pointer() })
    }

    pub unsafe fn head(&self, chain: &mut LaunchChain, batch: Batch, layer: LastLayer) -> Result<()> {
        let shape = Launch::blocks(batch.count.div_ceil(GROUP as u32), HEAD_THREADS);
        chain.launch(batch.loss_kernel(&self.heads).0, shape, &HeadArguments { batch, layer })
    }

    pub unsafe fn pool(&self, chain: &mut LaunchChain, from: &FeatureMap, to: EpilogueOutput) -> Result<()> {
        chain.launch(
            &self.pool,
            Self::thread_per_four_values(from.shape.windows()),
            &PoolArguments { from: from.values.pointer(), to },
        )
    }

    pub unsafe fn unpool(&self, chain: &mut LaunchChain, from: &FeatureMap, to: EpilogueOutput) -> Result<()> {
        chain.launch(
            &self.unpool,
            Self::thread_per_four_values(from.shape),
            &PoolArguments { from: from.values.pointer(), to },
        )
    }

    fn thread_per_four_values(values: MapShape) -> Launch {
        Launch::covering(values.len() / 4, THREADS)
    }
}
