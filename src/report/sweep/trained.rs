//! One of a sweep's networks, and the fit of accuracy against κ.

use crate::error::Result;
use crate::method::MethodSettings;
use crate::net::train::TrainResult;
use crate::regression::{Fit, Observation};
use crate::report::file::AnyResult;
use crate::settings::{Item, Settings};
use crate::store::Status;
use crate::study::{Entry, RunState};
use toml::{Table, Value};

/// A run that classifies this share of its training images correctly counts as converged.
const FITTED: f64 = 0.99;

/// One training run that has a file.
pub(super) struct TrainedRun {
    pub method: String,
    pub seed: u64,
    pub step_size: f64,
    pub batch: Option<u64>,
    pub noise_batch: Option<u64>,
    /// The method's κ.
    pub covariance: f64,
    /// By momentum, the limit SDE has this many times that κ, and runs this many times as fast.
    pub speed: f64,
    /// That of the limit SDE, at the run's planned end.
    pub time: f64,
    /// Its `epochs` or its `steps`.
    pub length: Table,
    /// The time so far, and the latest evaluation.
    pub scores: Vec<(&'static str, f64)>,
    /// The final test accuracy, in percent, of a complete run.
    pub accuracy: Option<f64>,
    pub diverged: bool,
    pub converged: bool,
    is_chance: bool,
    /// What must be equal for accuracies to be compared, other than the length.
    pub shared: Table,
}

impl TrainedRun {
    pub fn of(entry: &Entry, result: Option<&AnyResult>) -> Result<Option<Self>> {
        let Some(AnyResult::Train(result)) = result else { return Ok(None) };
        let TrainResult { run, network, scores, .. } = result.as_ref();
        let count = |key| run.config.get(key).and_then(Value::as_integer).map(|count| count as u64);
        let [train_loss, train_accuracy, test_loss, test_accuracy] =
            scores.curves().map(|(name, curve)| (name, curve.last().copied().unwrap_or(f64::NAN)));

        let mut shared = run.identity.clone();
        // A subset of all the images is no subset.
        shared.insert("subset".into(), network.data_size.stored());
        shared.insert("test_subset".into(), network.test_size.stored());
        // Everything that κ is meant to sum up may differ within a family, and so may the seed.
        let is_adam = shared.contains_key("optimizer");
        let of_momentum = ["momentum", "nesterov"].into_iter().filter(|_| !is_adam);
        let free =
            ["method", "step_size", "seed", "steps"].into_iter().chain(MethodSettings::keys()).chain(of_momentum);
        free.for_each(|key| _ = shared.remove(key));
        let momentum = run.config.get("momentum").and_then(Value::as_float).filter(|_| !is_adam);
        let speed = (1.0 - momentum.unwrap_or(0.0)).recip();
        Ok(Some(Self {
            method: result.method.clone(),
            seed: run.seed,
            step_size: network.step_size,
            batch: count("batch"),
            noise_batch: count("noise_batch"),
            covariance: result.covariance,
            speed,
            time: speed * result.time_planned()?,
            length: run.config.clone().into_iter().filter(|(key, _)| ["epochs", "steps"].contains(&&**key)).collect(),
            scores: vec![("time", result.time_done()), test_accuracy, test_loss, train_accuracy, train_loss],
            accuracy: matches!(entry.state, RunState::Stored(Status::Complete)).then_some(100.0 * test_accuracy.1),
            diverged: matches!(entry.state, RunState::Stored(Status::Diverged)),
            converged: train_accuracy.1 >= FITTED,
            is_chance: network.is_chance(test_accuracy.1),
            shared,
        }))
    }

    pub fn is_sgd(&self) -> bool {
        self.method == "sgd"
    }

    /// (log₂ κ, accuracy) of a complete run that learnt something and had noise. The κ is that of the limit SDE.
    pub fn point(&self) -> Option<(f64, f64)> {
        self.accuracy
            .filter(|_| !self.is_at_chance() && self.covariance > 0.0)
            .map(|accuracy| ((self.speed * self.covariance).log2(), accuracy))
    }

    pub fn is_at_chance(&self) -> bool {
        self.accuracy.is_some() && self.is_chance
    }

    /// 3 or 4, for a large-noise run made as in that figure of the paper.
    pub fn paper_figure(&self) -> Option<u8> {
        let batch = self.batch?;
        let noise_batch = self.noise_batch?;
        let equals = |target: f64| (self.covariance / target - 1.0).abs() < 0.02;
        match noise_batch {
            _ if noise_batch == batch && equals(8.0 * self.step_size / batch as f64) => Some(3),
            _ if noise_batch < batch && equals(self.step_size / noise_batch as f64) => Some(4),
            _ => None,
        }
    }
}

/// Accuracy against log₂ κ and further predictors, over the SGD runs.
pub(super) fn fit<'a, const N: usize>(
    runs: impl IntoIterator<Item = &'a TrainedRun>,
    predictors: impl Fn(&TrainedRun, f64) -> [f64; N],
) -> Option<Fit<N>> {
    let observation = |run| TrainedRun::point(run).map(|(x, y)| Observation { x: predictors(run, x), y, weight: 1.0 });
    Fit::new(&runs.into_iter().filter(|run| run.is_sgd()).filter_map(observation).collect::<Vec<_>>())
}

pub(super) fn line<'a>(runs: impl IntoIterator<Item = &'a TrainedRun>) -> Option<Fit<1>> {
    fit(runs, |_, log_covariance| [log_covariance])
}

#[cfg(test)]
impl TrainedRun {
    pub fn of_sgd(seed: u64, covariance: f64, accuracy: f64) -> Self {
        Self {
            method: "sgd".into(),
            seed,
            step_size: covariance,
            batch: Some(1),
            noise_batch: None,
            covariance,
            speed: 1.0,
            time: 1.0,
            length: Table::new(),
            scores: Vec::new(),
            accuracy: Some(accuracy),
            diverged: false,
            converged: true,
            is_chance: false,
            shared: Table::new(),
        }
    }
}
