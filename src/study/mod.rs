//! Many runs: study files, sweeps over them, shards, and Slurm.

mod allocation;
mod changes;
mod file;
mod flags;
mod folder;
mod grid;
mod merge;
mod plan;
mod reuse;
mod run;
pub mod slurm;
mod sweep;
mod workers;

pub use changes::Changes;
pub use folder::{Entry, LeftOut, State, entries, entries_for};
pub use merge::{is_sweep_piece, merge_sweeps};
pub use run::{ASSUMED_IMAGES, Run};
pub use sweep::{Sweep, SweepOptions};
pub use workers::Tally;
