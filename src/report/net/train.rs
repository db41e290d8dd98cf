//! A training run: its scores and its learning curves.

use super::{curvature, network};
use crate::net::train::{SMALLEST_SAFE_STEP, Traces, TrainResult};
use crate::number::significant;
use crate::plot::{Figure, Mark, Panel, Scale, Series};
use crate::report::Summary;
use crate::settings::typed;
use crate::store::Status;
use ndarray::Array1;
use serde_json::json;

/// What the facts say in other words, or not at all.
const UNLISTED: [&str; 9] = ["command", "seed", "net", "precision", "data", "subset", "test_subset", "epochs", "steps"];

pub fn summarise(result: &TrainResult, summary: &mut Summary) {
    let TrainResult { run, network, scores, steps_done: steps, .. } = result;
    network::summarise(run, network, summary);
    summary.fact("test_images", network.test_size);
    for (key, value) in run.config.iter().filter(|(key, _)| !UNLISTED.contains(&key.as_str())) {
        summary.fact(key, json!(value));
    }
    summary.fact("covariance", result.covariance);
    if let Some(covariance) = result.limit_covariance {
        summary.fact("limit_covariance", covariance);
    }
    summary.fact("steps", *steps);
    if run.status != Status::Complete {
        summary.fact("steps_planned", run.steps);
    }
    summary.fact("epochs", *steps as f64 / result.steps_per_epoch as f64);
    summary.fact("time", result.time_done());

    let mut rows: Vec<_> = scores.epoch.iter().map(|epoch| json!({ "epoch": epoch })).collect();
    for (name, curve) in scores.curves() {
        rows.iter_mut().zip(curve).for_each(|(row, value)| row[name] = json!(value));
        if let Some(last) = curve.last() {
            summary.fact(name, *last);
        }
    }
    summary.table("evaluations", rows);
    if let Some(Traces { trace_epoch: epoch, trace_total: total, trace_total_error: error, .. }) = &result.traces {
        let row = |place: usize| json!({"epoch": epoch[place], "trace": total[place], "error": error[place]});
        summary.table("traces", (0..epoch.len()).map(row));
        summary.caption("traces", "gradient covariance");
        if total.iter().zip(error).any(|(total, error)| total.is_finite() && error.is_nan()) {
            summary.note(
                "where the gradient covariance has no standard error, a few images make most of the noise and it may \
                 be too low; `langevin noise` with a larger --probe-batch measures it at the end or at a snapshot",
            );
        }
    }
    result.sharpness.iter().for_each(|sharpness| curvature::summarise_sharpness(sharpness, summary));
    if let Some((path, folder)) = run.path.as_ref().zip(result.snapshots.as_ref()) {
        summary.fact("snapshots", path.with_file_name(folder).to_string_lossy());
    }
    if run.status == Status::Diverged {
        summary.note(format!("the loss was no longer finite by step {steps}; take a smaller step, or less noise"));
    }
    let is_at_chance = scores.test_accuracy.last().is_some_and(|&accuracy| network.is_chance(accuracy));
    if run.status == Status::Complete && *steps > 0 && is_at_chance {
        summary
            .note("the test accuracy is that of guessing: the run was too short, or too large a step killed the net");
    }
    let setting = |key: &str| run.config.get(key).and_then(toml::Value::as_str);
    if setting("batch") == Some("all") && setting("augment") != Some("none") {
        summary.note("each step takes every image, but crops and flips still add noise; --augment none leaves none");
    }
    // Adam moves every weight by about the step size, and SGD by about a hundredth of it.
    if network.step_size < SMALLEST_SAFE_STEP * if setting("optimizer") == Some("adam") { 0.01 } else { 1.0 } {
        summary.note("at so small a step, rounding the f32 weights loses part of each update");
    }
}

pub fn figure(result: &TrainResult) -> Figure {
    let TrainResult { network, scores, .. } = result;
    let curves = |title: &str, axis: &str, [train, test]: [&Array1<f64>; 2], scale: f64| {
        let line = |values: &Array1<f64>| Series::new(Mark::Line, scores.epoch.iter().copied().zip(values * scale));
        let panel = Panel::new(title, "epoch", axis);
        panel.with(line(train).label("train").colour(0)).with(line(test).label("test").colour(1))
    };
    let mut panels = vec![
        curves("Loss", "cross-entropy", [&scores.train_loss, &scores.test_loss], 1.0).scales(Scale::Linear, Scale::Log),
        curves("Accuracy", "right answers (%)", [&scores.train_accuracy, &scores.test_accuracy], 100.0),
    ];
    if let Some(traces) = &result.traces {
        let curve = Series::of(Mark::Line, &traces.trace_epoch.to_vec(), &traces.trace_total.to_vec());
        let curve = curve.errors(traces.trace_total_error.to_vec()).colour(2);
        panels.push(Panel::new("Gradient covariance", "epoch", "trace").scales(Scale::Linear, Scale::Log).with(curve));
    }
    panels.extend(result.sharpness.iter().map(curvature::sharpness_panel));
    let [step_size, covariance] = [network.step_size, result.covariance].map(|value| significant(value, 3));
    let mut title = format!("{}: {}, step {step_size}, κ = {covariance}", network::subject(network), result.method);
    for key in ["optimizer", "momentum", "schedule"] {
        title.extend(result.run.config.get(key).map(|value| format!(", {key} {:.24}", typed(value))));
    }
    if result.run.status == Status::Diverged {
        title += &format!("; no finite loss by step {}", result.steps_done);
    }
    Figure { title, columns: if panels.len() == 4 { 2 } else { panels.len() }, panels }
}
