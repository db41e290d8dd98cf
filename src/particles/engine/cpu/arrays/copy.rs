//! Copies between strided arrays.

use crate::device::simd;
use crate::formula::loops::{LOOP_AXES, LoopShape, Strided, StridedAxis};
use crate::particles::engine::real::Real;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

/// The values that are moved at once, and the side of a square that is transposed at once.
const CHUNK: usize = 16;
pub const SQUARE: usize = 8;

/// A box of elements. The strides are those of the source, then of the target.
pub struct Transfer {
    starts: [usize; 2],
    outer: Vec<StridedAxis<2>>,
    rows: StridedAxis<2>,
    columns: StridedAxis<2>,
}

impl Transfer {
    /// With the axes in this order. A shifted axis cuts a box in two.
    pub fn boxes(domain: LoopShape, axes: &[usize], from: Strided, to: Strided) -> Vec<Self> {
        if let Some(axis) = (0..LOOP_AXES).find(|&axis| from.shifts[axis] != 0) {
            let shift = from.shifts[axis];
            let rest = domain[axis] - shift;
            let part = |length: usize, source: usize, target: usize| {
                let moved = |mut place: Strided, by: usize| {
                    place.shifts[axis] = 0;
                    Strided { offset: place.offset.wrapping_add_signed(by as isize * place.strides[axis]), ..place }
                };
                let mut domain = domain;
                domain[axis] = length;
                Self::boxes(domain, axes, moved(from, source), moved(to, target))
            };
            return part(rest, shift, 0).into_iter().chain(part(shift, 0, rest)).collect();
        }
        let mut outer = StridedAxis::along(&domain, axes.iter().copied(), [&from, &to]);
        let columns = outer.pop().unwrap_or(StridedAxis::SINGLE);
        let rows = outer.iter().position(|run| run.strides[0] == 1).or(outer.len().checked_sub(1));
        let rows = rows.map_or(StridedAxis::SINGLE, |place| outer.remove(place));
        vec![Self { starts: [from.offset, to.offset], outer, rows, columns }]
    }

    /// # Safety
    /// Both boxes must be within `memory`, and apart.
    #[inline(always)]
    pub unsafe fn run<S: Simd, T: Real>(&self, memory: *mut T) {
        let Self { rows, columns, .. } = *self;
        for element in 0..StridedAxis::count(&self.outer) {
            let [from, to] =
                StridedAxis::place(&self.outer, element, self.starts).map(|place| memory.wrapping_offset(place));
            let row = |at: usize| {
                (from.wrapping_offset(at as isize * rows.strides[0]), to.wrapping_offset(at as isize * rows.strides[1]))
            };
            // The last chunk of a row overlaps the one before it.
            let last = columns.length.wrapping_sub(CHUNK);
            // SAFETY: every address is that of an element of a box.
            unsafe {
                match (columns.strides, columns.length) {
                    ([1, 1], CHUNK..) => {
                        for (from, to) in (0..rows.length).map(row) {
                            let copy =
                                |at| to.add(at).cast::<[T; CHUNK]>().write(from.add(at).cast::<[T; CHUNK]>().read());
                            (0..last).step_by(CHUNK).for_each(copy);
                            copy(last);
                        }
                    }
                    ([0, 1], CHUNK..) => {
                        for (from, to) in (0..rows.length).map(row) {
                            let values = [from.read(); CHUNK];
                            let fill = |at| to.add(at).cast::<[T; CHUNK]>().write(values);
                            (0..last).step_by(CHUNK).for_each(fill);
                            fill(last);
                        }
                    }
                    ([across, 1], SQUARE..) if rows.strides[0] == 1 && rows.length >= SQUARE => {
                        let source = |at: usize| from.wrapping_offset(at as isize * across).cast_const();
                        transpose::<S, T>(source, [columns.length, rows.length], to, rows.strides[1]);
                    }
                    (_, 1) => (0..rows.length).map(row).for_each(|(from, to)| to.write(from.read())),
                    ([along, onto], length) => {
                        for (from, to) in (0..rows.length).map(row) {
                            for at in 0..length as isize {
                                to.offset(at * onto).write(from.offset(at * along).read());
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Writes element j of each row i as element i of the target's row j. The last squares overlap those before them.
///
/// # Safety
/// Each side must be at least a [`SQUARE`] long, and all those elements must exist, apart from the target's.
#[inline(always)]
pub unsafe fn transpose<S: Simd, T: Real>(
    row: impl Fn(usize) -> *const T,
    [height, width]: [usize; 2],
    target: *mut T,
    pitch: isize,
) {
    for down in 0..height.div_ceil(SQUARE) {
        let top = (down * SQUARE).min(height - SQUARE);
        let mut rows = [std::ptr::null(); SQUARE];
        for (at, start) in rows.iter_mut().enumerate() {
            *start = row(top + at);
        }
        for across in 0..width.div_ceil(SQUARE) {
            let left = (across * SQUARE).min(width - SQUARE);
            let to = target.wrapping_offset(left as isize * pitch + top as isize);
            // SAFETY: the square is inside both arrays, and vectors this wide have AVX.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                if size_of::<T>() == size_of::<f32>() && S::F32_LANES >= SQUARE {
                    square_avx(&*std::ptr::from_ref(&rows).cast(), left, to.cast(), pitch);
                    continue;
                }
                for column in 0..SQUARE {
                    let values = rows.map(|row| row.add(left + column).read());
                    to.offset(column as isize * pitch).cast::<[T; SQUARE]>().write(values);
                }
            }
        }
    }
}

/// Loading the halves of rows side by side leaves two shuffles for each result.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn square_avx(rows: &[*const f32; SQUARE], left: usize, target: *mut f32, pitch: isize) {
    use std::arch::x86_64::*;
    // SAFETY: the caller vouches for the instructions and for the square.
    unsafe {
        for half in [0, 4] {
            let a = _mm256_loadu2_m128(rows[4].add(left + half), rows[0].add(left + half));
            let b = _mm256_loadu2_m128(rows[5].add(left + half), rows[1].add(left + half));
            let c = _mm256_loadu2_m128(rows[6].add(left + half), rows[2].add(left + half));
            let d = _mm256_loadu2_m128(rows[7].add(left + half), rows[3].add(left + half));
            let low = [_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)];
            let high = [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)];
            let to = target.offset(half as isize * pitch);
            _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(low[0], low[1]));
            _mm256_storeu_ps(to.offset(pitch), _mm256_shuffle_ps::<0xEE>(low[0], low[1]));
            _mm256_storeu_ps(to.offset(2 * pitch), _mm256_shuffle_ps::<0x44>(high[0], high[1]));
            _mm256_storeu_ps(to.offset(3 * pitch), _mm256_shuffle_ps::<0xEE>(high[0], high[1]));
        }
    }
}

/// Fills `columns` with the first columns of `rows`, which are `width` long.
pub fn transpose_all<T: Real>(rows: &[T], width: usize, columns: &mut [T]) {
    let height = rows.len() / width;
    assert!(columns.len() <= height * width);
    let parts = columns.par_chunks_mut(height * CHUNK).enumerate().with_min_len(1 + 4096 / height);
    parts.for_each(|(index, part)| {
        let count = part.len() / height;
        let row = |at: usize| &rows[at * width + index * CHUNK..][..count];
        if height.min(count) < SQUARE {
            return part.iter_mut().enumerate().for_each(|(at, value)| *value = row(at % height)[at / height]);
        }
        simd().dispatch(Transposing { rows: &rows[index * CHUNK..], width, columns: part, height });
    });
}

struct Transposing<'t, T> {
    rows: &'t [T],
    width: usize,
    columns: &'t mut [T],
    height: usize,
}

impl<T: Real> WithSimd for Transposing<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { rows, width, columns, height } = self;
        let count = columns.len() / height;
        let row = |at: usize| rows[at * width..][..count].as_ptr();
        // SAFETY: every row has `count` values, and there are as many columns.
        unsafe { transpose::<S, T>(row, [height, count], columns.as_mut_ptr(), height as isize) }
    }
}
