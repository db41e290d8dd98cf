//! CUDA graphs: launches that are captured once and replayed many times.

use super::Stream;
use crate::error::{Error, Result};
use cudarc::driver::result;
use cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUstreamCaptureMode};

/// Captured work that can be replayed.
pub struct CudaGraph(sys::CUgraphExec);

// SAFETY: a graph may be used from any thread, one at a time.
unsafe impl Send for CudaGraph {}

impl Drop for CudaGraph {
    fn drop(&mut self) {
        // SAFETY: we own the handle; the driver frees it once launches in flight are done.
        unsafe { result::graph::exec_destroy(self.0) }.ok();
    }
}

impl Stream {
    /// Records the launches that `enqueue` makes, without running them.
    pub fn capture(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<CudaGraph> {
        let _guard = self.gpu.exclude_capture();
        self.inner.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        let enqueued = enqueue();
        // SAFETY: the stream is capturing; the template is destroyed once, after its only use.
        unsafe {
            let template = result::stream::end_capture(self.inner.cu_stream());
            enqueued?;
            let template = template?;
            let mut executable = std::ptr::null_mut();
            let flags = u64::from(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0);
            let made = sys::cuGraphInstantiateWithFlags(&mut executable, template, flags).result();
            result::graph::destroy(template)?;
            made.map(|()| CudaGraph(executable)).map_err(Error::from)
        }
    }

    pub fn replay(&self, graph: &CudaGraph) -> Result<()> {
        self.gpu.context.bind_to_thread()?;
        // SAFETY: both handles are alive, and the captured launches vouched for their memory.
        Ok(unsafe { result::graph::launch(graph.0, self.inner.cu_stream()) }?)
    }
}
