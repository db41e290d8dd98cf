//! The settings of `train`, and what follows from them before any data is read.

use crate::error::{Result, require};
use crate::job::JobOptions;
use crate::method::{Method, MethodName, MethodOptions};
use crate::net::architecture::Architecture;
use crate::net::backend::NetPrecision;
use crate::net::data::{DataOrigin, DataSource};
use crate::net::name_of;
use crate::net::weights::Trained;
use crate::number;
use crate::store::RunSpec;
use clap::{Args, ValueEnum};
use std::path::PathBuf;

pub(in crate::net) const DEFAULT_BATCH: u64 = 128;
const DEFAULT_STEP: f64 = 0.01;
const DEFAULT_EPOCHS: u64 = 10;
const MOST_STEPS: u64 = 1 << 53;
/// Below this step size, rounding the f32 weights takes a large share of each update.
pub const SMALLEST_SAFE_STEP: f64 = 1e-4;
/// Below this one, it takes nearly all.
const SMALLEST_STEP: f64 = 1e-7;

/// What is done to each drawn image.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Augment {
    /// Pad with 4 black pixels, crop at random, and flip half the time
    #[default]
    CropFlip,
    /// Nothing
    None,
}

/// The flags of `train`.
#[derive(Debug, Clone, Args)]
pub struct TrainOptions {
    /// cnn, vgg19, or layers such as "32 64 P fc256 fc10": a number is a 3x3 convolution, P a 2x2 pool and fcN a dense
    /// layer [default: cnn, or the net of --init]
    #[arg(long)]
    pub net: Option<Architecture>,
    /// CIFAR-10 as an archive or a folder, or `synthetic` for made-up images [default: download it to the cache]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Train on the first N images only
    #[arg(long, value_name = "N", value_parser = number::positive_count)]
    pub subset: Option<u64>,
    /// Test on the first N images only
    #[arg(long, value_name = "N", value_parser = number::positive_count)]
    pub test_subset: Option<u64>,
    /// What is done to each drawn image
    #[arg(long, value_enum, default_value_t)]
    pub augment: Augment,
    /// How each step's examples and their weights are drawn
    #[arg(long, value_enum, default_value_t = MethodName::Sgd)]
    pub method: MethodName,
    /// The step that is taken, s
    #[arg(long, default_value_t = DEFAULT_STEP, value_parser = number::positive)]
    pub step_size: f64,
    /// Adds λw to the gradient of every weight and bias
    #[arg(long, value_name = "LAMBDA", default_value_t = 0.0, value_parser = number::non_negative)]
    pub weight_decay: f64,
    /// Epochs of ⌊images/batch⌋ steps [default: 10]
    #[arg(long, value_parser = number::count)]
    pub epochs: Option<u64>,
    /// Steps, in place of --epochs
    #[arg(long, value_parser = number::count, conflicts_with = "epochs")]
    pub steps: Option<u64>,
    /// Start from the weights of an earlier result
    #[arg(long, value_name = "RUN.h5")]
    pub init: Option<PathBuf>,
    /// How operands are rounded [default: bf16 on CUDA, f32 on the CPU, or as the run began]
    #[arg(long, value_enum)]
    pub precision: Option<NetPrecision>,
    #[command(flatten)]
    pub noise: MethodOptions,
    /// Evaluate at this stride [default: every epoch at first, then less and less often]
    #[arg(long, value_name = "EPOCHS", value_parser = number::positive_count, help_heading = "Recording")]
    pub evaluate_every: Option<u64>,
    /// Measure tr H at this stride, and at the start and the end
    #[arg(long, value_name = "EPOCHS", value_parser = number::positive_count, help_heading = "Recording")]
    pub trace_every: Option<u64>,
    /// Keep the run as it stands at this stride, in a folder beside the output
    #[arg(long, value_name = "EPOCHS", value_parser = number::positive_count, help_heading = "Recording")]
    pub snapshot_every: Option<u64>,
    /// Store every step's indices, coefficients, crops and flips
    #[arg(long, help_heading = "Recording")]
    pub record_batches: bool,
    /// Bracket a few steady steps with the CUDA profiler API, for nsys and ncu
    #[arg(long, help_heading = "Recording")]
    pub profile: bool,
    #[command(flatten)]
    pub job: JobOptions,
}

impl Default for TrainOptions {
    fn default() -> Self {
        Self {
            net: None,
            data: None,
            subset: None,
            test_subset: None,
            augment: Augment::default(),
            method: MethodName::Sgd,
            step_size: DEFAULT_STEP,
            weight_decay: 0.0,
            epochs: None,
            steps: None,
            init: None,
            precision: None,
            noise: MethodOptions::default(),
            evaluate_every: None,
            trace_every: None,
            snapshot_every: None,
            record_batches: false,
            profile: false,
            job: JobOptions::default(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Length {
    Epochs(u64),
    Steps(u64),
}

/// A run, as far as its flags alone decide it.
#[derive(Debug, Clone)]
pub struct Outline {
    pub net: Architecture,
    pub method: Method,
    pub step_size: f64,
    /// The resolved flags, without paths, device, length, or a precision that was not asked for. In place of `init`
    /// stands `init_hash`.
    pub settings: toml::Table,
    pub(super) length: Length,
}

impl Outline {
    pub fn steps(&self, train_images: usize) -> u64 {
        match self.length {
            Length::Steps(steps) => steps,
            Length::Epochs(epochs) => epochs
                .saturating_mul(self.method.plan(self.step_size, train_images as u32).steps_per_epoch())
                .min(MOST_STEPS),
        }
    }

    /// The floating-point operations of the run's steps.
    pub fn flops(&self, train_images: usize) -> f64 {
        let slots = self.method.plan(self.step_size, train_images as u32).slots();
        self.steps(train_images) as f64 * slots as f64 * self.net.flops_per_image()
    }
}

impl TrainOptions {
    /// The images that these options ask for.
    pub fn source(&self) -> DataSource {
        DataSource { origin: DataOrigin::of(self.data.as_deref()), subset: self.subset, test_subset: self.test_subset }
    }

    /// Checks everything that needs no data, device or output.
    pub fn outline(&self) -> Result<Outline> {
        self.resolve().map(|(outline, _)| outline)
    }

    /// The outline, and the result that `--init` names.
    pub(super) fn resolve(&self) -> Result<(Outline, Option<Trained>)> {
        let step_size = self.step_size;
        require!(
            step_size >= SMALLEST_STEP,
            "--step-size {step_size:e} is so small that f32 weights would round the updates away; the least is {SMALLEST_STEP:e}"
        );
        require!(
            (0.0..1.0).contains(&(step_size * self.weight_decay)),
            "--weight-decay times --step-size must be below 1, or a step would wipe the weights out"
        );
        let method = self.noise.resolve(self.method, step_size, DEFAULT_BATCH)?;
        let init = self.init.as_deref().map(Trained::open).transpose()?;
        let net = match (&self.net, &init) {
            (Some(net), _) | (None, Some(Trained { net, .. })) => net.clone(),
            (None, None) => "cnn".parse()?,
        };

        let mut spec = RunSpec::new("train", self.job.seed, 0);
        spec.set("net", net.to_string());
        method.settings().into_iter().for_each(|(key, value)| spec.set(key, value));
        spec.set("step_size", step_size);
        spec.set("augment", name_of(self.augment));
        spec.set("weight_decay", self.weight_decay);
        if self.source().origin == DataOrigin::Synthetic {
            spec.set("data", DataOrigin::Synthetic.kind());
        }
        let counts = [
            ("subset", self.subset),
            ("test_subset", self.test_subset),
            ("evaluate_every", self.evaluate_every),
            ("trace_every", self.trace_every),
            ("snapshot_every", self.snapshot_every),
        ];
        for (key, count) in counts.into_iter().filter_map(|(key, count)| Some((key, count?))) {
            require!(count > 0, "{key} must be at least 1");
            spec.set_count(key, count);
        }
        if self.record_batches {
            spec.set("record_batches", true);
        }
        if let Some(precision) = self.precision {
            spec.set("precision", name_of(precision));
        }
        if let Some(init) = &init {
            require!(init.net == net, "{} holds the net `{}`, not `{net}`", init.file.path().display(), init.net);
            self.job.protect(init.file.path())?;
            spec.identify("init_hash", hex::encode(init.digest));
        }
        let length = self.steps.map_or(Length::Epochs(self.epochs.unwrap_or(DEFAULT_EPOCHS)), Length::Steps);
        Ok((Outline { net, method, step_size, settings: spec.identity, length }, init))
    }
}
