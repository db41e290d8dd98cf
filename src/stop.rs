//! The request to stop, as batch systems and terminals send it.

use crate::control::{Control, RunEvent};
use crate::error::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use std::sync::LazyLock;

/// The handle that signals cancel.
pub static CONTROL: LazyLock<Control> = LazyLock::new(|| {
    Control::observed_by(|event| {
        if let RunEvent::Note(line) = event {
            crate::job::note(line);
        }
    })
});

/// Turns SIGTERM, SIGINT, SIGUSR1 and SIGUSR2 into a request to checkpoint and stop.
pub fn on_signals() -> Result<()> {
    for signal in [SIGTERM, SIGINT, SIGUSR1, SIGUSR2] {
        signal_hook::flag::register(signal, CONTROL.flag()).or_failed("cannot handle signals")?;
    }
    Ok(())
}

/// Whether every run of this process should save its state and return.
pub fn requested() -> bool {
    CONTROL.is_cancelled()
}

/// Leaves work that has nothing to save, once a stop is requested.
pub fn check() -> Result<()> {
    if requested() { Err(crate::Error::Stopped) } else { Ok(()) }
}
