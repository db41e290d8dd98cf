//! The runs that a program can ask for.

use crate::control::Control;
use crate::error::Result;
use crate::job::{Outcome, RunOptions};
use crate::net;
use crate::net::noise::{NoiseResult, NoiseSettings};
use crate::net::train::{TrainResult, TrainSettings};
use crate::particles::converge::ConvergeSettings;
use crate::particles::model::Model;
use crate::particles::results::{ConvergeResult, EnsembleResult, SampleResult};
use crate::particles::run::Experiment;
use crate::particles::sample::SampleSettings;

/// Takes independent particles through x ← x − δ∇U(x) + √δ ξ(x, θ), and records their law over time.
///
/// Like every run, it returns a result whose [status](crate::Status) says whether it is complete, diverged or was
/// cancelled. With an output it continues whatever that file holds of the run, to the same bits.
///
/// # Errors
///
/// [`Input`](crate::Error::Input) for a wrong setting or file, [`Failed`](crate::Error::Failed) if the machine fails,
/// and [`Stopped`](crate::Error::Stopped) if it is cancelled before there is anything to return.
pub fn sample(
    model: &Model,
    settings: &SampleSettings,
    options: &RunOptions,
    control: &Control,
) -> Result<SampleResult> {
    let outcome = run(&settings.prepare(model)?, options, control)?.map(|result| match result {
        EnsembleResult::Sample(result) => *result,
        EnsembleResult::Converge(_) => unreachable!("the analysis is that of a sample"),
    });
    outcome.result(|path| SampleResult::open(path))
}

/// Runs a grid of step sizes and noises, and measures how far each cell is from the limit, with fitted rates.
/// It returns and fails as [`sample`] does.
pub fn converge(
    model: &Model,
    settings: &ConvergeSettings,
    options: &RunOptions,
    control: &Control,
) -> Result<ConvergeResult> {
    let outcome = run(&settings.prepare(model)?, options, control)?.map(|result| match result {
        EnsembleResult::Converge(result) => *result,
        EnsembleResult::Sample(_) => unreachable!("the analysis is that of a grid"),
    });
    outcome.result(|path| ConvergeResult::open(path))
}

/// Trains a network on CIFAR-10 or other images, on one device. It returns and fails as [`sample`] does.
pub fn train(settings: &TrainSettings, options: &RunOptions, control: &Control) -> Result<TrainResult> {
    net::train::train(settings, options, control)?.result(|path| TrainResult::open(path))
}

/// Measures the gradient noise at the weights in a file of [`train`]. It returns and fails as [`sample`] does.
pub fn noise(settings: &NoiseSettings, options: &RunOptions, control: &Control) -> Result<NoiseResult> {
    net::noise::noise(settings, options, control)?.result(|path| NoiseResult::open(path))
}

fn run(experiment: &Experiment, options: &RunOptions, control: &Control) -> Result<Outcome<EnsembleResult>> {
    experiment.run(options, &options.device.open_all(control)?, control)
}
