//! The rows of the grid: noise laws, numbers of draws, or methods.

use super::settings::{ConvergeSettings, MethodChoice};
use crate::dynamics::Dynamics;
use crate::error::{Context, Result, refuse, require};
use crate::method::{Method, MethodName, MethodSettings};
use crate::number::{self, comma_separated};
use crate::particles::run::Setup;
use crate::random::Law;
use crate::settings::Amount;

/// Up to this many rows, the fine run is the limit SDE's own discretisation; beyond, it is large-noise SGD.
const MOST_ROWS_IN_FULL: u32 = 256;
const FINE_BATCH: u64 = 64;

impl ConvergeSettings {
    /// The κ of the limit that every row is compared with.
    pub(super) fn covariance(&self) -> f64 {
        self.minibatch.covariance.unwrap_or(0.0)
    }

    pub(super) fn is_full_batch(&self) -> bool {
        self.minibatch.batch == Some(Amount::All)
    }

    pub(super) fn is_gaussian(&self) -> bool {
        self.noise == [Law::Gaussian]
    }

    /// Each row's label, and its chain at each step size.
    pub(super) fn rows<'m>(&self, setup: &Setup<'m>) -> Result<Vec<(String, Vec<Dynamics<'m>>)>> {
        let has_method = !self.method.is_empty() || self.minibatch != MethodSettings::default();
        setup.check_noise(!self.is_gaussian(), self.draws != [1], has_method)?;
        if let Some(law) = self.noise.iter().find(|law| !law.has_variance()) {
            refuse!(
                "--noise {law} has no variance, so its chains do not approach the Brownian limit that `converge` \
                 measures and couples them to; sweep `sample` over the step size, and compare quantiles"
            );
        }
        let methods = match self.methods(setup)? {
            none if none.is_empty() => vec![None],
            methods => methods.into_iter().map(Some).collect(),
        };
        let largest = self.step_sizes.iter().copied().fold(0.0, f64::max);
        let mut rows = Vec::new();
        for choice in methods {
            for (&law, &draws) in self.noise.iter().flat_map(|law| self.draws.iter().map(move |draws| (law, draws))) {
                let words = [
                    choice.map(|choice| choice.named(&setup.name_of((!self.is_full_batch()).then_some(choice.name)))),
                    (choice.is_none() || !self.is_gaussian()).then(|| law.to_string()),
                    (self.draws != [1]).then(|| format!("K={draws}")),
                ];
                let label = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
                require!(rows.iter().all(|(other, _)| *other != label), "`{label}` is in the grid twice");
                let cell = |&step_size: &f64| {
                    let method = choice.map(|choice| {
                        self.method(choice, step_size, largest).or_input(format_args!("{choice} at step {step_size}"))
                    });
                    Ok(setup.dynamics(step_size, law, draws, method.transpose()?.flatten()))
                };
                rows.push((label, self.step_sizes.iter().map(cell).collect::<Result<_>>()?));
            }
        }
        Ok(rows)
    }

    /// Those of a finite sum; any other model has none.
    pub(super) fn methods(&self, setup: &Setup) -> Result<Vec<MethodChoice>> {
        let given = &self.minibatch;
        if setup.model.table.is_none() {
            return Ok(Vec::new());
        }
        require!(
            given.covariance.is_some() || self.is_full_batch() || setup.model.definition.thetas > 0,
            "a finite sum needs --covariance, the κ of the limit that its methods are compared with"
        );
        let methods = if self.method.is_empty() {
            vec![MethodChoice { name: MethodName::Sgd, covariance: None }]
        } else {
            self.method.clone()
        };
        if self.is_full_batch() {
            return Ok(methods);
        }
        // At a given covariance, sgd solves for its batch and so takes no setup.
        let takes_settings =
            |choice: &&MethodChoice| choice.name != MethodName::Sgd || choice.covariance.or(given.covariance).is_none();
        let names: Vec<_> = methods.iter().filter(takes_settings).map(|choice| choice.name).collect();
        if let Some(flag) = given.unused_by(&names) {
            refuse!("--{flag} applies to none of --method {}", comma_separated(&methods));
        }
        Ok(methods)
    }

    fn method(&self, choice: MethodChoice, step_size: f64, largest_step: f64) -> Result<Option<Method>> {
        let given =
            MethodSettings { covariance: choice.covariance.or(self.minibatch.covariance), ..self.minibatch.clone() };
        if self.is_full_batch() {
            return given.resolve_unless_full(choice.name, step_size, 1);
        }
        let Some(covariance) = given.covariance else {
            return given.restricted_to(choice.name).resolve(choice.name, step_size, 1).map(Some);
        };
        let matching = step_size / covariance;
        if choice.name != MethodName::Sgd {
            // One batch for the whole row, at which at least half of the noise is the method's own.
            let batch = ((2.0 * largest_step / covariance * (1.0 - 1e-12)).ceil() as u64).clamp(2, u32::MAX.into());
            return given.restricted_to(choice.name).resolve(choice.name, step_size, batch).map(Some);
        }
        if (matching - matching.round()).abs() > 1e-9 * matching || matching > u32::MAX.into() {
            refuse!(
                "its covariance is step/batch, and {covariance} would take a batch of {}",
                number::significant(matching, 6)
            );
        }
        MethodSettings::default().resolve(choice.name, step_size, matching.round() as u64).map(Some)
    }

    /// The chain that stands in for the limit.
    pub(super) fn fine<'m>(&self, setup: &Setup<'m>, step_size: f64) -> Result<Dynamics<'m>> {
        let covariance = self.covariance();
        // On a posterior's scale, the noise of a fine run's minibatches would swamp its diffusion.
        let is_exact = self.is_full_batch() || setup.model.definition.is_posterior && covariance == 0.0;
        let method = setup.model.table.as_ref().filter(|_| !is_exact).map(|table| {
            let (name, batch) = match table.rows {
                rows if rows <= MOST_ROWS_IN_FULL => return Ok(Method::Gaussian { covariance }),
                _ if covariance == 0.0 => return Ok(Method::Sgd { batch: FINE_BATCH }),
                _ => (MethodName::LargeNoise, FINE_BATCH.max(((step_size / covariance).ceil() as u32).into())),
            };
            MethodSettings { covariance: Some(covariance), ..Default::default() }.resolve(name, step_size, batch)
        });
        Ok(setup.dynamics(step_size, Law::Gaussian, 1, method.transpose()?))
    }
}
