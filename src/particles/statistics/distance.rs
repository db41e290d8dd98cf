//! The Wasserstein-1 distance on a line, W1 = ∫|F − G|, from histograms and exact laws. No particle is sorted.

use crate::particles::engine::tally::{Binning, Layout, Record};
use std::f64::consts::PI;

/// A law whose distribution function runs straight between knots. Two knots at one place are a point mass.
#[derive(Debug, Clone)]
pub struct Distribution {
    knots: Vec<(f64, f64)>,
    /// The particles behind it; infinite for an exact law.
    count: f64,
    /// Within the limits, particles were moved by half a bin at most, on average.
    bin_width: f64,
    limits: [f64; 2],
    /// The mean distance of particles beyond the limits, from those.
    stray: f64,
    /// The variance that is lost by gathering those at their means.
    hidden_variance: f64,
}

/// A distance, and how far to trust it.
#[derive(Debug, Clone, Copy)]
pub struct Distance {
    pub w1: f64,
    /// The standard error over seeds, by the delta method.
    pub error: f64,
    /// The mean W1 that these numbers of particles would show if the laws were equal.
    pub floor: f64,
    /// The most that binning can have changed `w1`.
    pub bound: f64,
}

impl Distance {
    pub const UNKNOWN: Self = Self { w1: f64::NAN, error: f64::NAN, floor: f64::NAN, bound: f64::NAN };

    /// Errors are averaged too, which can only overstate that of the mean.
    pub fn mean(all: &[Self]) -> Self {
        let mean = |part: fn(&Self) -> f64| all.iter().map(part).sum::<f64>() / all.len() as f64;
        Self {
            w1: mean(|one| one.w1),
            error: mean(|one| one.error),
            floor: mean(|one| one.floor),
            bound: mean(|one| one.bound),
        }
    }
}

impl Distribution {
    pub fn exact(x: &[f64], cdf: &[f64]) -> Self {
        Self::through(x.iter().copied().zip(cdf.iter().copied()).collect())
    }

    fn through(knots: Vec<(f64, f64)>) -> Self {
        Self {
            knots,
            count: f64::INFINITY,
            bin_width: 0.0,
            limits: Layout::UNLIMITED,
            stray: 0.0,
            hidden_variance: 0.0,
        }
    }

    /// Each bin's particles spread evenly over it, and those beyond each limit at their mean.
    /// There is none without particles, or if any has diverged.
    pub fn binned(record: Record, binning: Binning) -> Option<Self> {
        let moments = record.moments[binning.channels[0]];
        let [low, high] = record.layout.limits[binning.channels[0]];
        if record.particles == 0 || moments.count < record.particles as f64 {
            return None;
        }
        let [grid, _] = record.layout.grids(binning, record.moments);
        let outside = moments.outside;
        let mut knots = Vec::new();
        let mut held = 0.0;
        let mut spread = |from: f64, to: f64, count: f64| {
            if count > 0.0 {
                if knots.last() != Some(&(from, held / moments.count)) {
                    knots.push((from, held / moments.count));
                }
                held += count;
                knots.push((to, held / moments.count));
            }
        };
        let far_below = low - outside.shortfall / outside.below;
        let far_above = high + outside.excess / outside.above;
        spread(far_below, far_below, outside.below);
        let edge = |bin| grid.edge(bin).max(moments.least.max(low)).min(moments.most.min(high));
        for (bin, &count) in
            record.counts[binning.offset..][..binning.size()].iter().enumerate().filter(|(_, count)| **count > 0)
        {
            spread(edge(bin), edge(bin + 1), count as f64);
        }
        spread(far_above, far_above, outside.above);
        let stray = (outside.shortfall + outside.excess) / moments.count;
        let mut binned =
            Self { count: moments.count, bin_width: grid.width(), limits: [low, high], stray, ..Self::through(knots) };
        if stray > 0.0 {
            let shown: f64 = binned.masses().map(|(x, mass)| mass * (x - moments.mean).powi(2)).sum();
            binned.hidden_variance = (moments.variance() - shown).max(0.0);
        }
        Some(binned)
    }

    /// The mean distance from the median.
    pub fn spread(&self) -> f64 {
        let median = self.knots.iter().find(|knot| knot.1 >= 0.5).map_or(f64::NAN, |knot| knot.0);
        self.masses().map(|(x, mass)| mass * (x - median).abs()).sum()
    }

    /// The middle of each stretch between knots, and its mass.
    pub fn masses(&self) -> impl Iterator<Item = (f64, f64)> {
        self.knots.windows(2).map(|pair| (pair[0].0.midpoint(pair[1].0), pair[1].1 - pair[0].1))
    }

    pub fn distance(&self, other: &Self) -> Distance {
        let mut w1 = 0.0;
        let mut spread = 0.0;
        // Moving a particle changes W1 by the integral of the sign of F − G over its way.
        let mut influence = 0.0;
        let mut influences = [Variance::default(); 2];
        let mut previous: Option<(f64, [f64; 2])> = None;
        for (x, heights) in self.interleaved(other) {
            let (start, before) = previous.replace((x, heights)).unwrap_or((x, [0.0; 2]));
            let width = x - start;
            let first = before[0] - before[1];
            let last = heights[0] - heights[1];
            let size = first.abs() + last.abs();
            let height = (before[1] + heights[1]) / 2.0;
            let mean_sign = if size > 0.0 { (first + last) / size } else { 0.0 };
            w1 += width * if first * last < 0.0 { (first * first + last * last) / size } else { size } / 2.0;
            spread += width * (height * (1.0 - height)).max(0.0).sqrt();
            let middle = influence + width * mean_sign / 2.0;
            influence += width * mean_sign;
            for (influences, mass) in influences.iter_mut().zip([heights[0] - before[0], heights[1] - before[1]]) {
                influences.add(middle, mass);
            }
        }
        let variance = |side: usize, law: &Self| (influences[side].squares + law.hidden_variance) / law.count;
        Distance {
            w1,
            error: (variance(0, self) + variance(1, other)).sqrt(),
            floor: spread * (2.0 / PI * (1.0 / self.count + 1.0 / other.count)).sqrt(),
            bound: self.binning_bound(other) + other.binning_bound(self),
        }
    }

    /// The most by which binning these particles has changed their W1 from `other`. Gathering those beyond a limit
    /// at their mean matters only as far as both laws have mass out there.
    fn binning_bound(&self, other: &Self) -> f64 {
        let [low, high] = self.limits;
        let beyond = |pair: &[(f64, f64)]| {
            let [(left, lower), (right, upper)] = [pair[0], pair[1]];
            (upper - lower) * ((low - left).max(0.0) + (right - high).max(0.0))
        };
        let overlap = if self.stray > 0.0 { self.stray.min(other.knots.windows(2).map(beyond).sum()) } else { 0.0 };
        self.bin_width / 2.0 + 2.0 * overlap
    }

    /// The knots of both in order, with both heights at each.
    fn interleaved<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (f64, [f64; 2])> + 'a {
        let sides = [&self.knots, &other.knots];
        let mut next = [0, 0];
        std::iter::from_fn(move || {
            let place = |side: usize| sides[side].get(next[side]).map_or(f64::INFINITY, |knot| knot.0);
            let side = usize::from(place(1) < place(0));
            let &(x, height) = sides[side].get(next[side])?;
            next[side] += 1;
            let mut heights = [height; 2];
            heights[1 - side] = height_before(sides[1 - side], next[1 - side], x);
            Some((x, heights))
        })
    }
}

/// A variance by West's running form, since a heavy tail puts the values far from 0.
#[derive(Clone, Copy, Default)]
struct Variance {
    mass: f64,
    mean: f64,
    squares: f64,
}

impl Variance {
    fn add(&mut self, value: f64, mass: f64) {
        if mass > 0.0 {
            let gap = value - self.mean;
            let share = mass / (self.mass + mass);
            self.squares += self.mass * share * gap * gap;
            self.mass += mass;
            self.mean += share * gap;
        }
    }
}

/// The distribution function at an x that lies just before knot number `next`.
fn height_before(knots: &[(f64, f64)], next: usize, x: f64) -> f64 {
    match (next.checked_sub(1).map(|last| knots[last]), knots.get(next)) {
        (None, _) => 0.0,
        (Some(left), Some(right)) if right.0 > left.0 => {
            left.1 + (right.1 - left.1) * (x - left.0) / (right.0 - left.0)
        }
        (Some(left), _) => left.1,
    }
}

/// An exact law, prepared for the distances of many records from it.
pub struct FixedLaw {
    law: Distribution,
    /// ∫F up to each knot.
    areas: Vec<f64>,
}

impl FixedLaw {
    pub fn new(law: Distribution) -> Self {
        let strips = law.knots.windows(2).map(|pair| (pair[1].0 - pair[0].0) * (pair[0].1 + pair[1].1) / 2.0);
        let areas =
            std::iter::once(0.0).chain(strips).scan(0.0, |sum, strip| Some(*sum + strip).inspect(|next| *sum = *next));
        Self { areas: areas.collect(), law }
    }

    /// The W1 and its bound, in a time that follows the sample's bins: beyond their reach only each tail's mean
    /// matters, and knots much closer than they are add nothing.
    pub fn w1(&self, sample: &Distribution) -> [f64; 2] {
        let knots = &self.law.knots;
        let last = self.law.knots.len() - 1;
        let reach = [sample.knots.first(), sample.knots.last()].map(|knot| knot.map_or(0.0, |knot| knot.0));
        let from = knots.partition_point(|knot| knot.0 <= reach[0]).saturating_sub(1);
        let to = knots.partition_point(|knot| knot.0 < reach[1]).min(last).max(from);
        let spacing = sample.bin_width / 4.0;
        let mut inner = vec![(knots[from].0, 0.0), knots[from]];
        for pair in knots[from..=to].windows(2) {
            if pair[1].0 - inner[inner.len() - 1].0 > spacing {
                inner.push(pair[0]);
            }
        }
        inner.extend([knots[to], (knots[to].0, 1.0)]);
        let tails = self.areas[from] + (knots[last].0 - knots[to].0) - (self.areas[last] - self.areas[to]);
        [sample.distance(&Distribution::through(inner)).w1 + tails, sample.binning_bound(&self.law) + spacing / 2.0]
    }
}
