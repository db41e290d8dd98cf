//! The operations that make or rearrange whole arrays.

use super::extents::{Extents, View};
use crate::formula::op::{Input, Op, Variate, Word};
use crate::formula::row_range::RowRange;

/// The ways to combine many numbers into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Product,
    Min,
    Max,
}

impl Fold {
    pub fn op(self) -> Op {
        [Op::Add, Op::Mul, Op::Min, Op::Max][self as usize]
    }

    /// The value for no numbers.
    pub fn identity(self) -> f64 {
        [0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY][self as usize]
    }
}

/// An operation on up to four operands a, b, c, d. An array's elements are numbered in row-major order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ArrayOp {
    /// Consecutive fields of the state, or draws, from this one on.
    Inputs(Input, Extents),
    /// The array of numbers that has this place in its graph or code.
    Constant(usize, Extents),
    /// From one word of a Philox block for each of so many elements.
    Random(Variate, Word, u32),
    /// From one word of a Philox block for each [`Input::Row`].
    RowRandom(Variate, Word),
    /// So many consecutive columns of the table's row a, from the first.
    Cells {
        first: u32,
        count: u32,
    },
    View(View),
    /// Zeros, with the elements of a at the view's places. Those are distinct, and not shifted.
    Spread(View, Extents),
    /// The elements of so many operands, one after another.
    Join(usize),
    /// Combines a along the axes of these bits, and over any rows.
    Reduce {
        fold: Fold,
        axes: u8,
        rows: Option<RowRange>,
    },
    /// The elements of a that have the numbers b.
    Gather,
    /// Zeros, to which each element of a is added at the number b, on each of any rows. Both have one shape.
    Scatter {
        extents: Extents,
        rows: Option<RowRange>,
    },
}

impl ArrayOp {
    /// A Philox counter begins with the number of the element or the row, in so many bits, and the round follows.
    pub const ELEMENT_BITS: u32 = 24;

    pub fn arity(self) -> usize {
        match self {
            Self::Inputs(..) | Self::Constant(..) | Self::Random(..) | Self::RowRandom(..) => 0,
            Self::Cells { .. } | Self::View(_) | Self::Spread(..) | Self::Reduce { .. } => 1,
            Self::Gather | Self::Scatter { .. } => 2,
            Self::Join(count) => count,
        }
    }

    /// Those of its value, given those of its operands.
    pub fn extents(self, operands: &[Extents]) -> Extents {
        match self {
            Self::Inputs(_, extents) | Self::Constant(_, extents) => extents,
            Self::Spread(_, extents) | Self::Scatter { extents, .. } => extents,
            Self::Random(.., count) | Self::Cells { count, .. } => Extents::vector(count as usize),
            Self::RowRandom(..) => Extents::ONE,
            Self::View(view) => view.extents,
            Self::Join(_) => Extents::vector(operands.iter().map(|part| part.size()).sum()),
            Self::Reduce { axes, .. } => operands[0].without(axes),
            Self::Gather => operands[1],
        }
    }

    /// The rows that it adds up, after which its value depends on none.
    pub fn rows(self) -> Option<RowRange> {
        if let Self::Reduce { rows, .. } | Self::Scatter { rows, .. } = self { rows } else { None }
    }

    /// Whether its value depends on the row, given whether an operand's does.
    pub fn reads_row(self, operand_does: bool) -> bool {
        matches!(self, Self::RowRandom(..)) || operand_does && self.rows().is_none()
    }
}
