//! What follows from the settings of `train` before any data is read.

use super::settings::{Augment, DEFAULT_BATCH, Sampling, TrainSettings};
use crate::dynamics::steps_in;
use crate::error::{Result, require};
use crate::job::{RunSpec, absolute};
use crate::method::{Method, MethodSettings, Plan};
use crate::net::architecture::Architecture;
use crate::net::data::{DataKind, DataOrigin};
use crate::net::draws::Sampler;
use crate::net::optimizer::NetOptimizer;
use crate::net::weights::Trained;
use crate::settings::Settings;

const DEFAULT_EPOCHS: u64 = 10;
const MOST_STEPS: u64 = 1 << 53;
/// Below this step size, rounding the f32 weights takes a large share of each update.
pub const SMALLEST_SAFE_STEP: f64 = 1e-4;
/// Below this one, it takes nearly all.
const SMALLEST_STEP: f64 = 1e-7;

/// A run, as far as its settings alone decide it.
#[derive(Debug, Clone)]
pub struct TrainDesign {
    pub resolved: TrainSettings,
    /// Its last layer is that of `--init`, or else for ten classes.
    pub net: Architecture,
    /// For `--batch all` it is `gaussian` without noise, which has the same draws.
    pub method: Method,
    /// Whether the schedule reads `steps`, so that a run of another length is another run.
    pub depends_on_length: bool,
    /// Without its steps, the hash of its images, or a precision that was not asked for.
    pub spec: RunSpec,
}

impl TrainDesign {
    /// Checks everything that needs no data, device or output. Also gives the result that `--init` names.
    pub fn new(settings: &TrainSettings) -> Result<(Self, Option<Trained>)> {
        settings.validate()?;
        let step_size = settings.step_size;
        require!(
            step_size >= SMALLEST_STEP,
            "--step-size {step_size:e} is so small that f32 weights would round the updates away; the least is {SMALLEST_STEP:e}"
        );
        require!(
            step_size * settings.weight_decay < 1.0,
            "--weight-decay times --step-size must be below 1, or a step would wipe the weights out"
        );
        require!(
            settings.label_noise.is_none_or(|chance| chance <= 1.0),
            "--label-noise is a probability, from 0 to 1"
        );
        let drawing = settings.minibatch.resolve_unless_full(settings.method, step_size, DEFAULT_BATCH)?;
        let method = drawing.unwrap_or(Method::Gaussian { covariance: 0.0 });
        let sampling = settings.sampling.filter(|&sampling| sampling != Sampling::Replacement);
        require!(
            sampling.is_none() || !matches!(method, Method::Gaussian { .. }),
            "--sampling shuffle has nothing to choose where each step takes every image"
        );
        // An epoch's steps are not known yet, and matter only to the factors' values.
        let (schedule, factor) = settings.schedule.resolve(settings.steps.unwrap_or(1))?;
        require!(
            factor.is_none() || settings.time.is_none(),
            "with a schedule the time is the sum of the steps, so give --epochs or --steps, not --time"
        );
        let steps = settings.time.map(|time| steps_in(time, step_size)).transpose()?.or(settings.steps);
        let init = settings.init.as_deref().map(Trained::open).transpose()?;
        let net = match (&settings.net, &init) {
            (Some(net), Some(init)) => net.for_classes(init.net.classes()),
            (Some(net), None) | (None, Some(Trained { net, .. })) => net.clone(),
            (None, None) => "cnn".parse()?,
        };
        let origin = settings.source().origin;
        let resolved = TrainSettings {
            net: Some(net.clone()),
            data: origin.setting()?,
            label_noise: settings.label_noise.filter(|&chance| chance > 0.0),
            sampling,
            epochs: steps.is_none().then(|| settings.epochs.unwrap_or(DEFAULT_EPOCHS)),
            steps,
            time: None,
            init: settings.init.as_deref().map(absolute).transpose()?,
            minibatch: drawing.map_or_else(|| settings.minibatch.clone(), MethodSettings::of),
            optimizer: settings.optimizer.resolve()?,
            schedule,
            ..settings.clone()
        };

        let mut spec = RunSpec::new("train", settings.seed, 0);
        spec.add(&resolved);
        if origin == DataOrigin::Synthetic {
            spec.add_fact("data", DataKind::Synthetic.name().to_string());
        }
        if let Some(init) = &init {
            require!(init.net == net, "{} holds the net `{}`, not `{net}`", init.file.path().display(), init.net);
            spec.add_fact("init_hash", hex::encode(init.digest));
        }
        let depends_on_length = factor.is_some_and(|factor| factor.depends_on_length());
        Ok((Self { resolved, net, method, depends_on_length, spec }, init))
    }

    /// The same run, with a net for so many classes.
    pub fn for_classes(&self, classes: usize) -> Self {
        let mut design = Self { net: self.net.for_classes(classes), ..self.clone() };
        design.resolved.net = Some(design.net.clone());
        design.spec.add(&design.resolved);
        design
    }

    /// Its whole spec, but for the hash of the images and a precision that was not asked for.
    pub fn spec_on(&self, train_images: usize) -> RunSpec {
        let mut spec = RunSpec { steps: self.steps(train_images), ..self.spec.clone() };
        if self.depends_on_length {
            spec.add_fact("steps", spec.steps);
        }
        spec
    }

    pub fn sampler(&self, seed: u64, train_images: usize) -> Result<Sampler> {
        let plan = self.plan(train_images);
        let shuffle = self.resolved.sampling.is_some();
        let batch = plan.groups()[0].count;
        require!(
            !shuffle || batch <= plan.rows,
            "--sampling shuffle takes no image twice in a batch, and --batch {batch} is more than the {train_images} images"
        );
        Ok(Sampler { seed, plan, augment: self.resolved.augment == Augment::CropFlip, shuffle })
    }

    /// Checks the schedule at every step.
    pub fn optimizer(&self, train_images: usize) -> Result<NetOptimizer> {
        let TrainSettings { step_size, weight_decay, .. } = self.resolved;
        let mut optimizer =
            NetOptimizer { settings: self.resolved.optimizer.clone(), step_size, weight_decay, schedule: None };
        let steps = self.steps(train_images);
        let Some(factor) = self.resolved.schedule.resolve(steps)?.1 else { return Ok(optimizer) };
        factor.sums_before([steps])?;
        optimizer.schedule = Some((factor.on_host()?, self.method));
        let follows_root = self.covariance() > 0.0 && self.method.follows_root(1).contains(&true);
        for step in 0..steps {
            let factor = optimizer.factor(step);
            require!(
                factor * step_size * weight_decay < 1.0,
                "--weight-decay times the step size must be below 1, and --schedule is {factor} at step {step}"
            );
            require!(
                factor > 0.0 || !follows_root || optimizer.buffers().is_empty(),
                "--schedule is 0 at step {step}, where the gradient estimate of --method {} has infinite noise, which \
                 the optimizer would keep; --warmup starts above 0",
                self.method.name()
            );
        }
        Ok(optimizer)
    }

    /// The κ of the limit SDE, if momentum makes it another than the method's.
    pub fn limit_covariance(&self) -> Option<f64> {
        Some(self.resolved.optimizer.scheme()?.speed()? * self.covariance())
    }

    pub fn plan(&self, train_images: usize) -> Plan {
        self.method.plan(self.resolved.step_size, train_images as u32)
    }

    pub fn covariance(&self) -> f64 {
        self.method.covariance(self.resolved.step_size)
    }

    pub fn steps(&self, train_images: usize) -> u64 {
        let in_epochs = |epochs: u64| epochs.saturating_mul(self.plan(train_images).steps_per_epoch()).min(MOST_STEPS);
        self.resolved.epochs.map(in_epochs).or(self.resolved.steps).expect("a resolved run has a length")
    }

    /// The floating-point operations of the run's steps.
    pub fn flops(&self, train_images: usize) -> f64 {
        self.steps(train_images) as f64 * self.plan(train_images).slots() as f64 * self.net.flops_per_image()
    }
}
