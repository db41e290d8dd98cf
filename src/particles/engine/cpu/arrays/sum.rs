//! Chooses how a reduction or a product of matrices is vectorised, and runs it.

use super::copy::SQUARE;
use super::dots::{LONGEST_ROW, MatrixTimesVector};
use super::fold::{across, along};
use super::product::MatrixProduct;
use crate::formula::Fold;
use crate::formula::loops::{LOOP_AXES, LoopShape, ROW, Strided, StridedAxis};
use crate::particles::engine::real::Real;

/// Fewer consecutive results than this would leave most lanes idle.
const FEWEST_ACROSS: usize = 8;

/// The strides are those of a factor, of the operand that lies along the lanes, and of the result.
pub struct Summation {
    fold: Fold,
    multiplies: bool,
    /// Whether the lanes lie along the `columns` of the result, and not along the `depth`.
    is_across: bool,
    starts: [usize; 3],
    /// Whether each operand is read from a tile of the table itself.
    in_table: [bool; 2],
    outer: Vec<StridedAxis<3>>,
    rows: StridedAxis<3>,
    columns: StridedAxis<3>,
    depth: StridedAxis<3>,
    /// The depth for each of a tile's rows, if it is over those.
    depth_of_row: Option<usize>,
}

impl Summation {
    /// `arrange` gives a copy of an operand with these axes, in this order. `tile` is the buffer of any rows in order.
    pub fn new(
        domain: LoopShape,
        axes: u8,
        fold: Fold,
        factors: &[Strided],
        to: Strided,
        tile: Option<usize>,
        mut arrange: impl FnMut(Strided, &[usize]) -> Strided,
    ) -> Self {
        let long =
            |summed: bool| (0..LOOP_AXES).filter(move |&axis| domain[axis] > 1 && (axes >> axis & 1 == 1) == summed);
        let kept: Vec<usize> = long(false).collect();
        // The rows come first, so that those of a short tile are the start of the depth.
        let mut summed: Vec<usize> = long(true).collect();
        summed.sort_by_key(|&axis| axis != ROW);
        let (mut a, mut b) = match *factors {
            [a, b] if kept.last().is_some_and(|&axis| a.strides[axis] != 0) => (b, a),
            [a, b] => (a, b),
            _ => (Strided::at(0, 0), factors[0]),
        };
        let multiplies = factors.len() == 2;
        let is_of_b = |axis: &&usize| a.strides[**axis] == 0 && b.strides[**axis] != 0;
        let (others, last) = kept.split_at(kept.len() - kept.iter().rev().take_while(is_of_b).count());
        let is_even = |operand: &Strided, axes: &[usize], stride: Option<isize>| {
            let runs = StridedAxis::along(&domain, axes.iter().copied(), [operand]);
            runs.len() == 1 && stride.is_none_or(|stride| runs[0].strides == [stride])
        };
        let is_consecutive = |operand: &Strided, axes: &[usize]| is_even(operand, axes, Some(1));
        let shares_b = multiplies && others.iter().any(|&axis| b.strides[axis] == 0);
        let suits_along = is_consecutive(&b, &summed) && (!multiplies || is_consecutive(&a, &summed));
        let width: usize = last.iter().map(|&axis| domain[axis]).product();
        let is_across = width >= FEWEST_ACROSS && (shares_b || !suits_along);

        let order = |operand: &Strided, outer: &[usize], inner: &[&[usize]]| -> Vec<usize> {
            outer.iter().copied().filter(|&axis| operand.strides[axis] != 0).chain(inner.concat()).collect()
        };
        if is_across && !(is_consecutive(&b, last) && is_even(&b, &summed, None)) {
            b = arrange(b, &order(&b, others, &[&summed, last]));
        } else if !is_across && !is_consecutive(&b, &summed) {
            b = arrange(b, &order(&b, &kept, &[&summed]));
        }
        if multiplies && !is_even(&a, &summed, (!is_across).then_some(1)) {
            a = arrange(a, &order(&a, &kept, &[&summed]));
        }

        let runs = |axes: &[usize]| StridedAxis::along(&domain, axes.iter().copied(), [&a, &b, &to]);
        let mut outer = runs(if is_across { others } else { &kept });
        let columns = if is_across { runs(last).pop() } else { outer.pop() }.unwrap_or(StridedAxis::SINGLE);
        let rows = outer.iter().rposition(|run| multiplies && is_across && run.strides[1] == 0);
        let rows = rows.map_or(StridedAxis::SINGLE, |place| outer.remove(place));
        let depth = runs(&summed)[0];
        let depth_of_row = (summed[0] == ROW).then(|| depth.length / domain[ROW]);
        let starts = [a.offset, b.offset, to.offset];
        let in_table = [a, b].map(|operand| Some(operand.buffer) == tile);
        Self { in_table, fold, multiplies, is_across, starts, outer, rows, columns, depth, depth_of_row }
    }

    /// `rows` are those of the tile. `table` is where the memory would begin if that were in it.
    ///
    /// # Safety
    /// The operands must be within `memory`, with a pack to spare, and the result apart from them.
    #[inline(always)]
    pub unsafe fn run<T: Real>(&self, simd: pulp::Arch, memory: *mut T, table: *const T, rows: usize) {
        let Self { columns, depth, .. } = *self;
        let count = self.depth_of_row.map_or(depth.length, |each| each * rows);
        for element in 0..StridedAxis::count(&self.outer) {
            let [a, b, to] = StridedAxis::place(&self.outer, element, self.starts);
            let a = if self.in_table[0] { table } else { memory }.wrapping_offset(a);
            let b = if self.in_table[1] { table } else { memory }.wrapping_offset(b);
            let to = memory.wrapping_offset(to);
            macro_rules! folded {
                ($fold:expr, $multiplies:literal) => {
                    // SAFETY: the caller vouches for the operands.
                    unsafe {
                        if self.is_across {
                            across(
                                $fold,
                                b,
                                depth.strides[1],
                                count,
                                std::slice::from_raw_parts_mut(to, columns.length),
                            );
                        } else {
                            for column in 0..columns.length as isize {
                                let [factor, value, result] = columns.strides;
                                let values = b.offset(column * value);
                                let factors = if $multiplies { a.offset(column * factor) } else { values };
                                to.offset(column * result)
                                    .write(along::<T, $multiplies>($fold, values, factors, count));
                            }
                        }
                    }
                };
            }
            match (self.fold, self.multiplies) {
                (_, true) if self.is_across => {
                    let product = MatrixProduct {
                        left: a,
                        right: b,
                        result: to,
                        height: self.rows.length,
                        width: columns.length,
                        depth: count,
                        left_strides: [self.rows.strides[0], depth.strides[0]],
                        right_pitch: depth.strides[1],
                        result_pitch: self.rows.strides[2],
                    };
                    // SAFETY: as above.
                    unsafe { product.run(simd) }
                }
                (_, true) if columns.strides[0] == 0 && columns.length >= SQUARE && count <= LONGEST_ROW => {
                    let height = columns.length;
                    let product = MatrixTimesVector {
                        matrix: b,
                        vector: a,
                        result: to,
                        height,
                        width: count,
                        pitch: columns.strides[1],
                    };
                    // SAFETY: as above.
                    unsafe { product.run(simd) }
                }
                (_, true) => folded!(Fold::Sum, true),
                (Fold::Sum, _) => folded!(Fold::Sum, false),
                (Fold::Product, _) => folded!(Fold::Product, false),
                (Fold::Min, _) => folded!(Fold::Min, false),
                (Fold::Max, _) => folded!(Fold::Max, false),
            }
        }
    }
}
