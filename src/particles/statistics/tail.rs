//! The index α of a tail P(|x − median| > r) ∝ r^−α, by Hill's estimator.
//!
//! Hill's estimate from the k farthest values is noisy for a small k and biased for a large one. Of k = 32, 64, …, the
//! largest is found whose estimate agrees with all the earlier ones (Lepski's rule). A bias may be hiding there, so the
//! estimate is that of a much smaller k, and the change between the two is part of its error.

use super::quantile::select;
use crate::particles::engine::tally::Moments;

/// Fewer values show no tail.
pub const FEWEST_VALUES: usize = 1000;
const FEWEST_FAR: usize = 32;
/// A tail is at most one part in so many of the values.
const PARTS: usize = 8;
/// Two estimates agree within this many deviations of their difference. Those from beyond the retreat get more room,
/// or a chance among the few farthest values would throw all the others away.
const AGREEMENT: f64 = 2.5;
const DISTANT_AGREEMENT: f64 = 4.0;
/// The halvings from the largest k that agrees to the one that is used.
const RETREAT: usize = 4;
/// The share of the change between those two that counts as a standard error.
const BIAS_SHARE: f64 = 0.5;
/// A power law has a gap this many mean gaps wider than the expected widest once in 20,000 times.
const ODD_GAP: f64 = 10.0;
/// Under a tail that can be found, some particle is this many standard deviations out.
const LEAST_REACH: f64 = 6.0;

#[derive(Debug, Clone, Copy)]
pub struct Tail {
    pub index: f64,
    pub error: f64,
    /// The farthest values, on which it rests.
    pub count: usize,
}

/// A test that spares most light tails the search.
pub fn may_be_heavy(moments: &Moments) -> bool {
    (moments.most - moments.mean).max(moments.mean - moments.least) > LEAST_REACH * moments.variance().sqrt()
}

/// The tail of some values, if it is like a power law and clearly heavier than an exponential one.
pub fn find(mut values: Vec<f64>) -> Option<Tail> {
    let total = values.len();
    if total < FEWEST_VALUES {
        return None;
    }
    select(&mut values, &[total / 2]);
    let median = values[total / 2];
    // Negated, so that the farthest come first.
    values.iter_mut().for_each(|value| *value = -(*value - median).abs());
    select(&mut values, &[total / PARTS]);
    values.truncate(total / PARTS + 1);
    values.sort_unstable_by(f64::total_cmp);
    let logarithms: Vec<f64> = values.iter().take_while(|&&value| value < 0.0).map(|value| libm::log(-value)).collect();

    // Under a power law these are independent and exponential, with mean 1/α.
    let gaps: Vec<f64> =
        logarithms.windows(2).zip(1..).map(|(pair, rank)| f64::from(rank) * (pair[0] - pair[1])).collect();
    let counts = (0..).map(|doubling| FEWEST_FAR << doubling).take_while(|&count| count <= gaps.len());
    let means: Vec<(f64, f64)> =
        counts.map(|count| (count as f64, gaps[..count].iter().sum::<f64>() / count as f64)).collect();
    let agrees = |&last: &usize| {
        let (most, mean) = means[last];
        means[..last].iter().enumerate().all(|(place, (count, other))| {
            let deviations = if last - place <= RETREAT { AGREEMENT } else { DISTANT_AGREEMENT };
            (other / mean - 1.0).abs() <= deviations * (1.0 / count - 1.0 / most).sqrt()
        })
    };
    let widest = (0..means.len()).rfind(agrees)?;
    let chosen = widest.saturating_sub(RETREAT);
    let (count, mean) = means[chosen];
    let (_, wider_mean) = means[(chosen + RETREAT).min(means.len() - 1)];

    let index = (count - 1.0) / count / mean;
    let noise = index / count.sqrt();
    // A few particles in a far well, or on a lattice, leave gaps that no power law has.
    let is_even = gaps[..count as usize].iter().all(|gap| gap / mean < libm::log(count) + ODD_GAP);
    // An exponential tail would seem to have about this index. A second look keeps chance from passing for a tail.
    let is_heavy = [chosen, widest.min(chosen + 2)].into_iter().all(|place| {
        let (count, mean) = means[place];
        (1.0 + 2.0 / count.sqrt()) / mean < libm::log(total as f64 / count) + 0.2
    });
    let error = noise.hypot(BIAS_SHARE * (1.0 / mean - 1.0 / wider_mean));
    (is_even && is_heavy).then_some(Tail { index, error, count: count as usize })
}
