//! A factor on the step size that follows the number of the step.

use crate::error::{Result, refuse, require};
use crate::formula::{Code, Definition, Expr, Formula, Graph, Input, Provided};
use crate::settings::settings;

/// The time of a record is a sum over every step before it.
const MOST_STEPS: u64 = 1 << 28;
/// Keeps a factor that rounds to 0 from dividing by 0.
const LEAST_FACTOR: f64 = 1e-24;
/// A factor that should be 0, such as 1 − step/10 at step 10, may be rounded to this much below.
const ROUNDED_ZERO: f64 = -1e-12;

settings! {
    /// A step size that changes during the run.
    pub struct ScheduleSettings {
        /// A factor on the step size: cosine, linear, or a formula in `step` (from 0) and `steps`
        #[setting(value("FORMULA"), allows_minus)]
        pub schedule: Option<String>,
        /// Raise the step size linearly over the first N steps
        #[setting(value("STEPS"))]
        pub warmup: Option<u64>,
    }
}

/// The product of a schedule and a warm-up.
pub struct Factor {
    formula: Formula,
    warmup: u64,
    /// Knows `steps`.
    names: Definition,
}

/// A [`Factor`] as the host computes it.
#[derive(Debug, Clone)]
pub struct Factors(Code);

impl Factors {
    pub fn at(&self, step: u64) -> f64 {
        self.0.evaluate(|_| step as f64, &[])[0]
    }
}

impl ScheduleSettings {
    /// These settings as a run's identity has them, and their factor unless the step is constant.
    pub(crate) fn resolve(&self, steps: u64) -> Result<(Self, Option<Factor>)> {
        let resolved = Self {
            schedule: self.schedule.as_ref().map(|text| text.trim().into()),
            warmup: self.warmup.filter(|&steps| steps > 1),
        };
        if resolved == Self::default() {
            return Ok((resolved, None));
        }
        require!(steps <= MOST_STEPS, "a run with a schedule may have at most 2^28 steps");
        // These forms lose no digits near the end, where the factor is small.
        let text = match resolved.schedule.as_deref().unwrap_or("1") {
            "cosine" => "sin(pi/2 * (steps - step) / steps)^2",
            "linear" => "(steps - step) / steps",
            formula => formula,
        };
        let formula = Formula::parse("--schedule", text)?;
        require!(
            !formula.uses("x") && !formula.uses("t"),
            "--schedule is cosine, linear, or a formula in `step` and `steps`"
        );
        let names = Definition::of_numbers(&[("steps".into(), steps as f64)])?;
        let factor = Factor { formula, warmup: resolved.warmup.unwrap_or(0), names };
        factor.at(&Graph::default())?;
        Ok((resolved, Some(factor)))
    }
}

impl Factor {
    /// Whether a longer run would take other steps.
    pub fn depends_on_length(&self) -> bool {
        self.formula.uses("steps")
    }

    /// That of whichever step a program is taking.
    pub(super) fn in_program<'g>(&'g self, graph: &'g Graph) -> Result<Expr<'g>> {
        Ok(self.at(graph)?.max(graph.literal(LEAST_FACTOR)))
    }

    fn at<'g>(&'g self, graph: &'g Graph) -> Result<Expr<'g>> {
        let step = graph.input(Input::Step);
        let names = self.names.instance(graph);
        names.provide("step", Provided::Scalar(step));
        let value = names.value(&self.formula, &[step], step)?;
        Ok(match self.warmup {
            0 => value,
            steps => value * ((step + 1.0) / graph.parameter(steps as f64)).min(graph.literal(1.0)),
        })
    }

    pub fn on_host(&self) -> Result<Factors> {
        Ok(Factors(Code::new(&[self.at(&Graph::default())?])))
    }

    /// The sum of the factors before each of these steps, which rise. It refuses one that is negative or not finite.
    pub fn sums_before(&self, steps: impl IntoIterator<Item = u64>) -> Result<Vec<f64>> {
        let factors = self.on_host()?;
        let mut sums = Vec::new();
        let mut sum = 0.0;
        let mut done = 0;
        for until in steps {
            for step in done..until {
                match factors.at(step) {
                    factor @ ROUNDED_ZERO..=f64::MAX => sum += factor.max(0.0),
                    factor => refuse!("--schedule is {factor} at step {step}; it must be finite and not negative"),
                }
            }
            done = until;
            sums.push(sum);
        }
        Ok(sums)
    }
}
