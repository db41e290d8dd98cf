//! The meaning of code with arrays, in plain f64.

use super::extents::{Extents, View};
use super::op::ArrayOp;
use crate::formula::code::{Code, Line};
use crate::formula::graph::Expr;
use crate::formula::op::Input;

/// The most elements of an array that is worked out before a run.
const LARGEST_FOLDED: usize = 1 << 21;

impl Expr<'_> {
    /// Its elements, if it is made of known numbers alone.
    pub(in crate::formula) fn constant_values(self) -> Option<Vec<f64>> {
        let code = self.traits().is_constant.then(|| Code::new(&[self]))?;
        code.extents().iter().all(|extents| extents.size() <= LARGEST_FOLDED).then(|| code.evaluate(|_| 0.0, &[]))
    }
}

impl Code {
    /// The elements of all outputs in turn, for code that sums over no rows and draws nothing. Every cell is read from
    /// `row`.
    pub(in crate::formula) fn evaluate_arrays(&self, input: impl Fn(Input) -> f64, row: &[f64]) -> Vec<f64> {
        let extents = self.extents();
        let mut values: Vec<Vec<f64>> = Vec::with_capacity(self.lines.len());
        for (line, &own) in self.lines.iter().zip(&extents) {
            let picked = |operand: usize, places: Vec<usize>| -> Vec<f64> {
                places.into_iter().map(|place| values[operand][place]).collect()
            };
            let stretched =
                |operand: usize, to: Extents| picked(operand, View::broadcast(extents[operand], to).places());
            values.push(match *line {
                Line::Literal(value) | Line::Uniform(value) => vec![value],
                Line::Input(which) => vec![input(which)],
                Line::Apply(op, operands) => {
                    let operands: Vec<_> = operands[..op.arity()].iter().map(|&one| stretched(one, own)).collect();
                    let arguments =
                        |at: usize| std::array::from_fn(|which| operands.get(which).map_or(0.0, |all| all[at]));
                    (0..own.size()).map(|at| op.evaluate(arguments(at), row)).collect()
                }
                Line::Array(op, operands @ [a, b, ..]) => match op {
                    ArrayOp::Inputs(Input::State(first), _) => {
                        (first..first + own.size()).map(|field| input(Input::State(field))).collect()
                    }
                    ArrayOp::Inputs(Input::Draw(first), _) => {
                        (first..first + own.size()).map(|draw| input(Input::Draw(draw))).collect()
                    }
                    ArrayOp::Constant(place, _) => self.constants[place].to_vec(),
                    ArrayOp::Cells { first, count } => row[first as usize..][..count as usize].into(),
                    ArrayOp::View(view) => picked(a, view.places()),
                    ArrayOp::Join(count) => operands[..count].iter().flat_map(|&part| values[part].clone()).collect(),
                    ArrayOp::Gather => picked(a, values[b].iter().map(|&number| number as usize).collect()),
                    ArrayOp::Spread(view, _) => {
                        let mut all = vec![0.0; own.size()];
                        view.places().into_iter().zip(stretched(a, view.extents)).for_each(|(at, one)| all[at] = one);
                        all
                    }
                    ArrayOp::Scatter { rows: None, .. } => {
                        let mut sums = vec![0.0; own.size()];
                        values[b].iter().zip(&values[a]).for_each(|(&at, term)| sums[at as usize] += term);
                        sums
                    }
                    ArrayOp::Reduce { fold, rows: None, .. } => {
                        let mut folded = vec![fold.identity(); own.size()];
                        for (at, &term) in View::broadcast(own, extents[a]).places().into_iter().zip(&values[a]) {
                            folded[at] = fold.op().evaluate([folded[at], term, 0.0, 0.0], &[]);
                        }
                        folded
                    }
                    _ => unreachable!("only a backend computes {op:?}"),
                },
            });
        }
        self.outputs.iter().flat_map(|&output| values[output].clone()).collect()
    }
}
