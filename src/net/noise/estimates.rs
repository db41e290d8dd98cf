//! From samples to the estimates that a result holds, each beside its standard error.

use super::design::{BLOCK, NoiseDesign};
use super::result::{Curvature, Measured, MethodNoise, NoiseResult};
use super::samples::{DIRECTIONS, Samples};
use crate::job::RunInfo;
use crate::net::backend::NetPrecision;
use crate::net::hessian::{Eigenvalues, Spectrum};
use crate::net::info::NetworkInfo;
use crate::net::reliability::{has_error, is_even, is_nearly_normal};
use crate::regression::Estimate;
use ndarray::{Array1, Array2};

/// A function of the means of some columns of independent rows, with the jackknife's error.
fn jackknife<const N: usize>(columns: [&[f64]; N], statistic: impl Fn([f64; N]) -> f64) -> Estimate {
    let count = columns[0].len() as f64;
    let sums = columns.map(|column| column.iter().sum::<f64>());
    let without = |row| {
        statistic(std::array::from_fn(|place| {
            (sums[place] - columns[place].get(row).unwrap_or(&f64::NAN)) / (count - 1.0)
        }))
    };
    let spread = Estimate::mean_of(&(0..columns[0].len()).map(without).collect::<Vec<_>>());
    Estimate { value: statistic(sums.map(|sum| sum / count)), error: spread.error * (count - 1.0), ..spread }
}

/// The quotient of two independent estimates.
fn quotient(above: Estimate, below: Estimate) -> Estimate {
    let value = above.value / below.value;
    Estimate { value, error: above.error.hypot(value * below.error) / below.value.abs(), ..above }
}

fn block_means(values: &[f64]) -> Vec<f64> {
    values.chunks(BLOCK).map(|block| block.iter().sum::<f64>() / BLOCK as f64).collect()
}

/// Skewness and excess kurtosis, corrected so that both have mean zero for normal samples. The jackknife flatters a
/// small sample that happens to have no outlier, so an error is never less than the normal law's.
fn shape(samples: &[f64]) -> [Estimate; 2] {
    let n = samples.len() as f64;
    let centre = Estimate::mean_of(samples).value;
    let powers =
        [1, 2, 3, 4].map(|power| samples.iter().map(|sample| (sample - centre).powi(power)).collect::<Vec<_>>());
    let powers = powers.each_ref().map(Vec::as_slice);
    let skewness = jackknife(powers, |[a, b, c, _]| {
        (c - 3.0 * a * b + 2.0 * a.powi(3)) / (b - a * a).powf(1.5) * (n * (n - 1.0)).sqrt() / (n - 2.0)
    });
    let kurtosis = jackknife(powers, |[a, b, c, d]| {
        let excess = (d - 4.0 * a * c + 6.0 * a * a * b - 3.0 * a.powi(4)) / (b - a * a).powi(2) - 3.0;
        ((n + 1.0) * excess + 6.0) * (n - 1.0) / ((n - 2.0) * (n - 3.0))
    });
    let normal = (6.0 * n * (n - 1.0) / ((n - 2.0) * (n + 1.0) * (n + 3.0))).sqrt();
    let floors = [normal, 2.0 * normal * ((n * n - 1.0) / ((n - 3.0) * (n + 5.0))).sqrt()];
    [(skewness, floors[0]), (kurtosis, floors[1])]
        .map(|(estimate, floor)| Estimate { error: estimate.error.max(floor), ..estimate })
}

/// What is measured, apart from the samples.
pub struct Subject<'a> {
    pub network: NetworkInfo,
    pub epoch: f64,
    pub layers: Vec<String>,
    /// ‖∇U‖²: exact, or with augmentation the product of two independent passes.
    pub gradient_square: f64,
    pub spectrum: Option<&'a Spectrum>,
}

pub fn result(run: RunInfo, subject: Subject, design: &NoiseDesign, samples: &Samples) -> NoiseResult {
    let Subject { network, epoch, layers, gradient_square, spectrum } = subject;
    let main = if design.precision == NetPrecision::F32 { &samples.f32 } else { &samples.bf16 };
    let totals = main.row_sums();
    let exact_totals = samples.f32.row_sums();
    let overlap = block_means(&samples.overlap.values);
    let trace_of_square = Estimate::mean_of(&overlap).value;
    // The images that decide tr H decide each tensor's part too. The rank and the distance rest on rarer ones.
    let trace_covers = has_error(&totals);
    let rank_covers = trace_covers && is_nearly_normal(&totals, trace_of_square);
    let mean = |squares: &[f64]| Estimate::mean_of(squares).with_error_if(trace_covers);
    let paired = |above: &[f64], below: &[f64]| {
        jackknife([above, below], |[above, below]| above / below).with_error_if(trace_covers)
    };
    let each_layer = |estimate: &dyn Fn(usize) -> Estimate| (0..layers.len()).map(estimate).collect::<Array1<_>>();
    let total = mean(&totals);

    // All of H stands in for the augmentation's share of it, so this error errs on the large side.
    let along: Vec<f64> =
        samples.along_gradient.values.iter().map(|along| along * along * gradient_square.abs()).collect();
    let images = network.data_size as f64;
    let variance = 2.0 * Estimate::mean_of(&along).value / images + trace_of_square / images.powi(2);
    let error = if design.augment { variance.sqrt() } else { 0.0 };
    let gradient_square = Estimate { value: gradient_square, error, freedom: f64::INFINITY };
    let positive_square = if gradient_square.value > 0.0 { gradient_square.value } else { f64::NAN };
    let rank = jackknife([&block_means(&totals), &overlap], |[trace, square]| trace * trace / square);
    let distance = jackknife([&samples.rounding.values, &exact_totals], |[rounding, total]| (rounding / total).sqrt());
    NoiseResult {
        run,
        network,
        epoch,
        trace: each_layer(&|layer| mean(&main.column(layer))).into(),
        bf16_ratio: each_layer(&|layer| paired(&samples.bf16.column(layer), &samples.f32.column(layer))).into(),
        layer: layers,
        trace_total: total.into(),
        gradient_square: gradient_square.into(),
        noise_scale: quotient(total, Estimate { value: positive_square, ..gradient_square }).into(),
        effective_rank: rank.with_error_if(rank_covers).into(),
        bf16_ratio_total: paired(&samples.bf16.row_sums(), &exact_totals).into(),
        bf16_distance: distance.with_error_if(rank_covers).into(),
        methods: (!design.methods.is_empty()).then(|| method_noise(design, samples, total)),
        curvature: spectrum.and_then(|spectrum| curvature(spectrum, samples, &totals, rank_covers)),
        probes: samples.f32.count(),
        along_gradient: samples.along_gradient.values.clone(),
        projections: samples.methods.iter().map(|steps| steps.projection.array()).collect(),
    }
}

/// `totals` are the probes' squared lengths. Errors of their projections cover only if they are nearly `normal`.
fn curvature(spectrum: &Spectrum, samples: &Samples, totals: &[f64], normal: bool) -> Option<Curvature> {
    let Eigenvalues { values, errors } = spectrum.eigenvalues()?.clone();
    let rows = samples.hessian.as_ref()?;
    let share = |squares: &[f64]| jackknife([squares, totals], |[along, total]| along / total).with_error_if(normal);
    let shares: Array1<_> = (0..values.len()).map(|rank| share(&rows.eigenvector_square.column(rank))).collect();
    Some(Curvature {
        hessian_images: spectrum.request.images as u64,
        hessian_products: spectrum.products(),
        parameters: spectrum.request.parameters as u64,
        hessian_eigenvalues: Measured { value: values, error: errors },
        hessian_trace: Estimate::mean_of(&rows.trace.values).with_error_if(has_error(&rows.trace.values)).into(),
        noise_alignment: shares.into(),
        noise_alignment_total: share(&rows.eigenvector_square.row_sums()).into(),
    })
}

fn method_noise(design: &NoiseDesign, samples: &Samples, total: Estimate) -> MethodNoise {
    let methods = || design.methods.iter().map(|(method, _)| method);
    let covariance: Array1<f64> = methods().map(|method| method.covariance(design.step_size)).collect();
    let trace = |squares: &[f64]| Estimate::mean_of(&block_means(squares)).with_error_if(has_error(squares));
    let traces: Array1<_> = samples.methods.iter().map(|steps| trace(&steps.square.values)).collect();
    let ratio = |(trace, kappa): (&Estimate, &f64)| {
        quotient(*trace, Estimate { value: kappa * total.value, error: kappa * total.error, ..total })
    };
    let shapes = Array2::from_shape_fn((traces.len(), DIRECTIONS.len()), |(method, direction)| {
        let steps = &samples.methods[method];
        let covers = is_even(&steps.square.values);
        shape(&steps.projection.column(direction)).map(|estimate| estimate.with_error_if(covers))
    });
    MethodNoise {
        method: methods().map(|method| method.name().to_string()).collect(),
        direction: DIRECTIONS.map(String::from).into(),
        method_samples: samples.methods.iter().map(|steps| steps.square.count() as u64).collect(),
        covariance_ratio: traces.iter().zip(&covariance).map(ratio).collect::<Array1<_>>().into(),
        covariance,
        method_trace: traces.into(),
        skewness: shapes.mapv(|[skewness, _]| skewness).into(),
        excess_kurtosis: shapes.mapv(|[_, kurtosis]| kurtosis).into(),
    }
}
