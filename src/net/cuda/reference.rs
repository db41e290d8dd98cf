//! Layers and networks in f64, as plain loops that share nothing with either backend: what the kernels are checked
//! against. Maps are (channel, row, column, image).

use super::layer::WeightedLayer;
use crate::net::architecture::Architecture;
use crate::net::data::{CHANNELS, IMAGE_BYTES, Images, MEAN, SIDE, STD};
use crate::net::draws::{Draw, PADDING};
use crate::net::optimizer::UpdateRule;
use half::bf16;
use rayon::prelude::*;

pub fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

pub fn to_bf16(value: f64) -> f64 {
    bf16::from_f32(value as f32).into()
}

/// Calls `visit(position of the weight, run of the input map, run of the output map)` for one pair of channels.
fn for_runs(layer: &WeightedLayer, images: usize, mut visit: impl FnMut(usize, usize, usize, usize)) {
    let side = layer.side;
    for position in 0..layer.positions() {
        if layer.dense {
            visit(position, position * images, 0, images);
            continue;
        }
        let dy = position / 3;
        let dx = position % 3;
        let first = usize::from(dx == 0);
        let end = side - usize::from(dx == 2);
        for y in (0..side).filter(|y| (1..=side).contains(&(y + dy)) && first < end) {
            let from = (y + dy - 1) * side + first + dx - 1;
            visit(position, from * images, (y * side + first) * images, (end - first) * images);
        }
    }
}

/// The lengths of one input and one output channel.
fn planes(layer: &WeightedLayer, images: usize) -> (usize, usize) {
    (layer.side.pow(2) * images, layer.output_side().pow(2) * images)
}

fn add_scaled(to: &mut [f64], factor: f64, from: &[f64]) {
    to.iter_mut().zip(from).for_each(|(sum, term)| *sum += factor * term);
}

/// Before the ReLU.
pub fn forward(layer: &WeightedLayer, images: usize, parameters: &[f64], input: &[f64]) -> Vec<f64> {
    let (input_plane, output_plane) = planes(layer, images);
    let mut output = vec![0.0; layer.outputs * output_plane];
    output.par_chunks_mut(output_plane).enumerate().for_each(|(own, plane)| {
        plane.fill(parameters[layer.weights() + own]);
        for (channel, source) in input.chunks(input_plane).enumerate() {
            let weights = &parameters[(own * layer.inputs + channel) * layer.positions()..];
            for_runs(layer, images, |at, from, to, length| {
                add_scaled(&mut plane[to..][..length], weights[at], &source[from..])
            });
        }
    });
    output
}

pub fn input_gradient(layer: &WeightedLayer, images: usize, parameters: &[f64], gradient: &[f64]) -> Vec<f64> {
    let (input_plane, output_plane) = planes(layer, images);
    let mut result = vec![0.0; layer.inputs * input_plane];
    result.par_chunks_mut(input_plane).enumerate().for_each(|(own, plane)| {
        for (channel, source) in gradient.chunks(output_plane).enumerate() {
            let weights = &parameters[(channel * layer.inputs + own) * layer.positions()..];
            for_runs(layer, images, |at, to, from, length| {
                add_scaled(&mut plane[to..][..length], weights[at], &source[from..])
            });
        }
    });
    result
}

pub fn parameter_gradient(layer: &WeightedLayer, images: usize, input: &[f64], gradient: &[f64]) -> Vec<f64> {
    let (input_plane, output_plane) = planes(layer, images);
    let mut result = vec![0.0; layer.weights()];
    result.par_chunks_mut(layer.positions()).enumerate().for_each(|(pair, weights)| {
        let input = &input[pair % layer.inputs * input_plane..];
        let gradient = &gradient[pair / layer.inputs * output_plane..];
        for_runs(layer, images, |at, from, to, length| {
            weights[at] += input[from..][..length].iter().zip(&gradient[to..]).map(|(x, g)| x * g).sum::<f64>();
        });
    });
    result.extend(gradient.chunks(output_plane).map(|plane| plane.iter().sum::<f64>()));
    result
}

/// For each element of a pooled map, the first largest of its window.
pub fn pool_choices(values: &[f64], side: usize, images: usize) -> Vec<usize> {
    let choose = |index: usize| {
        let line = index / images;
        let image = index % images;
        let first = (2 * (line / (side / 2)) * side + 2 * (line % (side / 2))) * images + image;
        let corners = [1, side, side + 1].map(|step| first + step * images);
        corners.into_iter().fold(first, |best, corner| if values[corner] > values[best] { corner } else { best })
    };
    (0..values.len() / 4).map(choose).collect()
}

/// A layer's sums through its pools and ReLU, and where each result came from.
pub fn activate(sums: Vec<f64>, layer: &WeightedLayer, images: usize, round: fn(f64) -> f64) -> (Vec<f64>, Vec<usize>) {
    let (mut sources, mut values): (Vec<usize>, _) = ((0..sums.len()).collect(), sums);
    for pool in 0..layer.pools {
        let choices = pool_choices(&values, layer.side >> pool, images);
        (values, sources) = choices.iter().map(|&choice| (round(values[choice]), sources[choice])).unzip();
    }
    (values.into_iter().map(|value| round(value.max(0.0))).collect(), sources)
}

fn inputs(data: &Images, draws: &[Draw]) -> Vec<f64> {
    let value = |index: usize| {
        let line = index / draws.len();
        let draw = draws[index % draws.len()];
        let channel = line / SIDE / SIDE;
        let y = line / SIDE % SIDE;
        let x = line % SIDE;
        let x = if draw.flip == 1 { SIDE - 1 - x } else { x };
        let [row, column] = [y + usize::from(draw.crop_row), x + usize::from(draw.crop_column)]
            .map(|at| at.wrapping_sub(PADDING.into()));
        let image = &data.pixels[draw.index as usize * IMAGE_BYTES..];
        let pixel = if row < SIDE && column < SIDE { image[(channel * SIDE + row) * SIDE + column] } else { 0 };
        f64::from((f32::from(pixel) - MEAN[channel]) / STD[channel])
    };
    (0..CHANNELS * SIDE * SIDE * draws.len()).map(value).collect()
}

pub struct ReferenceResult {
    pub loss: f64,
    pub accuracy: f64,
    pub gradient: Vec<f64>,
}

/// A whole forward and backward pass. `round` is applied to whatever the bf16 path stores in bf16.
pub fn network(
    net: &Architecture,
    weights: &[f32],
    data: &Images,
    draws: &[Draw],
    round: fn(f64) -> f64,
) -> ReferenceResult {
    let (first_pools, layers) = WeightedLayer::of(net);
    let images = draws.len();
    let mut values: Vec<f64> = inputs(data, draws).into_iter().map(round).collect();
    for pool in 0..first_pools {
        values = pool_choices(&values, SIDE >> pool, images).into_iter().map(|choice| values[choice]).collect();
    }
    let mut rest = weights;
    let mut tape = Vec::new();
    for layer in &layers {
        let mut parameters = widened(rest.split_off(..layer.parameters()).unwrap());
        parameters[..layer.weights()].iter_mut().for_each(|weight| *weight = round(*weight));
        let sums = forward(layer, images, &parameters, &values);
        let (output, sources) = if rest.is_empty() { (sums, Vec::new()) } else { activate(sums, layer, images, round) };
        tape.push((parameters, std::mem::replace(&mut values, output), sources));
    }

    let mut outcome = ReferenceResult { loss: 0.0, accuracy: 0.0, gradient: Vec::new() };
    let mut gradient = vec![0.0; values.len()];
    for (image, draw) in draws.iter().enumerate() {
        let logit = |class: usize| values[class * images + image];
        let label = data.labels[draw.index as usize].into();
        let total: f64 = (0..net.classes()).map(|class| (logit(class) - logit(label)).exp()).sum();
        outcome.loss += total.ln() / images as f64;
        outcome.accuracy += f64::from((0..net.classes()).all(|class| logit(class) <= logit(label))) / images as f64;
        for class in 0..net.classes() {
            let excess = (logit(class) - logit(label)).exp() / total - f64::from(class == label);
            gradient[class * images + image] = round(f64::from(draw.coefficient) * excess);
        }
    }
    for (place, (parameters, input, _)) in tape.iter().enumerate().rev() {
        outcome.gradient.splice(..0, parameter_gradient(&layers[place], images, input, &gradient));
        let Some(below) = place.checked_sub(1) else { break };
        let of_input = input_gradient(&layers[place], images, parameters, &gradient);
        gradient = vec![0.0; layers[below].outputs * planes(&layers[below], images).1];
        for ((&source, value), &activation) in tape[below].2.iter().zip(of_input).zip(input) {
            gradient[source] = if activation > 0.0 { round(value) } else { 0.0 };
        }
    }
    outcome
}

/// A weight and its places in one or two buffers, after a step.
pub fn updated(rule: UpdateRule, buffers: usize, [weight, first, second]: [f64; 3], sum: f64) -> [f64; 3] {
    let [scale, decay, size, keep, take, direct, carried, second_rate, correction, epsilon] =
        bytemuck::cast::<_, [f32; 10]>(rule).map(f64::from);
    let gradient = scale * sum + decay * weight;
    let first = keep * first + take * gradient;
    let second = second + second_rate * (gradient * gradient - second);
    let direction =
        if buffers == 1 { direct * gradient + carried * first } else { first / (correction * second.sqrt() + epsilon) };
    [weight - size * direction, first, second]
}
