//! What `sample` and `converge` share: from settings to a list of ensembles, and from there to a result.
//!
//! `setup` checks the shared settings, and makes an `experiment` of a command's ensembles. `stepping` runs those, and
//! `partial` is what it has at any time, which a `manifest` describes so that it can be continued or merged.

mod experiment;
mod fixes;
mod init;
mod manifest;
mod merge;
mod partial;
mod settings;
mod setup;
mod stepping;

pub use experiment::Experiment;
pub use manifest::Analysis;
pub use merge::merge;
pub use settings::EnsembleSettings;
pub use setup::{Design, Member, Setup, point};
