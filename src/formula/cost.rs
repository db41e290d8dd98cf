//! What code costs to run.

use super::{Code, Input, Line, Op, Turn};

impl Code {
    /// A rough count of machine instructions.
    pub fn cost(&self) -> usize {
        let cost = |line: &Line| match line {
            Line::Apply(Op::Div | Op::Sqrt | Op::Cell(_), _) | Line::Input(Input::Random(..)) => 4,
            Line::Apply(Op::Exp | Op::Log | Op::Sin | Op::Cos | Op::Tanh | Op::Softplus | Op::Sigmoid, _) => 16,
            Line::Apply(Op::Expm1 | Op::Log1p | Op::Atan2, _) => 24,
            Line::Apply(Op::Erf | Op::Erfc | Op::Lgamma, _) => 64,
            Line::Apply(..) => 1,
            _ => 0,
        };
        let of_turn = |turn: &Turn| match turn {
            Turn::Line(place) => cost(&self.lines[*place]),
            Turn::Pass(pass) => pass.rows.count as usize * (pass.body.cost() + pass.columns()),
        };
        let lines: usize =
            if self.has_passes() { self.turns().iter().map(of_turn).sum() } else { self.lines.iter().map(cost).sum() };
        lines + 24 * self.blocks().len()
    }
}
