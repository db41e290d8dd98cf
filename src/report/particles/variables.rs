//! A large model's summary and figure, which go by variable and not by coordinate.

use crate::particles::results::{Pooled, SampleResult, Variables};
use crate::report::Summary;
use ndarray::{Array2, ArrayView1, s};
use serde_json::json;
use std::ops::Range;

/// What is shown of each variable at each record. Moments that the law lacks are NaN.
pub(super) struct ByVariable {
    /// The mean of its elements over all particles, their root mean square, and that of their standard deviations.
    pub mean: Array2<f64>,
    pub size: Array2<f64>,
    pub spread: Array2<f64>,
    pub velocity_variance: Option<Array2<f64>>,
}

impl ByVariable {
    pub fn of(result: &SampleResult, variables: &Variables) -> Self {
        let parts = variables.coordinates(result.mean.ncols());
        let averaged = |values: &Array2<f64>, order| {
            let exists = |part: &Range<usize>| part.clone().all(|coordinate| result.has_moment(coordinate, order));
            let exists: Vec<bool> = parts.iter().map(exists).collect();
            Array2::from_shape_fn((values.nrows(), parts.len()), |(row, place)| {
                values.slice(s![row, parts[place].clone()]).mean().filter(|_| exists[place]).unwrap_or(f64::NAN)
            })
        };
        Self {
            mean: averaged(&result.mean, 1),
            size: averaged(&(result.mean.pow2() + &result.variance), 2).sqrt(),
            spread: averaged(&result.variance, 2).sqrt(),
            velocity_variance: result.velocity_variance.as_ref().map(|variance| averaged(variance, 2)),
        }
    }
}

pub(super) fn summarise(result: &SampleResult, variables: &Variables, summary: &mut Summary) {
    let ByVariable { mean, size, spread, .. } = ByVariable::of(result, variables);
    let last = result.last_record();
    let row = |(place, name): (usize, &String)| {
        json!({
            "name": name,
            "shape": variables.variable_shape[place],
            "mean": mean[(last, place)],
            "rms": size[(last, place)],
            "spread": spread[(last, place)],
        })
    };
    summary.fact("dimension", result.mean.ncols());
    summary.table("variables", variables.variable.iter().enumerate().map(row));
}

/// A row for each variable, with the mean of its elements' means, their typical deviation and error, and the worst ESS and
/// R-hat among them.
pub(super) fn pooled_rows(pooled: &Pooled, variables: &Variables) -> Vec<serde_json::Value> {
    let all = &pooled.position;
    let row = |(name, part): (&String, Range<usize>)| {
        let mean = |values: ArrayView1<f64>| values.slice(s![part.clone()]).mean().unwrap_or(f64::NAN);
        let worst = |values: ArrayView1<f64>, pick| values.slice(s![part.clone()]).iter().copied().fold(f64::NAN, pick);
        json!({
            "name": name,
            "mean": mean(all.mean.view()),
            "deviation": mean(all.variance.view()).sqrt(),
            "error": mean(all.mean_error.pow2().view()).sqrt(),
            "ess": worst(all.ess.view(), f64::min as fn(f64, f64) -> f64),
            "r_hat": worst(all.r_hat.view(), f64::max),
        })
    };
    variables.variable.iter().zip(variables.coordinates(all.mean.len())).map(row).collect()
}
