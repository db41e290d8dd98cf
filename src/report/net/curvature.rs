//! What reports say of the Hessian.

use crate::net::noise::{Curvature, Measured};
use crate::number::significant;
use crate::plot::{Mark, Panel, Scale, Series};
use crate::report::Summary;
use ndarray::Array1;
use serde_json::json;

/// An eigenvalue whose error is more than this share of it gets a note.
const LOOSE: f64 = 0.01;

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
