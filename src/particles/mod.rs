//! Ensembles of independent particles: `sample` and `converge`.
//!
//! Each folder uses only those before it. `model` finds a model and its table. `engine` takes a
//! [`Program`](crate::formula::Program) of it through a device, and accumulates moments and histograms. `precision`
//! finds out whether f32 will do, and `statistics` has the estimators. `results` are what a caller gets, and
//! `analysis` computes them. `run` is all that the two commands share, and `sample` and `converge` are the rest of each.

mod analysis;
pub mod converge;
pub mod engine;
pub mod model;
mod precision;
pub mod results;
pub mod run;
pub mod sample;
mod statistics;

pub use statistics::exact::{ExactLaw, Laws};
pub use statistics::{quantile, tail};
