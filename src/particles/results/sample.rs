//! The result of `sample`.

use super::ensemble::EnsembleInfo;
use super::losses::MeanLoss;
use super::pooled::Pooled;
use super::tails::{Quantiles, Tails};
use super::variables::Variables;
use crate::coverage::FEWEST;
use crate::error::Result;
use crate::job::RunInfo;
use crate::particles::engine::histograms::Histograms;
use crate::particles::engine::real::{Precision, Reals};
use crate::store::{Reader, Stored, stored};
use ndarray::{Array, Array1, Array2, Dimension, Ix2, Ix3};
use std::path::Path;

stored! {
    /// One ensemble over time. The first axis of an array is the record, and the second the coordinate.
    pub struct SampleResult {
        /// The run, and how far it came.
        pub run: RunInfo,
        /// The model, the precision, any warnings and the exact laws.
        pub ensemble: EnsembleInfo,
        /// δ.
        pub step_size: f64,
        /// The noise law, or a finite sum's method.
        pub noise: String,
        /// κ, for a finite sum.
        pub covariance: Option<f64>,
        /// With momentum β, the κ of the limit SDE: κ/(1 − β).
        pub limit_covariance: Option<f64>,
        /// The scheme or the optimizer, unless it is Euler.
        pub scheme: Option<String>,
        /// The `t` of step 0, if the model uses `t`.
        pub start_time: Option<f64>,
        /// Of an interrupted run, the steps of the average particle.
        pub steps_done: Option<u64>,
        /// The time since the start, at each record.
        #[stored(axes(&["time"]))]
        pub time: Array1<f64>,
        /// The steps since then.
        #[stored(axes(&["time"]))]
        pub step: Array1<u64>,
        /// The particles in the statistics.
        #[stored(axes(&["time"]))]
        pub count: Array1<u64>,
        /// Those that have diverged, and are in none.
        #[stored(axes(&["time"]))]
        pub diverged: Array1<u64>,
        /// The mean over the particles.
        #[stored(axes(&["time", "dimension"]))]
        pub mean: Array2<f64>,
        /// The second central moment.
        #[stored(axes(&["time", "dimension"]))]
        pub variance: Array2<f64>,
        /// The third.
        #[stored(axes(&["time", "dimension"]))]
        pub third_cumulant: Array2<f64>,
        /// The loss of a finite sum, unless release 0.1.0 began the run.
        pub loss: Option<MeanLoss>,
        /// The same on the rows of `test_data`.
        #[stored(prefix("test_"))]
        pub test_loss: Option<MeanLoss>,
        /// The variance of the velocity, for a scheme that has one or for momentum.
        #[stored(axes(&["time", "dimension"]))]
        pub velocity_variance: Option<Array2<f64>>,
        /// For MALA, the share of the steps so far that were not rejected.
        #[stored(axes(&["time"]))]
        pub acceptance_rate: Option<Array1<f64>>,
        /// At the last record, once the run has ended.
        pub quantiles: Option<Quantiles>,
        /// Absent if no tail is heavy. The moments above are those of these particles, even where the law has none.
        pub tails: Option<Tails>,
        /// The distance to p*, once the run has ended and where p* is known.
        pub to_limit: Option<Distances>,
        /// The same to the posterior, for SGLD.
        #[stored(prefix("posterior_"))]
        pub to_posterior: Option<Distances>,
        /// The formulas of `average`.
        pub averages: Option<Averages>,
        /// The passages of `escape`.
        pub escape: Option<Escape>,
        /// The statistics of `burn_in`, once the run has ended.
        pub pooled: Option<Pooled>,
        /// The time at each row of `path`, if those are not the records.
        #[stored(axes(&["path_time"]))]
        pub path_time: Option<Array1<f64>>,
        /// The named parts of the position, above 64 dimensions.
        pub variables: Option<Variables>,
        /// Of each coordinate; above 64 dimensions, only if `bins` is given.
        #[stored(axes(&["dimension"]))]
        pub histogram: Option<Histograms>,
        /// Of pairs of coordinates.
        #[stored(axes(&["pair", "side"]))]
        pub joint: Option<Histograms>,
        /// Those pairs.
        #[stored(named("joint/coordinates"), axes(&["pair", "side"]))]
        pub joint_coordinates: Option<Array2<u32>>,
    }
    apart {
        /// The last positions of the first `keep` particles: (particle, coordinate).
        pub position: Option<Reals<Ix2>>,
        /// Their velocities, for a scheme that has one or for momentum.
        pub velocity: Option<Reals<Ix2>>,
        /// The first `paths` particles at every record, or at every `path_time`: (particle, row, coordinate).
        pub path: Option<Reals<Ix3>>,
        /// The length of `position`, which a summary needs and does not read.
        pub(crate) kept: usize,
    }
}

stored! {
    /// The Wasserstein-1 distance from the particles to an exact law.
    pub struct Distances {
        /// At each record.
        #[stored(axes(&["time"]))]
        pub w1: Array1<f64>,
        /// The most that binning can have changed it.
        #[stored(axes(&["time"]))]
        pub w1_bound: Array1<f64>,
        /// The standard error of the last, or NaN if it is withheld.
        pub w1_error: f64,
        /// The distance that as many particles from the law itself would have.
        pub w1_floor: f64,
    }
}

stored! {
    /// The ensemble's means of some formulas.
    pub struct Averages {
        /// Their names.
        #[stored(axes(&["observable"]))]
        pub observable: Vec<String>,
        /// Their texts.
        #[stored(axes(&["observable"]))]
        pub formula: Vec<String>,
        /// (record, formula); NaN if some particle has no value.
        #[stored(axes(&["time", "observable"]))]
        pub average: Array2<f64>,
        /// The standard errors; NaN where one is withheld.
        #[stored(axes(&["time", "observable"]))]
        pub average_error: Array2<f64>,
    }
}

stored! {
    /// When the particles first met a condition.
    pub struct Escape {
        /// The condition.
        #[stored(named("escape"))]
        pub condition: String,
        /// The particles that have met it, at each record.
        #[stored(axes(&["time"]))]
        pub escaped: Array1<u64>,
        /// Those that had not at the end.
        pub unfinished: u64,
        /// With those counted at the run's length, so that it is then a lower bound.
        pub mean_passage_time: f64,
        /// Its standard error, or NaN if that is withheld.
        pub mean_passage_time_error: f64,
        /// Of each kept particle; NaN if it is unfinished.
        #[stored(axes(&["particle"]))]
        pub passage_time: Option<Array1<f64>>,
        /// The histogram of the steps that it took.
        #[stored(axes(&["condition"]))]
        pub passage_steps: Histograms,
    }
}

impl SampleResult {
    /// Reads a result's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = Reader::open(path.as_ref())?.expect_kind("sample")?;
        let mut result = Self::without_particles(&file)?;
        result.position = result.read_reals(&file, "position")?;
        result.velocity = result.read_reals(&file, "velocity")?;
        result.read_paths(&file)?;
        Ok(result)
    }

    /// The last record that any particle has reached.
    pub fn last_record(&self) -> usize {
        (0..self.time.len()).rfind(|&row| self.count[row] > 0 || self.diverged[row] > 0).unwrap_or(0)
    }

    /// Whether the steps are pooled, and the chains too few for one record to say much.
    pub(crate) fn is_few_chains(&self) -> bool {
        self.pooled.is_some() && (self.ensemble.particles as f64) < FEWEST
    }

    /// The time at each row of `path`.
    pub fn times_of_paths(&self) -> &Array1<f64> {
        self.path_time.as_ref().unwrap_or(&self.time)
    }

    /// Whether a coordinate's moment of this order can be trusted to exist, for all that its [tail](Tails) shows.
    pub fn has_moment(&self, coordinate: usize, order: u32) -> bool {
        self.tails.as_ref().is_none_or(|tails| tails.has_moment(coordinate, order))
    }

    /// Reads as many of the first positions as a figure needs.
    pub(crate) fn read_some_positions(&mut self, file: &Reader) -> Result<()> {
        const MOST_VALUES: usize = 1 << 22;
        if self.kept > 0 {
            let rows = self.kept.min(MOST_VALUES.div_ceil(self.mean.ncols()));
            self.position = Some(Reals::F64(file.first_rows("position", rows)?));
        }
        Ok(())
    }

    /// Positions and paths may be larger than memory, and a summary needs neither.
    pub(crate) fn without_particles(file: &Reader) -> Result<Self> {
        let kept = if file.has("position") { file.shape("position")?.first().copied().unwrap_or(0) } else { 0 };
        Ok(Self { run: RunInfo::of(file)?, kept, ..Self::read(file)? })
    }

    pub(crate) fn read_paths(&mut self, file: &Reader) -> Result<()> {
        if file.has("path") && file.shape("path")?.get(1..) != Some(&[self.times_of_paths().len(), self.mean.ncols()]) {
            return Err(file.damaged("`path` has the wrong shape"));
        }
        self.path = self.read_reals(file, "path")?;
        Ok(())
    }

    fn read_reals<D: Dimension>(&self, file: &Reader, name: &str) -> Result<Option<Reals<D>>> {
        fn shaped<T: hdf5::H5Type, D: Dimension>(file: &Reader, name: &str) -> Result<Array<T, D>> {
            let array = Array::from_shape_vec(file.shape(name)?, file.array(name)?);
            array.and_then(Array::into_dimensionality).map_err(|cause| file.damaged(format_args!("`{name}`: {cause}")))
        }
        let read = || match self.ensemble.precision {
            Precision::F32 => shaped(file, name).map(Reals::F32),
            Precision::F64 => shaped(file, name).map(Reals::F64),
        };
        file.has(name).then(read).transpose()
    }
}
