//! What a network does with the gradient of each step: weight decay, an optimizer and a schedule.
//!
//! The settings and the schedules are those of `sample`. Backends get each step's [`UpdateRule`] as plain numbers.

use crate::dynamics::{ADAM_EPSILON, ADAM_SECOND_DECAY, Factors, Optimizer, OptimizerSettings};
use crate::method::{Method, Plan};
use bytemuck::{Pod, Zeroable};

/// An optimizer's buffers take in the gradient even of a step of size 0, so its draws are made for this factor.
const LEAST_FACTOR: f64 = 1e-12;

/// The default is plain SGD without weight decay, whose step is in the coefficients alone.
#[derive(Debug, Clone, Default)]
pub struct NetOptimizer {
    /// Resolved.
    pub settings: OptimizerSettings,
    /// Before any schedule.
    pub step_size: f64,
    pub weight_decay: f64,
    /// The factors on the step size, and the method whose coefficients follow them.
    pub schedule: Option<(Factors, Method)>,
}

/// One step's update of a weight w, from the step's S = Σ c ∇Uᵢ and the weight's places m and v in the buffers:
///
/// ```text
/// g = scale·S + decay·w
/// m ← keep·m + take·g
/// v ← v + second_rate·(g² − v)
/// w ← w − size·g                                     without buffers
/// w ← w − size·(direct·g + carried·m)                with one
/// w ← w − size·m / (correction·√v + epsilon)         with two
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct UpdateRule {
    pub scale: f32,
    pub decay: f32,
    pub size: f32,
    pub keep: f32,
    pub take: f32,
    pub direct: f32,
    pub carried: f32,
    pub second_rate: f32,
    pub correction: f32,
    pub epsilon: f32,
}

impl NetOptimizer {
    /// Plain SGD whose every step also takes this share off each weight.
    pub fn shrinking(share: f64) -> Self {
        Self { step_size: 1.0, weight_decay: share, ..Self::default() }
    }

    fn is_adam(&self) -> bool {
        self.settings.optimizer == Some(Optimizer::Adam)
    }

    /// What PyTorch calls its buffers. Each has a number for every weight, and starts at 0.
    pub fn buffers(&self) -> &'static [&'static str] {
        match self.settings.momentum {
            None => &[],
            Some(_) if self.is_adam() => &["exp_avg", "exp_avg_sq"],
            Some(_) => &["momentum_buffer"],
        }
    }

    /// Whether every step has the same rule, and that rule has no buffers.
    pub fn is_plain(&self) -> bool {
        self.buffers().is_empty() && (self.schedule.is_none() || self.weight_decay == 0.0)
    }

    pub fn factor(&self, step: u64) -> f64 {
        self.schedule.as_ref().map_or(1.0, |(factors, _)| factors.at(step).max(0.0))
    }

    /// The s of a step's coefficients, by which they are divided to give the gradient estimate.
    pub fn drawn_step(&self, step: u64) -> f64 {
        self.step_size * self.factor(step).max(if self.buffers().is_empty() { 0.0 } else { LEAST_FACTOR })
    }

    /// A step's plan, given that of a constant step.
    pub fn plan(&self, step: u64, constant: Plan) -> Plan {
        self.schedule.as_ref().map_or(constant, |(_, method)| method.plan(self.drawn_step(step), constant.rows))
    }

    /// The largest curvature of a quadratic loss on which steps like this one do not diverge. Adam has none, as it
    /// scales each weight's step.
    pub fn stability_limit(&self, step: u64) -> f64 {
        let beta = self.settings.momentum.unwrap_or(0.0);
        let lookahead = if self.settings.nesterov { 1.0 + 2.0 * beta } else { 1.0 };
        let limit = 2.0 * (1.0 + beta) / (lookahead * self.step_size * self.factor(step));
        if self.is_adam() { f64::NAN } else { limit - self.weight_decay }
    }

    pub fn rule(&self, step: u64) -> UpdateRule {
        let size = self.step_size * self.factor(step);
        let Some(beta) = self.settings.momentum else {
            return UpdateRule {
                scale: 1.0,
                decay: (size * self.weight_decay) as f32,
                size: 1.0,
                ..Zeroable::zeroed()
            };
        };
        let shared = UpdateRule {
            scale: self.drawn_step(step).recip() as f32,
            decay: self.weight_decay as f32,
            keep: beta as f32,
            ..Zeroable::zeroed()
        };
        if !self.is_adam() {
            let (direct, carried) = if self.settings.nesterov { (1.0, beta as f32) } else { (0.0, 1.0) };
            return UpdateRule { size: size as f32, take: 1.0, direct, carried, ..shared };
        }
        let bias = |decay: f64| 1.0 - libm::pow(decay, step as f64 + 1.0);
        UpdateRule {
            size: (size / bias(beta)) as f32,
            take: (1.0 - beta) as f32,
            second_rate: (1.0 - ADAM_SECOND_DECAY) as f32,
            correction: bias(ADAM_SECOND_DECAY).sqrt().recip() as f32,
            epsilon: ADAM_EPSILON as f32,
            ..shared
        }
    }
}
