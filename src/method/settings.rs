//! A method's parameters as a user gives them.

use super::definition::{Method, MethodName};
use super::plan::MAX_SLOTS;
use crate::error::{Result, refuse, require};
use crate::settings::{Amount, Settings, settings};

settings! {
    /// The parameters of a method, other than its name and the step size.
    pub struct MethodSettings {
        /// Draws in the main batch, b; `all` gives the exact gradient [default: 128 for networks, 1 for a loss,
        /// all for a posterior]
        #[setting(value("B|all"), positive)]
        pub batch: Option<Amount>,
        /// The noise covariance κ to reach, by solving for σ, v or l
        #[setting(value("K"), non_negative)]
        pub covariance: Option<f64>,
        /// large-noise: the size σ of the added noise
        #[setting(non_negative)]
        pub sigma: Option<f64>,
        /// large-noise: draws in each of the two noise batches [default: as --batch]
        #[setting(value("B2"), positive)]
        pub noise_batch: Option<u64>,
        /// multiplicative: the variance v of the factors
        #[setting(value("V"), non_negative)]
        pub variance: Option<f64>,
        /// svag: the l by which the step was divided
        #[setting(value("L"), positive)]
        pub refinement: Option<f64>,
    }
}

impl MethodSettings {
    /// The settings that give a method again, with nothing left to solve for.
    pub(crate) fn of(method: Method) -> Self {
        let with = |batch| Self { batch: Some(Amount::Count(batch)), ..Self::default() };
        match method {
            Method::Sgd { batch } => with(batch),
            Method::LargeNoise { batch, sigma, noise_batch } => {
                Self { sigma: Some(sigma), noise_batch: Some(noise_batch), ..with(batch) }
            }
            Method::Gaussian { covariance } => Self { covariance: Some(covariance), ..Self::default() },
            Method::Multiplicative { batch, variance } => Self { variance: Some(variance), ..with(batch) },
            Method::Svag { batch, refinement } => Self { refinement: Some(refinement), ..with(batch) },
        }
    }

    /// A flag that is given, and that none of these methods takes. `--covariance` has messages of its own.
    pub(crate) fn unused_by(&self, names: &[MethodName]) -> Option<String> {
        let taken: Vec<_> = names.iter().flat_map(|&name| self.restricted_to(name).given()).collect();
        let is_used = |key| key == "covariance" || taken.iter().any(|(declaration, _)| declaration.key == key);
        self.given().into_iter().find(|(declaration, _)| !is_used(declaration.key)).map(|unused| unused.0.flag())
    }

    /// These settings without the ones that `name` does not take, for commands that compare several methods.
    pub(crate) fn restricted_to(&self, name: MethodName) -> Self {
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

    /// [`resolve`](Self::resolve), but there is no method if each step takes every row.
    pub(crate) fn resolve_unless_full(
        &self,
        name: MethodName,
        step: f64,
        default_batch: u64,
    ) -> Result<Option<Method>> {
        if self.batch != Some(Amount::All) {
            return self.resolve(name, step, default_batch).map(Some);
        }
        let exact = "--batch all, which is a posterior's default, is the exact gradient and has no noise";
        require!(name != MethodName::Gaussian, "--batch does not apply to --method gaussian, which weighs every row");
        require!(name == MethodName::Sgd, "{exact} for --method {name} to shape; give --batch a number");
        if let Some((other, _)) = self.given().iter().find(|(declaration, _)| declaration.key != "batch") {
            refuse!("{exact}, so --{} does not apply to it", other.flag());
        }
        Ok(None)
    }

    /// Checks the settings and solves for whatever `--covariance` leaves open.
    pub(crate) fn resolve(&self, name: MethodName, step: f64, default_batch: u64) -> Result<Method> {
        if let Some(flag) = self.unused_by(&[name]) {
            refuse!("--{flag} does not apply to --method {name}");
        }
        let Amount::Count(batch) = self.batch.unwrap_or(Amount::Count(default_batch)) else {
            refuse!("--batch all has no noise; give --batch a number");
        };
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

#[cfg(test)]
mod tests {
    use super::*;
    use MethodName::*;

    fn with_covariance(name: MethodName, covariance: f64) -> Result<Method> {
        MethodSettings { covariance: Some(covariance), ..Default::default() }.resolve(name, 0.01, 8)
    }

    #[test]
    fn every_plan_has_the_drift_and_the_noise_that_were_asked_for() {
        for name in [LargeNoise, Gaussian, Multiplicative, Svag] {
            let method = with_covariance(name, 0.02).unwrap();
            assert!((method.covariance(0.01) - 0.02).abs() < 1e-15, "{name}");
            let mut drift = 0.0;
            let mut noise = 0.0;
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
    fn the_limit_on_a_step_counts_the_draws_that_its_method_makes() {
        for (name, batches) in [(Sgd, 1), (Multiplicative, 1), (Svag, 2), (LargeNoise, 3)] {
            let options = MethodSettings { covariance: Some(1.0), ..Default::default() }.restricted_to(name);
            let is_allowed = |batch| options.resolve(name, 0.01, batch).is_ok();
            assert!(is_allowed(MAX_SLOTS / batches), "{name}");
            assert!(!is_allowed(MAX_SLOTS / batches + 1) && !is_allowed((1 << 32) + 2), "{name}");
        }
    }

    #[test]
    fn a_setting_of_another_method_is_refused() {
        let options = MethodSettings { sigma: Some(0.1), ..Default::default() };
        assert!(options.resolve(Sgd, 0.01, 8).unwrap_err().to_string().contains("--sigma does not apply"));
    }
}
