//! The quantile function of a truncated normal law, as a polynomial fitted to its cut.
//!
//! With y = erf(z/√2), the ratio z/y is a smooth function of w = −log(1 − y²), as Giles (2011) observed.

use crate::formula::{Expr, Op};
use std::f64::consts::{PI, SQRT_2};

const NODES: usize = 32;
const TOLERANCE: f64 = 1e-8;

/// The standard deviation of a standard normal that is cut at ±`cut`.
pub(super) fn deviation(cut: f64) -> f64 {
    (1.0 - cut * (2.0 / PI).sqrt() * libm::exp(-cut * cut / 2.0) / libm::erf(cut / SQRT_2)).sqrt()
}

pub(super) struct Quantile {
    cut: f64,
    /// The y and the w of the cut.
    mass: f64,
    reach: f64,
    /// Of the powers of 2w/reach − 1, the lowest first.
    coefficients: Vec<f64>,
}

impl Quantile {
    pub fn new(cut: f64) -> Self {
        let mass = libm::erf(cut / SQRT_2);
        let reach = -libm::log1p(-mass * mass);
        let angles: [f64; NODES] = std::array::from_fn(|node| PI * (node as f64 + 0.5) / NODES as f64);
        let ratios = angles.map(|angle| {
            let y = (-libm::expm1(-reach * (libm::cos(angle) + 1.0) / 2.0)).sqrt();
            let bisect = |(low, high): (f64, f64), _| match (low + high) / 2.0 {
                middle if libm::erf(middle / SQRT_2) < y => (middle, high),
                middle => (low, middle),
            };
            (0..60).fold((0.0, cut), bisect).0 / y
        });
        let weight = |degree: usize| {
            let sum: f64 =
                angles.iter().zip(ratios).map(|(angle, ratio)| ratio * libm::cos(degree as f64 * angle)).sum();
            sum * if degree == 0 { 1.0 } else { 2.0 } / NODES as f64
        };
        let terms = (0..NODES).rfind(|&degree| weight(degree).abs() > TOLERANCE).unwrap_or(0) + 1;

        // Chebyshev's recurrence, begun with T₋₁ = T₁.
        let unit = |power: usize| (0..=terms).map(|place| f64::from(place == power)).collect::<Vec<_>>();
        let mut previous = unit(1);
        let mut current = unit(0);
        let mut coefficients = vec![0.0; terms];
        for weight in (0..terms).map(weight) {
            coefficients.iter_mut().zip(&current).for_each(|(sum, term)| *sum += weight * term);
            let shifted = std::iter::once(&0.0).chain(&current);
            let next = shifted.zip(&previous).map(|(current, previous)| 2.0 * current - previous).collect();
            previous = std::mem::replace(&mut current, next);
        }
        Self { cut, mass, reach, coefficients }
    }

    /// The value of variance 1 for a `uniform` on [−1, 1].
    pub fn at<'g>(&self, uniform: Expr<'g>) -> Expr<'g> {
        let y = uniform * self.mass;
        let place = (-(y * y) + 1.0).map(Op::Log) * (-2.0 / self.reach) + -1.0;
        let ratio = self.coefficients.iter().rfold(y.constant(0.0), |sum, &coefficient| sum * place + coefficient);
        (ratio * y).max(y.constant(-self.cut)).min(y.constant(self.cut)) * (1.0 / deviation(self.cut))
    }
}
