//! The product of two matrices, with the vector lanes along the rows of the second.
//!
//! Each element is summed in turn along the depth, so the blocks' sizes and the instruction set change no bit.

use super::vectors::Arithmetic;
use crate::particles::engine::real::{Precision, Real};
use pulp::{Simd, WithSimd};
use std::marker::PhantomData;

/// A longer sum is taken in parts, which keeps it accurate and its operands in the cache.
const DEEPEST: usize = 512;

/// `result` = `left`·`right`, where the last two have consecutive rows. Those of `right` are read past their ends.
#[derive(Clone, Copy)]
pub struct MatrixProduct<T> {
    pub left: *const T,
    pub right: *const T,
    pub result: *mut T,
    pub height: usize,
    pub width: usize,
    pub depth: usize,
    /// Down and along the left operand.
    pub left_strides: [isize; 2],
    pub right_pitch: isize,
    pub result_pitch: isize,
}

impl<T: Real> MatrixProduct<T> {
    /// # Safety
    /// The three matrices must exist, the result apart from the others, and a vector may be read from any element.
    pub unsafe fn run(self, simd: pulp::Arch) {
        simd.dispatch(Dispatched(self));
    }

    #[inline(always)]
    fn in_vectors<S: Simd, V: Arithmetic<S>>(self, simd: S) {
        let lanes = size_of::<V::Vector>() / size_of::<T>();
        let has_room = S::REGISTER_COUNT >= 32;
        for done in (0..self.depth).step_by(DEEPEST) {
            let mut column = 0;
            while column < self.width {
                let part = Self {
                    left: self.left.wrapping_offset(done as isize * self.left_strides[1]),
                    right: self.right.wrapping_offset(done as isize * self.right_pitch + column as isize),
                    result: self.result.wrapping_add(column),
                    width: self.width - column,
                    depth: DEEPEST.min(self.depth - done),
                    ..self
                };
                let adds = done > 0;
                column += lanes
                    * match part.width.div_ceil(lanes) {
                        8.. if self.height == 1 => part.panel::<S, V, 1, 8>(simd, adds),
                        4.. if has_room => part.panel::<S, V, 4, 4>(simd, adds),
                        2.. if has_room => part.panel::<S, V, 8, 2>(simd, adds),
                        2.. => part.panel::<S, V, 4, 2>(simd, adds),
                        _ => part.panel::<S, V, 8, 1>(simd, adds),
                    };
            }
        }
    }

    /// The first `WIDE` vectors of every row. Returns `WIDE`.
    #[inline(always)]
    fn panel<S: Simd, V: Arithmetic<S>, const HIGH: usize, const WIDE: usize>(self, simd: S, adds: bool) -> usize {
        let mut row = 0;
        while row < self.height {
            row += match self.height - row {
                left if left >= HIGH => self.block::<S, V, HIGH, WIDE>(simd, row, adds),
                2.. if HIGH > 2 => self.block::<S, V, 2, WIDE>(simd, row, adds),
                _ => self.block::<S, V, 1, WIDE>(simd, row, adds),
            };
        }
        WIDE
    }

    /// Those of `HIGH` rows, which stay in registers. Returns `HIGH`.
    #[inline(always)]
    fn block<S: Simd, V: Arithmetic<S>, const HIGH: usize, const WIDE: usize>(
        self,
        simd: S,
        top: usize,
        adds: bool,
    ) -> usize {
        let lanes = size_of::<V::Vector>() / size_of::<T>();
        let [down, along] = self.left_strides;
        let mut left = self.left.wrapping_offset(top as isize * down);
        let mut right = self.right;
        let mut sums = [[bytemuck::Zeroable::zeroed(); WIDE]; HIGH];
        // SAFETY: `run` vouches for the matrices.
        unsafe {
            for _ in 0..self.depth {
                let vectors = right.cast::<[V::Vector; WIDE]>().read_unaligned();
                for (row, sums) in sums.iter_mut().enumerate() {
                    let factor = V::splat(simd, left.offset(row as isize * down).cast::<V::Number>().read());
                    for (sum, &vector) in sums.iter_mut().zip(&vectors) {
                        *sum = V::mul_add(simd, factor, vector, *sum);
                    }
                }
                left = left.wrapping_offset(along);
                right = right.wrapping_offset(self.right_pitch);
            }
            let result = |row: usize| self.result.offset((top + row) as isize * self.result_pitch);
            if !adds && self.width >= WIDE * lanes {
                for (row, sums) in sums.into_iter().enumerate() {
                    result(row).cast::<[V::Vector; WIDE]>().write_unaligned(sums);
                }
            } else {
                // A copy, so that the sums themselves need no address.
                let finished = sums;
                let values = bytemuck::cast_slice(finished.as_flattened());
                store_part(values, [WIDE * lanes, self.width], result(0), self.result_pitch, adds);
            }
        }
        HIGH
    }
}

/// Stores or adds the start of each row of `values`.
#[inline(never)]
unsafe fn store_part<T: Real>(values: &[T], [width, wanted]: [usize; 2], result: *mut T, pitch: isize, adds: bool) {
    for (row, values) in values.chunks(width).enumerate() {
        // SAFETY: the caller vouches for the result's rows.
        let result = unsafe { std::slice::from_raw_parts_mut(result.offset(row as isize * pitch), width.min(wanted)) };
        result.iter_mut().zip(values).for_each(|(old, &new)| *old = if adds { *old + new } else { new });
    }
}

struct Dispatched<T>(MatrixProduct<T>);

impl<T: Real> WithSimd for Dispatched<T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match T::PRECISION {
            Precision::F32 => self.0.in_vectors::<S, PhantomData<f32>>(simd),
            Precision::F64 => self.0.in_vectors::<S, PhantomData<f64>>(simd),
        }
    }
}
