//! The matrix product behind every layer.
//!
//! A layer makes thousands of small products, where a general library spends as long on packing as on arithmetic. This
//! one reads its left operand in place, and can update weights as it goes. It splits its work by shape alone, so the
//! number of threads does not change a bit.
//!
//! Most operands are read only a few times, and come from beyond the core's own cache. So each block fetches the next
//! one's as it goes, a line for each step along the depth.

use super::hints::prefetch;
use super::lanes::{LINE, Vector, WriteMode, with_scratch, with_simd};
use super::view::{LineRun, MatrixView, transpose};
use pulp::Simd;

/// The largest block that is not split further: its right operand stays in the second-level cache.
const MAX_ROWS: usize = 192;
const MAX_COLUMNS: usize = 256;
const MAX_DEPTH: usize = 256;
/// Multiply-adds that are worth offering to another thread.
const GRAIN: usize = 1 << 20;

/// `left` is `rows` × `depth`, and `right` is `depth` × `columns`.
#[derive(Clone, Copy)]
pub struct Gemm<'a> {
    pub left: MatrixView<'a>,
    pub right: MatrixView<'a>,
    pub rows: usize,
    /// A multiple of [`LINE`] if `right` is transposed.
    pub depth: usize,
    /// A multiple of [`LINE`].
    pub columns: usize,
}

/// The corner of a block of the result that one task owns.
#[derive(Clone, Copy)]
struct OutputBlock {
    corner: *mut f32,
    pitch: usize,
    mode: WriteMode,
}

// SAFETY: tasks are given blocks that do not overlap.
unsafe impl Send for OutputBlock {}
unsafe impl Sync for OutputBlock {}

impl OutputBlock {
    fn starting_at(self, row: usize, column: usize) -> Self {
        Self { corner: self.corner.wrapping_add(row * self.pitch + column), ..self }
    }
}

impl Gemm<'_> {
    /// Applies `mode` with the product to the first `rows` rows of `result`, which are `columns` wide. `next`
    /// is the product that is likely to follow.
    pub fn write(self, result: &mut [f32], mode: WriteMode, next: Option<Self>) {
        assert!(self.left.holds(self.rows, self.depth) && self.right.holds(self.depth, self.columns));
        assert!(self.columns.is_multiple_of(LINE) && (self.right.across == 1 || self.depth.is_multiple_of(LINE)));
        let result = &mut result[..self.rows * self.columns];
        if self.depth == 0 {
            return result.chunks_mut(LINE).for_each(|line| mode.on_all(line, &[0.0; LINE]));
        }
        if self.rows > 0 {
            let target = OutputBlock { corner: result.as_mut_ptr(), pitch: self.columns, mode };
            // SAFETY: the three matrices were just found to be large enough.
            unsafe { self.split(target, next.unwrap_or(self)) }
        }
    }

    /// # Safety
    /// The operands hold the product's shape, and nothing else uses the target's `rows` × `columns` floats.
    unsafe fn split(self, target: OutputBlock, next: Self) {
        let Self { left, right, rows, depth, columns } = self;
        let both = |first: (Self, OutputBlock), second: (Self, OutputBlock)| {
            // SAFETY: each half lies within this product, and their targets do not overlap.
            let run = |(half, target): (Self, OutputBlock), next| unsafe { half.split(target, next) };
            if rows * depth * columns > GRAIN {
                rayon::join(|| run(first, second.0), || run(second, next));
            } else {
                run(first, second.0);
                run(second, next);
            }
        };
        if columns > MAX_COLUMNS {
            let half = (columns / 2).next_multiple_of(4 * LINE);
            let rest = Self { right: right.starting_at(0, half), columns: columns - half, ..self };
            both((Self { columns: half, ..self }, target), (rest, target.starting_at(0, half)));
        } else if rows > MAX_ROWS {
            let half = (rows / 2).next_multiple_of(24);
            let rest = Self { left: left.starting_at(half, 0), rows: rows - half, ..self };
            both((Self { rows: half, ..self }, target), (rest, target.starting_at(half, 0)));
        } else if depth > MAX_DEPTH {
            let half = (depth / 2).next_multiple_of(LINE);
            let rest = Self {
                left: left.starting_at(0, half),
                right: right.starting_at(half, 0),
                depth: depth - half,
                ..self
            };
            with_scratch(2 * rows * columns, |sums| {
                let own = OutputBlock { corner: sums.as_mut_ptr(), pitch: columns, mode: WriteMode::Store };
                both((Self { depth: half, ..self }, own), (rest, own.starting_at(rows, 0)));
                // SAFETY: the target is ours.
                with_simd!(simd => unsafe { add_halves(simd, sums, columns, target) });
            });
        } else if right.across == 1 {
            // SAFETY: as for this function.
            unsafe { self.block(target, self.ahead(next)) }
        } else {
            // The odd pitch spreads a column over the sets of the cache.
            let pitch = columns + LINE;
            with_scratch(depth * pitch, |upright| {
                transpose(right, depth, columns, upright, pitch);
                // SAFETY: the copy has the shape of the original.
                unsafe { Gemm { right: MatrixView::new(upright, pitch), ..self }.block(target, self.ahead(next)) }
            });
        }
    }

    /// The lines that a block of this shape would read at the start of `next`, in operands that this one lacks.
    fn ahead(self, next: Self) -> impl Iterator<Item = LineRun> {
        let Self { left, right, rows, depth, columns } = self;
        let operands = [(right, next.right, depth, columns), (left, next.left, rows, depth)].into_iter();
        let new = operands.filter(|(old, new, ..)| old.values.as_ptr() != new.values.as_ptr());
        new.flat_map(move |(_, new, rows, columns)| new.runs(rows, columns, depth))
    }

    /// # Safety
    /// As for [`split`](Self::split), and the rows of `right` are contiguous.
    #[inline(never)]
    unsafe fn block(self, target: OutputBlock, ahead: impl Iterator<Item = LineRun>) {
        with_simd!(simd => unsafe { self.tiles(simd, target, ahead) });
    }

    /// Covers the block with the largest tiles that fit in registers.
    #[inline(always)]
    unsafe fn tiles<S: Simd>(self, simd: S, target: OutputBlock, mut ahead: impl Iterator<Item = LineRun>) {
        let vectors = self.columns / S::F32_LANES;
        let widest = if S::REGISTER_COUNT >= 32 && vectors >= 4 { 4 } else { 2 };
        let tallest = if S::REGISTER_COUNT >= 32 && widest == 2 { 8 } else { 6 };
        let mut row = 0;
        for bands_left in (1..=self.rows.div_ceil(tallest)).rev() {
            let height = (self.rows - row).div_ceil(bands_left);
            let mut vector = 0;
            while vector < vectors {
                let width = widest.min(1 << (vectors - vector).ilog2());
                let column = vector * S::F32_LANES;
                let part =
                    Self { left: self.left.starting_at(row, 0), right: self.right.starting_at(0, column), ..self };
                let target = target.starting_at(row, column);
                let run = ahead.next().unwrap_or(LineRun { first: part.right.values.as_ptr(), stride: 0 });
                macro_rules! choose {
                    ($($width:literal: $($height:literal)*;)*) => {
                        match (width, height) {
                            // SAFETY: the tile lies within the block.
                            $($(($width, $height) => unsafe { part.tile::<S, $height, $width>(simd, target, run) },)*)*
                            _ => unreachable!(),
                        }
                    };
                }
                choose!(1: 1 2 3 4 5 6 7 8; 2: 1 2 3 4 5 6 7 8; 4: 1 2 3 4 5 6;);
                vector += width;
            }
            row += height;
        }
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
        self,
        simd: S,
        target: OutputBlock,
        mut ahead: LineRun,
    ) {
        for row in 0..HEIGHT {
            for line in 0..(WIDTH * S::F32_LANES).div_ceil(LINE) {
                prefetch(target.starting_at(row, line * LINE).corner);
            }
        }
        let mut left = self.left.values.as_ptr();
        let mut right = self.right.values.as_ptr();
        let mut sums = [[Vector::zero(simd); WIDTH]; HEIGHT];
        for _ in 0..self.depth {
            // SAFETY: the caller's tile lies within the operands.
            let factors = unsafe { right.cast::<[S::f32s; WIDTH]>().read_unaligned() };
            for (row, sums) in sums.iter_mut().enumerate() {
                // SAFETY: as above.
                let factor = unsafe { *left.add(row * self.left.down) };
                for column in 0..WIDTH {
                    sums[column] = sums[column].plus(factor, Vector(simd, factors[column]));
                }
            }
            prefetch(ahead.first);
            ahead.first = ahead.first.wrapping_add(ahead.stride);
            left = left.wrapping_add(self.left.across);
            right = right.wrapping_add(self.right.down);
        }
        // Naming the effect keeps its test out of the unrolled stores.
        // SAFETY: the caller's tile lies within the target.
        unsafe {
            match target.mode {
                WriteMode::Store => put(sums, OutputBlock { mode: WriteMode::Store, ..target }),
                WriteMode::Add => put(sums, OutputBlock { mode: WriteMode::Add, ..target }),
                mode @ WriteMode::Descend { .. } => put(sums, OutputBlock { mode, ..target }),
            }
        }
    }
}

/// # Safety
/// The target holds the tile. Vectors of floats are aligned as floats are.
#[inline(always)]
unsafe fn put<S: Simd, const HEIGHT: usize, const WIDTH: usize>(
    sums: [[Vector<S>; WIDTH]; HEIGHT],
    target: OutputBlock,
) {
    const { assert!(align_of::<S::f32s>() == align_of::<f32>()) };
    for (row, sums) in sums.iter().enumerate() {
        for (column, sum) in sums.iter().enumerate() {
            let place = target.starting_at(row, column * S::F32_LANES).corner.cast::<S::f32s>();
            target.mode.on(unsafe { &mut *place }, *sum);
        }
    }
}

/// # Safety
/// The target holds half as many rows as `sums`.
#[inline(always)]
unsafe fn add_halves<S: Simd>(simd: S, sums: &[f32], columns: usize, target: OutputBlock) {
    let (first, second) = sums.split_at(sums.len() / 2);
    for (row, (first, second)) in first.chunks_exact(columns).zip(second.chunks_exact(columns)).enumerate() {
        for (vector, (first, second)) in S::as_simd_f32s(first).0.iter().zip(S::as_simd_f32s(second).0).enumerate() {
            let sum = Vector(simd, *first) + Vector(simd, *second);
            unsafe { put([[sum]], target.starting_at(row, vector * S::F32_LANES)) };
        }
    }
}
