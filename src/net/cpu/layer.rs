//! One layer's three passes over a microbatch, for any [`Lowering`].
//!
//! The forward pass and the data gradient take a few images at a time from input to output, while those are in cache.
//! Their spread inputs and the gradients of their products are kept, and multiplied for the weight gradient.
//!
//! A pass of order 0 is given the parameters alone. One of order 1 is also given a direction. It follows the pass of
//! order 0 and is its derivative along that direction, so it takes tangents and gives tangents.

use super::activation;
use super::gemm::Gemm;
use super::lanes::{AlignedFloats, WriteMode, round_to_bf16, with_scratch, with_simd};
use super::lowering::Lowering;
use super::shape::LayerShape;
use super::stack::{Matrices, Stack, product_rule, write_products};
use super::view::MatrixView;
use super::winograd::{self, POINTS};
use crate::net::backend::NetPrecision;
use rayon::prelude::*;

/// Rows of a Winograd product that repay the reading of its weights.
const GROUP_ROWS: usize = 64;
/// Floats of each tap that one task transforms.
const FILTER_STRETCH: usize = 1024;

/// Memory for the backward pass, which every layer uses in turn.
#[derive(Default)]
pub struct Workspace {
    /// That of the last data gradient.
    order: usize,
    /// For each order.
    product_gradients: [AlignedFloats; 2],
    /// A row for each image.
    bias_gradients: AlignedFloats,
    filter_gradients: AlignedFloats,
}

pub struct CpuLayer {
    pub shape: LayerShape,
    precision: NetPrecision,
    window: Vec<usize>,
    /// The weights and their direction at Winograd's points, where `filters_current`.
    filters: [AlignedFloats; 2],
    filters_current: [bool; 2],
    /// What the last forward pass left for the backward one.
    images: usize,
    spread: [AlignedFloats; 2],
    routes: AlignedFloats,
}

impl CpuLayer {
    pub fn new(shape: LayerShape, precision: NetPrecision) -> Self {
        let (filters, spread, routes) = Default::default();
        let window = activation::window(&shape);
        Self { shape, precision, window, filters, filters_current: [false; 2], images: 0, spread, routes }
    }

    pub fn weights_changed(&mut self) {
        self.filters_current[0] = false;
    }

    pub fn direction_changed(&mut self) {
        self.filters_current[1] = false;
    }

    /// The images that go through a pass together.
    fn group(&self, lowering: Lowering, rows: &[usize]) -> usize {
        match lowering {
            Lowering::Strips | Lowering::Winograd => GROUP_ROWS.div_ceil(rows[0]),
            Lowering::Flat | Lowering::Taps => self.images,
        }
    }

    /// For each order, the matrices that the spread input is multiplied by.
    fn operands<'a>(
        shape: &LayerShape,
        lowering: Lowering,
        filters: &'a mut [AlignedFloats],
        parameters: &[&'a [f32]],
    ) -> Vec<Vec<&'a [f32]>> {
        let matrices = |(filters, parameters): (&'a mut AlignedFloats, &&'a [f32])| match lowering {
            Lowering::Winograd => filter_stack(shape).within(filters, 1).into_iter().map(|filter| &*filter).collect(),
            _ => parameters[shape.weights()].chunks(shape.matrix_size()).collect(),
        };
        filters.iter_mut().zip(parameters).map(matrices).collect()
    }

    fn transform_filters(&mut self, order: usize, parameters: &[f32]) {
        let shape = &self.shape;
        let stack = filter_stack(&self.shape);
        let mut points = stack.within(self.filters[order].first(stack.size(1)), 1);
        let stretches = Stack { pitch: 1, ..stack }.deal(&mut points, shape.matrix_size(), FILTER_STRETCH);
        stretches.into_par_iter().enumerate().for_each(|(place, mut points)| {
            let taps = parameters[shape.weights()].chunks(shape.matrix_size());
            let taps: Vec<_> = taps.map(|tap| &tap[place * FILTER_STRETCH..][..points[0].len()]).collect();
            with_simd!(simd => winograd::transform_filters(simd, &taps, &mut points));
        });
        self.filters_current[order] = true;
    }

    pub fn forward(&mut self, parameters: &[&[f32]], input: &[f32], output: &mut [f32]) {
        let shape = self.shape;
        let images = input.len() / self.shape.input_size();
        self.images = images;
        let lowering = Lowering::choose(&shape, images);
        let order = parameters.len() - 1;
        if lowering == Lowering::Winograd && !self.filters_current[order] {
            self.transform_filters(order, parameters[order]);
        }
        let rows = &lowering.rows(&shape);
        let inputs = Stack { rows, pitch: lowering.pitch(&shape) };
        let products = Stack { rows, pitch: shape.width() };
        let group = self.group(lowering, rows);
        let size = shape.output_size();
        let weights = Self::operands(&shape, lowering, &mut self.filters, parameters);
        let mut spread = inputs.each_within(&mut self.spread[..=order], images);
        let mut hands: Vec<_> = spread.iter_mut().map(|spread| inputs.deal(spread, images, group)).collect();
        let groups = (
            hands.remove(order),
            input.par_chunks(group * shape.input_size()),
            output.par_chunks_mut(group * size),
            self.routes.first(images * size).par_chunks_mut(group * size),
        );
        groups.into_par_iter().enumerate().for_each(|(place, (mut spread, input, output, routes))| {
            let images = output.len() / size;
            // The first layer's input does not move with the weights.
            if order == 0 || !shape.first {
                (inputs.deal(&mut spread, images, 1), input.par_chunks(shape.input_size()))
                    .into_par_iter()
                    .for_each(|(mut spread, input)| lowering.spread(&shape, input, &mut spread));
            }
            let spread = [hands.first().map_or(&spread, |plain| &plain[place]), &spread];
            with_scratch(products.size(images), |memory| {
                let mut results = products.within(memory, images);
                write_products(
                    &mut results,
                    WriteMode::Store,
                    product_rule(order, shape.first),
                    |at, [left, right]| Gemm {
                        left: MatrixView::new(spread[left][at], inputs.pitch),
                        right: MatrixView::new(weights[right][at], shape.width()),
                        rows: rows[at] * images - lowering.overhang(),
                        depth: shape.depth(),
                        columns: shape.width(),
                    },
                );
                let each =
                    (products.deal(&mut results, images, 1), output.par_chunks_mut(size), routes.par_chunks_mut(size));
                each.into_par_iter().for_each(|(results, output, routes)| {
                    with_scratch(shape.sum_size(), |sums| {
                        lowering.collect(&shape, sums, &results);
                        let pool = (&shape, &self.window[..]);
                        let biases = &parameters[order][shape.biases()];
                        match order {
                            0 => with_simd!(simd => activation::forward(simd, pool, sums, biases, output, routes)),
                            _ => with_simd!(simd => activation::tangent(simd, pool, sums, biases, output, routes)),
                        }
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
    pub fn data_gradient(&mut self, parameters: &[&[f32]], output: &[f32], input: &mut [f32], work: &mut Workspace) {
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
        let order = parameters.len() - 1;
        work.order = order;
        let mut gradients = products.each_within(&mut work.product_gradients[..=order], images);
        let mut hands: Vec<_> = gradients.iter_mut().map(|gradients| products.deal(gradients, images, group)).collect();
        let groups = (
            hands.remove(order),
            output.par_chunks(group * size),
            self.routes[..images * size].par_chunks(group * size),
            work.bias_gradients.first(images * width).par_chunks_mut(group * width),
            input.par_chunks_mut(group * shape.input_size()),
        );
        groups.into_par_iter().enumerate().for_each(|(place, (mut gradients, output, routes, biases, input))| {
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
            let gradients = [hands.first().map_or(&gradients, |plain| &plain[place]), &gradients];
            with_scratch(inputs.size(images), |memory| {
                let mut results = inputs.within(memory, images);
                write_products(&mut results, WriteMode::Store, product_rule(order, false), |at, [left, right]| Gemm {
                    left: MatrixView::new(gradients[left][at], width),
                    right: MatrixView::new(weights[right][at], width).transposed(),
                    rows: rows[at] * images,
                    depth: width,
                    columns: inputs.pitch,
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

    /// Applies `mode` with the gradient of the weights and biases to their places in `target`. It has the order of
    /// the last data gradient.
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
        let spread = inputs.each_within(&mut self.spread[..=work.order], images);
        let gradients = products.each_within(&mut work.product_gradients[..=work.order], images);
        let multiply = |results: &mut Matrices, mode| {
            write_products(results, mode, product_rule(work.order, shape.first), |at, [left, right]| Gemm {
                left: MatrixView::new(spread[left][at], inputs.pitch).transposed(),
                right: MatrixView::new(gradients[right][at], width),
                rows: shape.depth(),
                depth: rows[at] * images - lowering.overhang(),
                columns: width,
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
