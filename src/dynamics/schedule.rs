//! The size and the time of each step.

use super::builder::ProgramBuilder;
use super::clock;
use super::factor::Factor;
use crate::error::{Result, require};
use crate::formula::{Expr, Input, Program, name};
use crate::number;

#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    pub step_size: f64,
    /// The `t` of step 0.
    pub start_time: f64,
    /// A factor on the step size, unless that is constant.
    pub factor: Option<&'a Factor>,
}

/// The stretch of time that one step covers.
#[derive(Clone, Copy)]
pub struct Interval<'g> {
    pub time: Expr<'g>,
    pub size: Expr<'g>,
    /// The size is `factor` times `nominal`.
    pub factor: Expr<'g>,
    pub nominal: f64,
}

/// The steps that make up a time.
pub fn steps_in(time: f64, step_size: f64) -> Result<u64> {
    let steps = (time / step_size).round();
    require!(steps < 2f64.powi(53), "--time {time:?} is more than 2^53 steps of {step_size:?}");
    require!(
        (steps * step_size - time).abs() <= 1e-12 * time,
        "the step size {step_size} does not divide --time {time}: that is {} steps",
        number::significant(time / step_size, 14)
    );
    Ok(steps as u64)
}

impl<'a> Schedule<'a> {
    pub fn constant(step_size: f64) -> Self {
        Self { step_size, start_time: 0.0, factor: None }
    }

    /// That of whichever step a program is taking. With a constant step, its time counts from 0 until the
    /// [clock is set](Self::set_clock). Otherwise the program adds up its steps.
    pub fn interval<'g>(self, builder: &mut ProgramBuilder<'g>) -> Result<Interval<'g>>
    where
        'a: 'g,
    {
        let graph = builder.model.graph;
        let nominal = self.step_size;
        let size = graph.parameter(nominal);
        let Some(factor) = self.factor else {
            return Ok(Interval { time: graph.input(Input::Step) * size, size, factor: graph.literal(1.0), nominal });
        };
        let factor = factor.in_program(graph)?;
        // Kahan's sum, whose second number is what rounding has added to the first.
        let sum = builder.variable(name::ELAPSED, 2);
        let term = factor - sum[1];
        let total = sum[0] + term;
        builder.step.set(&sum, [total, total - sum[0] - term]);
        Ok(Interval { time: sum[0] * size + graph.parameter(self.start_time), size: size * factor, factor, nominal })
    }

    /// Has a finished program begin at the start time, and meet its conditions on `t` or `step` at the exact step.
    pub fn set_clock(self, program: Program) -> Program {
        clock::set(program, if self.factor.is_some() { 0.0 } else { self.start_time / self.step_size })
    }
}

impl<'g> Interval<'g> {
    pub fn end(self) -> Expr<'g> {
        self.time + self.size
    }

    /// The part of this number, out of so many equal ones.
    pub fn part(self, number: Expr<'g>, parts: u64) -> Self {
        let size = self.size / self.size.graph.parameter(parts as f64);
        Self { time: self.time + number * size, size, nominal: self.nominal / parts as f64, ..self }
    }
}
