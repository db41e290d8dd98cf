//! The SGD-like methods. Each is a way to draw the pairs (i, c) of one rule, w ← w − Σ c ∇Uᵢ(w).
//!
//! A method becomes a [`Plan`], which is plain data; backends read plans and know no method by name.

use crate::error::{Result, refuse, require};
use crate::number;
use bytemuck::{Pod, Zeroable};
use clap::{Args, ValueEnum};
use std::fmt;

/// The most slots that one step may have.
pub const MAX_SLOTS: u64 = 1 << 24;
/// The most groups that a plan may have; `kernels/common/plan.cuh` has the same number.
pub const MAX_GROUPS: usize = 3;

/// The name of a method.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum MethodName {
    /// Plain minibatch SGD
    Sgd,
    /// SGD plus the difference of two more batches (Definition 1 of the paper)
    LargeNoise,
    /// Every example once, with normal weights: the limit SDE's own discretisation
    Gaussian,
    /// SGD with a normal factor on each example's gradient
    Multiplicative,
    /// Two batches with weights that keep the noise of a larger step
    Svag,
}

impl fmt::Display for MethodName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| out.write_str(value.get_name()))
    }
}

/// The settings of a method, other than its name and step size, as a user gives them.
#[derive(Debug, Clone, Default, PartialEq, Args)]
#[command(next_help_heading = "Minibatch noise")]
pub struct MethodOptions {
    /// Draws in the main batch, b [default: 128 for networks, 1 for particles]
    #[arg(long, value_parser = number::positive_count)]
    pub batch: Option<u64>,
    /// The noise covariance κ to reach, by solving for σ, v or l
    #[arg(long, value_name = "K", value_parser = number::non_negative)]
    pub covariance: Option<f64>,
    /// large-noise: the size σ of the added noise
    #[arg(long, value_parser = number::non_negative)]
    pub sigma: Option<f64>,
    /// large-noise: draws in each of the two noise batches [default: as --batch]
    #[arg(long, value_name = "B2", value_parser = number::positive_count)]
    pub noise_batch: Option<u64>,
    /// multiplicative: the variance v of the factors
    #[arg(long, value_name = "V", value_parser = number::non_negative)]
    pub variance: Option<f64>,
    /// svag: the l by which the step was divided
    #[arg(long, value_name = "L", value_parser = number::positive)]
    pub refinement: Option<f64>,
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

impl MethodOptions {
    /// Each setting that is given, by its key in a run's `config`.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, toml::Value)> + use<> {
        let Self { batch, covariance, sigma, noise_batch, variance, refinement } = *self;
        let counts = [("batch", batch), ("noise_batch", noise_batch)];
        let numbers =
            [("covariance", covariance), ("sigma", sigma), ("variance", variance), ("refinement", refinement)];
        let counts = counts.into_iter().filter_map(|(key, count)| Some((key, (count? as i64).into())));
        counts.chain(numbers.into_iter().filter_map(|(key, number)| Some((key, number?.into()))))
    }

    /// A flag that is given, and that none of these methods takes. `--covariance` has messages of its own.
    pub fn unused_by(&self, names: &[MethodName]) -> Option<String> {
        let is_taken = |key| names.iter().any(|&name| self.restricted_to(name).settings().any(|kept| kept.0 == key));
        self.settings().find(|&(key, _)| key != "covariance" && !is_taken(key)).map(|(key, _)| key.replace('_', "-"))
    }

    /// These options without the ones that `name` does not take, for commands that compare several methods.
    pub fn restricted_to(&self, name: MethodName) -> Self {
        use MethodName::*;
        Self {
            batch: self.batch.filter(|_| name != Gaussian),
            covariance: self.covariance.filter(|_| name != Sgd),
            sigma: self.sigma.filter(|_| name == LargeNoise),
            noise_batch: self.noise_batch.filter(|_| name == LargeNoise),
            variance: self.variance.filter(|_| name == Multiplicative),
            refinement: self.refinement.filter(|_| name == Svag),
        }
    }

    /// Checks the settings and solves for whatever `--covariance` leaves open.
    pub fn resolve(&self, name: MethodName, step: f64, default_batch: u64) -> Result<Method> {
        if let Some(flag) = self.unused_by(&[name]) {
            refuse!("--{flag} does not apply to --method {name}");
        }
        let batch = self.batch.unwrap_or(default_batch);
        let noise_batch = self.noise_batch.unwrap_or(batch);
        let floor = step / batch as f64;
        // The parameter itself, or its value at κ/floor − 1, the share by which the noise must exceed SGD's.
        let solve = |flag: &str, given: Option<f64>, from_excess: &dyn Fn(f64) -> f64| match (given, self.covariance) {
            (Some(value), None) => Ok(value),
            (Some(_), Some(_)) => refuse!("give --{flag} or --covariance, not both: each fixes the other"),
            (None, None) => refuse!("--method {name} needs --{flag} or --covariance"),
            (None, Some(target)) if target < floor * (1.0 - 1e-12) => refuse!(
                "--covariance {target} cannot be reached: {name} only adds noise to that of its batch, which is \
                 already step-size/batch = {floor}; take a larger batch or a smaller step"
            ),
            (None, Some(target)) => Ok(from_excess((target / floor - 1.0).max(0.0))),
        };
        let method = match name {
            MethodName::Sgd => {
                require!(
                    self.covariance.is_none(),
                    "--method sgd has nothing to solve for: its covariance is step-size/batch = {floor}; drop --covariance"
                );
                Method::Sgd { batch }
            }
            MethodName::LargeNoise => {
                let sigma = solve("sigma", self.sigma, &|excess| (excess * floor * noise_batch as f64 / 2.0).sqrt())?;
                Method::LargeNoise { batch, sigma, noise_batch }
            }
            MethodName::Gaussian => match self.covariance {
                Some(covariance) => Method::Gaussian { covariance },
                None => refuse!("--method gaussian needs --covariance"),
            },
            MethodName::Multiplicative => {
                require!(batch > 1, "--method multiplicative centres its factors, so it needs a --batch of at least 2");
                let variance = solve("variance", self.variance, &|excess| excess * batch as f64 / (batch - 1) as f64)?;
                Method::Multiplicative { batch, variance }
            }
            MethodName::Svag => {
                let refinement = solve("refinement", self.refinement, &|excess| 1.0 + excess)?;
                require!(refinement >= 1.0, "--refinement must be at least 1");
                Method::Svag { batch, refinement }
            }
        };
        // A plan counts in 32 bits, so it is asked only about batches that fit.
        let fits = batch.max(noise_batch) <= MAX_SLOTS && method.plan(step, 1).slots() as u64 <= MAX_SLOTS;
        require!(fits, "a step may draw at most {MAX_SLOTS} examples");
        Ok(method)
    }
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

    /// The flags that give this method again.
    pub fn settings(self) -> Vec<(&'static str, toml::Value)> {
        let whole = |count: u64| toml::Value::Integer(count as i64);
        let mut settings = vec![("method", self.name().to_string().into())];
        settings.extend(match self {
            Self::Sgd { batch } => vec![("batch", whole(batch))],
            Self::LargeNoise { batch, sigma, noise_batch } => {
                vec![("batch", whole(batch)), ("sigma", sigma.into()), ("noise_batch", whole(noise_batch))]
            }
            Self::Gaussian { covariance } => vec![("covariance", covariance.into())],
            Self::Multiplicative { batch, variance } => vec![("batch", whole(batch)), ("variance", variance.into())],
            Self::Svag { batch, refinement } => vec![("batch", whole(batch)), ("refinement", refinement.into())],
        });
        settings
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

/// Consecutive slots of a step, with coefficients `base + jitter·(z − z̄)`: z is standard normal, z̄ the group's mean.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Group {
    pub base: f64,
    pub jitter: f64,
    pub count: u32,
    /// 1 if slot j takes example j, 0 if it draws one uniformly.
    pub in_order: u32,
}

/// What one step draws, in the layout that the kernels read.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Plan {
    pub(crate) groups: [Group; MAX_GROUPS],
    pub(crate) group_count: u32,
    /// The number of examples to draw from.
    pub rows: u32,
}

impl Plan {
    pub fn new(groups: &[Group], rows: u32) -> Self {
        let mut plan = Self { group_count: groups.len() as u32, rows, ..Self::zeroed() };
        plan.groups[..groups.len()].copy_from_slice(groups);
        plan
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups[..self.group_count as usize]
    }

    /// The gradients that one step takes.
    pub fn slots(&self) -> usize {
        self.groups().iter().map(|group| group.count as usize).sum()
    }

    /// ⌊n/b₁⌋: noise batches do not count towards an epoch.
    pub fn steps_per_epoch(&self) -> u64 {
        u64::from(self.rows / self.groups[0].count).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use MethodName::*;

    fn with_covariance(name: MethodName, covariance: f64) -> Result<Method> {
        MethodOptions { covariance: Some(covariance), ..Default::default() }.resolve(name, 0.01, 8)
    }

    #[test]
    fn every_plan_has_the_drift_and_the_noise_that_were_asked_for() {
        for name in [LargeNoise, Gaussian, Multiplicative, Svag] {
            let method = with_covariance(name, 0.02).unwrap();
            assert!((method.covariance(0.01) - 0.02).abs() < 1e-15, "{name}");
            let (mut drift, mut noise) = (0.0, 0.0);
            for group in method.plan(0.01, 100).groups() {
                let count = f64::from(group.count);
                drift += count * group.base;
                noise += match group.in_order {
                    1 => count * group.jitter.powi(2),
                    _ => count * group.base.powi(2) + (count - 1.0) * group.jitter.powi(2),
                };
            }
            assert!((drift - 0.01).abs() < 1e-15 && (noise / 0.01 - 0.02).abs() < 1e-15, "{name}: {drift} {noise}");
        }
    }

    #[test]
    fn a_covariance_out_of_reach_is_refused_with_the_reason() {
        for name in [LargeNoise, Multiplicative, Svag] {
            assert!(with_covariance(name, 0.001).unwrap_err().to_string().contains("only adds noise"));
        }
        assert!(with_covariance(Sgd, 0.02).unwrap_err().to_string().contains("nothing to solve for"));
    }

    #[test]
    fn a_setting_of_another_method_is_refused() {
        let options = MethodOptions { sigma: Some(0.1), ..Default::default() };
        assert!(options.resolve(Sgd, 0.01, 8).unwrap_err().to_string().contains("--sigma does not apply"));
    }
}
