//! The operands of a matrix product.

use super::lanes::LINE;

/// Cache lines that lie `stride` floats apart.
#[derive(Clone, Copy)]
pub struct LineRun {
    pub first: *const f32,
    pub stride: usize,
}

/// A matrix in a slice: element (i, j) is `values[i * down + j * across]`.
#[derive(Clone, Copy)]
pub struct MatrixView<'a> {
    pub values: &'a [f32],
    pub down: usize,
    pub across: usize,
}

impl<'a> MatrixView<'a> {
    /// Rows that start `pitch` floats apart.
    pub fn new(values: &'a [f32], pitch: usize) -> Self {
        Self { values, down: pitch, across: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { down: self.across, across: self.down, ..self }
    }

    pub fn starting_at(self, row: usize, column: usize) -> Self {
        Self { values: &self.values[row * self.down + column * self.across..], ..self }
    }

    /// Runs of `length` lines each, which together cover `rows` × `columns` of it.
    pub fn runs(self, rows: usize, columns: usize, length: usize) -> impl Iterator<Item = LineRun> {
        let (count, pitch, width) =
            if self.across == 1 { (rows, self.down, columns) } else { (columns, self.across, rows) };
        // Memory is fastest in order, so rows that nearly touch count as one column of lines.
        let (count, pitch, lines) =
            if pitch < 2 * width { (count * pitch / LINE, LINE, 1) } else { (count, pitch, width.div_ceil(LINE)) };
        (0..lines * count.div_ceil(length)).map(move |run| LineRun {
            first: self.values.as_ptr().wrapping_add(run / lines * length * pitch + run % lines * LINE),
            stride: pitch,
        })
    }

    pub fn holds(self, rows: usize, columns: usize) -> bool {
        rows == 0 || columns == 0 || (rows - 1) * self.down + (columns - 1) * self.across < self.values.len()
    }
}

/// Copies `rows` × `columns` of a matrix with contiguous columns into one with contiguous rows.
pub fn transpose(source: MatrixView, rows: usize, columns: usize, copy: &mut [f32], pitch: usize) {
    assert!(source.down == 1 && source.holds(rows, columns) && MatrixView::new(copy, pitch).holds(rows, columns));
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: AVX is there, both sizes are whole lines, and both matrices hold them.
        return unsafe { transpose_avx(source, rows, columns, copy.as_mut_ptr(), pitch) };
    }
    for column in 0..columns {
        for (row, value) in source.values[column * source.across..][..rows].iter().enumerate() {
            copy[row * pitch + column] = *value;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn transpose_avx(source: MatrixView, rows: usize, columns: usize, copy: *mut f32, pitch: usize) {
    use std::arch::x86_64::*;
    for column in (0..columns).step_by(8) {
        for row in (0..rows).step_by(4) {
            let at = |offset: usize| source.values.as_ptr().wrapping_add((column + offset) * source.across + row);
            // SAFETY: four rows of eight columns, within both matrices.
            unsafe {
                let pair = |offset: usize| _mm256_loadu2_m128(at(offset + 4), at(offset));
                let a = pair(0);
                let b = pair(1);
                let c = pair(2);
                let d = pair(3);
                let low = [_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)];
                let high = [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)];
                for (place, [first, second]) in [low, high].into_iter().enumerate() {
                    let corner = copy.add((row + 2 * place) * pitch + column);
                    _mm256_storeu_ps(corner, _mm256_shuffle_ps::<0x44>(first, second));
                    _mm256_storeu_ps(corner.add(pitch), _mm256_shuffle_ps::<0xEE>(first, second));
                }
            }
        }
    }
}
