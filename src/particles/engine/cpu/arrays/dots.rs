//! The product of a matrix and a vector, with the vector lanes along the matrix's rows.
//!
//! Several rows are taken at once, so that they share the vector's loads and the work of adding up their lanes.

use super::copy::{SQUARE, transpose};
use super::vectors::Arithmetic;
use crate::particles::engine::real::{Precision, Real};
use pulp::{Simd, WithSimd};
use std::marker::PhantomData;

/// Each row has so many running sums, whatever the instruction set.
const SUMS: usize = 2 * SQUARE;
/// A longer row is left to a kernel that adds in f64.
pub const LONGEST_ROW: usize = 2048;
const WIDEST: usize = SUMS * size_of::<f64>();
/// From the right byte on, this keeps the first few lanes of a vector.
static MASKS: [[u8; WIDEST]; 2] = [[u8::MAX; WIDEST], [0; WIDEST]];

/// `result` = `matrix`·`vector`, for at least a [`SQUARE`] of rows. Those and the vector are read past their ends.
#[derive(Clone, Copy)]
pub struct MatrixTimesVector<T> {
    pub matrix: *const T,
    pub vector: *const T,
    pub result: *mut T,
    pub height: usize,
    pub width: usize,
    pub pitch: isize,
}

impl<T: Real> MatrixTimesVector<T> {
    /// # Safety
    /// All three must exist, the result apart from the others, and a vector may be read from any element.
    pub unsafe fn run(self, simd: pulp::Arch) {
        simd.dispatch(DispatchedDots(self));
    }

    #[inline(always)]
    fn in_vectors<S: Simd, V: Arithmetic<S>>(self, simd: S) {
        let lanes = size_of::<V::Vector>() / size_of::<T>();
        let whole = self.width / SUMS * SUMS;
        let mut next = 0;
        while next < self.height {
            // The last rows overlap those before them.
            let top = next.min(self.height - SQUARE);
            next += SQUARE;
            let mut sums = [[T::of(0.0); SUMS]; SQUARE];
            let mut turned = [[T::of(0.0); SQUARE]; SUMS];
            // SAFETY: `run` vouches for the operands, and the rest is within these arrays.
            unsafe {
                let first = self.matrix.offset(top as isize * self.pitch);
                let load = |from: *const T, at: usize| from.add(at).cast::<V::Vector>().read_unaligned();
                for lane in (0..SUMS).step_by(lanes) {
                    let mut vectors = [bytemuck::Zeroable::zeroed(); SQUARE];
                    let mut at = lane;
                    while at < whole {
                        let factor = load(self.vector, at);
                        for (row, sum) in vectors.iter_mut().enumerate() {
                            *sum = V::mul_add(simd, factor, load(first.offset(row as isize * self.pitch), at), *sum);
                        }
                        at += SUMS;
                    }
                    if at < self.width {
                        let mask = load(MASKS.as_ptr().add(1).cast::<T>().sub(self.width - at), 0);
                        let factor = V::and(simd, mask, load(self.vector, at));
                        for (row, sum) in vectors.iter_mut().enumerate() {
                            let values = V::and(simd, mask, load(first.offset(row as isize * self.pitch), at));
                            *sum = V::mul_add(simd, factor, values, *sum);
                        }
                    }
                    for (row, vector) in sums.iter_mut().zip(vectors) {
                        row.as_mut_ptr().add(lane).cast::<V::Vector>().write_unaligned(vector);
                    }
                }
                transpose::<S, T>(
                    |row| sums[row].as_ptr(),
                    [SQUARE, SUMS],
                    turned.as_mut_ptr().cast(),
                    SQUARE as isize,
                );
                let mut half = SUMS / 2;
                while half > 0 {
                    for lane in 0..half {
                        let other = turned[lane + half];
                        turned[lane].iter_mut().zip(other).for_each(|(sum, other)| *sum = *sum + other);
                    }
                    half /= 2;
                }
                self.result.add(top).cast::<[T; SQUARE]>().write(turned[0]);
            }
        }
    }
}

struct DispatchedDots<T>(MatrixTimesVector<T>);

impl<T: Real> WithSimd for DispatchedDots<T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match T::PRECISION {
            Precision::F32 => self.0.in_vectors::<S, PhantomData<f32>>(simd),
            Precision::F64 => self.0.in_vectors::<S, PhantomData<f64>>(simd),
        }
    }
}
