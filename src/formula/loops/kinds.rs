//! The kinds of loop, and how they address memory.

use crate::formula::code::Code;
use crate::formula::row_range::RowRange;
use crate::formula::shaped::{AXES, Fold};

/// A loop runs over the particles of a group, the axes of a node, and the rows of a tile.
pub const LOOP_AXES: usize = AXES + 2;
pub const PARTICLE: usize = 0;
pub const ROW: usize = LOOP_AXES - 1;
pub const EVERY_AXIS: [usize; LOOP_AXES] = [0, 1, 2, 3, 4, 5, 6, 7];
/// Every buffer is a multiple of this long, and a loop may spoil what is left of it.
pub(super) const PADDING: usize = 32;

/// The length of each axis of a loop.
pub type LoopShape = [usize; LOOP_AXES];

/// Element k of a domain is at `offset` + Σ ((kₐ + `shifts`ₐ) mod lengthₐ)·`strides`ₐ in a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Strided {
    pub buffer: usize,
    pub offset: usize,
    pub strides: [isize; LOOP_AXES],
    pub shifts: [usize; LOOP_AXES],
}

impl Strided {
    /// The start of a buffer, for every element.
    pub fn at(buffer: usize, offset: usize) -> Self {
        Self { buffer, offset, strides: [0; LOOP_AXES], shifts: [0; LOOP_AXES] }
    }

    pub fn is_shifted(&self) -> bool {
        self.shifts != [0; LOOP_AXES]
    }
}

/// Consecutive fields or channels, and where they are.
#[derive(Debug, Clone, Copy)]
pub struct FieldRange {
    pub first: usize,
    pub length: usize,
    pub place: Strided,
}

/// Only the first two read through shifts, and only a copy writes otherwise than in row-major order.
#[derive(Debug, Clone)]
pub enum Loop {
    /// Runs code on each element. Its state is the inputs, and its random words are those of the row or the element.
    Map {
        domain: LoopShape,
        code: Code,
        inputs: Vec<Strided>,
        outputs: Vec<Strided>,
    },
    Copy {
        domain: LoopShape,
        from: Strided,
        to: Strided,
    },
    /// Combines one factor, or the product of two, along the axes of these bits.
    Reduce {
        domain: LoopShape,
        axes: u8,
        fold: Fold,
        factors: Vec<Strided>,
        to: Strided,
    },
    /// Reads consecutive columns, which lie along the last axis before the row's. Without `rows`, the tile's own.
    Cells {
        domain: LoopShape,
        first: usize,
        rows: Option<Strided>,
        to: Strided,
    },
    /// Takes from `length` consecutive elements those that have some numbers.
    Gather {
        domain: LoopShape,
        from: Strided,
        length: usize,
        numbers: Strided,
        to: Strided,
    },
    /// Adds terms to those of `length` totals that have their numbers. Totals are f64, in two elements each.
    Scatter {
        domain: LoopShape,
        terms: Strided,
        numbers: Strided,
        totals: Strided,
        length: usize,
    },
    /// Sets so many totals of so many particles to 0.
    Clear {
        count: [usize; 2],
        totals: Strided,
    },
    /// Adds consecutive values to them.
    Accumulate {
        count: [usize; 2],
        from: Strided,
        totals: Strided,
    },
    /// Gives them in the run's precision.
    Round {
        count: [usize; 2],
        totals: Strided,
        to: Strided,
    },
    /// Runs its body on each tile of rows. The last may have fewer, and what is computed for the others is never summed.
    Pass {
        rows: RowRange,
        tile: usize,
        body: Vec<Loop>,
    },
}

impl Loop {
    /// Calls `visit` with all that it reads or writes.
    pub(super) fn each_place(&mut self, visit: &mut dyn FnMut(&mut Strided)) {
        match self {
            Self::Map { inputs, outputs, .. } => inputs.iter_mut().chain(outputs).for_each(visit),
            Self::Copy { from, to, .. } => [from, to].into_iter().for_each(visit),
            Self::Reduce { factors, to, .. } => factors.iter_mut().chain([to]).for_each(visit),
            Self::Cells { rows, to, .. } => rows.iter_mut().chain([to]).for_each(visit),
            Self::Gather { from, numbers, to, .. } => [from, numbers, to].into_iter().for_each(visit),
            Self::Scatter { terms, numbers, totals, .. } => [terms, numbers, totals].into_iter().for_each(visit),
            Self::Clear { totals, .. } => visit(totals),
            Self::Accumulate { from: values, totals, .. } | Self::Round { totals, to: values, .. } => {
                [values, totals].into_iter().for_each(visit)
            }
            Self::Pass { body, .. } => body.iter_mut().for_each(|inner| inner.each_place(visit)),
        }
    }

    pub(super) fn touches(&mut self, buffer: usize) -> bool {
        let mut touches = false;
        self.each_place(&mut |place| touches |= place.buffer == buffer);
        touches
    }
}
