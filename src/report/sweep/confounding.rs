//! Whether a family's slope in κ may be one in time. E epochs of SGD on n images last E·n·κ, so at equal epochs a
//! noisier run is also a longer one.

use super::families::RunFamily;
use super::trained::TrainedRun;
use crate::regression::{Fit, Observation};

/// Up to this many doublings of time for each doubling of κ, time does not follow κ.
const NEGLIGIBLE: f64 = 0.05;
/// With a larger R² between their logarithms, a fit cannot tell κ from time.
const INSEPARABLE: f64 = 0.95;

/// How time goes with κ over the runs of a family's SGD line.
pub(super) struct TimeDependence {
    /// The doublings of time for each doubling of κ.
    pub slope: f64,
    pub runs: usize,
    pub converged: usize,
}

/// Each run's log₂ κ and log₂ time, and its accuracy.
fn points<'a>(runs: impl IntoIterator<Item = &'a TrainedRun>) -> Vec<Observation<2>> {
    let point = |run: &TrainedRun| run.point().map(|(x, y)| Observation { x: [x, run.time.log2()], y, weight: 1.0 });
    runs.into_iter().filter(|run| run.time > 0.0).filter_map(point).collect()
}

fn time_on_covariance(points: &[Observation<2>]) -> Option<Fit<1>> {
    Fit::new(
        &points.iter().map(|point| Observation { x: [point.x[0]], y: point.x[1], weight: 1.0 }).collect::<Vec<_>>(),
    )
}

/// Accuracy against log₂ κ and log₂ time, over the runs of every method. `None` unless time varies, and not only with κ.
pub(super) fn separated<'a>(runs: impl IntoIterator<Item = &'a TrainedRun>) -> Option<Fit<2>> {
    let points = points(runs);
    let varies = points.iter().any(|point| (point.x[1] - points[0].x[1]).abs() > NEGLIGIBLE);
    Fit::new(&points).filter(|_| varies && time_on_covariance(&points).is_some_and(|fit| fit.r_squared < INSEPARABLE))
}

impl TimeDependence {
    pub fn of(family: &RunFamily) -> Self {
        let fitted = || family.sgd_runs().filter(|run| run.point().is_some());
        Self {
            slope: time_on_covariance(&points(fitted())).map_or(0.0, |fit| fit.slope(0).value),
            runs: fitted().count(),
            converged: fitted().filter(|run| run.converged).count(),
        }
    }

    pub fn follows_covariance(&self) -> bool {
        self.slope.abs() > NEGLIGIBLE
    }

    /// Once every run has converged, more time is taken to change little.
    pub fn is_confounded(&self) -> bool {
        self.follows_covariance() && self.converged < self.runs
    }
}

/// The warning of a family whose slope is confounded.
pub(super) fn warning(family: &RunFamily) -> Option<String> {
    let TimeDependence { slope, runs, converged } = Some(TimeDependence::of(family)).filter(|it| it.is_confounded())?;
    Some(format!(
        "{}: κ and time are confounded. Doubling κ also made an SGD run {:.1} times as long, and {converged} of {runs} \
         had converged, so the slope does not show what noise does. Give all runs one `time`, or train until they fit \
         their training images",
        family.label,
        slope.exp2()
    ))
}
