//! The result of `converge`.

use super::ensemble::EnsembleInfo;
use crate::error::Result;
use crate::job::RunInfo;
use crate::settings::choices;
use crate::store::{Reader, Stored, stored, stored_as_text};
use ndarray::{Array1, Array2, Array3};
use std::path::Path;

const GRID: &[&str] = &["noise", "step_size"];

choices! {
    /// What a grid measures.
    pub enum Measure {
        /// W1 to p*
        Exact = "exact",
        /// W1 to a run with a fine step
        Fine = "fine",
        /// The distance to a fine chain on the same Brownian path
        SharedPath = "shared-path",
        /// The distance between two chains with reflected noise
        Reflection = "reflection",
    }
}

stored_as_text!(Measure);

stored! {
    /// A grid with a row for each noise and a column for each step size, which are the first two axes of an array.
    /// A cell that is unfinished, or in which a particle diverged, is NaN.
    pub struct ConvergeResult {
        /// The run, and how far it came.
        pub run: RunInfo,
        /// The model, the precision, any warnings and the exact laws.
        pub ensemble: EnsembleInfo,
        /// Which of the last three fields there is.
        pub measure: Measure,
        /// The length of every run.
        pub end_time: f64,
        /// The step of the fine run or chain.
        pub fine_step: Option<f64>,
        /// Against a fine run, the directions of the sliced W1; 0 in one dimension.
        pub slices: Option<u64>,
        /// The fine run's particles that diverged.
        pub reference_diverged: Option<u64>,
        /// The columns.
        #[stored(axes(&["step_size"]))]
        pub step_size: Array1<f64>,
        /// The rows: laws, numbers of draws or methods.
        #[stored(axes(&["noise"]))]
        pub noise: Vec<String>,
        /// The particles that diverged.
        #[stored(axes(GRID))]
        pub diverged: Array2<u64>,
        /// κ, for a finite sum.
        #[stored(axes(GRID))]
        pub covariance: Option<Array2<f64>>,
        /// At the end.
        #[stored(axes(&["noise", "step_size", "dimension"]))]
        pub moments: FinalMoments,
        /// Those of the other chain of a coupling.
        #[stored(prefix("second_"), axes(&["noise", "step_size", "dimension"]))]
        pub second_moments: Option<FinalMoments>,
        /// For SGLD, W1 to the posterior.
        #[stored(axes(GRID))]
        pub posterior_w1: Option<Array2<f64>>,
        /// Without a coupling.
        #[stored(axes(GRID))]
        pub wasserstein: Option<Wasserstein>,
        /// With the coupling `shared-path`.
        #[stored(axes(GRID))]
        pub shared_path: Option<SharedPath>,
        /// With the coupling `reflection`.
        #[stored(axes(&["step_size", "record"]))]
        pub reflection: Option<Reflection>,
    }
}

stored! {
    /// The moments of each cell's particles: (noise, step size, coordinate).
    pub struct FinalMoments {
        /// The mean.
        pub mean: Array3<f64>,
        /// The second central moment.
        pub variance: Array3<f64>,
        /// The third.
        pub third_cumulant: Array3<f64>,
    }
}

stored! {
    /// Each cell's Wasserstein-1 distance to the reference, which is sliced in two or more dimensions.
    pub struct Wasserstein {
        /// The distance.
        pub w1: Array2<f64>,
        /// Its standard error; NaN where that is withheld.
        pub w1_error: Array2<f64>,
        /// The distance that sampling alone would give.
        pub w1_floor: Array2<f64>,
        /// The most that binning can have changed it.
        pub w1_bound: Array2<f64>,
        /// Whether it cannot be told from the floor, and so is left out of the fit.
        pub at_floor: Array2<bool>,
        /// Whether the chains have not mixed, which does the same.
        pub unmixed: Array2<bool>,
        /// How it falls with the step.
        pub rates: Rates,
    }
}

stored! {
    /// E‖x − y‖ at the end, between each chain and a fine one on the same Brownian path.
    pub struct SharedPath {
        /// The distance.
        pub distance: Array2<f64>,
        /// Its standard error; NaN where that is withheld.
        pub distance_error: Array2<f64>,
        /// How it falls with the step.
        pub rates: Rates,
    }
}

stored! {
    /// The fit of distance ≈ factor·δ^slope to each row.
    pub struct Rates {
        /// The cells that are in it.
        pub fitted: Array2<bool>,
        /// NaN with fewer than two of those.
        #[stored(axes(&["noise"]))]
        pub slope: Array1<f64>,
        /// The lower end of its 95% interval.
        #[stored(axes(&["noise"]))]
        pub slope_low: Array1<f64>,
        /// The upper end.
        #[stored(axes(&["noise"]))]
        pub slope_high: Array1<f64>,
        /// The distance at δ = 1.
        #[stored(axes(&["noise"]))]
        pub factor: Array1<f64>,
    }
}

stored! {
    /// Two chains under the reflection coupling: (step size, record). Rows with fewer records end in NaN.
    pub struct Reflection {
        /// The time of each record.
        pub record_time: Array2<f64>,
        /// E‖x − y‖.
        pub distance: Array2<f64>,
        /// Its standard error; NaN where that is withheld.
        pub distance_error: Array2<f64>,
        /// The share of the pairs that have met.
        pub met: Array2<f64>,
        /// The rate at which the distance decays.
        #[stored(axes(&["step_size"]))]
        pub contraction_rate: Array1<f64>,
    }
}

impl ConvergeResult {
    /// Reads a result's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::in_file(&Reader::open(path.as_ref())?.expect_kind("converge")?)
    }

    pub(crate) fn in_file(file: &Reader) -> Result<Self> {
        Ok(Self { run: RunInfo::of(file)?, ..Self::read(file)? })
    }
}
