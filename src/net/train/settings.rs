//! The settings of `train`.

use crate::dynamics::{OptimizerSettings, ScheduleSettings};
use crate::error::Result;
use crate::method::{MethodName, MethodSettings};
use crate::net::architecture::Architecture;
use crate::net::backend::NetPrecision;
use crate::net::data::{DataOrigin, DataSource, Dataset};
use crate::settings::{Settings, choices, settings};
use std::path::PathBuf;
use std::sync::Arc;
use toml::Table;

pub(in crate::net) const DEFAULT_BATCH: u64 = 128;

choices! {
    /// What is done to each drawn image.
    pub enum Augment {
        /// Pad with 4 black pixels, crop at random, and flip half the time
        CropFlip = "crop-flip",
        /// Nothing
        None = "none",
    }
}

choices! {
    /// How the images of the main batch are chosen.
    pub enum Sampling {
        /// Each one independently, as the theory assumes
        Replacement = "replacement",
        /// In a new random order each epoch, as a DataLoader with shuffle and drop_last does
        Shuffle = "shuffle",
    }
}

settings! {
    /// The settings of [`train`](crate::train). Each is a flag of the command, and has the same meaning.
    pub struct TrainSettings {
        /// cnn, vgg19, or layers such as "32 64 P fc256 fc10": a number is a 3x3 convolution, P a 2x2 pool and fcN a dense
        /// layer [default: cnn, or the net of --init]
        pub net: Option<Architecture>,
        /// CIFAR-10 or CIFAR-100 as an archive or a folder, 32x32 images in a NumPy .npz, or `synthetic` for made-up images
        /// [default: download CIFAR-10 to the cache]
        #[setting(value("PATH"), config_only)]
        pub data: Option<PathBuf>,
        /// Train on the first N images only
        #[setting(value("N"), positive)]
        pub subset: Option<u64>,
        /// Test on the first N images only
        #[setting(value("N"), positive)]
        pub test_subset: Option<u64>,
        /// Give each training image, with this probability, a wrong label that it keeps for the whole run
        #[setting(value("P"), non_negative)]
        pub label_noise: Option<f64>,
        /// What is done to each drawn image
        pub augment: Augment = Augment::CropFlip,
        /// How each step's examples and their weights are drawn
        pub method: MethodName = MethodName::Sgd,
        /// How the images of the main batch are chosen [default: replacement]
        pub sampling: Option<Sampling>,
        /// The step that is taken, s
        #[setting(positive)]
        pub step_size: f64 = 0.01,
        /// Adds λw to the gradient of every weight and bias
        #[setting(value("LAMBDA"), non_negative)]
        pub weight_decay: f64,
        /// Epochs of ⌊images/batch⌋ steps [default: 10]
        #[setting(config_only)]
        pub epochs: Option<u64>,
        /// Steps, in place of --epochs
        #[setting(config_only, excludes(&["epochs"]))]
        pub steps: Option<u64>,
        /// The sum of the steps, in place of --epochs or --steps
        #[setting(value("T"), non_negative, config_only, excludes(&["epochs", "steps"]))]
        pub time: Option<f64>,
        /// Start from the weights of an earlier result
        #[setting(value("RUN.h5"), config_only)]
        pub init: Option<PathBuf>,
        /// How operands are rounded [default: bf16 on CUDA, f32 on the CPU, or as the run began]
        pub precision: Option<NetPrecision>,
        /// The method's parameters.
        #[setting(heading("Minibatch noise"))]
        pub minibatch: MethodSettings,
        /// What takes the gradient estimate.
        #[setting(heading("Optimizer"))]
        pub optimizer: OptimizerSettings,
        /// The schedule of the step size.
        #[setting(heading("Optimizer"))]
        pub schedule: ScheduleSettings,
        /// Evaluate at this stride [default: every epoch at first, then less and less often]
        #[setting(value("EPOCHS"), positive, heading("Recording"))]
        pub evaluate_every: Option<u64>,
        /// Measure the trace of the gradient covariance at this stride, and at the start and the end
        #[setting(value("EPOCHS"), positive, heading("Recording"))]
        pub trace_every: Option<u64>,
        /// Measure the largest eigenvalue of the loss's Hessian at this stride, and at the start and the end
        #[setting(value("EPOCHS"), positive, heading("Recording"))]
        pub hessian_every: Option<u64>,
        /// Take that Hessian on N evenly spaced training images [default: all]
        #[setting(value("N"), positive, heading("Recording"))]
        pub hessian_images: Option<u64>,
        /// Keep the run as it stands at this stride, in a folder beside the output
        #[setting(value("EPOCHS"), positive, heading("Recording"))]
        pub snapshot_every: Option<u64>,
        /// Store every step's indices, coefficients, crops and flips
        #[setting(heading("Recording"))]
        pub record_batches: bool,
        /// Bracket a few steady steps with the CUDA profiler API, for nsys and ncu
        #[setting(transient, heading("Recording"))]
        pub profile: bool,
        /// The seed of every random draw
        #[setting(seed)]
        pub seed: u64,
    }
}

impl TrainSettings {
    /// Those that a result's `config` holds.
    pub(in crate::net) fn of_config(config: &Table) -> Result<Self> {
        Self::from_table(&config.clone().into_iter().filter(|(key, _)| key != "command").collect(), "train")
    }

    /// The images that these settings ask for.
    #[doc(hidden)]
    pub fn source(&self) -> DataSource {
        DataSource { origin: DataOrigin::of(self.data.as_deref()), subset: self.subset, test_subset: self.test_subset }
    }

    /// Those images with the labels that the run is trained on.
    pub(in crate::net) fn labelled(&self, data: &Arc<Dataset>) -> Arc<Dataset> {
        self.label_noise.map_or_else(|| data.clone(), |chance| data.with_label_noise(chance, self.seed).into())
    }
}
