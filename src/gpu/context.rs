//! One GPU, and what the runs on it share.

use super::{Card, IMAGES, Module};
use crate::error::{Error, Result};
use cudarc::driver::CudaContext;
use cudarc::driver::sys::{self, CUctx_flags};
use cudarc::nvrtc::Ptx;
use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

/// An open GPU. Several threads may drive it, each through its own [`Stream`](super::Stream).
pub struct Gpu {
    pub(super) context: Arc<CudaContext>,
    card: Card,
    shared: Mutex<HashMap<String, Arc<dyn Any + Send + Sync>>>,
    capture: Mutex<()>,
    /// Shared by runs at work, and held alone by one that is timing variants.
    pub(super) turns: RwLock<()>,
}

impl Gpu {
    /// Makes the context. Runs use [`open`](Self::open), which does so once for each card.
    pub(super) fn new(card: Card) -> Result<Arc<Self>> {
        let context = CudaContext::new(card.ordinal)?;
        // SAFETY: streams order their own work; cudarc's tracking would break graph capture.
        unsafe { context.disable_event_tracking() };
        // Packed runs each wait on a thread of their own, and a batch job may have few cores to spin on.
        let blocking = CUctx_flags::CU_CTX_SCHED_BLOCKING_SYNC as u32;
        // SAFETY: the device is open. cudarc's own call for this is one that CUDA 12.0 drivers lack.
        unsafe { sys::cuDevicePrimaryCtxSetFlags_v2(context.cu_device(), blocking) }.result()?;
        Ok(Arc::new(Self {
            context,
            card,
            shared: Mutex::default(),
            capture: Mutex::default(),
            turns: RwLock::default(),
        }))
    }

    /// Free and total bytes of memory.
    pub fn memory(&self) -> Result<(usize, usize)> {
        self.context.bind_to_thread()?;
        Ok(self.context.mem_get_info()?)
    }

    /// False once a kernel has faulted: every later call fails until the process ends.
    pub fn is_healthy(&self) -> bool {
        self.context.new_stream().and_then(|stream| stream.synchronize()).is_ok()
    }

    /// The code built from `kernels/NAME.cu`.
    pub fn module(&self, name: &str) -> Result<Arc<Module>> {
        self.shared(name, || match IMAGES.iter().find(|(built, _)| *built == name) {
            Some((_, image)) => self.load(image.to_vec()),
            None => Err(Error::Failed(format!("this build has no kernels named {name}"))),
        })
    }

    /// The code of generated source, which may include the headers under `kernels/`.
    pub fn compile(&self, source: &str) -> Result<Arc<Module>> {
        self.shared(source, || self.load(super::nvrtc::compile(source, self.capability)?))
    }

    /// A value that is made once for each `key` and lives as long as the process. `make` must not call this.
    pub fn shared<T: Any + Send + Sync>(&self, key: &str, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = shared.get(key).and_then(|found| found.clone().downcast().ok()) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        shared.insert(key.into(), made.clone());
        Ok(made)
    }

    /// Held while a graph is captured, and around calls that wait for the whole device and would ruin that capture.
    pub(super) fn exclude_capture(&self) -> MutexGuard<'_, ()> {
        self.capture.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn load(&self, image: Vec<u8>) -> Result<Module> {
        let _guard = self.exclude_capture();
        Ok(Module(self.context.load_module(Ptx::from_binary(image))?))
    }
}

impl Deref for Gpu {
    type Target = Card;

    fn deref(&self) -> &Card {
        &self.card
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.card.fmt(out)
    }
}
