//! From the settings of `train` to a run, new or continued.

use super::design::TrainDesign;
use super::result::TrainResult;
use super::settings::TrainSettings;
use super::training::Training;
use crate::control::Control;
use crate::device::Device;
use crate::error::{Result, require};
use crate::job::{Destination, Job, Outcome, RunOptions};
use crate::net::backend::{NetPrecision, Problem};
use crate::net::data::{DataOrigin, Dataset};
use crate::net::weights::Trained;
use crate::random::derived_seed;
use crate::settings::Item;
use std::sync::Arc;

/// Every checkpoint holds all the recorded draws.
const MOST_RECORDED_DRAWS: u64 = 20_000_000;

/// Trains a network, or continues the run that its output holds.
pub fn train(settings: &TrainSettings, options: &RunOptions, control: &Control) -> Result<Outcome<TrainResult>> {
    // A mistake is refused before any download.
    TrainDesign::new(settings)?;
    let device = options.device.open(control)?;
    train_on(settings, options, &device, &settings.source().load(control)?, control)
}

/// [`train`] on an open device, with its images loaded. Several threads may share both.
pub fn train_on(
    settings: &TrainSettings,
    options: &RunOptions,
    device: &Device,
    data: &Arc<Dataset>,
    control: &Control,
) -> Result<Outcome<TrainResult>> {
    let (design, init) = TrainDesign::new(settings)?;
    let classes = data.kind.classes();
    if let Some(Trained { file, net, .. }) = &init {
        let shown = file.path().display();
        require!(net.classes() == classes, "{shown} has {} classes, and these images have {classes}", net.classes());
    }
    let design = design.for_classes(classes);
    design.net.check_size()?;
    let plan = design.plan(data.train.count());
    let mut spec = design.spec_on(data.train.count());
    let steps = spec.steps;
    let seed = init.as_ref().map_or(settings.seed, |init| derived_seed(settings.seed, &init.digest));
    let sampler = design.sampler(seed, data.train.count())?;
    let optimizer = design.optimizer(data.train.count())?;
    settings.sharpness_request(&design.net, data.train.count())?;
    let on_gpu = matches!(device, Device::Cuda(_));
    require!(
        !settings.record_batches || steps.saturating_mul(plan.slots() as u64) <= MOST_RECORDED_DRAWS,
        "--record-batches stores at most {MOST_RECORDED_DRAWS} draws, and this run has {steps} steps of {}",
        plan.slots()
    );
    require!(!settings.profile || on_gpu, "--profile is for CUDA, and this run is on the CPU");

    spec.add_fact("data_hash", data.hash.clone());
    // Named before the default precision is known, so that another device finds the same file.
    let output = options.output.path_for(&spec);
    require!(
        settings.snapshot_every.is_none() || output.is_some(),
        "snapshots lie beside an output, and there is none"
    );
    let options = RunOptions { output: output.map_or(options.output.clone(), Destination::File), ..options.clone() };
    if settings.precision.is_none() {
        spec.choose("precision", NetPrecision::by_default(on_gpu).stored());
    }

    let (job, earlier) = Job::begin(spec, &options, std::slice::from_ref(device), control, "images")?;
    job.run(earlier, |job, checkpoint| {
        if settings.source().origin == DataOrigin::Synthetic {
            job.note("the images are synthetic, not CIFAR-10");
        }
        let precision = job.spec().identity["precision"].as_str().and_then(|name| name.parse().ok());
        let problem = Problem {
            net: design.net.clone(),
            data: design.resolved.labelled(data),
            precision: precision.unwrap_or(NetPrecision::by_default(on_gpu)),
            sampler,
            optimizer,
        };
        let start = || init.map_or_else(|| design.net.initial_weights(seed), |init| init.weights);
        Training::restore(&design, problem, device, job, checkpoint, start)
    })
}
