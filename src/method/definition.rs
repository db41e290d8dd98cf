//! The five methods: their noise covariances, and the draws of their steps.

use super::plan::{Group, Plan};
use crate::settings::choices;
use bytemuck::Zeroable;

choices! {
    /// How a step's examples and their coefficients are drawn.
    pub enum MethodName {
        /// Plain minibatch SGD
        Sgd = "sgd",
        /// SGD plus the difference of two more batches (Definition 1 of the paper)
        LargeNoise = "large-noise",
        /// Every example once, with normal weights: the limit SDE's own discretisation
        Gaussian = "gaussian",
        /// SGD with a normal factor on each example's gradient
        Multiplicative = "multiplicative",
        /// Two batches with weights that keep the noise of a larger step
        Svag = "svag",
    }
}

/// A method with every parameter fixed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Method {
    Sgd { batch: u64 },
    LargeNoise { batch: u64, sigma: f64, noise_batch: u64 },
    Gaussian { covariance: f64 },
    Multiplicative { batch: u64, variance: f64 },
    Svag { batch: u64, refinement: f64 },
}

impl Method {
    pub fn name(self) -> MethodName {
        match self {
            Self::Sgd { .. } => MethodName::Sgd,
            Self::LargeNoise { .. } => MethodName::LargeNoise,
            Self::Gaussian { .. } => MethodName::Gaussian,
            Self::Multiplicative { .. } => MethodName::Multiplicative,
            Self::Svag { .. } => MethodName::Svag,
        }
    }

    /// The κ for which a step of size `step` has noise covariance κ·H.
    pub fn covariance(self, step: f64) -> f64 {
        match self {
            Self::Sgd { batch } => step / batch as f64,
            Self::LargeNoise { batch, sigma, noise_batch } => {
                step / batch as f64 + 2.0 * sigma * sigma / noise_batch as f64
            }
            Self::Gaussian { covariance } => covariance,
            Self::Multiplicative { batch, variance } => {
                step / batch as f64 * (1.0 + variance * (batch - 1) as f64 / batch as f64)
            }
            Self::Svag { batch, refinement } => step * refinement / batch as f64,
        }
    }

    /// Whether a group's `base` and its `jitter` go with the root of the step size, while the method's own parameter is
    /// fixed. Otherwise they go with the step size.
    pub fn follows_root(self, group: usize) -> [bool; 2] {
        [matches!(self, Self::LargeNoise { .. }) && group > 0, matches!(self, Self::Gaussian { .. })]
    }

    /// The draws of one step of size `step` over `rows` examples.
    pub fn plan(self, step: f64, rows: u32) -> Plan {
        let drawn =
            |count: u64, total: f64| Group { count: count as u32, base: total / count as f64, ..Group::zeroed() };
        let groups = match self {
            Self::Sgd { batch } => vec![drawn(batch, step)],
            Self::LargeNoise { batch, sigma, noise_batch } => {
                let noise = sigma * step.sqrt();
                vec![drawn(batch, step), drawn(noise_batch, -noise), drawn(noise_batch, noise)]
            }
            Self::Gaussian { covariance } => {
                let jitter = (step * covariance / f64::from(rows)).sqrt();
                vec![Group { in_order: 1, jitter, ..drawn(rows.into(), step) }]
            }
            Self::Multiplicative { batch, variance } => {
                vec![Group { jitter: step / batch as f64 * variance.sqrt(), ..drawn(batch, step) }]
            }
            Self::Svag { batch, refinement } => {
                let spread = (2.0 * refinement - 1.0).sqrt();
                vec![drawn(batch, step * (1.0 + spread) / 2.0), drawn(batch, step * (1.0 - spread) / 2.0)]
            }
        };
        Plan::new(&groups, rows)
    }
}
