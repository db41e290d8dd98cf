//! The result of `train`. Each field is also an attribute or a dataset of its file.

use super::sharpness::Sharpness;
use crate::dynamics::ScheduleSettings;
use crate::error::Result;
use crate::job::RunInfo;
use crate::net::backend::Problem;
use crate::net::draws::Draw;
use crate::net::info::NetworkInfo;
use crate::net::weights;
use crate::settings::Settings;
use crate::store::{Location, Reader, Stored, Writer, stored};
use ndarray::{Array1, Array2, ArrayD};
use rayon::prelude::*;
use std::path::Path;

stored! {
    /// A trained network and its learning curves.
    pub struct TrainResult {
        /// The run, and how far it came.
        pub run: RunInfo,
        /// The net and its images.
        pub network: NetworkInfo,
        /// The method's name.
        pub method: String,
        /// Its κ, at the step size before any schedule.
        pub covariance: f64,
        /// With momentum β, the κ/(1 − β) of the limit SDE.
        pub limit_covariance: Option<f64>,
        /// The steps behind the weights.
        pub steps_done: u64,
        /// The sum of their sizes. A file of 0.1.0 lacks it.
        pub time: Option<f64>,
        /// Those in an epoch.
        pub steps_per_epoch: u64,
        /// The name of the folder of snapshots beside the file, if there is one.
        pub snapshots: Option<String>,
        /// At each evaluation. In a complete run the last is of the final weights.
        #[stored(axes(&["epoch"]), may_be_empty)]
        pub scores: Scores,
        /// With `trace_every`.
        #[stored(axes(&["trace_epoch"]))]
        pub traces: Option<Traces>,
        /// With `hessian_every`.
        #[stored(axes(&["hessian_epoch"]))]
        pub sharpness: Option<Sharpness>,
        /// With `label_noise`: the label that each training image was given.
        #[stored(axes(&["image"]))]
        pub train_label: Option<Array1<u8>>,
    }
    apart {
        /// Each tensor under PyTorch's name and in its layout, from the input on.
        pub weights: Vec<(String, ArrayD<f32>)>,
        /// With `record_batches`.
        pub batches: Option<Batches>,
    }
}

stored! {
    /// Evaluations over the whole of both sets, without augmentation. The last is NaN in a run that diverged.
    pub struct Scores {
        /// When, in epochs.
        pub epoch: Array1<f64>,
        /// When, in steps.
        pub epoch_step: Array1<u64>,
        /// When, as the sum of the steps. A file of 0.1.0 lacks it.
        pub epoch_time: Option<Array1<f64>>,
        /// The mean cross-entropy of the training images.
        pub train_loss: Array1<f64>,
        /// The share of them that is classified correctly.
        pub train_accuracy: Array1<f64>,
        /// The mean cross-entropy of the test images.
        pub test_loss: Array1<f64>,
        /// The share of those.
        pub test_accuracy: Array1<f64>,
    }
}

stored! {
    /// The trace of the gradient covariance, over a run.
    pub struct Traces {
        /// When, in epochs.
        pub trace_epoch: Array1<f64>,
        /// When, in steps.
        pub trace_step: Array1<u64>,
        /// The trace.
        pub trace_total: Array1<f64>,
        /// Its standard error; NaN where it is withheld.
        pub trace_total_error: Array1<f64>,
        /// The names of the tensors.
        #[stored(axes(&["layer"]))]
        pub layer: Vec<String>,
        /// Each one's part of it: (measurement, tensor).
        #[stored(axes(&["trace_epoch", "layer"]))]
        pub trace: Array2<f64>,
    }
}

stored! {
    /// What each step drew: (step, slot).
    pub struct Batches {
        /// The i of w ← w − Σ c ∇Uᵢ(w).
        pub index: Array2<i64>,
        /// The c.
        pub coefficient: Array2<f32>,
        /// The row of the crop's corner in the padded image.
        pub crop_row: Array2<u8>,
        /// Its column.
        pub crop_column: Array2<u8>,
        /// 1 if the image was then mirrored.
        pub flip: Array2<u8>,
        /// With a schedule: each step's s, for which its coefficients were drawn.
        #[stored(axes(&["step"]))]
        pub step_size: Option<Array1<f64>>,
    }
}

impl TrainResult {
    /// Reads a result's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = Reader::open(path.as_ref())?.expect_kind("train")?;
        let (net, values) = weights::of_result(&file)?;
        let batches = Stored::read_at(&file, &Batches::location())?;
        Ok(Self { weights: weights::named(&net, &values), batches, ..Self::without_weights(&file)? })
    }

    /// The time of each evaluation.
    pub(crate) fn epoch_times(&self) -> Array1<f64> {
        let constant = || self.scores.epoch_step.mapv(|step| step as f64 * self.network.step_size);
        self.scores.epoch_time.clone().unwrap_or_else(constant)
    }

    /// The time behind the weights.
    pub(crate) fn time_done(&self) -> f64 {
        self.time.unwrap_or(self.steps_done as f64 * self.network.step_size)
    }

    /// The time at which the run is to end, however far it has come.
    pub(crate) fn time_planned(&self) -> Result<f64> {
        let RunInfo { config, steps, .. } = &self.run;
        if self.steps_done == *steps {
            return Ok(self.time_done());
        }
        let of_schedule = config.clone().into_iter().filter(|(key, _)| ScheduleSettings::keys().contains(&&**key));
        let factor = ScheduleSettings::from_table(&of_schedule.collect(), "train")?.resolve(*steps)?.1;
        let sums = factor.map(|factor| factor.sums_before([*steps])).transpose()?;
        Ok(self.network.step_size * sums.map_or(*steps as f64, |sums| sums[0]))
    }

    pub(crate) fn without_weights(file: &Reader) -> Result<Self> {
        Ok(Self { run: RunInfo::of(file)?, ..Self::read(file)? })
    }
}

impl Scores {
    /// Each curve with its name.
    pub(crate) fn curves(&self) -> [(&'static str, &Array1<f64>); 4] {
        [
            ("train_loss", &self.train_loss),
            ("train_accuracy", &self.train_accuracy),
            ("test_loss", &self.test_loss),
            ("test_accuracy", &self.test_accuracy),
        ]
    }
}

impl Batches {
    /// Those of the first `steps` steps. They are a function of the step, so nothing had to be kept.
    pub(super) fn drawn_by(problem: &Problem, steps: u64) -> Self {
        let Problem { sampler, optimizer, .. } = problem;
        let draws: Vec<Draw> = (0..steps).into_par_iter().flat_map_iter(|step| problem.draws(step)).collect();
        let draws =
            Array2::from_shape_vec((steps as usize, sampler.plan.slots()), draws).expect("a draw for each slot");
        Self {
            index: draws.mapv(|draw| draw.index.into()),
            coefficient: draws.mapv(|draw| draw.coefficient),
            crop_row: draws.mapv(|draw| draw.crop_row),
            crop_column: draws.mapv(|draw| draw.crop_column),
            flip: draws.mapv(|draw| draw.flip),
            step_size: optimizer.schedule.as_ref().map(|_| (0..steps).map(|step| optimizer.drawn_step(step)).collect()),
        }
    }

    fn location() -> Location {
        Location::default().prefix("batches/").axes(&["step", "slot"]).may_be_empty()
    }

    pub(super) fn write_group(&self, file: &Writer) -> Result<()> {
        let at = Self::location();
        at.axes.iter().zip(self.index.shape()).try_for_each(|(axis, &length)| file.axis(axis, length))?;
        self.store(file, &at)
    }
}
