//! `sample`: one ensemble, recorded over time.

mod jumps;
mod losses;
mod parts;
mod prepare;
mod programs;
mod records;
mod settings;

pub use records::{Average, RecordSettings};
pub use settings::SampleSettings;
