//! A sweep's networks, sorted into families whose accuracies can be compared.

use crate::method::MethodSettings;
use crate::net::train::{CHANCE, TrainResult};
use crate::regression::{Fit, Observation};
use crate::report::file::AnyResult;
use crate::settings::{Item, Settings};
use crate::store::Status;
use crate::study::{Entry, RunState};
use toml::{Table, Value};

/// One training run that has a file.
pub(super) struct TrainedRun {
    pub method: String,
    pub seed: u64,
    pub step_size: f64,
    pub batch: Option<u64>,
    pub noise_batch: Option<u64>,
    pub covariance: f64,
    /// The latest evaluation.
    pub scores: Vec<(&'static str, f64)>,
    /// The final test accuracy, in percent, of a complete run.
    pub accuracy: Option<f64>,
    pub diverged: bool,
    family: Table,
}

impl TrainedRun {
    pub fn of(entry: &Entry, result: Option<&AnyResult>) -> Option<Self> {
        let Some(AnyResult::Train(result)) = result else { return None };
        let TrainResult { run, network, scores, .. } = result.as_ref();
        let count = |key| run.config.get(key).and_then(Value::as_integer).map(|count| count as u64);
        let [train_loss, train_accuracy, test_loss, test_accuracy] =
            scores.curves().map(|(name, curve)| (name, curve.last().copied().unwrap_or(f64::NAN)));

        let mut family = run.identity.clone();
        family.extend(run.config.clone().into_iter().filter(|(key, _)| ["epochs", "steps"].contains(&key.as_str())));
        // A subset of all the images is no subset.
        family.insert("subset".into(), network.data_size.stored());
        family.insert("test_subset".into(), network.test_size.stored());
        // Everything that κ is meant to sum up may differ within a family, and so may the seed.
        let of_methods = MethodSettings::keys();
        family.retain(|key, _| !["method", "step_size", "seed"].contains(&key) && !of_methods.contains(&key));
        Some(Self {
            method: result.method.clone(),
            seed: run.seed,
            step_size: network.step_size,
            batch: count("batch"),
            noise_batch: count("noise_batch"),
            covariance: result.covariance,
            scores: vec![test_accuracy, test_loss, train_accuracy, train_loss],
            accuracy: matches!(entry.state, RunState::Stored(Status::Complete)).then_some(100.0 * test_accuracy.1),
            diverged: matches!(entry.state, RunState::Stored(Status::Diverged)),
            family,
        })
    }

    pub fn is_sgd(&self) -> bool {
        self.method == "sgd"
    }

    /// (log₂ κ, accuracy) of a complete run that learnt something and had noise.
    pub fn point(&self) -> Option<(f64, f64)> {
        self.accuracy
            .filter(|_| !self.is_at_chance() && self.covariance > 0.0)
            .map(|accuracy| (self.covariance.log2(), accuracy))
    }

    pub fn is_at_chance(&self) -> bool {
        self.accuracy.is_some_and(|accuracy| accuracy <= 100.0 * CHANCE)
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

/// Runs with the same net, data and length.
pub(super) struct RunFamily {
    /// The net, and whatever sets this family apart from the others.
    pub label: String,
    pub synthetic: bool,
    pub runs: Vec<TrainedRun>,
}

impl RunFamily {
    pub fn sgd_runs(&self) -> impl Iterator<Item = &TrainedRun> {
        self.runs.iter().filter(|run| run.is_sgd())
    }

    pub fn line(&self) -> Option<Fit<1>> {
        line(&self.runs)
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

pub(super) fn families(runs: Vec<TrainedRun>) -> Vec<RunFamily> {
    let mut groups: Vec<(Table, Vec<TrainedRun>)> = Vec::new();
    for run in runs {
        match groups.iter_mut().find(|(settings, _)| *settings == run.family) {
            Some((_, members)) => members.push(run),
            None => groups.push((run.family.clone(), vec![run])),
        }
    }
    let all: Vec<Table> = groups.iter().map(|(settings, _)| settings.clone()).collect();
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let family = |(settings, runs): (Table, Vec<TrainedRun>)| {
        let apart = settings
            .iter()
            .filter(|(key, value)| *key != "net" && all.iter().any(|other| other.get(*key) != Some(value)));
        let apart = apart.map(|(key, value)| format!("{} {:.9}", key.replace('_', " "), plain(value)));
        let label = settings.get("net").map(plain).into_iter().chain(apart).collect::<Vec<_>>().join(", ");
        RunFamily { label, synthetic: settings.contains_key("data"), runs }
    };
    groups.into_iter().map(family).collect()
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
            scores: Vec::new(),
            accuracy: Some(accuracy),
            diverged: false,
            family: Table::new(),
        }
    }
}
