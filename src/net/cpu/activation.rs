//! Bias, ReLU and pools in one pass over an image's sums, and their backward pass.
//!
//! Each output has a route: the number of the sum in its window that it came from, or [`CLOSED`] if ReLU cut it off.

use super::lanes::{Vector, WriteMode, vectors, vectors_mut};
use super::shape::LayerShape;
use pulp::Simd;

const CLOSED: f32 = -1.0;

/// The pixels of a window, counted from its corner, in the order in which repeated 2×2 pools prefer equal values.
pub fn window(shape: &LayerShape) -> Vec<usize> {
    (0..shape.pools).fold(vec![0], |smaller, level| {
        let corners = [0, 1, shape.side, shape.side + 1].map(|corner| corner << level);
        corners.iter().flat_map(|corner| smaller.iter().map(move |pixel| corner + pixel)).collect()
    })
}

/// The corner of each output pixel's window.
#[inline(always)]
fn corner(shape: &LayerShape, pixel: usize) -> usize {
    let bits = shape.sum_side().ilog2() - shape.pools;
    ((pixel >> bits) * shape.sum_side() + (pixel & ((1 << bits) - 1))) << shape.pools
}

#[inline(always)]
pub fn forward<S: Simd>(
    simd: S,
    (shape, window): (&LayerShape, &[usize]),
    sums: &[f32],
    biases: &[f32],
    output: &mut [f32],
    routes: &mut [f32],
) {
    let sums = vectors::<S>(sums);
    let biases = vectors::<S>(biases);
    let zero = simd.splat_f32s(0.0);
    let width = biases.len();
    let pixels = vectors_mut::<S>(output).chunks_exact_mut(width).zip(vectors_mut::<S>(routes).chunks_exact_mut(width));
    for (pixel, (output, routes)) in pixels.enumerate() {
        let sums = &sums[corner(shape, pixel) * width..];
        for lane in 0..width {
            // A maximum would swallow NaN, so zero times every candidate rides along with the bias.
            let mut best = sums[lane];
            let mut route = zero;
            let mut bias = Vector(simd, biases[lane]);
            for (number, place) in window.iter().enumerate().skip(1) {
                let sum = sums[place * width + lane];
                let better = simd.greater_than_f32s(sum, best);
                best = simd.select_f32s(better, sum, best);
                route = simd.select_f32s(better, simd.splat_f32s(number as f32), route);
                bias = bias.plus(0.0, Vector(simd, sum));
            }
            output[lane] = (bias + Vector(simd, best)).1;
            routes[lane] = route;
            if !shape.last {
                let closed = simd.less_than_or_equal_f32s(output[lane], zero);
                output[lane] = simd.select_f32s(closed, zero, output[lane]);
                routes[lane] = simd.select_f32s(closed, simd.splat_f32s(CLOSED), route);
            }
        }
    }
}

/// The derivative of [`forward`]: takes the tangents of the sums and biases along the routes that it chose.
#[inline(always)]
pub fn tangent<S: Simd>(
    simd: S,
    (shape, window): (&LayerShape, &[usize]),
    sums: &[f32],
    biases: &[f32],
    output: &mut [f32],
    routes: &[f32],
) {
    let sums = vectors::<S>(sums);
    let biases = vectors::<S>(biases);
    let width = biases.len();
    let pixels = vectors_mut::<S>(output).chunks_exact_mut(width).zip(vectors::<S>(routes).chunks_exact(width));
    for (pixel, (output, routes)) in pixels.enumerate() {
        let sums = &sums[corner(shape, pixel) * width..];
        for lane in 0..width {
            let mut value = simd.splat_f32s(0.0);
            for (number, place) in window.iter().enumerate() {
                let taken = simd.equal_f32s(routes[lane], simd.splat_f32s(number as f32));
                value = simd.select_f32s(taken, simd.add_f32s(sums[place * width + lane], biases[lane]), value);
            }
            output[lane] = value;
        }
    }
}

/// Sends the gradient of an image's output along its routes to the sums, and adds it up for the biases.
#[inline(always)]
pub fn backward<S: Simd>(
    simd: S,
    (shape, window): (&LayerShape, &[usize]),
    sums: &mut [f32],
    biases: &mut [f32],
    output: &[f32],
    routes: &[f32],
) {
    biases.fill(0.0);
    let sums = vectors_mut::<S>(sums);
    let biases = vectors_mut::<S>(biases);
    let zero = simd.splat_f32s(0.0);
    let width = biases.len();
    let pixels = vectors::<S>(output).chunks_exact(width).zip(vectors::<S>(routes).chunks_exact(width));
    for (pixel, (output, routes)) in pixels.enumerate() {
        let sums = &mut sums[corner(shape, pixel) * width..];
        for lane in 0..width {
            for (number, place) in window.iter().enumerate() {
                let taken = simd.equal_f32s(routes[lane], simd.splat_f32s(number as f32));
                sums[place * width + lane] = simd.select_f32s(taken, output[lane], zero);
            }
            let closed = simd.equal_f32s(routes[lane], simd.splat_f32s(CLOSED));
            WriteMode::Add.on(&mut biases[lane], Vector(simd, simd.select_f32s(closed, zero, output[lane])));
        }
    }
}
