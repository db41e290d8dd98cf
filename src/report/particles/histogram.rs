//! Stored histograms, cut to where the particles are and coarsened until they can be seen.

use crate::particles::engine::histograms::Histograms;
use crate::plot::{Heatmap, Mark, Series};
use ndarray::{ArrayD, ArrayView1, Axis};
use std::ops::Range;

/// The share of the particles at each end that a figure need not show.
const TAIL: f64 = 2e-4;

/// One histogram at one record.
pub struct Histogram {
    counts: Vec<f64>,
    /// Of each side: the lowest edge, and the width of a bin.
    grids: Vec<(f64, f64)>,
    /// All the particles, whether or not the bins hold them.
    total: f64,
}

impl Histogram {
    /// Every histogram of a set at one record.
    pub fn all(set: &Histograms, row: usize) -> Vec<Self> {
        fn part<T: Copy>(array: &ArrayD<T>, row: usize, place: usize) -> Vec<T> {
            array.index_axis(Axis(0), row).index_axis(Axis(0), place).iter().copied().collect()
        }
        let histogram = |(place, &outside): (usize, &u64)| {
            let counts: Vec<f64> = part(&set.count, row, place).into_iter().map(|count| count as f64).collect();
            let grids = part(&set.start, row, place).into_iter().zip(part(&set.width, row, place)).collect();
            Self { total: counts.iter().sum::<f64>() + outside as f64, counts, grids }
        };
        set.outside.row(row).iter().enumerate().map(histogram).collect()
    }

    /// That of some values on one side or two, each within a range.
    pub fn of_values(sides: &[(ArrayView1<f64>, Range<f64>)], bins: usize) -> Self {
        let grids: Vec<_> =
            sides.iter().map(|(_, range)| (range.start, (range.end - range.start) / bins as f64)).collect();
        let total = sides[0].0.len();
        let cell = |particle: usize| {
            sides.iter().zip(&grids).try_fold(0, |cell, ((values, range), (start, width))| {
                let value = values[particle];
                range.contains(&value).then(|| cell * bins + (((value - start) / width) as usize).min(bins - 1))
            })
        };
        let mut counts = vec![0.0; bins.pow(sides.len() as u32)];
        (0..total).filter_map(cell).for_each(|cell| counts[cell] += 1.0);
        Self { counts, grids, total: total as f64 }
    }

    fn edges(&self, side: usize, bins: &Range<usize>) -> Range<f64> {
        let (start, width) = self.grids[side];
        start + bins.start as f64 * width..start + bins.end as f64 * width
    }

    /// Where nearly all of the particles are.
    pub fn reach(&self) -> Range<f64> {
        self.edges(0, &occupied(&self.counts))
    }

    /// The density, in as many bars as the particles can fill. `scale` converts the values.
    /// Particles that all lie in one place get a bar that is at least `narrowest` wide.
    pub fn density(&self, mark: Mark, scale: f64, narrowest: f64) -> Series {
        let bins = occupied(&self.counts);
        let joined = bins.len().div_ceil((3.0 * self.total.cbrt()).clamp(10.0, 150.0) as usize);
        // Whole numbers fill only some of the bins that are narrower than 1, so bars are a power of two wide.
        let joined =
            joined.next_power_of_two().max(if scale == 1.0 { 1 } else { (1.0 / self.grids[0].1).min(1e9) as usize });
        if bins.len() <= joined {
            let edges = self.edges(0, &bins);
            let middle = scale * edges.start.midpoint(edges.end);
            let width = (scale * (edges.end - edges.start)).max(narrowest);
            let height = self.counts.iter().sum::<f64>() / self.total / width;
            return Series::new(mark, [(middle - width, 0.0), (middle, height), (middle + width, 0.0)]);
        }
        let bar = |first: usize| {
            let count = self.counts.iter().skip(first).take(joined).sum::<f64>();
            let edges = self.edges(0, &(first..first + joined));
            (scale * edges.start.midpoint(edges.end), count / self.total / (scale * (edges.end - edges.start)))
        };
        Series::new(mark, bins.step_by(joined).map(bar))
    }

    /// The density of two coordinates.
    pub fn heatmap(&self) -> Heatmap {
        let bins = self.counts.len().isqrt();
        let cell = |x: usize, y: usize| self.counts[x * bins + y];
        let margin = |sum: &dyn Fn(usize) -> f64| occupied(&(0..bins).map(sum).collect::<Vec<_>>());
        let along = margin(&|x| (0..bins).map(|y| cell(x, y)).sum());
        let across = margin(&|y| (0..bins).map(|x| cell(x, y)).sum());
        let volume = self.total * self.grids.iter().map(|(_, width)| width).product::<f64>();
        let values = across.clone().flat_map(|y| along.clone().map(move |x| cell(x, y) / volume)).collect();
        Heatmap {
            label: "density".into(),
            x: self.edges(0, &along),
            y: self.edges(self.grids.len() - 1, &across),
            width: along.len(),
            values,
        }
    }
}

/// The bins between the tails; at least one.
fn occupied(counts: &[f64]) -> Range<usize> {
    let tail = TAIL * counts.iter().sum::<f64>();
    let skipped = |counts: &mut dyn Iterator<Item = &f64>| {
        counts.scan(0.0, |sum, count| Some(*sum + count).inspect(|next| *sum = *next)).position(|sum| sum > tail)
    };
    skipped(&mut counts.iter())
        .zip(skipped(&mut counts.iter().rev()))
        .map_or(0..1, |(low, high)| low..counts.len() - high)
}
