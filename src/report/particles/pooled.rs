//! The pooled statistics of a `sample`, in its summary and its figure.

use super::variables::pooled_rows;
use crate::particles::results::{Pooled, Variables};
use crate::plot::{Mark, Panel, Series};
use crate::report::Summary;
use serde_json::json;

/// More quantities than this are numbered along an axis, not named.
const MOST_NAMED: usize = 12;
const MOST_DOTS: usize = 1000;

pub fn summarise(pooled: &Pooled, variables: Option<&Variables>, summary: &mut Summary) {
    let mean = pooled.column(|part| &part.mean);
    let variance = pooled.column(|part| &part.variance);
    let error = pooled.column(|part| &part.mean_error);
    let ess = pooled.column(|part| &part.ess);
    let r_hat = pooled.column(|part| &part.r_hat);
    summary.fact("burn_in", pooled.burn_in);
    summary.fact("largest_r_hat", r_hat.iter().copied().fold(f64::NAN, f64::max));
    summary.fact("least_ess", ess.iter().copied().fold(f64::NAN, f64::min));
    // A sweep's table is made of facts.
    if pooled.position.mean.len() == 1 {
        summary.fact("pooled_mean", mean[0]);
        summary.fact("pooled_variance", variance[0]);
    }
    for (name, &mean) in pooled.averages.iter().flat_map(|averages| averages.name.iter().zip(&averages.mean)) {
        summary.fact(&format!("pooled_average_{name}"), mean);
    }
    let row = |(at, name): (usize, &str)| {
        json!({
            "name": name,
            "mean": mean[at],
            "deviation": variance[at].sqrt(),
            "error": error[at],
            "ess": ess[at],
            "r_hat": r_hat[at],
        })
    };
    let grouped = variables.map_or(Vec::new(), |variables| pooled_rows(pooled, variables));
    let single = pooled.names().into_iter().enumerate().skip(variables.map_or(0, |_| pooled.position.mean.len()));
    summary.table("pooled", grouped.into_iter().chain(single.map(row)));
}

pub fn panels(pooled: &Pooled) -> Vec<Panel> {
    let names = pooled.names();
    let is_named = names.len() <= MOST_NAMED;
    let first = f64::from(u8::from(is_named));
    let ends = [first - 0.5, first + names.len() as f64 - 0.5];
    let panel = |title: &str, quantity: &str| Panel {
        x_names: names.iter().filter(|_| is_named).map(|&name| name.into()).collect(),
        x_range: Some(ends[0]..ends[1]),
        ..Panel::new(title, if is_named { "" } else { "coordinate, then average, from 0" }, quantity)
    };
    let stride = names.len().div_ceil(MOST_DOTS);
    let dots = |values: Vec<f64>| {
        Series::new(Mark::Dots, (0..).map(|place| first + f64::from(place)).zip(values).step_by(stride))
    };
    let bound = |level: f64, label: &str| Series::of(Mark::Dashed, &ends, &[level; 2]).grey().label(label);
    let deviations = pooled.column(|part| &part.variance).into_iter().map(f64::sqrt).step_by(stride);
    vec![
        panel(&format!("Pooled after step {}", pooled.burn_in), "mean ± standard deviation")
            .with(dots(pooled.column(|part| &part.mean)).errors(deviations)),
        panel("Agreement of the chains", "split R-hat")
            .with(dots(pooled.column(|part| &part.r_hat)))
            .with(bound(Pooled::LARGEST_R_HAT, "should be below")),
        panel("Effective sample sizes", "ESS of the mean")
            .with(dots(pooled.column(|part| &part.ess)))
            .with(bound(Pooled::LEAST_ESS, "should be above")),
    ]
}
