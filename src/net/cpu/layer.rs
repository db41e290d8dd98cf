//! One layer's three passes over a microbatch, for any [`Lowering`].
//!
//! The forward pass and the data gradient take a few images at a time from input to output, while those are in cache.
//! Their spread inputs and the gradients of their products are kept, and multiplied for the weight gradient.

use super::activation;
use super::gemm::{Gemm, MatrixView};
use super::lanes::{AlignedFloats, LINE, WriteMode, round_to_bf16, with_scratch, with_simd};
use super::lowering::Lowering;
use super::shape::LayerShape;
use super::winograd::{self, POINTS};
use crate::net::backend::NetPrecision;
use rayon::prelude::*;

/// Rows of a Winograd product that repay the reading of its weights.
const GROUP_ROWS: usize = 64;
/// Floats of each tap that one task transforms.
const FILTER_STRETCH: usize = 1024;

/// Some rows of each of a lowering's matrices.
type Matrices<'a> = Vec<&'a mut [f32]>;

/// The memory of a lowering's matrices, whose rows are `pitch` floats apart.
#[derive(Clone, Copy)]
struct Stack<'a> {
    /// The rows of one image in each matrix.
    rows: &'a [usize],
    pitch: usize,
}

impl Stack<'_> {
    /// An odd number of lines keeps the matrices from competing for the same sets of the cache.
    fn room(self, rows: usize, images: usize) -> usize {
        ((rows * images * self.pitch).div_ceil(LINE) | 1) * LINE
    }

    fn size(self, images: usize) -> usize {
        self.rows.iter().map(|&rows| self.room(rows, images)).sum()
    }

    fn within(self, mut memory: &mut [f32], images: usize) -> Matrices<'_> {
        let matrices = self.rows.iter().map(|&rows| {
            let matrix = memory.split_off_mut(..self.room(rows, images)).expect("the memory has the stack's size");
            &mut matrix[..rows * images * self.pitch]
        });
        matrices.collect()
    }

    /// Deals the rows of `images` images out to groups of `group`.
    fn deal<'m>(self, matrices: &'m mut [&mut [f32]], images: usize, group: usize) -> Vec<Matrices<'m>> {
        let mut hands: Vec<Matrices> =
            (0..images.div_ceil(group)).map(|_| Vec::with_capacity(matrices.len())).collect();
        for (matrix, rows) in matrices.iter_mut().zip(self.rows) {
            let mut parts = matrix.chunks_mut((rows * group * self.pitch).max(1));
            hands.iter_mut().for_each(|hand| hand.push(parts.next().unwrap_or_default()));
        }
        hands
    }
}

/// Memory for the backward pass, which every layer uses in turn.
#[derive(Default)]
pub struct Workspace {
    product_gradients: AlignedFloats,
    /// A row for each image.
    bias_gradients: AlignedFloats,
    filter_gradients: AlignedFloats,
}

pub struct CpuLayer {
    pub shape: LayerShape,
    precision: NetPrecision,
    window: Vec<usize>,
    /// The weights at Winograd's points, if `filters_current`.
    filters: AlignedFloats,
    filters_current: bool,
    /// What the last forward pass left for the backward one.
    images: usize,
    spread: AlignedFloats,
    routes: AlignedFloats,
}

impl CpuLayer {
    pub fn new(shape: LayerShape, precision: NetPrecision) -> Self {
        let [filters, spread, routes] = Default::default();
        let window = activation::window(&shape);
        Self { shape, precision, window, filters, filters_current: false, images: 0, spread, routes }
    }

    pub fn weights_changed(&mut self) {
        self.filters_current = false;
    }

    /// The images that go through a pass together.
    fn group(&self, lowering: Lowering, rows: &[usize]) -> usize {
        match lowering {
            Lowering::Strips | Lowering::Winograd => GROUP_ROWS.div_ceil(rows[0]),
            Lowering::Flat | Lowering::Taps => self.images,
        }
    }

    /// The matrices that the spread input is multiplied by.
    fn operands<'a>(
        shape: &LayerShape,
        lowering: Lowering,
        filters: &'a mut AlignedFloats,
        parameters: &'a [f32],
    ) -> Vec<&'a [f32]> {
        match lowering {
            Lowering::Winograd => filter_stack(shape).within(filters, 1).into_iter().map(|filter| &*filter).collect(),
            _ => parameters[shape.weights()].chunks(shape.matrix_size()).collect(),
        }
    }

    fn transform_filters(&mut self, parameters: &[f32]) {
        let shape = &self.shape;
        let stack = filter_stack(&self.shape);
        let mut points = stack.within(self.filters.first(stack.size(1)), 1);
        let stretches = Stack { pitch: 1, ..stack }.deal(&mut points, shape.matrix_size(), FILTER_STRETCH);
        stretches.into_par_iter().enumerate().for_each(|(place, mut points)| {
            let taps = parameters[shape.weights()].chunks(shape.matrix_size());
            let taps: Vec<_> = taps.map(|tap| &tap[place * FILTER_STRETCH..][..points[0].len()]).collect();
            with_simd!(simd => winograd::transform_filters(simd, &taps, &mut points));
        });
        self.filters_current = true;
    }

    pub fn forward(&mut self, parameters: &[f32], input: &[f32], output: &mut [f32]) {
        let shape = self.shape;
        let images = input.len() / self.shape.input_size();
        self.images = images;
        let lowering = Lowering::choose(&shape, images);
        if lowering == Lowering::Winograd && !self.filters_current {
            self.transform_filters(parameters);
        }
        let rows = &lowering.rows(&shape);
        let inputs = Stack { rows, pitch: lowering.pitch(&shape) };
        let products = Stack { rows, pitch: shape.width() };
        let group = self.group(lowering, rows);
        let size = shape.output_size();
        let weights = Self::operands(&shape, lowering, &mut self.filters, parameters);
        let mut spread = inputs.within(self.spread.first(inputs.size(images)), images);
        let groups = (
            inputs.deal(&mut spread, images, group),
            input.par_chunks(group * shape.input_size()),
            output.par_chunks_mut(group * size),
            self.routes.first(images * size).par_chunks_mut(group * size),
        );
        groups.into_par_iter().for_each(|(mut spread, input, output, routes)| {
            let images = output.len() / size;
            (inputs.deal(&mut spread, images, 1), input.par_chunks(shape.input_size()))
                .into_par_iter()
                .for_each(|(mut spread, input)| lowering.spread(&shape, input, &mut spread));
            with_scratch(products.size(images), |memory| {
                let mut results = products.within(memory, images);
                (&spread, &weights, &mut results, rows).into_par_iter().for_each(|(spread, weights, result, rows)| {
                    let left = MatrixView::new(spread, inputs.pitch);
                    let right = MatrixView::new(weights, shape.width());
                    let rows = rows * images - lowering.overhang();
                    Gemm { left, right, rows, depth: shape.depth(), columns: shape.width() }
                        .write(result, WriteMode::Store);
                });
                let each =
                    (products.deal(&mut results, images, 1), output.par_chunks_mut(size), routes.par_chunks_mut(size));
                each.into_par_iter().for_each(|(results, output, routes)| {
                    with_scratch(shape.sum_size(), |sums| {
                        lowering.collect(&shape, sums, &results);
                        let pool = (&shape, &self.window[..]);
                        let biases = &parameters[shape.biases()];
                        with_simd!(simd => activation::forward(simd, pool, sums, biases, output, routes));
                    });
                    if self.precision == NetPrecision::Bf16 && !shape.last {
                        round_to_bf16(output);
                    }
                });
            });
        });
    }

    /// From the gradient of the last forward pass's output, that of its input (unless this is the first layer), and
    /// what [`weight_gradient`](Self::weight_gradient) needs.
    pub fn data_gradient(&mut self, parameters: &[f32], output: &[f32], input: &mut [f32], work: &mut Workspace) {
        let shape = self.shape;
        let images = self.images;
        let lowering = Lowering::choose(&shape, images);
        let rows = &lowering.rows(&shape);
        let inputs = Stack { rows, pitch: lowering.pitch(&shape) };
        let products = Stack { rows, pitch: shape.width() };
        let group = self.group(lowering, rows);
        let size = shape.output_size();
        let width = shape.width();
        let weights = Self::operands(&shape, lowering, &mut self.filters, parameters);
        let mut gradients = products.within(work.product_gradients.first(products.size(images)), images);
        let groups = (
            products.deal(&mut gradients, images, group),
            output.par_chunks(group * size),
            self.routes[..images * size].par_chunks(group * size),
            work.bias_gradients.first(images * width).par_chunks_mut(group * width),
            input.par_chunks_mut(group * shape.input_size()),
        );
        groups.into_par_iter().for_each(|(mut gradients, output, routes, biases, input)| {
            let images = output.len() / size;
            let each = (
                products.deal(&mut gradients, images, 1),
                output.par_chunks(size),
                routes.par_chunks(size),
                biases.par_chunks_mut(width),
            );
            each.into_par_iter().for_each(|(mut gradients, output, routes, biases)| {
                with_scratch(shape.sum_size(), |sums| {
                    with_simd!(simd => activation::backward(simd, (&shape, &self.window), sums, biases, output, routes));
                    lowering.collect_back(&shape, sums, &mut gradients);
                });
            });
            if shape.first {
                return;
            }
            with_scratch(inputs.size(images), |memory| {
                let mut results = inputs.within(memory, images);
                (&gradients, &weights, &mut results, rows).into_par_iter().for_each(|(gradient, weights, result, rows)| {
                    let left = MatrixView::new(gradient, width);
                    let right = MatrixView::new(weights, width).transposed();
                    Gemm { left, right, rows: rows * images, depth: width, columns: inputs.pitch }
                        .write(result, WriteMode::Store);
                });
                let each = (inputs.deal(&mut results, images, 1), input.par_chunks_mut(shape.input_size()));
                each.into_par_iter().for_each(|(results, input)| {
                    lowering.spread_back(&shape, input, &results);
                    if self.precision == NetPrecision::Bf16 {
                        round_to_bf16(input);
                    }
                });
            });
        });
    }

    /// Applies `mode` with the gradient of the weights and biases to their places in `target`.
    pub fn weight_gradient(&mut self, target: &mut [f32], mode: WriteMode, work: &mut Workspace) {
        let shape = self.shape;
        let images = self.images;
        let width = self.shape.width();
        let (total, others) = work.bias_gradients[..images * width].split_at_mut(width);
        others.chunks(width).for_each(|image| WriteMode::Add.on_all(total, image));
        mode.on_all(&mut target[shape.biases()], total);

        let lowering = Lowering::choose(&shape, images);
        let rows = &lowering.rows(&shape);
        let inputs = Stack { rows, pitch: lowering.pitch(&shape) };
        let products = Stack { rows, pitch: width };
        let spread = inputs.within(&mut self.spread, images);
        let gradients = products.within(&mut work.product_gradients, images);
        let multiply = |results: &mut Matrices, mode| {
            (&spread, &gradients, results, rows).into_par_iter().for_each(|(spread, gradient, result, rows)| {
                let left = MatrixView::new(spread, inputs.pitch).transposed();
                let right = MatrixView::new(gradient, width);
                let depth = rows * images - lowering.overhang();
                Gemm { left, right, rows: shape.depth(), depth, columns: width }.write(result, mode);
            });
        };
        let mut weights: Matrices = target[shape.weights()].chunks_mut(shape.matrix_size()).collect();
        if lowering != Lowering::Winograd {
            return multiply(&mut weights, mode);
        }
        let used = shape.depth() * width;
        let stack = Stack { pitch: used, ..filter_stack(&shape) };
        let mut points = stack.within(work.filter_gradients.first(stack.size(1)), 1);
        multiply(&mut points, WriteMode::Store);
        let floats = Stack { pitch: 1, ..stack };
        (floats.deal(&mut weights, used, FILTER_STRETCH), floats.deal(&mut points, used, FILTER_STRETCH))
            .into_par_iter()
            .for_each(|(mut taps, points)| {
                with_simd!(simd => winograd::transform_filters_back(simd, &mut taps, &points, mode));
            });
    }
}

/// A matrix of weights for each of Winograd's points.
fn filter_stack(shape: &LayerShape) -> Stack<'static> {
    Stack { rows: &[1; POINTS], pitch: shape.matrix_size() }
}
