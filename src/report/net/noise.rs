//! A measurement of gradient noise.

use super::{curvature, distribution, network};
use crate::coverage::FEWEST;
use crate::net::noise::{Measured, MethodNoise, NoiseResult};
use crate::number::significant;
use crate::plot::{Figure, Mark, Panel, Scale, Series};
use crate::report::Summary;
use crate::store::Status;
use ndarray::{Array1, ArrayView2, Axis};
use serde_json::json;

/// The shift of the gradient covariance's trace that rounding to bf16 is meant to stay within.
const BF16_TOLERANCE: f64 = 0.02;

pub fn summarise(result: &NoiseResult, summary: &mut Summary) {
    let NoiseResult { run, trace, bf16_ratio: ratio, gradient_square, bf16_ratio_total, .. } = result;
    network::summarise(run, &result.network, summary);
    summary.fact("run", json!(run.config.get("run")));
    summary.fact("epoch", result.epoch);
    summary.fact("augment", json!(run.config.get("augment")));
    summary.fact("probes", result.probes);
    for (name, Measured { value, error }) in [
        ("trace_total", result.trace_total),
        ("gradient_square", *gradient_square),
        ("noise_scale", result.noise_scale),
        ("effective_rank", result.effective_rank),
        ("bf16_ratio_total", *bf16_ratio_total),
        ("bf16_distance", result.bf16_distance),
    ] {
        summary.fact(name, value);
        summary.fact(&format!("{name}_error"), error);
    }
    summary.caption("trace_total", "gradient covariance trace");
    summary.caption("trace_total_error", "gradient covariance trace error");
    summary.caption("layers", "gradient covariance by layer");
    if gradient_square.value < 2.0 * gradient_square.error {
        summary.note("the mean gradient is lost in the noise of augmentation, so the noise scale is not resolved");
    }
    let excess = (bf16_ratio_total.value - 1.0).abs() - BF16_TOLERANCE;
    if excess > 2.0 * bf16_ratio_total.error {
        summary.note("bf16 moves the gradient covariance by more than 2% at these weights; consider training with --precision f32");
    } else if excess > 0.0 && bf16_ratio_total.error.is_nan() {
        summary.note("bf16 may move the gradient covariance by more than 2% at these weights");
    }
    // An unfinished run has only to go on.
    if run.status != Status::Interrupted {
        note_withheld(result, summary);
        result.methods.iter().for_each(|methods| note_withheld_of_methods(methods, summary));
    }
    let row = |(at, layer): (usize, &String)| {
        json!({
            "layer": layer, "trace": trace.value[at], "trace_error": trace.error[at],
            "bf16_ratio": ratio.value[at], "bf16_ratio_error": ratio.error[at],
        })
    };
    summary.table("layers", result.layer.iter().enumerate().map(row));
    result.curvature.iter().for_each(|found| curvature::summarise(found, summary));
    if let Some(methods) = &result.methods {
        summarise_methods(methods, summary);
        if methods.method.iter().any(|name| name == "gaussian") && run.config.get("augment") != Some(&"none".into()) {
            summary.note("gaussian's κ is exact only with --augment none");
        }
    }
}

fn is_withheld(measured: Measured<f64>) -> bool {
    measured.value.is_finite() && measured.error.is_nan()
}

/// Says why the probes give no standard errors, where they do not.
fn note_withheld(result: &NoiseResult, summary: &mut Summary) {
    let batch = result.run.config.get("probe_batch").map_or_else(String::new, |batch| format!(" from {batch}"));
    if is_withheld(result.trace_total) && (result.probes as f64) < FEWEST {
        summary.note(format!("standard errors are withheld: they take at least {FEWEST} probes; raise --samples"));
    } else if is_withheld(result.trace_total) {
        summary.note(format!(
            "standard errors are withheld: a few images make most of the noise, so the gradient covariance may be too \
             low and its effective rank far too high; raise --probe-batch{batch}, or else --samples"
        ));
    } else if is_withheld(result.effective_rank) {
        let alignment = if result.curvature.is_some() { ", the noise's alignment" } else { "" };
        let names = format!("the effective rank{alignment} and the bf16 distance");
        summary.note(format!(
            "the errors of {names} are withheld: a few images decide them, and the \
             rank may be too high; raise --probe-batch{batch}"
        ));
    }
    if result.probes as f64 >= FEWEST && result.curvature.as_ref().is_some_and(|found| is_withheld(found.hessian_trace))
    {
        summary.note("the error of the Hessian's trace is withheld: a few samples decide it; raise --samples");
    }
}

fn summarise_methods(noise: &MethodNoise, summary: &mut Summary) {
    let MethodNoise { method, covariance_ratio: ratio, skewness, excess_kurtosis: kurtosis, .. } = noise;
    let row = |at: usize| {
        json!({
            "method": method[at], "samples": noise.method_samples[at], "covariance": noise.covariance[at],
            "measured_trace": noise.method_trace.value[at],
            "ratio_to_kappa_trace": ratio.value[at], "ratio_error": ratio.error[at],
        })
    };
    summary.table("methods", (0..method.len()).map(row));
    let shape = |(at, _): ((usize, usize), _)| {
        json!({
            "method": method[at.0], "direction": noise.direction[at.1],
            "skewness": skewness.value[at], "skewness_error": skewness.error[at],
            "excess_kurtosis": kurtosis.value[at], "kurtosis_error": kurtosis.error[at],
        })
    };
    summary.table("shapes", skewness.value.indexed_iter().map(shape));
}

fn note_withheld_of_methods(noise: &MethodNoise, summary: &mut Summary) {
    let mut uneven = Vec::new();
    for (at, method) in noise.method.iter().enumerate() {
        let samples = noise.method_samples[at];
        if (samples as f64) < FEWEST {
            summary.note(format!(
                "{method} has only {samples} samples, and an error of its trace takes {FEWEST}; --method {method} \
                 --method-samples N takes more"
            ));
        } else if is_withheld(Measured { value: noise.method_trace.value[at], error: noise.method_trace.error[at] }) {
            uneven.push(method.as_str());
        }
    }
    if !uneven.is_empty() {
        let methods = uneven.join(", ");
        summary.note(format!("errors are withheld for {methods}: a few steps decide them; raise --method-samples"));
    }
}

pub fn figure(result: &NoiseResult) -> Figure {
    let mut panels = vec![
        by_layer(&result.layer, &result.trace, "Gradient covariance by layer", "trace", None)
            .scales(Scale::Linear, Scale::Log),
        by_layer(&result.layer, &result.bf16_ratio, "Effect of bf16", "gradient covariance, bf16 / f32", Some(1.0)),
    ];
    if let Some(noise) = &result.methods {
        let methods = noise.method.len();
        // The methods' names are too long for ticks; the legend has them in order.
        let panel = Panel::new("Noise of the steps", "method", "measured / (κ × gradient covariance)");
        let panel = named(panel, vec![String::new(); methods], Some(1.0));
        let Measured { value, error } = &noise.covariance_ratio;
        let ratios = [value, error].map(|array| array.view().insert_axis(Axis(1)));
        panels.push(by_method(&noise.method, ratios, panel, |method, _| method as f64 + 1.0));
        for (title, shapes) in [("Skewness", &noise.skewness), ("Excess kurtosis", &noise.excess_kurtosis)] {
            let panel = named(Panel::new(title, "direction", title.to_lowercase()), noise.direction.clone(), Some(0.0));
            let side_by_side =
                |method, direction| direction as f64 + 1.0 + 0.12 * (method as f64 - (methods - 1) as f64 / 2.0);
            panels.push(by_method(&noise.method, [shapes.value.view(), shapes.error.view()], panel, side_by_side));
        }
    }
    panels.extend(distribution::panels(result));
    panels.extend(result.curvature.iter().flat_map(curvature::panels));
    let epoch = significant(result.epoch, 4);
    Figure {
        title: format!("Gradient noise of {}, at epoch {epoch}", network::subject(&result.network)),
        columns: if panels.len() == 4 { 2 } else { 3 },
        panels,
    }
}

/// A panel of things at 1, 2, 3, …, with a line at the height expected of them.
fn named(mut panel: Panel, names: Vec<String>, expected: Option<f64>) -> Panel {
    let end = names.len() as f64 + 0.5;
    panel.x_range = Some(0.5..end);
    panel.x_names = names;
    panel.series.extend(expected.map(|height| Series::new(Mark::Dashed, [(0.5, height), (end, height)]).grey()));
    panel
}

fn by_layer(
    tensors: &[String],
    measured: &Measured<Array1<f64>>,
    title: &str,
    axis: &str,
    expected: Option<f64>,
) -> Panel {
    let layers = tensors.iter().step_by(2).map(|label| label.trim_end_matches(".weight").into()).collect();
    let panel = named(Panel::new(title, "layer, from the input on", axis), layers, expected);
    let kinds = [("weights", Mark::Dots), ("biases", Mark::Rings)].into_iter().enumerate();
    kinds.fold(panel, |panel, (kind, (label, mark))| {
        let places = (kind..tensors.len()).step_by(2);
        let points = places.clone().map(|at| ((at / 2 + 1) as f64 + 0.1 * kind as f64, measured.value[at]));
        panel.with(Series::new(mark, points).errors(places.map(|at| measured.error[at])).label(label).colour(kind))
    })
}

/// Draws each method's row of values and errors, where `place` puts them.
fn by_method(
    methods: &[String],
    [values, errors]: [ArrayView2<f64>; 2],
    panel: Panel,
    place: impl Fn(usize, usize) -> f64,
) -> Panel {
    methods.iter().enumerate().fold(panel, |panel, (method, label)| {
        let points = (0..values.ncols()).map(|column| (place(method, column), values[(method, column)]));
        panel.with(Series::new(Mark::Dots, points).errors(errors.row(method).to_vec()).label(label).colour(method))
    })
}
