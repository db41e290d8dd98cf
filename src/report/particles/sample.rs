//! The summary of a `sample`.

use super::losses;
use super::pooled;
use super::tails;
use super::variables;
use crate::particles::results::{Averages, Distances, Escape, SampleResult};
use crate::report::Summary;
use crate::store::Status;
use serde_json::json;

/// From this many records on, a run that keeps paths is told how to keep only those.
const MANY_RECORDS: usize = 10_000;
/// The settings of a step that only some runs have.
const STEP_SETTINGS: [&str; 8] =
    ["scheme", "friction", "optimizer", "momentum", "nesterov", "control_variate", "schedule", "warmup"];
/// MALA is most efficient at a rate of about 0.57, and hardly moves below this one.
const LOW_ACCEPTANCE: f64 = 0.2;

pub fn summarise(result: &SampleResult, summary: &mut Summary) {
    let last = result.last_record();
    summary.fact(if result.covariance.is_some() { "method" } else { "noise" }, result.noise.as_str());
    if let Some(covariance) = result.covariance {
        summary.fact("covariance", covariance);
    }
    if let Some(covariance) = result.limit_covariance {
        summary.fact("limit_covariance", covariance);
    }
    for (key, value) in STEP_SETTINGS.iter().filter_map(|&key| Some((key, result.run.config.get(key)?))) {
        summary.fact(key, json!(value));
    }
    summary.fact("step_size", result.step_size);
    summary.fact("steps", result.run.steps);
    summary.fact("time", result.time[last]);
    if let Some(start) = result.start_time.filter(|&start| start != 0.0) {
        summary.fact("start_time", start);
        summary.fact("end_time", start + result.time[last]);
    }
    summary.fact("diverged", result.diverged[last]);
    add_notes(result, last, summary);
    if let Some(rate) = result.acceptance_rate.as_ref().map(|rates| rates[last]) {
        summary.fact("acceptance_rate", rate);
        if rate < LOW_ACCEPTANCE {
            summary.note("most proposals were rejected, so the chains have hardly moved; take a smaller step");
        }
    }
    losses::summarise(result, summary);
    tails::shown_pooled(result)
        .iter()
        .for_each(|statistics| pooled::summarise(statistics, result.variables.as_ref(), summary));
    result.tails.iter().filter_map(tails::missing_moments).for_each(|note| summary.note(note));
    let has_pooled_averages = result.pooled.as_ref().is_some_and(|pooled| pooled.averages.is_some());
    if has_pooled_averages && result.tails.as_ref().is_some_and(|tails| !tails.all_have_moment(3)) {
        summary
            .note("under these tails an unbounded formula may have no mean or variance, whatever its pooled row says");
    }
    if result.is_few_chains() {
        return summary.fact("kept", result.kept);
    }
    match &result.variables {
        Some(variables) => variables::summarise(result, variables, summary),
        None => add_coordinates(result, last, summary),
    }
    if let Some(distances) = &result.to_limit {
        add_w1(distances, last, summary);
    }
    if let Some(distances) = &result.to_posterior {
        summary.fact("posterior_w1", distances.w1[last]);
        summary.fact("posterior_w1_standard_error", distances.w1_error);
    }
    let outside = result.histogram.iter().flat_map(|histogram| histogram.outside.row(last)).max();
    if let Some(&outside) = outside.filter(|&&outside| outside > 0) {
        summary.fact("outside_histogram", outside);
    }
    summary.fact("kept", result.kept);
    if let Some(escape) = &result.escape {
        add_escape(escape, last, summary);
    }
    if let Some(averages) = result.averages.as_ref().filter(|_| result.pooled.is_none()) {
        add_averages(averages, last, result.count[last], summary);
    }
}

fn add_coordinates(result: &SampleResult, last: usize, summary: &mut Summary) {
    let moments = [("mean", &result.mean), ("variance", &result.variance), ("third_cumulant", &result.third_cumulant)];
    let of_velocity = result.velocity_variance.as_ref().map(|variance| ("velocity_variance", variance));
    for ((name, over_time), order) in moments.into_iter().zip(1..).chain(of_velocity.zip(Some(2))) {
        let shown = |(coordinate, &value)| if result.has_moment(coordinate, order) { value } else { f64::NAN };
        summary.fact(name, tails::of_each(over_time.row(last).iter().enumerate().map(shown)));
    }
    tails::summarise(result, summary);
}

fn add_notes(result: &SampleResult, last: usize, summary: &mut Summary) {
    let count = result.count[last];
    let diverged = result.diverged[last];
    if diverged > 0 {
        let rest = if count > 0 {
            format!("the statistics are those of the other {count} alone")
        } else {
            "none is left".into()
        };
        summary.note(format!(
            "{diverged} particles diverged, to NaN or beyond 1e30, and {rest}; take a smaller step, or keep a root or a \
             logarithm in its domain, as in `sqrt(max(x, 0))`"
        ));
    }
    if result.time.len() > MANY_RECORDS && result.path_time.is_none() && result.run.config.contains_key("paths") {
        summary.note("records are far larger than a few paths; --path-every in place of --record-every saves them");
    }
    let laws = &result.ensemble.laws;
    match result.run.status {
        Status::Interrupted if last == 0 => {
            summary.note("no particle has come to a later record yet, so the statistics are those of the start")
        }
        Status::Interrupted => {
            summary.note(format!("the statistics are those of the {count} particles that have come to this time"))
        }
        _ if result.is_few_chains() || !result.has_moment(0, 2) => {}
        _ if laws.limit.is_none() && has_other_noise(result) => {}
        _ if result.mean.ncols() == 1 && laws.limit.is_none() && result.escape.is_none() => summary.note(
            "there is no w1, because p* was not found: that takes no `t`, noise that is linear in theta, \
             and a density with a mean that quadrature resolves",
        ),
        _ => {}
    }
    if result.noise.ends_with("sgld") && laws.limit.is_none() && laws.posterior.is_none() {
        summary.note(
            "the distance to the posterior is not known here, and minibatch noise makes SGLD's law wider than that; \
             compare with a smaller step or a larger batch",
        );
    }
}

/// Whether its minibatch noise is not κH in an overdamped SDE, so that no p* was looked for.
fn has_other_noise(result: &SampleResult) -> bool {
    let is_changed = STEP_SETTINGS.iter().any(|key| result.run.config.contains_key(*key));
    is_changed && result.covariance > Some(0.0) && result.limit_covariance.is_none()
}

fn add_w1(distances: &Distances, last: usize, summary: &mut Summary) {
    summary.fact("w1", distances.w1[last]);
    summary.fact("w1_standard_error", distances.w1_error);
    summary.fact("w1_monte_carlo_floor", distances.w1_floor);
    summary.fact("w1_binning_bound", distances.w1_bound[last]);
    if distances.w1_bound[last] > distances.w1_error.max(0.1 * distances.w1[last]) {
        summary
            .note("the histogram may be too coarse for this w1; raise --bins, record less often, or widen any --range");
    }
}

fn add_averages(averages: &Averages, last: usize, count: u64, summary: &mut Summary) {
    let mut rows = Vec::new();
    for (place, (name, formula)) in averages.observable.iter().zip(&averages.formula).enumerate() {
        let mean = averages.average[(last, place)];
        summary.fact(&format!("average_{name}"), mean);
        if mean.is_nan() && count > 0 {
            summary.note(format!("`{formula}` is not finite for some particles, so it has no average"));
        }
        let error = averages.average_error[(last, place)];
        rows.push(json!({ "name": name, "formula": formula, "mean": mean, "error": error }));
    }
    summary.table("averages", rows);
}

fn add_escape(escape: &Escape, last: usize, summary: &mut Summary) {
    let Escape { escaped, unfinished, .. } = escape;
    summary.fact("escape", escape.condition.as_str());
    summary.fact("escaped", escaped[last]);
    summary.fact("unfinished", *unfinished);
    summary.fact("mean_passage_time", escape.mean_passage_time);
    summary.fact("passage_standard_error", escape.mean_passage_time_error);
    if escaped[0] > 0 {
        summary.note(format!("the condition holds at the start for {} particles, whose passage time is 0", escaped[0]));
    }
    if *unfinished > 0 {
        summary.note(format!(
            "{unfinished} of the paths had not escaped by the end and count with that time, so the mean passage time is a \
             lower bound; run for longer"
        ));
    }
}
