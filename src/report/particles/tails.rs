//! What a summary says of quantiles and tails.

use crate::particles::results::{Pooled, Quantiles, SampleResult, Tails};
use crate::particles::tail::FEWEST_VALUES;
use crate::report::Summary;
use crate::store::Status;
use serde_json::Value;

const SHOWN_PROBABILITIES: [f64; 7] = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99];

/// A number in one dimension, and otherwise a list.
pub(super) fn of_each(values: impl IntoIterator<Item = f64>) -> Value {
    match &values.into_iter().collect::<Vec<_>>()[..] {
        [only] => (*only).into(),
        all => all.into(),
    }
}

pub(super) fn summarise(result: &SampleResult, summary: &mut Summary) {
    if let Some(quantiles) = &result.quantiles {
        add_quantiles(quantiles, result.count[result.last_record()], summary);
    }
    let measured = result.tails.as_ref().filter(|tails| tails.tail_index.iter().any(|index| index.is_finite()));
    if let Some(tails) = measured {
        summary.fact("tail_index", of_each(tails.tail_index.iter().copied()));
        summary.fact("tail_index_standard_error", of_each(tails.tail_index_error.iter().copied()));
        summary.fact("tail_index_from_particles", result.kept);
    } else if result.quantiles.is_some() && result.run.status == Status::Complete {
        let too_few = format!("not measured: that takes {FEWEST_VALUES} kept particles");
        summary.fact("tail_index", if result.kept < FEWEST_VALUES { &too_few } else { "none found" });
    }
    let Some(tails) = &result.tails else { return };
    let Some(averages) = result.averages.as_ref().filter(|_| !tails.all_have_moment(3)) else { return };
    let last = result.last_record();
    for (place, formula) in averages.formula.iter().enumerate() {
        if averages.average[(last, place)].is_finite() && averages.average_error[(last, place)].is_nan() {
            summary
                .note(format!("under these tails `{formula}` may have no mean, and its average then settles nowhere"));
        }
    }
}

fn add_quantiles(quantiles: &Quantiles, particles: u64, summary: &mut Summary) {
    let Quantiles { probability, quantile, quantile_error, quantile_count } = quantiles;
    if quantile.nrows() == 1 {
        let shown = || (0..probability.len()).filter(|&place| SHOWN_PROBABILITIES.contains(&probability[place]));
        summary.fact("probabilities", of_each(shown().map(|place| probability[place])));
        summary.fact("quantiles", of_each(shown().map(|place| quantile[(0, place)])));
        summary.fact("quantile_standard_errors", of_each(shown().map(|place| quantile_error[(0, place)])));
    } else {
        for (name, probability) in [("quantile_0.05", 0.05), ("median", 0.5), ("quantile_0.95", 0.95)] {
            summary.fact(name, of_each((0..quantile.nrows()).map(|coordinate| quantiles.at(coordinate, probability))));
        }
    }
    if let Some(&fewest) = quantile_count.iter().filter(|&&count| 0 < count && count < particles).min() {
        summary.fact("quantiles_from_particles", fewest);
    }
}

/// A sentence on the moments that are left out, if any are.
pub(super) fn missing_moments(tails: &Tails) -> Option<String> {
    let (coordinate, &bound) = tails.moment_bound.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1))?;
    let order = (1..=3).position(|order| !tails.has_moment(coordinate, order))?;
    let moments =
        ["the mean and higher moments", "the variance and higher moments", "the third and higher moments"][order];
    let name = if tails.moment_bound.len() == 1 { "x".into() } else { format!("x[{coordinate}]") };
    let reason = match tails.is_measured(coordinate) {
        true => format!("by the tail index of {name}, {moments} may not exist"),
        false => format!("the noise gives {name} a tail of index {bound}, so {moments} do not exist"),
    };
    let mixing = if tails.all_have_moment(2) { "" } else { "; mixing is not judged" };
    Some(format!("{reason} and are left out{mixing}"))
}

/// The pooled statistics, with NaN for the moments that do not exist, and for what rests on a variance.
pub(super) fn shown_pooled(result: &SampleResult) -> Option<Pooled> {
    let mut pooled = result.pooled.clone()?;
    let own = &mut pooled.position;
    let by_order =
        [(1, &mut own.mean), (2, &mut own.variance), (2, &mut own.mean_error), (2, &mut own.ess), (2, &mut own.r_hat)];
    for (order, values) in by_order {
        let missing = values.indexed_iter_mut().filter(|&(coordinate, _)| !result.has_moment(coordinate, order));
        missing.for_each(|(_, value)| *value = f64::NAN);
    }
    Some(pooled)
}
