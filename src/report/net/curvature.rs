//! What reports say of the Hessian.

use crate::net::noise::{Curvature, Measured};
use crate::net::train::Sharpness;
use crate::number::significant;
use crate::plot::{Mark, Panel, Scale, Series};
use crate::report::Summary;
use ndarray::Array1;
use serde_json::json;

/// An eigenvalue whose error is more than this share of it gets a note.
const LOOSE: f64 = 0.01;
/// A figure follows the stability limit to this many times the largest eigenvalue or the least limit.
const HEADROOM: f64 = 4.0;
const MARGIN: f64 = 1.3;
const NO_LIMIT: &str = "Adam scales each weight's step, so it has no stability limit on the Hessian itself";

pub fn summarise(curvature: &Curvature, summary: &mut Summary) {
    let Curvature { hessian_eigenvalues: values, noise_alignment: alignment, .. } = curvature;
    summary.fact("hessian_images", curvature.hessian_images);
    summary.fact("hessian_products", curvature.hessian_products);
    summary.fact("hessian_eigenvalues", values.value.to_vec());
    for (name, Measured { value, error }) in
        [("hessian_trace", curvature.hessian_trace), ("noise_alignment_total", curvature.noise_alignment_total)]
    {
        summary.fact(name, value);
        summary.fact(&format!("{name}_error"), error);
    }
    summary.fact("isotropic_alignment", values.value.len() as f64 / curvature.parameters as f64);
    let row = |at: usize| {
        json!({
            "rank": at + 1, "eigenvalue": values.value[at], "error": values.error[at],
            "noise_alignment": alignment.value[at], "alignment_error": alignment.error[at],
        })
    };
    summary.table("hessian", (0..values.value.len()).map(row));
    if values.value.iter().zip(&values.error).any(|(value, &error)| error > LOOSE * value.abs()) {
        summary
            .note("some of the Hessian's eigenvalues are too small or too crowded to be found to 1%; see their errors");
    }
}

/// The eigenvalues, and the noise along their vectors.
pub fn panels(curvature: &Curvature) -> [Panel; 2] {
    let Curvature { hessian_eigenvalues: values, hessian_trace: trace, noise_alignment: alignment, .. } = curvature;
    let by_rank = |mark, values: &Array1<f64>| Series::new(mark, (1..).map(f64::from).zip(values.iter().copied()));
    let measured = |all: &Measured<Array1<f64>>| by_rank(Mark::Dots, &all.value).errors(all.error.to_vec());
    let ranks = values.value.len();
    let panel = |title: &str, axis| Panel {
        x_range: Some(0.5..ranks as f64 + 0.5),
        // Or else so few would have ticks between them.
        x_names: if ranks <= 5 { (1..=ranks).map(|rank| rank.to_string()).collect() } else { Vec::new() },
        ..Panel::new(title, "rank of the Hessian's eigenvalue", axis)
    };
    let title = format!("Hessian, of trace {}", significant(trace.value, 3));
    let shares = by_rank(Mark::Rings, &(&values.value / trace.value)).label("Hessian").colour(1);
    let aligned = panel("Noise along its eigenvectors", "share of the trace").scales(Scale::Linear, Scale::Log);
    [
        panel(&title, "eigenvalue").with(measured(values)),
        aligned.with(measured(alignment).label("gradient covariance")).with(shares),
    ]
}

pub fn summarise_sharpness(sharpness: &Sharpness, summary: &mut Summary) {
    let Sharpness { hessian_epoch: epoch, hessian_eigenvalue: value, stability_limit: limit, .. } = sharpness;
    summary.fact("hessian_eigenvalue", value.last().copied());
    summary.fact("stability_limit", limit.last().copied());
    let row = |at: usize| {
        json!({
            "epoch": epoch[at], "eigenvalue": value[at], "error": sharpness.hessian_eigenvalue_error[at],
            "stability_limit": limit[at],
        })
    };
    summary.table("hessian", (0..epoch.len()).map(row));
    summary.caption("hessian", "largest eigenvalue of the Hessian");
    if limit.iter().all(|limit| limit.is_nan()) {
        summary.note(NO_LIMIT);
    }
}

pub fn sharpness_panel(sharpness: &Sharpness) -> Panel {
    let Sharpness { hessian_epoch: epoch, hessian_eigenvalue: value, stability_limit: limit, .. } = sharpness;
    let curve = |mark, values: &Array1<f64>| Series::of(mark, &epoch.to_vec(), &values.to_vec());
    let mut panel = Panel::new("Sharpness", "epoch", "largest eigenvalue of the Hessian")
        .scales(Scale::Linear, Scale::Log)
        .with(curve(Mark::Line, value).colour(3))
        .with(curve(Mark::Specks, value).colour(3));
    if limit.iter().all(|limit| limit.is_nan()) {
        panel.notes.push(NO_LIMIT.into());
        return panel;
    }
    // Where a schedule nears 0 the limit has no bound, and would flatten the rest.
    let positive = || value.iter().chain(limit).copied().filter(|value| *value > 0.0);
    let least_limit = limit.fold(f64::INFINITY, |least, limit| least.min(*limit));
    let top = positive().fold(0.0, f64::max).min(HEADROOM * value.fold(least_limit, |most, value| most.max(*value)));
    panel.y_range = Some(positive().fold(top, f64::min) / MARGIN..top * MARGIN);
    panel.with(curve(Mark::Dashed, limit).label("stability limit").grey())
}
