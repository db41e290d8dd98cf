//! A sweep's networks, sorted into families whose accuracies can be compared.

use crate::error::Result;
use crate::method::MethodOptions;
use crate::net::CHANCE;
use crate::regression::{Fit, Observation};
use crate::store::Status;
use crate::study::{Entry, State};
use clap::Args;
use std::sync::LazyLock;
use toml::{Table, Value};

/// Everything that κ is meant to sum up, and the seed.
fn may_differ_in_a_family(setting: &str) -> bool {
    static OF_METHODS: LazyLock<clap::Command> = LazyLock::new(|| MethodOptions::augment_args(clap::Command::new("")));
    ["method", "step_size", "seed"].contains(&setting)
        || OF_METHODS.get_arguments().any(|flag| flag.get_id() == setting)
}

/// One training run that has a file.
pub(super) struct Trained {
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

impl Trained {
    pub fn of(entry: &Entry) -> Result<Option<Self>> {
        let Some(result) = entry.result.as_ref().filter(|result| result.has("test_accuracy")) else { return Ok(None) };
        let (settings, count) = (&entry.settings, |value: &Value| value.as_integer().map(|count| count as u64));
        let last = |name: &'static str| Ok((name, result.array::<f64>(name)?.pop().unwrap_or(f64::NAN)));
        let scores = ["test_accuracy", "test_loss", "train_accuracy", "train_loss"]
            .into_iter()
            .map(last)
            .collect::<Result<Vec<_>>>()?;
        let mut family = result.table("identity")?;
        family.extend(settings.clone().into_iter().filter(|(key, _)| ["epochs", "steps"].contains(&key.as_str())));
        // A subset of all the images is no subset.
        for (key, size) in [("subset", "data_size"), ("test_subset", "test_size")] {
            family.insert(key.into(), (result.attribute::<u64>(size)? as i64).into());
        }
        family.retain(|key, _| !may_differ_in_a_family(key));
        if settings.get("data").and_then(Value::as_str) == Some("synthetic") {
            family.insert("data".into(), "synthetic".into());
        }
        Ok(Some(Self {
            method: settings.get("method").and_then(Value::as_str).unwrap_or_default().into(),
            seed: result.attribute("seed")?,
            step_size: settings
                .get("step_size")
                .and_then(Value::as_float)
                .ok_or_else(|| result.damaged("it has no step size"))?,
            batch: settings.get("batch").and_then(count),
            noise_batch: settings.get("noise_batch").and_then(count),
            covariance: result.attribute("covariance")?,
            accuracy: matches!(entry.state, State::Stored(Status::Complete)).then_some(100.0 * scores[0].1),
            diverged: matches!(entry.state, State::Stored(Status::Diverged)),
            scores,
            family,
        }))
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
        let (batch, noise_batch) = (self.batch?, self.noise_batch?);
        let equals = |target: f64| (self.covariance / target - 1.0).abs() < 0.02;
        match noise_batch {
            _ if noise_batch == batch && equals(8.0 * self.step_size / batch as f64) => Some(3),
            _ if noise_batch < batch && equals(self.step_size / noise_batch as f64) => Some(4),
            _ => None,
        }
    }
}

/// Runs with the same net, data and length.
pub(super) struct Family {
    /// The net, and whatever sets this family apart from the others.
    pub label: String,
    pub synthetic: bool,
    pub runs: Vec<Trained>,
}

impl Family {
    pub fn sgd_runs(&self) -> impl Iterator<Item = &Trained> {
        self.runs.iter().filter(|run| run.is_sgd())
    }

    pub fn line(&self) -> Option<Fit<1>> {
        line(&self.runs)
    }
}

/// Accuracy against log₂ κ and further predictors, over the SGD runs.
pub(super) fn fit<'a, const N: usize>(
    runs: impl IntoIterator<Item = &'a Trained>,
    predictors: impl Fn(&Trained, f64) -> [f64; N],
) -> Option<Fit<N>> {
    let observation = |run| Trained::point(run).map(|(x, y)| Observation { x: predictors(run, x), y, weight: 1.0 });
    Fit::new(&runs.into_iter().filter(|run| run.is_sgd()).filter_map(observation).collect::<Vec<_>>())
}

pub(super) fn line<'a>(runs: impl IntoIterator<Item = &'a Trained>) -> Option<Fit<1>> {
    fit(runs, |_, log_covariance| [log_covariance])
}

pub(super) fn families(runs: Vec<Trained>) -> Vec<Family> {
    let mut groups: Vec<(Table, Vec<Trained>)> = Vec::new();
    for run in runs {
        match groups.iter_mut().find(|(settings, _)| *settings == run.family) {
            Some((_, members)) => members.push(run),
            None => groups.push((run.family.clone(), vec![run])),
        }
    }
    let all: Vec<Table> = groups.iter().map(|(settings, _)| settings.clone()).collect();
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let family = |(settings, runs): (Table, Vec<Trained>)| {
        let apart = settings
            .iter()
            .filter(|(key, value)| *key != "net" && all.iter().any(|other| other.get(*key) != Some(value)));
        let apart = apart.map(|(key, value)| format!("{} {:.9}", key.replace('_', " "), plain(value)));
        let label = settings.get("net").map(plain).into_iter().chain(apart).collect::<Vec<_>>().join(", ");
        Family { label, synthetic: settings.contains_key("data"), runs }
    };
    groups.into_iter().map(family).collect()
}

#[cfg(test)]
impl Trained {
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
