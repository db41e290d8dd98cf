//! The size and the time of each step.

use super::clock;
use crate::formula::{Expr, Graph, Input, Program};

/// Steps of one size.
#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    pub step_size: f64,
    /// The `t` of step 0.
    pub start_time: f64,
}

/// The stretch of time that one step covers.
#[derive(Clone, Copy)]
pub struct Interval<'g> {
    pub time: Expr<'g>,
    pub size: Expr<'g>,
}

impl Schedule {
    /// That of whichever step a program is taking. Its time counts from 0 until the [clock is set](Self::set_clock).
    pub fn interval(self, graph: &Graph) -> Interval<'_> {
        let size = graph.parameter(self.step_size);
        Interval { time: graph.input(Input::Step) * size, size }
    }

    /// Has a finished program begin at the start time, and meet its conditions on `t` at the exact step.
    pub fn set_clock(self, program: Program) -> Program {
        clock::set(program, self.start_time / self.step_size)
    }
}

impl<'g> Interval<'g> {
    pub fn end(self) -> Expr<'g> {
        self.time + self.size
    }

    /// The part of this number, out of so many equal ones.
    pub fn part(self, number: Expr<'g>, parts: u64) -> Self {
        let size = self.size / self.size.graph.parameter(parts as f64);
        Self { time: self.time + number * size, size }
    }
}
