//! Winograd's F(4×4, 3×3): a 4×4 tile of outputs from 36 products instead of 144.
//!
//! With 6×6 inputs d and a filter g, the tile is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A. The backward pass is the transpose of each
//! step. The interpolation points are 0, ±5/8, ±3/2 and ∞, which lose fewer digits than whole numbers do.

use super::hints::prefetch;
use super::lanes::{LINE, Vector, WriteMode, vectors, vectors_mut};
use pulp::Simd;

/// The width of a tile of outputs.
pub const TILE: usize = 4;
/// The number of products, each of which is a matrix product over the channels.
pub const POINTS: usize = 36;

/// The processor does not follow 36 streams by itself, so each is fetched this many floats ahead.
const LEAD: usize = 4 * LINE;

const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;
/// One over each point's product of distances to the others.
const AT_ZERO: f32 = 1.0 / (AA * BB);
const AT_A: f32 = 1.0 / (2.0 * AA * (AA - BB));
const AT_B: f32 = 1.0 / (2.0 * BB * (BB - AA));

/// Bᵀ
#[inline(always)]
fn input<S: Simd>(d: [Vector<S>; 6]) -> [Vector<S>; 6] {
    let even_a = d[4].plus(-BB, d[2]);
    let odd_a = d[3].plus(-BB, d[1]);
    let even_b = d[4].plus(-AA, d[2]);
    let odd_b = d[3].plus(-AA, d[1]);
    [
        d[4].plus(-AA - BB, d[2]).plus(AA * BB, d[0]),
        even_a.plus(A, odd_a),
        even_a.plus(-A, odd_a),
        even_b.plus(B, odd_b),
        even_b.plus(-B, odd_b),
        d[5].plus(-AA - BB, d[3]).plus(AA * BB, d[1]),
    ]
}

/// B
#[inline(always)]
fn input_back<S: Simd>(v: [Vector<S>; 6]) -> [Vector<S>; 6] {
    let even_a = v[1] + v[2];
    let odd_a = v[1] - v[2];
    let even_b = v[3] + v[4];
    let odd_b = v[3] - v[4];
    [
        v[0] * (AA * BB),
        (v[5] * (AA * BB)).plus(-A * BB, odd_a).plus(-B * AA, odd_b),
        (v[0] * (-AA - BB)).plus(-BB, even_a).plus(-AA, even_b),
        (v[5] * (-AA - BB)).plus(A, odd_a).plus(B, odd_b),
        v[0] + even_a + even_b,
        v[5],
    ]
}

/// Aᵀ
#[inline(always)]
fn output<S: Simd>(m: [Vector<S>; 6]) -> [Vector<S>; 4] {
    let even_a = m[1] + m[2];
    let odd_a = m[1] - m[2];
    let even_b = m[3] + m[4];
    let odd_b = m[3] - m[4];
    [
        m[0] + even_a + even_b,
        (odd_a * A).plus(B, odd_b),
        (even_a * AA).plus(BB, even_b),
        m[5].plus(A * AA, odd_a).plus(B * BB, odd_b),
    ]
}

/// A
#[inline(always)]
fn output_back<S: Simd>(y: [Vector<S>; 4]) -> [Vector<S>; 6] {
    let even_a = y[0].plus(AA, y[2]);
    let odd_a = y[1].plus(AA, y[3]);
    let even_b = y[0].plus(BB, y[2]);
    let odd_b = y[1].plus(BB, y[3]);
    [y[0], even_a.plus(A, odd_a), even_a.plus(-A, odd_a), even_b.plus(B, odd_b), even_b.plus(-B, odd_b), y[3]]
}

/// G
#[inline(always)]
fn filter<S: Simd>(g: [Vector<S>; 3]) -> [Vector<S>; 6] {
    let even_a = g[0].plus(AA, g[2]) * AT_A;
    let even_b = g[0].plus(BB, g[2]) * AT_B;
    let a = A * AT_A;
    let b = B * AT_B;
    [g[0] * AT_ZERO, even_a.plus(a, g[1]), even_a.plus(-a, g[1]), even_b.plus(b, g[1]), even_b.plus(-b, g[1]), g[2]]
}

/// Gᵀ
#[inline(always)]
fn filter_back<S: Simd>(u: [Vector<S>; 6]) -> [Vector<S>; 3] {
    let even_a = (u[1] + u[2]) * AT_A;
    let even_b = (u[3] + u[4]) * AT_B;
    [
        (even_a + even_b).plus(AT_ZERO, u[0]),
        ((u[1] - u[2]) * (A * AT_A)).plus(B * AT_B, u[3] - u[4]),
        u[5].plus(AA, even_a).plus(BB, even_b),
    ]
}

/// A vector of one point's matrix.
#[inline(always)]
fn read<S: Simd>(matrix: &[f32], at: usize) -> S::f32s {
    prefetch(matrix.as_ptr().wrapping_add(at * S::F32_LANES + LEAD));
    vectors::<S>(matrix)[at]
}

#[inline(always)]
fn write<S: Simd>(matrix: &mut [f32], at: usize, value: S::f32s) {
    prefetch(matrix.as_ptr().wrapping_add(at * S::F32_LANES + LEAD));
    vectors_mut::<S>(matrix)[at] = value;
}

/// Applies a transform from `$from` to `$to` values down the columns of a square, and then along its rows.
macro_rules! both_ways {
    ($simd:ident, $transform:ident: $from:literal -> $to:literal, |$y:ident, $x:ident| $read:expr, |$value:ident| $write:expr) => {{
        let mut rows = [[Vector::zero($simd); $from]; $to];
        for $x in 0..$from {
            let mut column = [Vector::zero($simd); $from];
            for $y in 0..$from {
                column[$y] = Vector($simd, $read);
            }
            let column = $transform(column);
            for $y in 0..$to {
                rows[$y][$x] = column[$y];
            }
        }
        for $y in 0..$to {
            let row = $transform(rows[$y]);
            for $x in 0..$to {
                let $value = row[$x];
                $write;
            }
        }
    }};
}

/// Runs `$body` for each tile of a map and each vector of its channels. `$top` and `$left` are the tile's corner,
/// `$lane` the vector's place in a pixel, and `$at` its place in each of the 36 matrices.
macro_rules! each_tile {
    ($side:ident, $width:ident, |$top:ident, $left:ident, $lane:ident, $at:ident| $body:expr) => {{
        let mut $at = 0;
        for $top in (0..$side).step_by(TILE) {
            for $left in (0..$side).step_by(TILE) {
                for $lane in 0..$width {
                    $body;
                    $at += 1;
                }
            }
        }
    }};
}

/// Bᵀ d B for every tile of a map.
#[inline(always)]
pub fn spread<S: Simd>(simd: S, side: usize, map: &[f32], points: &mut [&mut [f32]]) {
    let map = vectors::<S>(map);
    let points = &mut points[..POINTS];
    let zero = simd.splat_f32s(0.0);
    let width = map.len() / (side * side);
    each_tile!(side, width, |top, left, lane, at| both_ways!(
        simd, input: 6 -> 6,
        |y, x| match ((top + y).wrapping_sub(1), (left + x).wrapping_sub(1)) {
            (y, x) if y < side && x < side => map[(y * side + x) * width + lane],
            _ => zero,
        },
        |value| write::<S>(points[6 * y + x], at, value.1)
    ));
}

/// The transpose of [`spread`]: tiles overlap, so their gradients add up.
#[inline(always)]
pub fn spread_back<S: Simd>(simd: S, side: usize, map: &mut [f32], points: &[&mut [f32]]) {
    map.fill(0.0);
    let map = vectors_mut::<S>(map);
    let points = &points[..POINTS];
    let width = map.len() / (side * side);
    each_tile!(side, width, |top, left, lane, at| both_ways!(
        simd, input_back: 6 -> 6,
        |y, x| read::<S>(points[6 * y + x], at),
        |value| {
            let y = (top + y).wrapping_sub(1);
            let x = (left + x).wrapping_sub(1);
            if y < side && x < side {
                WriteMode::Add.on(&mut map[(y * side + x) * width + lane], value);
            }
        }
    ));
}

/// Aᵀ m A for every tile of a map.
#[inline(always)]
pub fn collect<S: Simd>(simd: S, side: usize, map: &mut [f32], points: &[&mut [f32]]) {
    let map = vectors_mut::<S>(map);
    let points = &points[..POINTS];
    let width = map.len() / (side * side);
    each_tile!(side, width, |top, left, lane, at| both_ways!(
        simd, output: 6 -> 4,
        |y, x| read::<S>(points[6 * y + x], at),
        |value| map[((top + y) * side + left + x) * width + lane] = value.1
    ));
}

/// The transpose of [`collect`].
#[inline(always)]
pub fn collect_back<S: Simd>(simd: S, side: usize, map: &[f32], points: &mut [&mut [f32]]) {
    let map = vectors::<S>(map);
    let points = &mut points[..POINTS];
    let width = map.len() / (side * side);
    each_tile!(side, width, |top, left, lane, at| both_ways!(
        simd, output_back: 4 -> 6,
        |y, x| map[((top + y) * side + left + x) * width + lane],
        |value| write::<S>(points[6 * y + x], at, value.1)
    ));
}

/// G g Gᵀ for the same stretch of each of the nine taps' weights.
#[inline(always)]
pub fn transform_filters<S: Simd>(simd: S, taps: &[&[f32]], points: &mut [&mut [f32]]) {
    let taps = &taps[..9];
    let points = &mut points[..POINTS];
    for at in 0..vectors::<S>(taps[0]).len() {
        both_ways!(
            simd, filter: 3 -> 6,
            |y, x| vectors::<S>(taps[3 * y + x])[at],
            |value| write::<S>(points[6 * y + x], at, value.1)
        );
    }
}

/// The transpose of [`transform_filters`], written to the taps as `mode` says.
#[inline(always)]
pub fn transform_filters_back<S: Simd>(simd: S, taps: &mut [&mut [f32]], points: &[&mut [f32]], mode: WriteMode) {
    let taps = &mut taps[..9];
    let points = &points[..POINTS];
    for at in 0..vectors::<S>(points[0]).len() {
        both_ways!(
            simd, filter_back: 6 -> 3,
            |y, x| read::<S>(points[6 * y + x], at),
            |value| mode.on(&mut vectors_mut::<S>(taps[3 * y + x])[at], value)
        );
    }
}
