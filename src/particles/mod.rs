//! Ensembles of independent particles: the `sample` and `converge` commands.
//!
//! Every study is a [`Program`](crate::formula::Program), built by `chain` and its extensions. `ensemble` takes one
//! through a backend in waves of particles and slices of time, `tally` is what is kept of it, and `study` runs a list
//! of them as one job with checkpoints.
//!
//! ```no_run
//! use clap::Parser;
//! use langevin::{device::DeviceChoice, particles::SampleOptions};
//!
//! #[derive(Parser)]
//! struct Arguments {
//!     #[command(flatten)]
//!     sample: SampleOptions,
//! }
//!
//! let arguments = Arguments::parse_from(["", "double-well", "--particles", "1e6", "-o", "well.h5"]);
//! let outcome = arguments.sample.prepare()?.run(&DeviceChoice::Auto.open_all(&langevin::Control::default())?)?;
//! println!("{} is {}", outcome.path.display(), outcome.status);
//! # Ok::<(), langevin::Error>(())
//! ```

mod archive;
mod backend;
mod bias;
mod chain;
mod checks;
mod clock;
mod converge;
mod coupling;
mod cpu;
mod cuda;
mod distance;
mod dynamics;
mod ensemble;
mod exact;
mod init;
mod memory;
mod merge;
mod model;
mod options;
mod outline;
mod pace;
mod precision;
mod proof;
mod real;
mod relaxation;
mod rewrite;
mod runner;
mod sample;
mod study;
mod table;
mod tally;
mod uncertainty;

pub(crate) use checks::draws;
pub use checks::{LawCheck, check_law, evaluate};
pub use converge::ConvergeOptions;
pub use merge::merge;
pub use model::{Evaluator, Model, ModelOptions};
pub use options::EnsembleOptions;
pub use proof::{prove, prove_formulas};
pub use real::Precision;
pub use sample::SampleOptions;
pub use study::Study;
pub use table::Table;
