//! Many runs: study files, sweeps over them, shards, and Slurm.

mod allocation;
mod changes;
mod file;
mod folder;
mod grid;
mod listing;
mod merge;
mod plan;
mod reuse;
mod run;
mod settings;
pub mod slurm;
mod sweep;
mod workers;

pub use folder::{Entry, LeftOut, RunState, entries, entries_for, holds_the_papers_studies};
pub use merge::{is_sweep_piece, merge_sweeps};
pub use run::ASSUMED_IMAGES;
pub use settings::{RunSettings, WithModel};
pub use sweep::{Sweep, SweepSettings};
