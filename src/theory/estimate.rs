//! Estimating the constants of Assumptions A and B from a model, and finding where they fail.
//!
//! Each constant is the worst case that a search found, so the true one can only be worse.

use super::search::{Maximiser, SearchPoint, norm};
use rayon::prelude::*;

/// A constant that changes by this factor when the searched ball grows tenfold is taken to have no limit.
const RUNAWAY: f64 = 1.5;
/// Below this, a constant that must be positive counts as zero.
const NEGLIGIBLE: f64 = 1e-6;

/// Process (1), as far as the assumptions speak of it.
pub trait NoisyGradient: Sync {
    fn dimension(&self) -> usize;

    /// −∇U.
    fn drift(&self, x: &[f64]) -> Vec<f64>;

    /// How many numbers in [−1, 1] choose an outcome of the noise.
    fn outcome_size(&self) -> usize;

    /// ξ for one outcome.
    fn noise(&self, x: &[f64], outcome: &[f64]) -> Vec<f64>;

    /// The variance of ξ along a unit vector.
    fn variance_along(&self, x: &[f64], direction: &[f64]) -> f64;
}

/// One constant within the searched ball, and why it does not hold everywhere, if it does not.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ConstantEstimate {
    pub value: f64,
    pub failure: Option<&'static str>,
}

/// Searches a model within a distance of the origin.
pub struct Estimator<'a> {
    pub model: &'a dyn NoisyGradient,
    pub extent: f64,
}

fn difference(a: Vec<f64>, b: Vec<f64>) -> impl Iterator<Item = f64> {
    a.into_iter().zip(b).map(|(a, b)| a - b)
}

impl Estimator<'_> {
    fn search(&self, extent: f64) -> Maximiser {
        Maximiser { dimension: self.model.dimension(), outcome_size: self.model.outcome_size(), extent }
    }

    /// A quantity in the ball, and in one ten times as wide.
    fn near_and_far<T: Send>(&self, measure: impl Fn(Maximiser) -> T + Sync) -> (T, T) {
        rayon::join(|| measure(self.search(self.extent)), || measure(self.search(10.0 * self.extent)))
    }

    /// ‖∇U(0)‖.
    pub fn gradient_at_origin(&self) -> ConstantEstimate {
        let value = norm(self.model.drift(&vec![0.0; self.model.dimension()]));
        let holds = value < NEGLIGIBLE;
        ConstantEstimate {
            value,
            failure: (!holds).then_some("∇U(0) is not 0; moving the origin to a stationary point mends that"),
        }
    }

    /// L.
    pub fn lipschitz(&self) -> ConstantEstimate {
        self.steepest(
            |x, _| self.model.drift(x),
            ["∇U jumps or has no finite slope", "the slope of ∇U grows without bound"],
        )
    }

    /// L_ξ.
    pub fn noise_lipschitz(&self) -> ConstantEstimate {
        self.steepest(
            |x, outcome| self.model.noise(x, outcome),
            ["ξ jumps or has no finite slope in x", "the slope of ξ grows without bound"],
        )
    }

    fn steepest(
        &self,
        field: impl Fn(&[f64], &[f64]) -> Vec<f64> + Sync,
        [jumps, grows]: [&'static str; 2],
    ) -> ConstantEstimate {
        let slope = |point: &SearchPoint, half: f64| {
            norm(difference(field(&point.shifted(half), &point.outcome), field(&point.shifted(-half), &point.outcome)))
                / (2.0 * half)
        };
        // Long chords find jumps and short ones find detail. Halving towards the steeper part then tells them apart.
        let refined = |search: &Maximiser, mut half: f64| {
            let (found, mut point) = search.maximise(|point| slope(point, half));
            let mut slopes = vec![found];
            while half > 1e-7 * search.extent {
                half /= 2.0;
                let parts = [-half, half].map(|shift| SearchPoint { position: point.shifted(shift), ..point.clone() });
                point = parts.into_iter().max_by(|a, b| slope(a, half).total_cmp(&slope(b, half))).expect("two parts");
                slopes.push(slope(&point, half));
            }
            let last = slopes[slopes.len() - 1].max(found);
            if last <= 4.0 * slopes[slopes.len() - 7] + NEGLIGIBLE { last } else { f64::INFINITY }
        };
        let (value, far) = self.near_and_far(|search| {
            [1e-1, 1e-2, 1e-4].map(|share| refined(&search, share * search.extent)).into_iter().fold(0.0, f64::max)
        });
        let value = if value < NEGLIGIBLE { 0.0 } else { value };
        ConstantEstimate {
            value,
            failure: if value.is_infinite() {
                Some(jumps)
            } else {
                (far > RUNAWAY * value + NEGLIGIBLE).then_some(grows)
            },
        }
    }

    /// β.
    pub fn noise_bound(&self) -> ConstantEstimate {
        let (value, far) = self
            .near_and_far(|search| search.maximise(|point| norm(self.model.noise(&point.position, &point.outcome))).0);
        ConstantEstimate {
            value,
            failure: (far > RUNAWAY * value || far.is_infinite()).then_some("‖ξ‖ grows without bound"),
        }
    }

    /// c_m: half the least singular value of M.
    pub fn ellipticity(&self) -> ConstantEstimate {
        let least = |search: Maximiser| {
            -search.maximise(|point| -self.model.variance_along(&point.position, &point.direction)).0
        };
        let (near, far) = self.near_and_far(least);
        let [value, far] = [near, far].map(|variance| variance.max(0.0).sqrt() / 2.0);
        match value {
            ..NEGLIGIBLE => {
                ConstantEstimate { value: 0.0, failure: Some("the noise vanishes somewhere, or in some direction") }
            }
            _ => ConstantEstimate {
                value,
                failure: (RUNAWAY * far < value).then_some("the noise fades away far from the origin"),
            },
        }
    }

    /// The m that goes with each of a ladder of radii from `least_radius` up, and whether any m holds at all distances.
    pub fn convexity(&self, least_radius: f64) -> (Vec<(f64, f64)>, Option<&'static str>) {
        // Four rungs to a doubling; the top is about a hundred times the extent, or ten times the least radius.
        let first = least_radius.max(1e-3 * self.extent);
        let rungs = (4.0 * (100.0 * self.extent / first).log2()).max(14.0) as i32;
        let at_distance = |distance: f64| {
            let push_apart = |point: &SearchPoint| {
                let change = difference(
                    self.model.drift(&point.shifted(distance / 2.0)),
                    self.model.drift(&point.shifted(-distance / 2.0)),
                );
                change.zip(&point.direction).map(|(change, along)| change * along).sum::<f64>() / distance
            };
            (distance, -self.search(self.extent + distance).maximise(push_apart).0)
        };
        let mut ladder: Vec<(f64, f64)> =
            (0..=rungs).into_par_iter().map(|rung| at_distance(first * 2f64.powf(f64::from(rung) / 4.0))).collect();
        let top = ladder[ladder.len() - 1].1;
        let tenth = ladder[ladder.len() - 14].1;
        for rung in (1..ladder.len()).rev() {
            ladder[rung - 1].1 = ladder[rung - 1].1.min(ladder[rung].1);
        }
        ladder[0].0 = least_radius;
        let holds = top > NEGLIGIBLE && RUNAWAY * top > tenth;
        (ladder, (!holds).then_some("U is not strongly convex at large distances"))
    }
}
