//! What follows from the settings of `train` before any data is read.

use super::settings::{DEFAULT_BATCH, TrainSettings};
use crate::error::{Result, require};
use crate::job::{RunSpec, absolute};
use crate::method::{Method, MethodSettings, Plan};
use crate::net::architecture::Architecture;
use crate::net::data::DataOrigin;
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
    pub net: Architecture,
    pub method: Method,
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
        let method = settings.minibatch.resolve(settings.method, step_size, DEFAULT_BATCH)?;
        let init = settings.init.as_deref().map(Trained::open).transpose()?;
        let net = match (&settings.net, &init) {
            (Some(net), _) | (None, Some(Trained { net, .. })) => net.clone(),
            (None, None) => "cnn".parse()?,
        };
        let origin = settings.source().origin;
        let resolved = TrainSettings {
            net: Some(net.clone()),
            data: origin.setting()?,
            epochs: settings.steps.is_none().then(|| settings.epochs.unwrap_or(DEFAULT_EPOCHS)),
            init: settings.init.as_deref().map(absolute).transpose()?,
            minibatch: MethodSettings::of(method),
            ..settings.clone()
        };

        let mut spec = RunSpec::new("train", settings.seed, 0);
        spec.add(&resolved);
        if origin == DataOrigin::Synthetic {
            spec.add_fact("data", origin.kind().to_string());
        }
        if let Some(init) = &init {
            require!(init.net == net, "{} holds the net `{}`, not `{net}`", init.file.path().display(), init.net);
            spec.add_fact("init_hash", hex::encode(init.digest));
        }
        Ok((Self { resolved, net, method, spec }, init))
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
