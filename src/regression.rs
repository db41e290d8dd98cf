//! Least squares with an intercept, and Student intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// A value with its standard error.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub error: f64,
    /// The degrees of freedom behind `error`; infinite if it is known exactly.
    pub freedom: f64,
}

impl Estimate {
    /// The mean of independent samples. One sample has no error, which is NaN.
    pub fn mean_of(samples: &[f64]) -> Self {
        let count = samples.len() as f64;
        let value = samples.iter().sum::<f64>() / count;
        let variance = samples.iter().map(|sample| (sample - value).powi(2)).sum::<f64>() / (count - 1.0);
        Self { value, error: (variance / count).sqrt(), freedom: count - 1.0 }
    }

    /// This estimate, whose error is withheld as NaN unless it `covers`.
    pub fn with_error_if(self, covers: bool) -> Self {
        if covers { self } else { Self { error: f64::NAN, ..self } }
    }

    /// This estimate with an independent uncertainty added, by Welch and Satterthwaite's rule.
    pub fn widened_by(self, other: Self) -> Self {
        let error = self.error.hypot(other.error);
        let freedom = error.powi(4) / (self.error.powi(4) / self.freedom + other.error.powi(4) / other.freedom);
        Self { value: self.value, error, freedom }
    }

    /// An estimate from independent groups of observations, with the jackknife's error. Within a group, the
    /// observations may depend on each other in any way. `without` holds the estimate with each group left out in turn.
    pub fn jackknife(value: f64, without: &[f64]) -> Self {
        let groups = without.len() as f64;
        // About the whole estimate, not their own mean, which would understate the error of unequal groups.
        let squares: f64 = without.iter().map(|other| (other - value).powi(2)).sum();
        Self { value, error: (squares * (groups - 1.0) / groups).sqrt(), freedom: groups - 1.0 }
    }

    /// The 95% interval, or NaNs where the error is unknown.
    pub fn interval(self) -> [f64; 2] {
        // Past a few thousand degrees the quantile no longer moves, and its root finder gets slow.
        let law = StudentsT::new(0.0, 1.0, self.freedom.clamp(0.0, 1e4));
        let half = law.map_or(f64::NAN, |law| law.inverse_cdf(0.975)) * self.error;
        [self.value - half, self.value + half]
    }
}

/// One observation: the predictors, the response, and the inverse of its relative variance.
#[derive(Debug, Clone, Copy)]
pub struct Observation<const N: usize> {
    pub x: [f64; N],
    pub y: f64,
    pub weight: f64,
}

/// y ≈ a + b·x for N predictors.
#[derive(Debug, Clone)]
pub struct Fit<const N: usize> {
    centre: ([f64; N], f64),
    slopes: [f64; N],
    /// The inverse of the centred predictors' weighted Gram matrix.
    inverse: [[f64; N]; N],
    total_weight: f64,
    /// The weighted residual variance, which scales every error; NaN if the fit has no freedom left.
    pub residual_variance: f64,
    freedom: f64,
    pub r_squared: f64,
}

impl<const N: usize> Fit<N> {
    /// `None` if the predictors do not vary independently of each other.
    pub fn new(observations: &[Observation<N>]) -> Option<Self> {
        let sum =
            |term: &dyn Fn(&Observation<N>) -> f64| observations.iter().map(|one| one.weight * term(one)).sum::<f64>();
        let total_weight = sum(&|_| 1.0);
        let mean_x: [f64; N] = std::array::from_fn(|i| sum(&|one| one.x[i]) / total_weight);
        let mean_y = sum(&|one| one.y) / total_weight;
        let gram = std::array::from_fn(|i| {
            std::array::from_fn(|j| sum(&|one| (one.x[i] - mean_x[i]) * (one.x[j] - mean_x[j])))
        });
        let inverse = invert(gram, std::array::from_fn(|i| sum(&|one| one.x[i].powi(2))))?;
        let cross: [f64; N] = std::array::from_fn(|i| sum(&|one| (one.x[i] - mean_x[i]) * (one.y - mean_y)));
        let slopes = inverse.map(|row| dot(row, cross));
        let residual =
            sum(&|one| (one.y - mean_y - dot(slopes, std::array::from_fn(|i| one.x[i] - mean_x[i]))).powi(2));
        let freedom = observations.len() as f64 - N as f64 - 1.0;
        Some(Self {
            centre: (mean_x, mean_y),
            slopes,
            inverse,
            total_weight,
            residual_variance: if freedom > 0.0 { residual / freedom } else { f64::NAN },
            freedom,
            r_squared: 1.0 - residual / sum(&|one| (one.y - mean_y).powi(2)),
        })
    }

    pub fn slope(&self, predictor: usize) -> Estimate {
        self.estimate(self.slopes[predictor], self.inverse[predictor][predictor])
    }

    /// The fitted mean at `x`.
    pub fn at(&self, x: [f64; N]) -> Estimate {
        let offset = std::array::from_fn(|i| x[i] - self.centre.0[i]);
        let leverage = 1.0 / self.total_weight + dot(offset, self.inverse.map(|row| dot(row, offset)));
        self.estimate(self.centre.1 + dot(self.slopes, offset), leverage)
    }

    fn estimate(&self, value: f64, leverage: f64) -> Estimate {
        Estimate { value, error: (self.residual_variance * leverage).sqrt(), freedom: self.freedom }
    }
}

fn dot<const N: usize>(a: [f64; N], b: [f64; N]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Gauss–Jordan on a Gram matrix, whose pivots are positive unless a predictor is redundant at its `scale`.
fn invert<const N: usize>(mut matrix: [[f64; N]; N], scale: [f64; N]) -> Option<[[f64; N]; N]> {
    for pivot in 0..N {
        let size =
            Some(std::mem::replace(&mut matrix[pivot][pivot], 1.0)).filter(|size| *size > 1e-12 * scale[pivot])?;
        let pivot_row = matrix[pivot].map(|entry| entry / size);
        for row in &mut matrix {
            let factor = std::mem::take(&mut row[pivot]);
            *row = std::array::from_fn(|column| row[column] - factor * pivot_row[column]);
        }
        matrix[pivot] = pivot_row;
    }
    Some(matrix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anscombes_first_set_gives_the_textbook_line() {
        let x = [10.0, 8.0, 13.0, 9.0, 11.0, 14.0, 6.0, 4.0, 12.0, 7.0, 5.0];
        let y = [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68];
        let observations: Vec<_> = x.iter().zip(y).map(|(&x, y)| Observation { x: [x], y, weight: 1.0 }).collect();
        let fit = Fit::new(&observations).unwrap();
        let slope = fit.slope(0);
        let intercept = fit.at([0.0]);
        let found = [slope.value, slope.error, intercept.value, intercept.error, fit.r_squared, slope.interval()[1]];
        for (found, expected) in found.into_iter().zip([0.5001, 0.1179, 3.0001, 1.1247, 0.6665, 0.7668]) {
            assert!((found - expected).abs() < 1e-4, "{found} against {expected}");
        }
    }

    #[test]
    fn a_plane_is_recovered_and_a_redundant_predictor_is_not() {
        let on_plane = |x: [f64; 2]| Observation { x, y: 1.0 + 2.0 * x[0] - 3.0 * x[1], weight: 1.0 + x[0] };
        let fit = Fit::new(&[[0.0, 1.0], [1.0, 1.0], [2.0, 5.0], [3.0, 2.0]].map(on_plane)).unwrap();
        assert!((fit.slope(0).value - 2.0).abs() < 1e-12 && (fit.slope(1).value + 3.0).abs() < 1e-12);
        assert!(Fit::new(&[[0.0, 0.0], [1.0, 2.0], [2.0, 4.0], [3.0, 6.0]].map(on_plane)).is_none());
    }
}
