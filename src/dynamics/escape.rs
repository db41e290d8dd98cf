//! Stopping each particle at a condition.

use super::chain::Chain;
use super::stage::StageBuilder;
use crate::error::Result;
use crate::formula::{Expr, Op, Test, name};

impl<'g> Chain<'g> {
    /// Holds each particle's whole state once a condition of the position and the time is met, and observes the steps
    /// that this took. Under a schedule, a step counts with its factor.
    pub fn stop_when(&mut self, condition: impl Fn(&[Expr<'g>], Expr<'g>) -> Result<Expr<'g>>) -> Result<()> {
        let state = self.builder.state();
        let zero = self.builder.literal(0.0);
        let running = self.builder.variable(name::RUNNING, 1)[0];
        let waited = self.builder.variable(name::PASSAGE_STEPS, 1)[0];
        let unless = |met: Expr<'g>, value| zero.choose(Test::Less, met.map(Op::Abs), zero, value);
        self.provide_velocity(&self.builder.start);
        let met = condition(&self.builder.start.next(&self.position), self.interval.time)?;
        self.builder.start.set(&[running], [unless(met, zero.constant(1.0))]);

        let next = self.builder.step.next(&state);
        self.builder.step.set(&state, next.into_iter().zip(&state).map(|(next, &now)| running.select(next, now)));
        self.provide_velocity(&self.builder.step);
        let met = condition(&self.builder.step.next(&self.position), self.interval.end())?;
        self.provide_velocity(&StageBuilder::default());

        let builder = &mut self.builder;
        let elapsed = builder.named(name::ELAPSED).map(|sum| builder.step.next(&sum)[0]);
        builder.step.set(&[running, waited], [unless(met, running), elapsed.unwrap_or_else(|| waited + running)]);
        builder.observe(name::PASSAGE_STEPS, &[running.select(builder.literal(f64::NAN), waited)]);
        Ok(())
    }
}
