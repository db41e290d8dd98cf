//! When ±1.96 standard errors of a mean hold the true value about 95% of the time.

/// From this many normal values on, the interval covers 94.4% of the time.
pub const FEWEST: f64 = 50.0;
/// The largest skewness of a mean for which its law is near enough to normal. An event needs 45 hits to pass.
const MOST_SKEW: f64 = 0.15;

/// Whether the mean of some values has a nearly normal law, given the sums of their squared and cubed deviations.
/// `inflation` is the factor by which dependence among them raises its variance.
pub fn has_normal_mean(squares: f64, cubes: f64, inflation: f64) -> bool {
    (cubes / squares / squares.sqrt() * inflation.sqrt()).abs() <= MOST_SKEW
}
