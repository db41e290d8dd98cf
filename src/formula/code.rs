//! Lowering a graph to straight-line code.
//!
//! Multiplications are fused with additions here and nowhere else, so a step rounds alike however it is unrolled.

use super::graph::Node;
use super::shaped::{ArrayOp, Extents, Fold};
use super::{Expr, Input, Op};
use std::collections::HashMap;
use std::sync::Arc;

/// One value of a [`Code`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Line {
    Literal(f64),
    /// A number that comes from parameters: the same for all particles, but no part of a kernel's source.
    Uniform(f64),
    Input(Input),
    /// The operands are earlier lines.
    Apply(Op, [usize; 4]),
    Array(ArrayOp, [usize; 4]),
}

impl Line {
    /// The lines that it reads.
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Apply(op, operands) => &operands[..op.arity()],
            Self::Array(op, operands) => &operands[..op.arity()],
            _ => &[],
        }
    }
}

/// Straight-line code, but for any means over a table: see [`turns`](Self::turns).
#[derive(Debug, Clone, Default)]
pub struct Code {
    pub lines: Vec<Line>,
    /// The lines whose values are the results.
    pub outputs: Vec<usize>,
    /// The values of each [`ArrayOp::Constant`].
    pub constants: Vec<Arc<[f64]>>,
}

impl Code {
    /// The code that computes `outputs`, each value as late as possible so that few are alive at once.
    pub fn new(outputs: &[Expr]) -> Self {
        let mut lines = Vec::new();
        let mut places = HashMap::new();
        let mut waiting: Vec<Expr> = outputs.iter().rev().copied().collect();
        while let Some(&next) = waiting.last() {
            let line = match (next.node(), next.known()) {
                _ if places.contains_key(&next.id) => {
                    waiting.pop();
                    continue;
                }
                (Node::Literal(_), Some(value)) => Line::Literal(value),
                (_, Some(value)) => Line::Uniform(value),
                (Node::Input(input), _) => Line::Input(input),
                (Node::Sealed(inner) | Node::Frozen(inner) | Node::Coordinate(inner, _), _) => {
                    match places.get(&inner) {
                        Some(&place) => drop(places.insert(next.id, place)),
                        None => waiting.push(next.graph.at(inner)),
                    }
                    continue;
                }
                (node, _) => {
                    let (mut line, operands) = match node {
                        Node::Array(op, ids) => {
                            (Line::Array(op, ids), node.operands().iter().map(|&id| next.graph.at(id)).collect())
                        }
                        _ => {
                            let (op, operands) = fused(next);
                            (Line::Apply(op, [0; 4]), operands)
                        }
                    };
                    let before = waiting.len();
                    waiting.extend(operands.iter().filter(|operand| !places.contains_key(&operand.id)));
                    if waiting.len() > before {
                        continue;
                    }
                    if let Line::Apply(_, read) | Line::Array(_, read) = &mut line {
                        read.iter_mut().zip(&operands).for_each(|(place, operand)| *place = places[&operand.id]);
                    }
                    line
                }
            };
            places.insert(next.id, lines.len());
            lines.push(line);
        }
        let constants = outputs.first().map_or(Vec::new(), |output| output.graph.constants.borrow().clone());
        Self { lines, outputs: outputs.iter().map(|output| places[&output.id]).collect(), constants }
    }

    /// Of an array of inputs, only the first.
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        self.lines.iter().filter_map(|line| match *line {
            Line::Input(input) | Line::Array(ArrayOp::Inputs(input, _), _) => Some(input),
            _ => None,
        })
    }

    pub fn has_arrays(&self) -> bool {
        self.lines.iter().any(|line| matches!(line, Line::Array(..)))
    }

    /// Those of each line.
    pub fn extents(&self) -> Vec<Extents> {
        let mut all: Vec<Extents> = Vec::with_capacity(self.lines.len());
        for line in &self.lines {
            let operands = line.operands().iter().map(|&operand| all[operand]);
            all.push(match line {
                Line::Array(op, _) => op.extents(&operands.collect::<Vec<_>>()),
                _ => operands.fold(Extents::ONE, Extents::common),
            });
        }
        all
    }

    /// How many elements each output has.
    pub fn output_sizes(&self) -> Vec<usize> {
        let extents = self.extents();
        self.outputs.iter().map(|&output| extents[output].size()).collect()
    }

    /// The Philox blocks that the code reads, as [`Word::block`](super::Word::block) names them.
    pub fn blocks(&self) -> Vec<(u32, u32)> {
        let block = |input| if let Input::Random(_, word) = input { Some(word.block()) } else { None };
        let mut blocks: Vec<_> = self.inputs().filter_map(block).collect();
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }

    /// Whether every output is, by its form, a sum of draws times factors that depend on no draw.
    pub fn is_linear_in_draws(&self) -> bool {
        #[derive(Clone, Copy, PartialEq)]
        enum Dependence {
            Zero,
            Free,
            Linear,
            Other,
        }
        use Dependence::*;
        let sum = |a, b| match (a, b) {
            (Zero, form) | (form, Zero) => form,
            _ if a == b => a,
            _ => Other,
        };
        let product = |a, b| match (a, b) {
            (Free, form) | (form, Free) => form,
            _ => Other,
        };
        let mut forms: Vec<Dependence> = Vec::new();
        for line in &self.lines {
            forms.push(match *line {
                Line::Literal(0.0) => Zero,
                Line::Input(Input::Draw(_)) | Line::Array(ArrayOp::Inputs(Input::Draw(_), _), _) => Linear,
                Line::Array(op, _) => {
                    let form = line.operands().iter().map(|&operand| forms[operand]).reduce(sum).unwrap_or(Free);
                    match op {
                        ArrayOp::Reduce { fold, .. } if fold != Fold::Sum && form == Linear => Other,
                        ArrayOp::Gather => forms[line.operands()[0]],
                        _ => form,
                    }
                }
                Line::Apply(op, operands) => {
                    let [a, b, c, d] = operands.map(|operand| forms[operand]);
                    let is_free = |form| matches!(form, Zero | Free);
                    match op {
                        _ if [a, b, c, d][..op.arity()].iter().copied().all(is_free) => Free,
                        Op::Neg => a,
                        Op::Add | Op::Sub => sum(a, b),
                        Op::Mul => product(a, b),
                        Op::MulAdd | Op::MulSub => sum(product(a, b), c),
                        Op::Div if is_free(b) => a,
                        Op::Choose(_) if is_free(a) && is_free(b) => sum(c, d),
                        _ => Other,
                    }
                }
                _ => Free,
            });
        }
        self.outputs.iter().all(|&output| matches!(forms[output], Zero | Linear))
    }

    /// The outputs of code without passes at one point, in f64. Every cell is read from `row`.
    pub fn evaluate(&self, input: impl Fn(Input) -> f64, row: &[f64]) -> Vec<f64> {
        if self.has_arrays() {
            return self.evaluate_arrays(input, row);
        }
        let mut values: Vec<f64> = Vec::with_capacity(self.lines.len());
        for line in &self.lines {
            values.push(match *line {
                Line::Literal(value) | Line::Uniform(value) => value,
                Line::Input(which) => input(which),
                Line::Apply(op, operands) => op.evaluate(operands.map(|operand| values[operand]), row),
                Line::Array(..) => unreachable!("it has no arrays"),
            });
        }
        self.outputs.iter().map(|&output| values[output]).collect()
    }
}

/// The one instruction that computes `result`, taking in a multiplication or a negation where it can.
fn fused<'g>(result: Expr<'g>) -> (Op, Vec<Expr<'g>>) {
    let Node::Apply(op, ids) = result.node() else { unreachable!("every other node is an input or known") };
    let operands = ids.map(|id| result.graph.at(id));
    let negated = |value: Expr<'g>| value.operands_of(Op::Mul).filter(|parts| parts[0].is(-1.0)).map(|parts| parts[1]);
    let product = |value: Expr<'g>| value.operands_of(Op::Mul).filter(|parts| !parts[0].is(-1.0));
    let [a, b, ..] = operands;
    let fusion = match op {
        Op::Add => {
            let either = |fuse: &dyn Fn(Expr<'g>, Expr<'g>) -> Option<_>| fuse(b, a).or_else(|| fuse(a, b));
            either(&|term, rest| product(term).map(|[x, y, ..]| (Op::MulAdd, vec![x, y, rest])))
                .or_else(|| {
                    either(&|term, rest| product(negated(term)?).map(|[x, y, ..]| (Op::MulSub, vec![x, y, rest])))
                })
                .or_else(|| either(&|term, rest| negated(term).map(|term| (Op::Sub, vec![rest, term]))))
        }
        Op::Mul if a.is(-1.0) => Some((Op::Neg, vec![b])),
        // A power of two goes into a sum without changing its rounding.
        Op::Mul if a.literal().is_some_and(|factor| factor.to_bits() << 12 == 0) => b
            .operands_of(Op::Add)
            .filter(|[offset, rest, ..]| offset.known().is_some() && product(*rest).is_none())
            .map(|[offset, rest, ..]| (Op::MulAdd, vec![a, rest, a * offset])),
        _ => None,
    };
    fusion.unwrap_or_else(|| (op, operands[..op.arity()].to_vec()))
}
