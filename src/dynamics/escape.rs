//! Stopping each particle at a condition.

use super::chain::Chain;
use crate::error::Result;
use crate::formula::{Expr, Op, Test, name};

impl<'g> Chain<'g> {
    /// Holds each particle's whole state once a condition of the position and the time is met, and observes the steps
    /// that this took.
    pub fn stop_when(&mut self, condition: impl Fn(&[Expr<'g>], Expr<'g>) -> Result<Expr<'g>>) -> Result<()> {
        let Self { builder, position, interval } = self;
        let state = builder.state();
        let zero = builder.literal(0.0);
        let running = builder.variable(name::RUNNING, 1)[0];
        let waited = builder.variable(name::PASSAGE_STEPS, 1)[0];
        let unless = |met: Expr<'g>, value| zero.choose(Test::Less, met.map(Op::Abs), zero, value);
        let at_first = unless(condition(&builder.start.next(position), interval.time)?, builder.literal(1.0));
        builder.start.set(&[running], [at_first]);

        let held = builder.step.next(&state).into_iter().zip(&state).map(|(next, &now)| running.select(next, now));
        builder.step.set(&state, held);
        let met = condition(&builder.step.next(position), interval.end())?;
        builder.step.set(&[running, waited], [unless(met, running), waited + running]);
        builder.observe(name::PASSAGE_STEPS, &[running.select(builder.literal(f64::NAN), waited)]);
        Ok(())
    }
}
