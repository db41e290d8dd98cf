//! `train`: from settings to a run, new or continued.

mod options;
mod record;
mod run;
mod schedule;

pub(super) use options::DEFAULT_BATCH;
pub use options::{Augment, Outline, SMALLEST_SAFE_STEP, TrainOptions};

use super::backend::{NetPrecision, Problem};
use super::data::{DataOrigin, Dataset};
use super::draws::Sampler;
use super::{name_of, stored_choice, weights};
use crate::device::Device;
use crate::error::{Result, require};
use crate::job::{Earlier, Job, JobOptions, Outcome, note};
use crate::random::derived_seed;
use crate::store::RunSpec;
use options::Length;
use run::Run;
use std::sync::Arc;

/// Every checkpoint holds all the recorded draws.
const MOST_RECORDED_DRAWS: u64 = 20_000_000;

/// Trains a network, or continues the run that its output holds.
pub fn train(options: &TrainOptions) -> Result<Outcome> {
    options.outline()?;
    let device = options.job.device.open(&crate::stop::CONTROL)?;
    train_on(options, &device, &options.source().load(&crate::stop::CONTROL)?)
}

/// [`train`] on an open device, with the data of [`TrainOptions::source`] loaded. Several threads may share both.
pub fn train_on(options: &TrainOptions, device: &Device, data: &Arc<Dataset>) -> Result<Outcome> {
    let (outline, init) = options.resolve()?;
    let plan = outline.method.plan(outline.step_size, data.train.count() as u32);
    let steps = outline.steps(data.train.count());
    require!(
        !options.record_batches || steps.saturating_mul(plan.slots() as u64) <= MOST_RECORDED_DRAWS,
        "--record-batches stores at most {MOST_RECORDED_DRAWS} draws, and this run has {steps} steps of {}",
        plan.slots()
    );
    require!(
        !options.profile || matches!(device, Device::Cuda(_)),
        "--profile is for CUDA, and this run is on the CPU"
    );

    let mut spec = specify(options, &outline, data)?;
    // Named before the default precision is known, so that another device finds the same file.
    let output = options.job.output_for(&spec);
    let default = NetPrecision::by_default(matches!(device, Device::Cuda(_)));
    spec.set("precision", name_of(options.precision.unwrap_or(default)));
    spec.automatic = options.precision.is_none().then_some("precision");

    let job = JobOptions { output: Some(output), ..options.job.clone() };
    let (mut job, earlier) = Job::begin(&job, spec, std::slice::from_ref(device), "images")?;
    let spec = job.spec().clone();
    let precision = stored_choice(&spec.identity, "precision").unwrap_or(default);
    let checkpoint = match earlier {
        Earlier::Finished(outcome) => return Ok(outcome),
        Earlier::Partial(file) => Some(file),
        Earlier::Nothing => None,
    };
    if options.source().origin == DataOrigin::Synthetic {
        note(format_args!("{}: the images are synthetic, not CIFAR-10", job.progress.label()));
    }
    let seed = init.as_ref().map_or(options.job.seed, |init| derived_seed(options.job.seed, &init.digest));
    let start = match (&checkpoint, init) {
        (Some(file), _) => weights::read(file, &outline.net)?,
        (None, Some(init)) => init.weights,
        (None, None) => outline.net.initial_weights(seed),
    };
    let problem = Problem {
        net: outline.net.clone(),
        data: data.clone(),
        precision,
        sampler: Sampler { seed, plan, augment: options.augment == Augment::CropFlip },
        shrink: (outline.step_size * options.weight_decay) as f32,
    };
    let backend = super::open_continuing(
        device,
        problem.clone(),
        checkpoint.as_ref(),
        &mut |change| job.record(change),
        &crate::stop::CONTROL,
    )?;
    Run::new(options, outline, spec, problem, device, backend).resume(start, checkpoint)?.finish(job)
}

fn specify(options: &TrainOptions, outline: &Outline, data: &Dataset) -> Result<RunSpec> {
    let mut spec = RunSpec::new("train", options.job.seed, outline.steps(data.train.count()));
    for (key, value) in &outline.settings {
        match key.as_str() {
            "init_hash" => spec.identify(key, value.clone()),
            _ => spec.set(key, value.clone()),
        }
    }
    spec.identify("data_hash", data.hash.as_str());
    options.source().origin.repeat_in(&mut spec)?;
    if let Some(init) = &options.init {
        spec.repeat_with_path("init", init)?;
    }
    match outline.length {
        Length::Epochs(epochs) => spec.repeat_with("epochs", epochs as i64),
        Length::Steps(steps) => spec.repeat_with("steps", steps as i64),
    }
    Ok(spec)
}
