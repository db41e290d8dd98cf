//! The panels that heavy tails need. The stored bins reach to the farthest particle, so these come from the kept ones.

use super::histogram::Histogram;
use crate::number::significant;
use crate::particles::quantile;
use crate::particles::results::{SampleResult, Tails};
use crate::plot::{Mark, Panel, Scale, Series};
use ndarray::Array2;
use std::ops::Range;

/// The bulk leaves out this share at each end, and whatever is so many interquartile ranges from the median.
const OUTER_SHARE: f64 = 0.005;
const MOST_SPREADS: f64 = 4.0;
const BINS: usize = 256;
const JOINT_BINS: usize = 48;
/// The ranks at which a survival curve is drawn grow by this factor.
const RANK_GROWTH: f64 = 1.08;

/// The kept particles of a run with heavy tails.
pub(super) struct HeavyParticles<'a> {
    tails: &'a Tails,
    positions: Array2<f64>,
}

impl<'a> HeavyParticles<'a> {
    pub fn of(result: &'a SampleResult) -> Option<Self> {
        let tails = result.tails.as_ref().filter(|_| result.diverged[result.last_record()] == 0)?;
        let positions = result.position.clone()?.into_f64();
        (positions.ncols() == tails.moment_bound.len() && positions.nrows() > 1).then_some(Self { tails, positions })
    }

    fn quantiles<const N: usize>(&self, coordinate: usize, probabilities: [f64; N]) -> [f64; N] {
        let found = quantile::of_values(&mut self.positions.column(coordinate).to_vec(), &probabilities);
        std::array::from_fn(|place| found[place].value)
    }

    fn bulk(&self, coordinate: usize) -> Range<f64> {
        let [low, lower, median, upper, high] =
            self.quantiles(coordinate, [OUTER_SHARE, 0.25, 0.5, 0.75, 1.0 - OUTER_SHARE]);
        let reach = if upper > lower { MOST_SPREADS * (upper - lower) } else { median.abs().max(1.0) };
        let bulk = low.max(median - reach)..high.min(median + reach);
        if bulk.is_empty() { median - reach..median + reach } else { bulk }
    }

    /// That of the bulk of one coordinate, or of two.
    pub fn histogram(&self, coordinates: &[usize]) -> Histogram {
        let sides: Vec<_> = coordinates.iter().map(|&one| (self.positions.column(one), self.bulk(one))).collect();
        Histogram::of_values(&sides, if coordinates.len() == 1 { BINS } else { JOINT_BINS })
    }

    /// The share of the particles beyond each distance, with the fitted power laws where they were fitted.
    pub fn survival(&self, title: String, labels: impl Iterator<Item = String>) -> Panel {
        let mut panel = Panel::new(title, "distance from the median", "share of the particles beyond");
        let total = self.positions.nrows();
        for (coordinate, label) in labels.enumerate() {
            let [median] = self.quantiles(coordinate, [0.5]);
            let mut distances = self.positions.column(coordinate).mapv(|x| (x - median).abs()).to_vec();
            distances.sort_unstable_by(|a, b| b.total_cmp(a));
            let point = |rank: usize| (distances[rank - 1], rank as f64 / total as f64);
            let ranks = std::iter::successors(Some(1), |&rank| Some((rank as f64 * RANK_GROWTH).ceil() as usize));
            let curve = Series::new(Mark::Line, ranks.take_while(|&rank| rank <= total - total / 4).map(point));
            panel.series.push(curve.colour(coordinate).label(if label.is_empty() { "particles" } else { &label }));

            let index = self.tails.tail_index[coordinate];
            let count = (self.tails.tail_count[coordinate] as usize).min(total);
            if count > 0 {
                let (distance, share) = point(count);
                let line = [(distance, share), (distance * (count as f64).powf(1.0 / index), 1.0 / total as f64)];
                let error = significant(self.tails.tail_index_error[coordinate], 2);
                let label = format!("{label} index {} ± {error}", significant(index, 3));
                panel.series.push(Series::new(Mark::Dashed, line).colour(coordinate).label(label.trim()));
            }
        }
        panel.scales(Scale::Log, Scale::Log)
    }
}
