//! Loaded machine code, and the kernels in it.

use crate::error::{Error, Result};
use cudarc::driver::sys::CUfunction_attribute;
use cudarc::driver::{CudaFunction, CudaModule};
use std::sync::Arc;

pub struct Module(pub(super) Arc<CudaModule>);

impl Module {
    /// The `extern "C"` kernel of this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.0
            .load_function(name)
            .map(Kernel)
            .map_err(|cause| Error::Failed(format!("cannot load kernel {name} ({:?})", cause.0)))
    }
}

/// A kernel. Each takes one argument: a struct that is [`KernelArguments`](super::KernelArguments).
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
