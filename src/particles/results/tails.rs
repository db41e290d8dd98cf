//! The quantiles and the tails of a `sample` at its end.

use crate::store::stored;
use ndarray::{Array1, Array2};

stored! {
    /// The quantiles of each coordinate at the last record.
    pub struct Quantiles {
        /// The share of the particles below each.
        #[stored(axes(&["probability"]))]
        pub probability: Array1<f64>,
        /// (coordinate, probability); NaN if there are too few particles.
        #[stored(axes(&["dimension", "probability"]))]
        pub quantile: Array2<f64>,
        /// The standard errors; NaN where fewer than ten particles lie beyond.
        #[stored(axes(&["dimension", "probability"]))]
        pub quantile_error: Array2<f64>,
        /// The particles behind each: all of them, or those that were kept.
        #[stored(axes(&["dimension", "probability"]))]
        pub quantile_count: Array2<u64>,
    }
}

stored! {
    /// The power laws P(|x − median| > r) ∝ r^−α that the coordinates follow far out, and the moments that they lack.
    pub struct Tails {
        /// α as measured on the kept positions; NaN where none is found.
        #[stored(axes(&["dimension"]))]
        pub tail_index: Array1<f64>,
        /// Its standard error, with an allowance for bias.
        #[stored(axes(&["dimension"]))]
        pub tail_index_error: Array1<f64>,
        /// The farthest particles, on which it rests.
        #[stored(axes(&["dimension"]))]
        pub tail_count: Array1<u64>,
        /// Moments of this order and above do not exist, or may not: it is the noise's own index, or else two errors
        /// below the measured one. Infinite for a light tail.
        #[stored(axes(&["dimension"]))]
        pub moment_bound: Array1<f64>,
    }
}

impl Quantiles {
    /// A coordinate's quantile at one of the stored probabilities; NaN at any other.
    pub fn at(&self, coordinate: usize, probability: f64) -> f64 {
        let place = self.probability.iter().position(|&stored| stored == probability);
        place.map_or(f64::NAN, |place| self.quantile[(coordinate, place)])
    }
}

impl Tails {
    /// Whether a coordinate's moment of this order can be trusted to exist.
    pub fn has_moment(&self, coordinate: usize, order: u32) -> bool {
        f64::from(order) < self.moment_bound[coordinate]
    }

    /// Whether a coordinate's `moment_bound` comes from its measured index, and not from the noise.
    pub(crate) fn is_measured(&self, coordinate: usize) -> bool {
        self.moment_bound[coordinate] == Self::bound(self.tail_index[coordinate], self.tail_index_error[coordinate])
    }

    /// The order from which a measured index leaves moments in doubt; NaN without one.
    pub(crate) fn bound(index: f64, error: f64) -> f64 {
        (index - 2.0 * error).clamp(0.0, f64::INFINITY)
    }

    /// Whether every coordinate's moment of this order can be trusted to exist.
    pub fn all_have_moment(&self, order: u32) -> bool {
        (0..self.moment_bound.len()).all(|coordinate| self.has_moment(coordinate, order))
    }
}
