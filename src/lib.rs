//! A CUDA-native research engine for stochastic gradient and Langevin processes.
//!
//! A run takes plain settings and gives typed arrays back. Each setting is also a flag of the `langevin` command, which
//! the manual describes. [`RunOptions`] say where to compute and whether to write a file, and a [`Control`] follows and
//! cancels the run from any thread.
//!
//! # Sampling
//!
//! [`sample`] steps an ensemble of a [`Model`], and [`converge`] measures its error against the step size.
//!
//! ```
//! use langevin::{Control, EnsembleSettings, Model, RunOptions, SampleSettings};
//!
//! let model = Model::parse("potential = 'x^2 / 2'\ndiffusion = '1'")?;
//! let settings = SampleSettings {
//!     ensemble: EnsembleSettings { particles: Some(20_000), ..Default::default() },
//!     step_size: Some(0.1),
//!     steps: Some(100),
//!     ..Default::default()
//! };
//! let result = langevin::sample(&model, &settings, &RunOptions::default(), &Control::default())?;
//!
//! // The chain's stationary variance is 1/(2 − δ).
//! assert!((result.variance[[result.last_record(), 0]] - 1.0 / 1.9).abs() < 0.02);
//! assert_eq!(result.position.unwrap().into_f64().dim(), (20_000, 1));
//! # Ok::<(), langevin::Error>(())
//! ```
//!
//! # Training
//!
//! [`train`] trains a network, and [`noise`] measures the gradient noise at its weights.
//!
//! ```
//! use langevin::{Control, DeviceChoice, RunEvent, RunOptions, TrainSettings};
//!
//! let settings = TrainSettings {
//!     net: Some("16 P 32 P".parse()?),
//!     data: Some("synthetic".into()),
//!     step_size: 0.05,
//!     epochs: Some(5),
//!     ..Default::default()
//! };
//! let control = Control::observed_by(|event| {
//!     if let RunEvent::Progress(progress) = event {
//!         println!("{:.0}%, {}", 100.0 * progress.fraction, progress.detail);
//!     }
//! });
//! let options = RunOptions { device: DeviceChoice::Cpu, ..Default::default() };
//! let result = langevin::train(&settings, &options, &control)?;
//!
//! assert!(result.scores.test_accuracy[4] > 0.3);
//! assert_eq!(result.weights[0].0, "conv1.weight");
//! # Ok::<(), langevin::Error>(())
//! ```

mod api;
mod bounds;
mod cli;
mod control;
mod coverage;
mod device;
mod dynamics;
mod error;
mod formula;
mod gpu;
mod job;
mod memory;
mod method;
mod net;
mod number;
mod particles;
mod plot;
mod proof;
mod random;
mod regression;
mod report;
mod settings;
mod store;
mod study;
mod theory;
mod version;

pub use api::{converge, noise, sample, train};
pub use control::{Control, Progress, RunEvent};
pub use device::DeviceChoice;
pub use dynamics::{Optimizer, OptimizerSettings, ScheduleSettings, SchemeName};
pub use error::{Error, Result};
pub use gpu::widen_hardware_queues;
pub use job::{Destination, RunInfo, RunOptions, Shard};
pub use method::{MethodName, MethodSettings};
pub use ndarray;
pub use net::architecture::Architecture;
pub use net::backend::NetPrecision;
pub use net::info::NetworkInfo;
pub use net::noise::{Curvature, Measured, MethodNoise, NoiseResult, NoiseSettings};
pub use net::train::{Augment, Batches, Sampling, Scores, Sharpness, Traces, TrainResult, TrainSettings};
pub use particles::converge::{ConvergeSettings, Coupling, MethodChoice, Reference};
pub use particles::engine::histograms::Histograms;
pub use particles::engine::real::{Precision, Reals};
pub use particles::model::{Model, ModelSettings};
pub use particles::results::{
    Averages, ConvergeResult, Distances, EnsembleInfo, Escape, FinalMoments, MeanLoss, Measure, Pooled,
    PooledStatistics, Quantiles, Rates, Reflection, SampleResult, SharedPath, Tails, Variables, Wasserstein,
};
pub use particles::run::EnsembleSettings;
pub use particles::sample::{Average, RecordSettings, SampleSettings};
pub use particles::{ExactLaw, Laws};
pub use random::Law;
pub use settings::Amount;
pub use store::Status;
pub use version::BUILD;

/// The insides, for this package's own program, tests and benchmarks. They may change in any release.
#[cfg(not(doc))]
pub mod internal {
    macro_rules! expose {
        ($($module:ident),*) => {$(
            pub mod $module {
                pub use crate::$module::*;
            }
        )*};
    }

    expose!(cli, device, dynamics, formula, gpu, job, method, net, particles, plot, random, regression, report);
    expose!(settings, store, study);
}
