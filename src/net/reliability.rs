//! When samples of the gradient noise give standard errors that cover.
//!
//! Late in training a few images make most of the noise. Samples that seldom draw them are too small and too alike, so
//! an estimate and its error are both too low. The limits here come from resampling the exact gradient of every image.

use crate::coverage::{FEWEST, has_normal_mean};
use crate::regression::Estimate;

/// Squared lengths whose deviation is at most this share of their mean have a light tail. That is a steadier sign than
/// the skewness of a few dozen.
const LIGHT_SPREAD: f64 = 0.5;
/// Squared lengths that vary more may look unskewed because the longest were missed, unless they are so many that the
/// error is at most this share of their mean.
const MOST_RELATIVE_ERROR: f64 = 0.08;
/// The most that the squared lengths of probes may vary, as a multiple of the variance that normal probes would give.
const MOST_EXCESS_VARIANCE: f64 = 5.0;

/// Whether no few of these squared lengths decide their mean.
pub fn is_even(squares: &[f64]) -> bool {
    let Estimate { value: mean, error, .. } = Estimate::mean_of(squares);
    let sum_of = |power| squares.iter().map(|square| (square - mean).powi(power)).sum::<f64>();
    let is_light = error * (squares.len() as f64).sqrt() <= LIGHT_SPREAD * mean;
    is_light || (has_normal_mean(sum_of(2), sum_of(3), 1.0) && error <= MOST_RELATIVE_ERROR * mean)
}

/// Whether the mean of these squared lengths has a standard error.
pub fn has_error(squares: &[f64]) -> bool {
    squares.len() as f64 >= FEWEST && is_even(squares)
}

/// Whether each probe mixes enough images to be nearly normal, given their squared lengths and an estimate of tr H².
/// If not, much of tr H² is the product of a rare image with itself, which two probes seldom share.
pub fn is_nearly_normal(squares: &[f64], trace_of_square: f64) -> bool {
    let variance = Estimate::mean_of(squares).error.powi(2) * squares.len() as f64;
    variance <= MOST_EXCESS_VARIANCE * 2.0 * trace_of_square
}
