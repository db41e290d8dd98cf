//! The ways to turn a layer into matrix products.
//!
//! Each `spread`s an image's input over rows of some matrices, which are multiplied by as many matrices of weights, and
//! then `collect`s the layer's sums from the rows of the products. The backward pass is the transpose of both.

use super::lanes::{WriteMode, padded, with_simd};
use super::shape::{LayerKind, LayerShape};
use super::winograd::{self, POINTS, TILE};
use crate::net::data::{CHANNELS, SIDE};

/// Below this many tiles, transforming large filters costs more than it saves.
const MIN_TILES: usize = 64;
/// Filters of at most this many pairs of channels stay in cache when transformed.
const SMALL_FILTERS: usize = 64 * 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lowering {
    /// A dense layer: one row for each image.
    Flat,
    /// The first convolution. Each pixel stands with those above and below it, so that a 3×3 patch is contiguous and
    /// overlaps the next. The last two rows of each line of pixels run over its end, and are ignored.
    Strips,
    /// A matrix for each tap, of only those pixels whose tap lies inside the map.
    Taps,
    /// A matrix for each of Winograd's points, with a row for each tile.
    Winograd,
}

impl Lowering {
    pub fn choose(shape: &LayerShape, images: usize) -> Self {
        let tiles = images * (shape.side / TILE).pow(2);
        match shape.kind {
            LayerKind::Dense => Self::Flat,
            _ if shape.first => Self::Strips,
            _ if tiles >= MIN_TILES || tiles > 0 && shape.matrix_size() <= SMALL_FILTERS => Self::Winograd,
            _ => Self::Taps,
        }
    }

    /// The rows that one image has in each matrix.
    pub fn rows(self, shape: &LayerShape) -> Vec<usize> {
        let side = shape.side;
        match self {
            Self::Flat => vec![1],
            Self::Strips => vec![side * (side + 2)],
            Self::Taps => (0..9).map(|tap| overlap(side, tap).count()).collect(),
            Self::Winograd => vec![(side / TILE).pow(2); POINTS],
        }
    }

    /// Rows at the end of a matrix that would run over the end of its memory.
    pub fn overhang(self) -> usize {
        if self == Self::Strips { 2 } else { 0 }
    }

    /// Floats from one row of spread input to the next.
    pub fn pitch(self, shape: &LayerShape) -> usize {
        if self == Self::Strips { 3 * shape.channels } else { padded(shape.depth()) }
    }

    pub fn spread(self, shape: &LayerShape, input: &[f32], matrices: &mut [&mut [f32]]) {
        let side = shape.side;
        let pitch = shape.input_pitch();
        match self {
            Self::Flat => {
                for (packed, pixel) in matrices[0].chunks_exact_mut(shape.channels).zip(input.chunks_exact(pitch)) {
                    packed.copy_from_slice(&pixel[..shape.channels]);
                }
            }
            Self::Strips => strips(side, input.as_chunks().0, matrices[0].as_chunks_mut().0.as_chunks_mut().0),
            Self::Taps => {
                for (tap, matrix) in matrices.iter_mut().enumerate() {
                    for (row, (from, _)) in matrix.chunks_exact_mut(pitch).zip(overlap(side, tap)) {
                        row.copy_from_slice(&input[from * pitch..][..pitch]);
                    }
                }
            }
            Self::Winograd => with_simd!(simd => winograd::spread(simd, side, input, matrices)),
        }
    }

    pub fn spread_back(self, shape: &LayerShape, input: &mut [f32], matrices: &[&mut [f32]]) {
        let side = shape.side;
        let pitch = shape.input_pitch();
        match self {
            Self::Flat => {
                for (packed, pixel) in matrices[0].chunks_exact(shape.channels).zip(input.chunks_exact_mut(pitch)) {
                    pixel[..shape.channels].copy_from_slice(packed);
                    pixel[shape.channels..].fill(0.0);
                }
            }
            Self::Strips => unreachable!("the first layer has no data gradient"),
            Self::Taps => add_taps(side, pitch, input, matrices, |(from, _)| from),
            Self::Winograd => with_simd!(simd => winograd::spread_back(simd, side, input, matrices)),
        }
    }

    pub fn collect(self, shape: &LayerShape, sums: &mut [f32], matrices: &[&mut [f32]]) {
        let side = shape.side;
        let width = shape.width();
        match self {
            Self::Flat => sums.copy_from_slice(matrices[0]),
            Self::Strips => {
                for (line, rows) in sums.chunks_mut(side * width).zip(matrices[0].chunks((side + 2) * width)) {
                    line.copy_from_slice(&rows[..side * width]);
                }
            }
            Self::Taps => add_taps(side, width, sums, matrices, |(_, to)| to),
            Self::Winograd => with_simd!(simd => winograd::collect(simd, side, sums, matrices)),
        }
    }

    pub fn collect_back(self, shape: &LayerShape, sums: &[f32], matrices: &mut [&mut [f32]]) {
        let side = shape.side;
        let width = shape.width();
        match self {
            Self::Flat => matrices[0].copy_from_slice(sums),
            Self::Strips => {
                for (line, rows) in sums.chunks(side * width).zip(matrices[0].chunks_mut((side + 2) * width)) {
                    rows[..side * width].copy_from_slice(line);
                    rows[side * width..].fill(0.0);
                }
            }
            Self::Taps => {
                for (tap, matrix) in matrices.iter_mut().enumerate() {
                    for (row, (_, to)) in matrix.chunks_exact_mut(width).zip(overlap(side, tap)) {
                        row.copy_from_slice(&sums[to * width..][..width]);
                    }
                }
            }
            Self::Winograd => with_simd!(simd => winograd::collect_back(simd, side, sums, matrices)),
        }
    }
}

/// The input and output pixels that a tap joins.
fn overlap(side: usize, tap: usize) -> impl Iterator<Item = (usize, usize)> {
    let inside = move |shift: usize| usize::from(shift == 0)..side - usize::from(shift == 2);
    let down = tap / 3;
    let across = tap % 3;
    inside(down).flat_map(move |y| inside(across).map(move |x| ((y + down - 1) * side + x + across - 1, y * side + x)))
}

/// Sets a map to the sum of the taps' rows, each at the end of its [`overlap`] that `end` picks.
fn add_taps(side: usize, pitch: usize, map: &mut [f32], matrices: &[&mut [f32]], end: fn((usize, usize)) -> usize) {
    map.fill(0.0);
    for (tap, matrix) in matrices.iter().enumerate() {
        for (row, pixel) in matrix.chunks_exact(pitch).zip(overlap(side, tap).map(end)) {
            WriteMode::Add.on_all(&mut map[pixel * pitch..][..pitch], row);
        }
    }
}

type Pixel = [f32; CHANNELS];

fn strips(side: usize, image: &[Pixel], strips: &mut [[Pixel; 3]]) {
    let black = [Pixel::default(); SIDE];
    for (y, strips) in strips.chunks_exact_mut(side + 2).enumerate() {
        let line = |y: usize| if y < side { &image[y * side..][..side] } else { &black[..side] };
        let above = line(y.wrapping_sub(1));
        let level = line(y);
        let below = line(y + 1);
        (strips[0], strips[side + 1]) = Default::default();
        for (x, strip) in strips[1..=side].iter_mut().enumerate() {
            *strip = [above[x], level[x], below[x]];
        }
    }
}
