//! What code costs to run.

use super::{ArrayOp, Code, Input, Line, Op, Turn};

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
        if self.has_arrays() {
            return self.cost_of_arrays(cost);
        }
        let of_turn = |turn: &Turn| match turn {
            Turn::Line(place) => cost(&self.lines[*place]),
            Turn::Pass(pass) => pass.rows.count as usize * (pass.body.cost() + pass.columns()),
        };
        let lines: usize =
            if self.has_passes() { self.turns().iter().map(of_turn).sum() } else { self.lines.iter().map(cost).sum() };
        lines + 24 * self.blocks().len()
    }

    /// `each` is the cost of an element of a line.
    fn cost_of_arrays(&self, each: impl Fn(&Line) -> usize) -> usize {
        let extents = self.extents();
        let reads_row = self.reads_row();
        // The rows on which each line is computed.
        let mut rows = vec![1; self.lines.len()];
        let mut total = 0usize;
        for (place, line) in self.lines.iter().enumerate().rev() {
            let cost = match *line {
                Line::Array(ArrayOp::Random(..) | ArrayOp::RowRandom(..), _) => 10,
                Line::Array(
                    ArrayOp::Cells { .. } | ArrayOp::Spread(..) | ArrayOp::Gather | ArrayOp::Scatter { .. },
                    _,
                ) => 1,
                _ => each(line),
            };
            total = total.saturating_add(cost * extents[place].size().saturating_mul(rows[place]).min(1 << 50));
            let summed = if let Line::Array(op, _) = line { op.rows() } else { None };
            for &operand in line.operands().iter().filter(|&&operand| reads_row[operand]) {
                rows[operand] = rows[operand].max(summed.map_or(rows[place], |range| range.count as usize));
            }
        }
        total
    }
}
