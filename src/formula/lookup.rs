//! Indices that come from a table's columns.

use super::graph::Node;
use super::shaped::ArrayOp;
use super::{Code, Expr, Line, Op, Test};
use crate::error::{Result, require};

/// An index within this of a whole number is that number.
const TOLERANCE: f64 = 1e-9;

/// An index that differs from row to row, and so is checked when the table has been read.
#[derive(Debug, Clone)]
pub(super) struct Lookup {
    index: Code,
    length: usize,
    /// The message that shows its place and its range.
    mistake: String,
}

impl Lookup {
    /// `None` unless the index depends on cells and known values alone.
    pub fn new(index: Expr, length: usize, mistake: String) -> Option<Self> {
        let index = Code::new(&[index]);
        let mut is_of_row: Vec<bool> = Vec::new();
        for line in &index.lines {
            is_of_row.push(match line {
                Line::Literal(_) | Line::Uniform(_) | Line::Apply(Op::Cell(_), _) => true,
                Line::Array(ArrayOp::Cells { .. }, _) => true,
                Line::Input(_) | Line::Array(ArrayOp::Inputs(..), _) => false,
                _ => line.operands().iter().all(|&operand| is_of_row[operand]),
            });
        }
        is_of_row[index.outputs[0]].then_some(Self { index, length, mistake })
    }

    /// A negative index is refused too: it is more likely a label of −1 than a place from the end.
    pub fn check(&self, row: usize, cells: &[f64]) -> Result<()> {
        let index = self.index.evaluate(|_| 0.0, cells)[0];
        require!(
            (index - index.round()).abs() <= TOLERANCE && (0.0..self.length as f64).contains(&index.round()),
            "its data row {} gives an index of {index}; {}",
            row + 1,
            self.mistake
        );
        Ok(())
    }
}

/// The option at an index that a [`Lookup`] checks. As a sum, its gradient costs one choice an option.
pub(super) fn pick<'g>(index: Expr<'g>, options: impl Iterator<Item = Expr<'g>>) -> Expr<'g> {
    let zero = index.constant(0.0);
    let whole = index.whole_index();
    let term = |(place, option)| whole.choose(Test::Equal, index.constant(place as f64), option, zero);
    index.graph.sum(options.enumerate().map(term))
}

impl Expr<'_> {
    /// Whether it holds nothing but cells of a row, as they are.
    pub(super) fn is_cells(self) -> bool {
        match self.node() {
            Node::Apply(Op::Cell(_), _) | Node::Array(ArrayOp::Cells { .. }, _) => true,
            node @ Node::Array(ArrayOp::View(_) | ArrayOp::Join(_), _) => {
                node.operands().iter().all(|&id| self.graph.at(id).is_cells())
            }
            _ => false,
        }
    }

    /// An index that a [`Lookup`] checks, as a whole number: a computed one may miss that in f32.
    pub(super) fn whole_index(self) -> Self {
        if self.is_cells() { self } else { (self + 0.5).map(Op::Floor) }
    }
}
