//! Each pass of each layer against its definition in f64.

use super::lanes::{AlignedFloats, WriteMode};
use super::layer::{CpuLayer, Workspace};
use super::lowering::Lowering;
use super::shape::{LayerKind, LayerShape, export, import};
use crate::net::architecture::Architecture;
use crate::net::backend::NetPrecision;
use crate::random::{Purpose, RandomStream, signed_interval};
use std::collections::HashSet;

/// Entries of each result that are compared, spread evenly over it.
const SAMPLES: usize = 600;

fn noise(owner: u64, length: usize) -> Vec<f32> {
    let words = (0..).flat_map(|block| RandomStream::new(1, Purpose::Probe).words(owner, block));
    words.take(length).map(|word| signed_interval(word) as f32).collect()
}

/// The largest error among the samples, over their root mean square.
fn error(found: &[f32], exact: impl Fn(usize) -> f64) -> f64 {
    let places = (0..SAMPLES).map(|sample| sample * 1_000_003 % found.len()).chain([found.len() - 1]);
    let pairs: Vec<(f64, f64)> = places.map(|place| (found[place].into(), exact(place))).collect();
    let scale = (pairs.iter().map(|pair| pair.1 * pair.1).sum::<f64>() / pairs.len() as f64).sqrt();
    pairs.iter().map(|(found, exact)| (found - exact).abs() / scale).max_by(f64::total_cmp).unwrap()
}

/// Checks a layer without its ReLU and pools, and returns the largest error.
fn check(shape: LayerShape, images: usize) -> f64 {
    let shape = LayerShape { pools: 0, last: true, start: 0, ..shape };
    let LayerShape { side, channels, outputs, kind, .. } = shape;
    let pitch = shape.input_pitch();
    let width = shape.width();
    let pixels = side * side;
    let sums = shape.sum_side().pow(2);
    let positions = if kind == LayerKind::Dense { pixels } else { 9 };
    let real = |values: Vec<f32>, pitch: usize, used: usize| -> Vec<f32> {
        values.iter().enumerate().map(|(place, value)| if place % pitch < used { *value } else { 0.0 }).collect()
    };
    // Inputs are not negative, as after a ReLU, which makes sums cancel more.
    let x = real(noise(0, images * shape.input_size()).iter().map(|value| value.max(0.0)).collect(), pitch, channels);
    let dy = real(noise(1, images * shape.output_size()), width, outputs);
    let flat = noise(2, outputs * (channels * positions + 1));
    let (weights, biases) = flat.split_at(flat.len() - outputs);

    let [mut parameters, mut gradient]: [AlignedFloats; 2] = Default::default();
    import(&shape, &mut &flat[..], parameters.first(shape.biases().end));
    let mut layer = CpuLayer::new(shape, NetPrecision::F32);
    let mut work = Workspace::default();
    let mut y = vec![f32::NAN; dy.len()];
    let mut dx = vec![f32::NAN; x.len()];
    layer.forward(&[&parameters], &x, &mut y);
    layer.data_gradient(&[&parameters], &dy, &mut dx, &mut work);
    layer.weight_gradient(gradient.first(parameters.len()), WriteMode::Store, &mut work);
    let dw = export(&[shape], &gradient);

    // The input pixel that a weight's position joins to an output pixel.
    let source = |sum: usize, position: usize| match kind {
        LayerKind::Dense => Some(position),
        LayerKind::Convolution => {
            let y = (sum / side + position / 3).wrapping_sub(1);
            let x = (sum % side + position % 3).wrapping_sub(1);
            (y < side && x < side).then(|| y * side + x)
        }
    };
    let x_at = |image: usize, pixel: usize, channel: usize| f64::from(x[(image * pixels + pixel) * pitch + channel]);
    let dy_at = |image: usize, sum: usize, output: usize| f64::from(dy[(image * sums + sum) * width + output]);
    let weight = |output: usize, channel: usize, position: usize| match output < outputs && channel < channels {
        true => f64::from(weights[(output * channels + channel) * positions + position]),
        false => 0.0,
    };
    let pairs =
        |count: usize, each: usize| (0..count).flat_map(move |first| (0..each).map(move |second| (first, second)));
    let mut errors = vec![
        error(&y, |place| {
            let image = place / width / sums;
            let sum = place / width % sums;
            let output = place % width;
            let terms = pairs(positions, channels).filter_map(|(position, channel)| {
                Some(x_at(image, source(sum, position)?, channel) * weight(output, channel, position))
            });
            terms.sum::<f64>() + biases.get(output).map_or(0.0, |bias| f64::from(*bias))
        }),
        error(&dw[..weights.len()], |place| {
            let output = place / positions / channels;
            let channel = place / positions % channels;
            let position = place % positions;
            let terms = pairs(images, sums).filter_map(|(image, sum)| {
                Some(x_at(image, source(sum, position)?, channel) * dy_at(image, sum, output))
            });
            terms.sum()
        }),
        error(&dw[weights.len()..], |output| pairs(images, sums).map(|(image, sum)| dy_at(image, sum, output)).sum()),
    ];
    if !shape.first {
        errors.push(error(&dx, |place| {
            let image = place / pitch / pixels;
            let pixel = place / pitch % pixels;
            let channel = place % pitch;
            let readers = pairs(sums, positions).filter(|&(sum, position)| source(sum, position) == Some(pixel));
            let terms = readers.flat_map(|(sum, position)| {
                (0..outputs).map(move |output| dy_at(image, sum, output) * weight(output, channel, position))
            });
            terms.sum()
        }));
    }
    assert!(errors.iter().all(|error| *error < 1e-4), "{shape:?} on {images} images: {errors:?}");
    errors.into_iter().fold(0.0, f64::max)
}

#[test]
fn every_pass_of_every_layer_is_within_1e_4_of_f64() {
    let mut seen = HashSet::new();
    let mut lowerings = HashSet::new();
    let mut worst = 0.0f64;
    for net in ["cnn", "vgg19", "5 P 17 P 40 P 3 P 7 P 9 fc33", "P P P P P 4", "P fc7", "20 fc300"] {
        for shape in LayerShape::all(&net.parse::<Architecture>().unwrap()) {
            if seen.insert((shape.kind == LayerKind::Dense, shape.side, shape.channels, shape.outputs)) {
                for images in [1, 7, 33].into_iter().chain((shape.side <= 4).then_some(67)) {
                    lowerings.insert(format!("{:?}", Lowering::choose(&shape, images)));
                    worst = worst.max(check(shape, images));
                }
            }
        }
    }
    assert_eq!(lowerings.len(), 4);
    println!("largest error: {worst:e}");
}
