//! Numbers for the paper's three findings about networks. Accuracies are in percentage points.
//!
//! Runs with one seed share their first weights and their draws, so they err together, and their scatter about a line
//! can be far smaller than the line's own error. Only other seeds tell that, so every interval comes from comparing seeds.

use super::confounding::{self, TimeDependence};
use super::families::RunFamily;
use super::trained::{self, TrainedRun};
use crate::regression::{Estimate, Fit};
use crate::report::Summary;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// More seeds than this are pooled, as each group costs a fit.
const MOST_GROUPS: usize = 100;

pub(super) fn summarise(families: &[RunFamily], summary: &mut Summary) {
    if families.is_empty() {
        return;
    }
    let tables: [(&str, Vec<Value>); 4] = [
        ("sgd_accuracy_on_log2_covariance", families.iter().filter_map(trend).collect()),
        ("step_and_batch_beyond_covariance", families.iter().filter_map(beyond_covariance).collect()),
        ("distance_from_sgd_line", families.iter().flat_map(distances).collect()),
        ("covariance_apart_from_time", families.iter().filter_map(apart_from_time).collect()),
    ];
    let is_withheld = tables.iter().flat_map(|(_, rows)| rows).any(|row| row["interval"][0].is_null());
    tables.into_iter().for_each(|(name, rows)| summary.table(name, rows));
    if families.iter().any(|family| family.line().is_some()) {
        summary.note("slopes and distances are in percentage points of test accuracy, with 95% intervals over seeds");
    }
    families.iter().filter_map(confounding::warning).for_each(|warning| summary.note(warning));
    for family in families.iter().filter(|family| family.line().is_some()) {
        let time = TimeDependence::of(family);
        if time.follows_covariance() && !time.is_confounded() {
            summary.note(format!("{}: the noisier SGD runs were also longer, but all had converged", family.label));
        }
        if ["optimizer", "sampling"].iter().any(|key| family.runs[0].shared.contains_key(*key)) {
            summary.note(format!(
                "{}: with Adam or shuffled epochs the noise is not κ times the gradient covariance, and κ only names \
                 the step size and the batch",
                family.label
            ));
        }
    }
    if is_withheld {
        summary.note(
            "an interval is withheld where the estimate rests on a single seed, or the seeds agree exactly: runs that \
             share a seed err together, so it takes several that differ; add some, as with --with 'seed=[0,1,2]'",
        );
    }
    let count =
        |has: fn(&TrainedRun) -> bool| families.iter().flat_map(|family| &family.runs).filter(|run| has(run)).count();
    let diverged = count(|run| run.diverged);
    let at_chance = count(TrainedRun::is_at_chance);
    if diverged + at_chance > 0 {
        summary.note(format!("left out of the fits: {diverged} that diverged, and {at_chance} that ended at chance"));
    }
}

/// The 95% interval of what `estimate` gives for these runs, or NaNs if it cannot do without one of their seeds.
fn interval(runs: &[&TrainedRun], estimate: impl Fn(&[&TrainedRun]) -> Option<f64>) -> [f64; 2] {
    let seeds: BTreeSet<u64> = runs.iter().map(|run| run.seed).collect();
    let group_of: BTreeMap<u64, usize> = seeds.into_iter().zip((0..MOST_GROUPS).cycle()).collect();
    let without = |group| {
        let others: Vec<&TrainedRun> = runs.iter().copied().filter(|run| group_of[&run.seed] != group).collect();
        estimate(&others).unwrap_or(f64::NAN)
    };
    let partial: Vec<f64> = (0..group_of.len().min(MOST_GROUPS)).map(without).collect();
    let whole = Estimate::jackknife(estimate(runs).unwrap_or(f64::NAN), &partial);
    // Accuracies are counts, so a few seeds can agree by chance.
    if whole.error > 1e-9 { whole.interval() } else { [f64::NAN; 2] }
}

/// The runs of SGD, and of another method, that enter a fit.
fn fitted<'a>(family: &'a RunFamily, method: &str) -> Vec<&'a TrainedRun> {
    family.runs.iter().filter(|run| (run.is_sgd() || run.method == method) && run.point().is_some()).collect()
}

/// R², unless the fit has so few points that it must be 1.
fn r_squared<const N: usize>(fit: &Fit<N>) -> f64 {
    if fit.residual_variance.is_nan() { f64::NAN } else { fit.r_squared }
}

/// Accuracy rises about linearly in log κ.
fn trend(family: &RunFamily) -> Option<Value> {
    let line = family.line()?;
    let runs = fitted(family, "sgd");
    let time = TimeDependence::of(family);
    let times = [f64::min, f64::max].map(|pick| runs.iter().map(|run| run.time).reduce(pick));
    Some(json!({
        "net": family.label,
        "runs": runs.len(),
        "slope": line.slope(0).value,
        "interval": interval(&runs, |runs| Some(trained::line(runs.iter().copied())?.slope(0).value)),
        "r_squared": r_squared(&line),
        "residual": line.residual_variance.sqrt(),
        "time": times,
        "converged": time.converged,
        "confounded_with_time": time.is_confounded(),
    }))
}

/// The slope in κ at equal time, and that in time at equal κ. It takes the other methods' noise to be as good as SGD's.
fn apart_from_time(family: &RunFamily) -> Option<Value> {
    let runs: Vec<&TrainedRun> = family.runs.iter().filter(|run| run.point().is_some()).collect();
    let slope = |runs: &[&TrainedRun], of| Some(confounding::separated(runs.iter().copied())?.slope(of).value);
    Some(json!({
        "net": family.label,
        "runs": runs.len(),
        "slope_at_equal_time": slope(&runs, 0)?,
        "interval": interval(&runs, |runs| slope(runs, 0)),
        "slope_for_doubling_time": slope(&runs, 1)?,
        "time_interval": interval(&runs, |runs| slope(runs, 1)),
    }))
}

/// Given κ, neither matters. As κ = δ/b, the two leave one freedom between them: doubling both.
fn beyond_covariance(family: &RunFamily) -> Option<Value> {
    let plane_of = |runs: &[&TrainedRun]| {
        trained::fit(runs.iter().copied(), |run, log_covariance| [log_covariance, (run.speed * run.step_size).log2()])
    };
    let runs = fitted(family, "sgd");
    let plane = plane_of(&runs)?;
    Some(json!({
        "net": family.label,
        "slope_for_doubling_both": plane.slope(1).value,
        "interval": interval(&runs, |runs| Some(plane_of(runs)?.slope(1).value)),
        "extra_r_squared": r_squared(&plane) - family.line()?.r_squared,
    }))
}

/// How far each run of another method lies above the line of the SGD runs.
fn gaps(runs: &[&TrainedRun]) -> Option<Vec<f64>> {
    let line = trained::line(runs.iter().copied())?;
    let points = runs.iter().filter(|run| !run.is_sgd()).filter_map(|run| run.point());
    Some(points.map(|(x, y)| y - line.at([x]).value).collect::<Vec<_>>()).filter(|gaps| !gaps.is_empty())
}

/// The other methods fall on SGD's line. The line is fitted again for each seed left out, so its own error counts.
fn distances(family: &RunFamily) -> Vec<Value> {
    let methods: BTreeSet<&str> = family.runs.iter().map(|run| run.method.as_str()).collect();
    let mean_gap = |runs: &[&TrainedRun]| Some(Estimate::mean_of(&gaps(runs)?).value);
    let row = |method: &str| {
        let runs = fitted(family, method);
        let gaps = gaps(&runs)?;
        Some(json!({
            "net": family.label,
            "method": method,
            "runs": gaps.len(),
            "mean_distance": mean_gap(&runs),
            "interval": interval(&runs, mean_gap),
            "rms_distance": (gaps.iter().map(|gap| gap * gap).sum::<f64>() / gaps.len() as f64).sqrt(),
        }))
    };
    methods.into_iter().filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use sha2::{Digest, Sha256};
    use statrs::distribution::{ContinuousCDF, Normal};

    const TRIALS: u64 = 2000;

    fn normal(key: [u64; 3]) -> f64 {
        let word: u32 = bytemuck::pod_read_unaligned(&Sha256::digest(bytemuck::bytes_of(&key))[..4]);
        Normal::standard().inverse_cdf((f64::from(word) + 0.5) / 2f64.powi(32))
    }

    /// The share of trials whose interval holds the true slope, 2. Each seed has a line of its own, and a list of its
    /// runs' log₂ κ.
    fn coverage(seeds: &[&[f64]]) -> f64 {
        let covers = |&trial: &u64| {
            let mut runs = Vec::new();
            for (places, seed) in seeds.iter().zip(0..) {
                let height = 60.0 + normal([trial, seed, 0]);
                let slope = 2.0 + 0.5 * normal([trial, seed, 1]);
                let accuracy = |x: f64, run| height + slope * x + 0.3 * normal([trial, seed, run]);
                runs.extend(
                    places.iter().zip(2..).map(|(&x, run)| TrainedRun::of_sgd(seed, x.exp2(), accuracy(x, run))),
                );
            }
            let found = trend(&RunFamily { label: String::new(), synthetic: false, runs }).unwrap();
            (found["interval"][0].as_f64().unwrap()..found["interval"][1].as_f64().unwrap()).contains(&2.0)
        };
        (0..TRIALS).filter(covers).count() as f64 / TRIALS as f64
    }

    #[test]
    fn intervals_cover_although_runs_with_one_seed_err_together() {
        let grid: &[f64] = &[-2.0, -1.0, 0.0, 1.0, 2.0];
        let chance = 3.0 * (0.05 * 0.95 / TRIALS as f64).sqrt();
        for even in [&[grid; 2][..], &[grid; 5], &[&grid[..2]; 3]] {
            let found = coverage(even);
            assert!((found - 0.95).abs() < chance, "{found} for {even:?}");
        }
        let a_seed_each: Vec<&[f64]> = grid.chunks(1).collect();
        for uneven in [&[grid, &grid[..2]][..], &[grid, grid, &grid[3..], &grid[..1]], &a_seed_each] {
            let found = coverage(uneven);
            assert!(found > 0.95 - chance, "{found} for {uneven:?}");
        }
    }
}
