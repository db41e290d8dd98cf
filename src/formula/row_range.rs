//! The rows of a mean, and the order in which they are added.

use std::ops::Range;

/// Consecutive rows of a model's table.
///
/// Every backend adds them up in one order: the rows of a block in turn, in the run's precision, and then the blocks in
/// turn, in f64. So a sum of millions is as accurate as one of a few, and blocks may be taken side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RowRange {
    pub first: u32,
    pub count: u32,
}

impl RowRange {
    pub fn numbers(self) -> Range<u32> {
        self.first..self.first + self.count
    }

    /// The rows in each block but the last. A short table still has enough blocks to fill some vectors.
    pub fn block(self) -> u32 {
        self.count.div_ceil(32).clamp(8, 32)
    }

    pub fn blocks(self) -> impl Iterator<Item = Range<u32>> {
        let end = self.numbers().end;
        self.numbers().step_by(self.block() as usize).map(move |first| first..end.min(first + self.block()))
    }

    /// What turns a sum into a mean.
    pub fn weight(self) -> f64 {
        1.0 / f64::from(self.count)
    }
}
