//! Launching a kernel.

use super::{Kernel, KernelArguments, Stream};
use crate::error::Result;
use cudarc::driver::result;
use cudarc::driver::sys::{self, CUlaunchAttributeID};

/// The shape of a launch.
#[derive(Debug, Clone, Copy)]
pub struct Launch {
    pub grid: [u32; 3],
    pub threads: u32,
    pub shared_bytes: u32,
    /// Programmatic dependent launch, on Hopper: the kernel may start before its predecessor ends, and must run
    /// `griddepcontrol.wait`.
    pub overlapped: bool,
    /// Schedules its blocks before those of other kernels that are waiting.
    pub high_priority: bool,
    /// The blocks in a cluster: 1 on any card, or up to 8 on Hopper.
    pub cluster: u32,
}

impl Launch {
    pub fn blocks(blocks: u32, threads: u32) -> Self {
        Self { grid: [blocks, 1, 1], threads, shared_bytes: 0, overlapped: false, high_priority: false, cluster: 1 }
    }

    /// Enough blocks to give each of `items` a thread.
    pub fn covering(items: usize, threads: u32) -> Self {
        Self::blocks(items.div_ceil(threads as usize).max(1) as u32, threads)
    }
}

impl Stream {
    /// Queues a kernel.
    ///
    /// # Safety
    /// `argument` must be of the type that the kernel takes, and every address in it must stay valid, for as
    /// many elements as the kernel touches, until the launch (or the last replay of its graph) is done.
    pub unsafe fn launch<A: KernelArguments>(&self, kernel: &Kernel, shape: Launch, argument: &A) -> Result<()> {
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
        if shape.high_priority {
            let (_, highest) = result::stream::get_priority_range()?;
            attributes.push(attribute(CU_LAUNCH_ATTRIBUTE_PRIORITY, [highest.cast_unsigned(), 0, 0]));
        }
        if shape.cluster > 1 {
            attributes.push(attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, [shape.cluster, 1, 1]));
        }
        Ok(attributes)
    }
}
