//! The scheme or optimizer, the schedule and the control variate of a `sample`, and what they mean for its exact law.

use super::settings::SampleSettings;
use crate::dynamics::{
    ControlVariate, Dynamics, Factor, Gradient, Minibatch, Schedule, Scheme, SchemeName, resolved_friction,
};
use crate::error::{Result, require};
use crate::particles::run::{Setup, point};

pub struct StepParts {
    /// The run's settings, with those of these parts as its identity has them.
    pub resolved: SampleSettings,
    pub factor: Option<Factor>,
    scheme: Box<dyn Scheme>,
    control_variate: Option<ControlVariate>,
}

impl StepParts {
    /// `plain` is the run's chain without these parts.
    pub fn new(settings: &SampleSettings, setup: &Setup, plain: &Dynamics, steps: u64) -> Result<Self> {
        let name = settings.scheme.unwrap_or(SchemeName::Euler);
        let friction = resolved_friction(settings.friction, &[name])?;
        let (schedule, factor) = settings.schedule.resolve(steps)?;
        require!(
            factor.is_none() || settings.time.is_none(),
            "with a schedule the time is the sum of the steps, so give --steps and --step-size, not --time"
        );
        let optimizer = settings.optimizer.resolve()?;
        if optimizer.momentum.is_some() {
            require!(
                setup.model.table.is_some(),
                "--momentum and --optimizer are for a finite sum; --scheme baoab gives any model a velocity"
            );
            require!(name == SchemeName::Euler, "an optimizer takes the place of --scheme {name}; give one of them");
            require!(
                !setup.is_sgld(),
                "an optimizer would change the temperature of this model's diffusion; sample it with --scheme baoab, or \
                 minimise it with --noise-scale 0"
            );
        }
        let control_variate = control_variate(settings, setup, plain)?;
        let resolved = SampleSettings {
            scheme: Some(name).filter(|&name| name != SchemeName::Euler),
            friction,
            schedule,
            control_variate: control_variate.as_ref().map(|at| at.point.clone()).unwrap_or_default(),
            optimizer,
            ..settings.clone()
        };
        let scheme = resolved.optimizer.scheme().unwrap_or_else(|| name.scheme(friction));
        Ok(Self { resolved, factor, scheme, control_variate })
    }

    pub fn added_to<'a>(&'a self, plain: Dynamics<'a>) -> Dynamics<'a> {
        let gradient = match plain.gradient {
            Gradient::Minibatch(minibatch) => {
                Gradient::Minibatch(Minibatch { control_variate: self.control_variate.as_ref(), ..minibatch })
            }
            exact => exact,
        };
        let schedule = Schedule { factor: self.factor.as_ref(), ..plain.schedule };
        Dynamics { gradient, scheme: self.scheme.as_ref(), schedule, ..plain }
    }

    /// The κ of the limit SDE, for a method of this κ. `None` if its noise is not a constant times H.
    pub fn limit_covariance(&self, covariance: f64) -> Option<f64> {
        if covariance == 0.0 {
            return Some(0.0);
        }
        let is_steady = self.factor.is_none() && self.control_variate.is_none();
        self.scheme.speed().filter(|_| is_steady).map(|speed| speed * covariance)
    }
}

fn control_variate(settings: &SampleSettings, setup: &Setup, plain: &Dynamics) -> Result<Option<ControlVariate>> {
    if settings.control_variate.is_empty() {
        return Ok(None);
    }
    let definition = &setup.model.definition;
    require!(
        plain.gradient.method().is_some(),
        "--control-variate reduces the noise of a minibatch, and this run has none; see --batch"
    );
    require!(
        !definition.depends_on_time && !definition.depends_on_step_size,
        "--control-variate takes the exact gradient once, so the model can use neither `t` nor `step_size`"
    );
    let point = point("control-variate", &settings.control_variate, setup.model.dimension())?;
    let force = setup.model.evaluator()?.drift(&point);
    require!(force.iter().all(|entry| entry.is_finite()), "the gradient is not finite at --control-variate");
    Ok(Some(ControlVariate { point, force }))
}
