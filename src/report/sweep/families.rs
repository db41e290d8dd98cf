//! A sweep's networks, sorted into families whose accuracies can be compared.

use super::trained::{TrainedRun, line};
use crate::number::significant;
use crate::regression::Fit;
use toml::{Table, Value};

/// Times within this factor of each other are equal, since a run has whole steps.
const EQUAL_TIMES: f64 = 1.02;

/// Runs with the same net, data and other settings, and the same epochs, steps or time.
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

    pub fn varies_covariance(&self) -> bool {
        let mut places = self.runs.iter().filter_map(TrainedRun::point).map(|point| point.0);
        places.next().is_some_and(|first| places.any(|place| (place - first).abs() > 1e-9))
    }

    pub fn line(&self) -> Option<Fit<1>> {
        line(&self.runs)
    }
}

fn grouped<K: PartialEq>(runs: impl IntoIterator<Item = (K, TrainedRun)>) -> Vec<(K, Vec<TrainedRun>)> {
    let mut groups: Vec<(K, Vec<TrainedRun>)> = Vec::new();
    for (key, run) in runs {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, members)) => members.push(run),
            None => groups.push((key, vec![run])),
        }
    }
    groups
}

/// The least of each cluster of equal times, in rising order.
fn distinct_times<'a>(runs: impl IntoIterator<Item = &'a TrainedRun>) -> Vec<f64> {
    let mut times: Vec<f64> = runs.into_iter().map(|run| run.time).collect();
    times.sort_by(f64::total_cmp);
    times.dedup_by(|later, first| *later <= *first * EQUAL_TIMES);
    times
}

/// Gives each run the settings of its family. A study holds either the length or the time of its runs equal, and that
/// is the one which makes fewer families.
fn with_lengths(runs: Vec<TrainedRun>) -> impl Iterator<Item = (Table, TrainedRun)> {
    let times = distinct_times(&runs);
    let mut lengths: Vec<String> = runs.iter().map(|run| run.length.to_string()).collect();
    lengths.sort();
    lengths.dedup();
    runs.into_iter().map(move |run| {
        let mut settings = run.shared.clone();
        match times.iter().rfind(|&&time| time <= run.time).filter(|_| times.len() < lengths.len()) {
            Some(&time) => _ = settings.insert("time".into(), significant(time, 3).into()),
            None => settings.extend(run.length.clone()),
        }
        (settings, run)
    })
}

pub(super) fn families(runs: Vec<TrainedRun>) -> Vec<RunFamily> {
    // A folder may hold one study of equal epochs and another of equal time.
    let alike = grouped(runs.into_iter().map(|run| ((run.shared.clone(), run.length.contains_key("epochs")), run)));
    let groups = grouped(alike.into_iter().flat_map(|(_, runs)| with_lengths(runs)));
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
