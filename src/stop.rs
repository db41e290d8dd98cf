//! The request to stop, as batch systems and terminals send it.

use crate::error::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Turns SIGTERM, SIGINT, SIGUSR1 and SIGUSR2 into a request to checkpoint and stop.
pub fn on_signals() -> Result<()> {
    for signal in [SIGTERM, SIGINT, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, REQUESTED.clone()).or_failed("cannot handle signals")?;
    }
    Ok(())
}

/// Whether every run of this process should save its state and return.
pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

/// Leaves work that has nothing to save, once a stop is requested.
pub fn check() -> Result<()> {
    if requested() { Err(crate::Error::Stopped) } else { Ok(()) }
}
