//! The bf16 path's kernels other than its products.

use super::batch::Batch;
use super::maps::{Extent, Map, Output};
use super::stage::GROUP;
use crate::error::Result;
use crate::gpu::{Chain, Kernel, Launch, Pointer, Stream};

const THREADS: u32 = 256;
const HEAD_THREADS: u32 = 512;

#[derive(Clone, Copy)]
#[repr(C)]
struct Gather {
    batch: Batch,
    rows: Pointer,
}

/// The last layer with the loss: all but the batch of `Head` in `kernels/net/ends.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Head {
    pub input: Pointer,
    pub weights: Pointer,
    pub bias: Pointer,
    pub logit_gradient: Pointer,
    pub input_gradient: Output,
    pub inputs: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Scoring(Batch, Head);

#[derive(Clone, Copy)]
#[repr(C)]
struct Pooling(Pointer, Output);

/// # Safety
/// In every method, the maps must fit each other and the batch, and live until the kernel is done.
pub(super) struct Ends {
    gather: Kernel,
    head: Kernel,
    pool: Kernel,
    unpool: Kernel,
}

#[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the one contract above")]
impl Ends {
    pub fn new(stream: &Stream) -> Result<Self> {
        let module = stream.gpu.module("net/ends")?;
        let [gather, head, pool, unpool] =
            ["gather", "head", "pool", "unpool"].map(|name| module.kernel(name)?.preferring_shared_memory());
        Ok(Self { gather: gather?, head: head?, pool: pool?, unpool: unpool? })
    }

    pub unsafe fn gather(&self, chain: &mut Chain, batch: Batch, to: &Map) -> Result<()> {
        let grid = [to.extent.side.pow(2).div_ceil(64) as u32, to.extent.groups as u32, 1];
        let shape = Launch { grid, ..Launch::blocks(1, THREADS) };
        chain.launch(&self.gather, shape, &Gather { batch, rows: to.values.pointer() })
    }

    pub unsafe fn head(&self, chain: &mut Chain, batch: Batch, head: Head) -> Result<()> {
        let shape = Launch::blocks(batch.count.div_ceil(GROUP as u32), HEAD_THREADS);
        chain.launch(&self.head, shape, &Scoring(batch, head))
    }

    pub unsafe fn pool(&self, chain: &mut Chain, from: &Map, to: Output) -> Result<()> {
        chain.launch(&self.pool, Self::lane_for_four(from.extent.windows()), &Pooling(from.values.pointer(), to))
    }

    pub unsafe fn unpool(&self, chain: &mut Chain, from: &Map, to: Output) -> Result<()> {
        chain.launch(&self.unpool, Self::lane_for_four(from.extent), &Pooling(from.values.pointer(), to))
    }

    fn lane_for_four(values: Extent) -> Launch {
        Launch::covering(values.len() / 4, THREADS)
    }
}
