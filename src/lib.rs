//! A CUDA-native research engine for stochastic gradient and Langevin processes.
//!
//! The engine has two halves, and each has an example: [`particles`] steps ensembles of a model written as formulas,
//! and [`net`] trains networks on CIFAR-10. Both run on a [`device`], and leave files that [`store::Reader`] opens and
//! [`report`] summarises and draws. Their options are the command line's own flags.

pub mod bounds;
pub mod cli;
mod control;
pub mod device;
mod error;
pub mod formula;
pub mod gpu;
pub mod job;
pub mod method;
pub mod net;
pub mod number;
pub mod particles;
pub mod plot;
mod proof;
pub mod random;
pub mod regression;
pub mod report;
pub mod stop;
pub mod store;
pub mod study;
pub mod theory;

pub use control::{Control, Progress, RunEvent};
pub use error::{Error, Result};

/// The version, and a digest of the kernels and their compiler.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("LANGEVIN_KERNELS"));
