//! From the settings of `sample` to its one ensemble.

use super::jumps;
use super::losses;
use super::parts::StepParts;
use super::programs::Programs;
use super::settings::SampleSettings;
use crate::dynamics::{Euler, Factor, Scheme, steps_in};
use crate::error::{Result, require};
use crate::formula::{SMALL_DIMENSION, name};
use crate::method::{Method, MethodName, MethodSettings};
use crate::particles::analysis::SampleAnalysis;
use crate::particles::engine::backend::RecordGrid;
use crate::particles::engine::real::Precision;
use crate::particles::model::Model;
use crate::particles::precision::LARGEST_COUNT;
use crate::particles::run::{Analysis, Design, Experiment, Member, Setup};
use crate::particles::statistics::exact::Laws;
use crate::random::Law;
use crate::settings::Settings;

const DEFAULT_STEP_SIZE: f64 = 0.01;
const DEFAULT_STEPS: u64 = 1000;

impl SampleSettings {
    /// Checks every setting, touching no output and no device.
    #[doc(hidden)]
    pub fn prepare<'m>(&self, model: &'m Model) -> Result<Experiment<'m>> {
        self.validate()?;
        let (step_size, steps) = self.length()?;
        self.check_burn_in(steps)?;
        let setup = Setup::new(model, &self.ensemble)?;
        let has_method = self.method.is_some() || self.minibatch != MethodSettings::default();
        setup.check_noise(self.noise != Law::Gaussian, self.draws != 1, has_method)?;
        let name = self.method.unwrap_or(MethodName::Sgd);
        let minibatch = setup.with_default_batch(&self.minibatch, name == MethodName::Gaussian);
        let method = model.table.as_ref().map(|_| minibatch.resolve_unless_full(name, step_size, 1)).transpose()?;
        let method = method.flatten();
        let is_sum = model.table.is_some();
        let plain = setup.dynamics(step_size, self.noise, self.draws, method);
        let parts = StepParts::new(self, &setup, &plain, steps)?;
        let dynamics = parts.added_to(plain);

        let mut f32_failure = setup.f32_failure(&dynamics, steps)?;
        if self.escape.is_some() && steps > LARGEST_COUNT {
            require!(
                self.ensemble.precision != Some(Precision::F32),
                "f32 cannot count more than 2^24 steps to an escape; use --precision f64"
            );
            f32_failure = Some("passage times would lose whole steps".into());
        }
        let averages = self.records.named_averages()?;
        let Programs { program, quiet, stand_in, sums } = Programs::new(self, &setup.start, &dynamics)?;
        let covariance = dynamics.covariance().or(is_sum.then_some(0.0));
        let limit_covariance = parts.limit_covariance(covariance.unwrap_or(0.0));
        let laws = match limit_covariance {
            _ if self.escape.is_some() || !self.noise.has_variance() => Laws::default(),
            Some(covariance) => setup.laws(covariance)?,
            None => Laws { limit: None, posterior: setup.laws(0.0)?.limit },
        };
        if program.channel_names.find(name::REJECTIONS).is_some() && steps > LARGEST_COUNT {
            f32_failure = Some("the count of rejections would be lost".into());
        }
        let records = self.records.resolve(&setup);
        let shape = records.shape(&setup, &program, setup.limits(&program, laws.limit.as_ref()), steps, sums)?;
        let warnings = [
            setup.bias_warning(self.noise)?,
            records.thinning_warning(&shape),
            jumps::warning(&dynamics, setup.particles, steps),
        ];
        let elapsed_at = |grid: RecordGrid| {
            let steps = (0..grid.rows()).map(|row| grid.step_of(row));
            parts.factor.as_ref().map(|factor| factor.sums_before(steps)).transpose()
        };

        let is_large = model.dimension() > SMALL_DIMENSION;
        let file = &model.definition.file;
        let whole = file.variables.is_empty().then(|| ("x".into(), vec![file.dimension]));
        let variables =
            file.variables.iter().map(|variable| (variable.name.clone(), variable.shape.clone())).chain(whole);
        let has_loss = is_sum || is_large && model.definition.has_potential;
        let resolved = Self {
            ensemble: setup.resolved.clone(),
            step_size: Some(step_size),
            steps: Some(steps),
            time: None,
            method: is_sum.then_some(name),
            minibatch: method.map_or(minibatch, MethodSettings::of),
            records,
            ..parts.resolved.clone()
        };
        let design = Design {
            formulas: averages.iter().map(|[_, formula]| formula).chain(&self.escape).cloned().collect(),
            analysis: Analysis::Sample(SampleAnalysis {
                step_size,
                start_time: setup.start_time,
                families: setup.families.clone(),
                noise: if is_sum { setup.name_of(method.map(Method::name)) } else { self.noise.to_string() },
                covariance,
                limit_covariance: limit_covariance.filter(|&limit| covariance.is_some_and(|own| own != limit)),
                scheme: Some(dynamics.scheme.name().into()).filter(|name| name != Euler.name()),
                speed: dynamics.scheme.speed().unwrap_or(0.0),
                elapsed: elapsed_at(shape.records)?,
                elapsed_in_paths: shape.path_grid().map(elapsed_at).transpose()?.flatten(),
                averages,
                escape: self.escape.clone(),
                variables: variables.filter(|_| is_large).collect(),
                coordinates: sums.map_or(Vec::new(), |_| model.definition.file.coordinate_names()),
                noise_tail: jumps::noise_tail(&dynamics, &setup.start, steps)?,
            }),
            steps,
            // A loss curve sees positions alone, and so not the sum of the steps.
            loss_curve: (has_loss && !(parts.factor.is_some() && model.definition.depends_on_time))
                .then(|| losses::curve(&dynamics, shape.records, self.records.record_every))
                .transpose()?,
            ensembles: vec![Member { program, quiet, stand_in, shape }],
            noises: vec![self.noise],
            laws,
            f32_failure,
            warnings: warnings.into_iter().flatten().collect(),
        };
        let mut experiment = setup.into_experiment(&resolved, design)?;
        if parts.factor.as_ref().is_some_and(Factor::depends_on_length) {
            experiment.spec.add_fact("steps", steps);
        }
        Ok(experiment)
    }

    fn check_burn_in(&self, steps: u64) -> Result<()> {
        let Some(burn_in) = self.records.burn_in else { return Ok(()) };
        require!(self.escape.is_none(), "--burn-in pools chains that run to the end, and --escape stops them");
        require!(burn_in < steps, "--burn-in {burn_in} leaves none of the {steps} steps to pool; raise --steps");
        Ok(())
    }

    /// The step size and the steps, from any two of those and the time.
    fn length(&self) -> Result<(f64, u64)> {
        let step_size = self.step_size.unwrap_or(DEFAULT_STEP_SIZE);
        match (self.time, self.steps) {
            (None, steps) => Ok((step_size, steps.unwrap_or(DEFAULT_STEPS))),
            (Some(time), Some(steps)) if self.step_size.is_none() => {
                let step_size = time / steps as f64;
                require!(step_size.is_normal(), "--time and --steps must be above 0 to give a step size");
                Ok((step_size, steps))
            }
            (Some(time), given) => {
                let steps = steps_in(time, step_size)?;
                require!(
                    given.is_none_or(|given| given == steps),
                    "--time {time} is {steps} steps of {step_size}; give only two of --time, --steps and --step-size"
                );
                Ok((step_size, steps))
            }
        }
    }
}
