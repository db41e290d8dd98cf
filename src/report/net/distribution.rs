//! The histogram and the tails of the gradient noise, beside the normal law's.

use crate::coverage::FEWEST;
use crate::net::noise::NoiseResult;
use crate::plot::{Mark, Panel, Scale, Series};
use ndarray::{ArrayView2, Axis, aview1, s};
use std::f64::consts::{SQRT_2, TAU};
use std::ops::Range;

/// Standard deviations that a histogram shows on each side. The tails show the rest.
const REACH: f64 = 4.0;
/// The ranks at which a tail is drawn grow by this factor.
const RANK_GROWTH: f64 = 1.08;
const CURVE_POINTS: u32 = 80;

/// Projections in units of their standard deviation, about their mean.
struct Standardised {
    label: String,
    colour: usize,
    values: Vec<f64>,
}

impl Standardised {
    /// Pools the columns.
    fn new(name: &str, colour: usize, projections: ArrayView2<f64>) -> Self {
        let mut values = Vec::new();
        for column in projections.columns().into_iter().filter(|column| column.len() > 1) {
            let mean = column.sum() / column.len() as f64;
            let deviation = column.std(1.0);
            values.extend(column.iter().map(|value| (value - mean) / deviation).filter(|value| value.is_finite()));
        }
        Self { label: format!("{name} ({})", values.len()), colour, values }
    }

    fn density(&self, mark: Mark) -> Series {
        let count = self.values.len() as f64;
        // Scott's rule.
        let bins = (2.0 * REACH / (3.5 / count.cbrt())).ceil() as usize;
        let width = 2.0 * REACH / bins as f64;
        let mut heights = vec![0.0; bins];
        for value in self.values.iter().filter(|value| value.abs() < REACH) {
            heights[(((value + REACH) / width) as usize).min(bins - 1)] += 1.0 / (count * width);
        }
        let centres = (0..bins).map(|bin| (bin as f64 + 0.5) * width - REACH);
        Series::new(mark, centres.zip(heights)).label(&self.label).colour(self.colour)
    }

    fn tail(&self) -> Series {
        let mut distances: Vec<f64> = self.values.iter().map(|value| value.abs()).collect();
        distances.sort_unstable_by(|a, b| b.total_cmp(a));
        let ranks = std::iter::successors(Some(1), |&rank| Some((rank as f64 * RANK_GROWTH).ceil() as usize));
        let point = |rank: usize| Some((*distances.get(rank - 1)?, rank as f64 / distances.len() as f64));
        Series::new(Mark::Line, ranks.map_while(point)).label(&self.label).colour(self.colour)
    }
}

/// Those of the methods' steps, along the mean gradient and along the random directions. Without steps, the probes'.
pub fn panels(result: &NoiseResult) -> Vec<Panel> {
    let Some(noise) = &result.methods else {
        let probes = aview1(&result.along_gradient).insert_axis(Axis(1));
        return pair("the mean gradient", &[Standardised::new("probes", 0, probes)]).into();
    };
    // A few steps make only spikes, which would hide the other methods.
    let most = result.projections.iter().map(|steps| steps.nrows()).max().unwrap_or(0);
    let methods = noise.method.iter().zip(&result.projections).enumerate();
    let methods = methods.filter(|(_, (_, steps))| steps.nrows() >= most.min(FEWEST as usize));
    let along = |(name, columns): (&str, Range<usize>)| {
        let each = methods
            .clone()
            .map(|(colour, (method, steps))| Standardised::new(method, colour, steps.slice(s![.., columns.clone()])));
        pair(name, &each.collect::<Vec<_>>())
    };
    [("the mean gradient", 0..1), ("random directions", 1..noise.direction.len())].into_iter().flat_map(along).collect()
}

fn pair(direction: &str, samples: &[Standardised]) -> [Panel; 2] {
    let mut histogram = Panel::new(format!("Noise along {direction}"), "standard deviations", "density");
    let mut tails = Panel::new(format!("Tails along {direction}"), "standard deviations", "share beyond");
    for (place, sample) in samples.iter().filter(|sample| !sample.values.is_empty()).enumerate() {
        histogram.series.push(sample.density(if place == 0 { Mark::Bars } else { Mark::Line }));
        tails.series.push(sample.tail());
    }
    let normal = |start: f64, height: fn(f64) -> f64| {
        let places =
            (0..=CURVE_POINTS).map(|point| start + (REACH - start) * f64::from(point) / f64::from(CURVE_POINTS));
        Series::new(Mark::Dashed, places.map(|place| (place, height(place)))).label("normal").grey()
    };
    [
        histogram.with(normal(-REACH, |z| (-z * z / 2.0).exp() / TAU.sqrt())),
        tails.with(normal(0.0, |z| libm::erfc(z / SQRT_2))).scales(Scale::Linear, Scale::Log),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Purpose, RandomStream};
    use ndarray::Array2;

    #[test]
    fn normal_columns_of_any_mean_and_scale_lie_on_the_normal_curves() {
        let mut normals = RandomStream::new(0, Purpose::Probe).normal_sequence(0);
        let draw = |(_, column)| [5.0, -1.0][column] + [0.1, 30.0][column] * normals.next().unwrap();
        let sample = Standardised::new("steps", 0, Array2::from_shape_fn((20_000, 2), draw).view());
        for (panel, tolerance) in pair("x", &[sample]).iter().zip([0.02, 0.01]) {
            let [found, normal] = &panel.series[..] else { panic!("two series") };
            for &(z, height) in found.points.iter().filter(|point| point.0.abs() < 3.9) {
                let ends = normal.points.windows(2).find(|ends| ends[1].0 >= z).unwrap();
                let expected = ends[0].1 + (ends[1].1 - ends[0].1) * (z - ends[0].0) / (ends[1].0 - ends[0].0);
                assert!((height - expected).abs() < tolerance, "{}: {height} at {z}", panel.title);
            }
        }
    }
}
