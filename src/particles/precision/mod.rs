//! Finds out whether f32 would do for a run, by taking a few particles through one step in both precisions on the CPU.
//!
//! `pilot` does so before the run, and `watch` at its records, where the real particles are.

mod pilot;
mod replay;
mod watch;

pub use pilot::f32_failure;
pub use replay::LARGEST_COUNT;
pub use watch::{Watch, WatchedPrograms};
