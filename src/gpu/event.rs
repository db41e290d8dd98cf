//! Points in a stream that the host can wait for and time.

use super::Stream;
use crate::error::{Context, Result};
use cudarc::driver::CudaEvent;
use cudarc::driver::sys::{self, CUevent_flags};
use std::time::Duration;

/// The moment at which a stream has done all that was put in it before.
pub struct Event(CudaEvent);

impl Stream {
    pub fn record_event(&self) -> Result<Event> {
        Ok(Event(self.inner.record_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?))
    }
}

impl Event {
    /// Blocks until this event has passed, and gives the card's time since an `earlier` one of the same stream.
    pub fn wait_since(&self, earlier: &Self) -> Result<Duration> {
        self.0.synchronize()?;
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        let mut milliseconds = 0f32;
        // SAFETY: that is the function's type, and both events are alive. cudarc binds only its `_v2`, which the
        // first drivers of CUDA 12 lack.
        unsafe {
            let elapsed = sys::culib().get::<Elapsed>(c"cuEventElapsedTime").or_failed("the CUDA driver")?;
            elapsed(&mut milliseconds, earlier.0.cu_event(), self.0.cu_event()).result()?;
        }
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }
}
