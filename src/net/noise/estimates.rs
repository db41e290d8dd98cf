//! From samples to the estimates that a result holds, each beside its standard error.

use super::options::{BLOCK, Settings};
use super::samples::{DIRECTIONS, Samples};
use crate::error::Result;
use crate::net::backend::NetPrecision;
use crate::regression::Estimate;
use crate::store::Writer;

/// A function of the means of some columns of independent rows, with the jackknife's error.
fn jackknife<const N: usize>(columns: [&[f64]; N], statistic: impl Fn([f64; N]) -> f64) -> Estimate {
    let (count, sums) = (columns[0].len() as f64, columns.map(|column| column.iter().sum::<f64>()));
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
    let (n, centre) = (samples.len() as f64, Estimate::mean_of(samples).value);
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

/// Writes `name` and `name_error`.
fn write(file: &Writer, name: &str, axes: &[(&str, usize)], estimates: &[Estimate]) -> Result<()> {
    file.array(name, axes, &estimates.iter().map(|estimate| estimate.value).collect::<Vec<_>>())?;
    file.array(&format!("{name}_error"), axes, &estimates.iter().map(|estimate| estimate.error).collect::<Vec<_>>())
}

/// `gradient_square` is ‖∇U‖² over `images` images: exact, or with augmentation the product of two independent passes.
pub fn write_all(
    file: &Writer,
    settings: &Settings,
    samples: &Samples,
    layers: usize,
    gradient_square: f64,
    images: usize,
) -> Result<()> {
    let main = if settings.precision == NetPrecision::F32 { &samples.f32 } else { &samples.bf16 };
    let each_layer = |estimate: &dyn Fn(usize) -> Estimate| (0..layers).map(estimate).collect::<Vec<_>>();
    let paired = |above: &[f64], below: &[f64]| jackknife([above, below], |[above, below]| above / below);
    let (totals, exact_totals) = (main.row_sums(), samples.f32.row_sums());
    let total = Estimate::mean_of(&totals);
    let (by_layer, overlap) = ([("layer", layers)], block_means(&samples.overlap.values));
    write(file, "trace", &by_layer, &each_layer(&|layer| Estimate::mean_of(&main.column(layer))))?;
    write(
        file,
        "bf16_ratio",
        &by_layer,
        &each_layer(&|layer| paired(&samples.bf16.column(layer), &samples.f32.column(layer))),
    )?;

    // All of H stands in for the augmentation's share of it, so this error errs on the large side.
    let along: Vec<f64> =
        samples.along_gradient.values.iter().map(|along| along * along * gradient_square.abs()).collect();
    let variance = 2.0 * Estimate::mean_of(&along).value / images as f64
        + Estimate::mean_of(&overlap).value / (images as f64).powi(2);
    let error = if settings.augment { variance.sqrt() } else { 0.0 };
    let gradient_square = Estimate { value: gradient_square, error, freedom: f64::INFINITY };
    let scalars = [
        ("trace_total", total),
        ("gradient_square", gradient_square),
        (
            "noise_scale",
            quotient(
                total,
                Estimate {
                    value: Some(gradient_square.value).filter(|value| *value > 0.0).unwrap_or(f64::NAN),
                    ..gradient_square
                },
            ),
        ),
        ("effective_rank", jackknife([&block_means(&totals), &overlap], |[trace, square]| trace * trace / square)),
        ("bf16_ratio_total", paired(&samples.bf16.row_sums(), &exact_totals)),
        (
            "bf16_distance",
            jackknife([&samples.rounding.values, &exact_totals], |[rounding, total]| (rounding / total).sqrt()),
        ),
    ];
    scalars.iter().try_for_each(|(name, estimate)| write(file, name, &[], &[*estimate]))?;
    if settings.methods.is_empty() {
        return Ok(());
    }

    let names: Vec<String> = settings.methods.iter().map(|(method, _)| method.name().to_string()).collect();
    let kappas: Vec<f64> = settings.methods.iter().map(|(method, _)| method.covariance(settings.step_size)).collect();
    let axes = [("method", names.len()), ("direction", DIRECTIONS.len())];
    file.labels("method", "method", &names)?;
    file.labels("direction", "direction", &DIRECTIONS)?;
    file.series("covariance", "method", &kappas)?;
    file.series(
        "method_samples",
        "method",
        &samples.methods.iter().map(|steps| steps.square.count() as u64).collect::<Vec<_>>(),
    )?;
    let traces: Vec<_> =
        samples.methods.iter().map(|steps| Estimate::mean_of(&block_means(&steps.square.values))).collect();
    write(file, "method_trace", &axes[..1], &traces)?;
    let ratio = |(trace, kappa): (&Estimate, &f64)| {
        quotient(*trace, Estimate { value: kappa * total.value, error: kappa * total.error, ..total })
    };
    write(file, "covariance_ratio", &axes[..1], &traces.iter().zip(&kappas).map(ratio).collect::<Vec<_>>())?;
    let projections =
        samples.methods.iter().flat_map(|steps| (0..DIRECTIONS.len()).map(|place| steps.projection.column(place)));
    let (skewness, kurtosis): (Vec<_>, Vec<_>) = projections.map(|column| shape(&column).into()).unzip();
    write(file, "skewness", &axes, &skewness)?;
    write(file, "excess_kurtosis", &axes, &kurtosis)
}
