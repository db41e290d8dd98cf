//! Streams, kernel launches and graphs.

use super::Gpu;
use crate::error::{Error, Result};
use cudarc::driver::sys::{
    self, CUfunction_attribute, CUgraphInstantiate_flags, CUlaunchAttributeID, CUstreamCaptureMode,
};
use cudarc::driver::{CudaFunction, CudaStream, result};
use std::sync::Arc;

/// A stream of work on one GPU.
#[derive(Clone)]
pub struct Stream {
    pub(super) inner: Arc<CudaStream>,
    pub gpu: Arc<Gpu>,
}

/// A kernel. Each takes one argument: a struct that the Rust side mirrors with `#[repr(C)]`.
#[derive(Clone)]
pub struct Kernel(pub(super) CudaFunction);

impl Kernel {
    /// Lifts the 48 KB limit on dynamic shared memory.
    pub fn with_shared_memory(self, bytes: u32) -> Result<Self> {
        self.0.set_attribute(CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes as i32)?;
        Ok(self)
    }

    /// Asks for the most shared memory and the least L1 cache. Blocks of two kernels share an SM only if they agree.
    pub fn preferring_shared_memory(self) -> Result<Self> {
        self.0.set_attribute(CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100)?;
        Ok(self)
    }
}

/// The shape of a launch.
#[derive(Debug, Clone, Copy)]
pub struct Launch {
    pub grid: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
    /// Lets the kernel start before its predecessor ends (on Hopper); it must then run `griddepcontrol.wait`.
    pub overlapped: bool,
    /// Places its blocks before those of other kernels that are waiting.
    pub urgent: bool,
    /// The blocks in a cluster: 1 on any card, or up to 8 on Hopper.
    pub cluster: u32,
}

impl Launch {
    pub fn blocks(blocks: u32, threads: u32) -> Self {
        Self { grid: [blocks, 1, 1], threads, shared_bytes: 0, overlapped: false, urgent: false, cluster: 1 }
    }

    /// Enough blocks to give each of `items` a thread.
    pub fn covering(items: usize, threads: u32) -> Self {
        Self::blocks(items.div_ceil(threads as usize).max(1) as u32, threads)
    }
}

/// Captured work that can be replayed.
pub struct Graph(sys::CUgraphExec);

// SAFETY: a graph may be used from any thread, one at a time.
unsafe impl Send for Graph {}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: we own the handle; the driver frees it once launches in flight are done.
        unsafe { result::graph::exec_destroy(self.0) }.ok();
    }
}

impl Stream {
    /// Queues a kernel.
    ///
    /// # Safety
    /// `argument` must have the layout of the kernel's parameter, and every address in it must stay valid, for as
    /// many elements as the kernel touches, until the launch (or the last replay of its graph) is done.
    pub unsafe fn launch<A: Copy>(&self, kernel: &Kernel, shape: Launch, argument: &A) -> Result<()> {
        self.gpu.context.bind_to_thread()?;
        let mut attributes = self.attributes(shape)?;
        let config = sys::CUlaunchConfig {
            gridDimX: shape.grid[0],
            gridDimY: shape.grid[1],
            gridDimZ: shape.grid[2],
            blockDimX: shape.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shape.shared_bytes,
            hStream: self.inner.cu_stream(),
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        let mut arguments = [std::ptr::from_ref(argument).cast_mut().cast()];
        // SAFETY: the caller vouches for the argument, which the driver copies before it returns.
        Ok(unsafe {
            sys::cuLaunchKernelEx(&config, kernel.0.cu_function(), arguments.as_mut_ptr(), std::ptr::null_mut())
        }
        .result()?)
    }

    fn attributes(&self, shape: Launch) -> Result<Vec<sys::CUlaunchAttribute>> {
        use CUlaunchAttributeID::*;
        let attribute = |id, words: [u32; 3]| {
            // SAFETY: all zeros is a valid attribute, and each of ours is one word or three at the start of its value.
            unsafe {
                let mut attribute = sys::CUlaunchAttribute { id, ..std::mem::zeroed() };
                (&raw mut attribute.value).cast::<[u32; 3]>().write(words);
                attribute
            }
        };
        let mut attributes = Vec::new();
        // Later cards run the PTX built for sm_80, which cannot wait for a predecessor.
        if shape.overlapped && self.gpu.is_hopper() {
            attributes.push(attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, [1, 0, 0]));
        }
        if shape.urgent {
            let (_, highest) = result::stream::get_priority_range()?;
            attributes.push(attribute(CU_LAUNCH_ATTRIBUTE_PRIORITY, [highest.cast_unsigned(), 0, 0]));
        }
        if shape.cluster > 1 {
            attributes.push(attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, [shape.cluster, 1, 1]));
        }
        Ok(attributes)
    }

    /// Blocks until the queued work is done.
    pub fn wait(&self) -> Result<()> {
        Ok(self.inner.synchronize()?)
    }

    /// Makes later work here wait for what `other` holds now. During a capture this forks or joins a branch.
    pub fn follow(&self, other: &Self) -> Result<()> {
        Ok(self.inner.join(&other.inner)?)
    }

    /// Records the launches that `enqueue` makes, without running them.
    pub fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let _guard = self.gpu.exclude_capture();
        self.inner.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        let enqueued = enqueue();
        // SAFETY: the stream is capturing; the template is destroyed once, after its only use.
        unsafe {
            let template = result::stream::end_capture(self.inner.cu_stream());
            enqueued?;
            let (template, mut executable) = (template?, std::ptr::null_mut());
            let flags = u64::from(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0);
            let made = sys::cuGraphInstantiateWithFlags(&mut executable, template, flags).result();
            result::graph::destroy(template)?;
            made.map(|()| Graph(executable)).map_err(Error::from)
        }
    }

    pub fn replay(&self, graph: &Graph) -> Result<()> {
        self.gpu.context.bind_to_thread()?;
        // SAFETY: both handles are alive, and the captured launches vouched for their memory.
        Ok(unsafe { result::graph::launch(graph.0, self.inner.cu_stream()) }?)
    }
}
