//! The matrices of a lowering in memory, and their products.

use super::gemm::Gemm;
use super::lanes::{AlignedFloats, LINE, WriteMode};
use rayon::prelude::*;

/// Some rows of each of a lowering's matrices.
pub type Matrices<'a> = Vec<&'a mut [f32]>;

/// The memory of a lowering's matrices, whose rows are `pitch` floats apart.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// The rows of one image in each matrix.
    pub rows: &'a [usize],
    pub pitch: usize,
}

impl Stack<'_> {
    /// An odd number of lines keeps the matrices from competing for the same sets of the cache.
    fn room(self, rows: usize, images: usize) -> usize {
        ((rows * images * self.pitch).div_ceil(LINE) | 1) * LINE
    }

    pub fn size(self, images: usize) -> usize {
        self.rows.iter().map(|&rows| self.room(rows, images)).sum()
    }

    pub fn within(self, mut memory: &mut [f32], images: usize) -> Matrices<'_> {
        let matrices = self.rows.iter().map(|&rows| {
            let matrix = memory.split_off_mut(..self.room(rows, images)).expect("the memory has the stack's size");
            &mut matrix[..rows * images * self.pitch]
        });
        matrices.collect()
    }

    /// The matrices in each buffer, which grows if it must.
    pub fn each_within(self, buffers: &mut [AlignedFloats], images: usize) -> Vec<Matrices<'_>> {
        buffers.iter_mut().map(|buffer| self.within(buffer.first(self.size(images)), images)).collect()
    }

    /// Deals the rows of `images` images out to groups of `group`.
    pub fn deal<'m>(self, matrices: &'m mut [&mut [f32]], images: usize, group: usize) -> Vec<Matrices<'m>> {
        let mut hands: Vec<Matrices> =
            (0..images.div_ceil(group)).map(|_| Vec::with_capacity(matrices.len())).collect();
        for (matrix, rows) in matrices.iter_mut().zip(self.rows) {
            let mut parts = matrix.chunks_mut((rows * group * self.pitch).max(1));
            hands.iter_mut().for_each(|hand| hand.push(parts.next().unwrap_or_default()));
        }
        hands
    }
}

/// The orders of the factors in each term of a product's derivative of this order, which is 0 or 1.
pub fn product_rule(order: usize, is_left_constant: bool) -> &'static [[usize; 2]] {
    match order {
        0 => &[[0, 0]],
        _ if is_left_constant => &[[0, 1]],
        _ => &[[0, 1], [1, 0]],
    }
}

/// Applies `mode` to each matrix with the sum of its terms. `gemm` takes the matrix's number and a term.
pub fn write_products<'a>(
    results: &mut Matrices,
    mode: WriteMode,
    terms: &[[usize; 2]],
    gemm: impl Fn(usize, [usize; 2]) -> Gemm<'a> + Sync,
) {
    let count = results.len() * terms.len();
    let numbered = |number: usize| gemm(number / terms.len(), terms[number % terms.len()]);
    results.par_iter_mut().enumerate().for_each(|(matrix, result)| {
        for (number, mode) in (matrix * terms.len()..(matrix + 1) * terms.len()).zip([mode, WriteMode::Add]) {
            numbered(number).write(result, mode, (number + 1 < count).then(|| numbered(number + 1)));
        }
    });
}
