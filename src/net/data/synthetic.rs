//! Made-up images that a net can learn: each class is stripes of its own direction and colour, under heavy noise.

use super::{CHANNELS, DataKind, Dataset, IMAGE_BYTES, Images, SIDE};
use crate::random::{Purpose, RandomStream, unit_interval};
use rayon::prelude::*;
use std::f64::consts::{PI, TAU};

const CLASSES: usize = DataKind::Synthetic.classes();
/// The training and test images of `--data synthetic`.
pub(super) const SIZES: [usize; 2] = [512, 128];

/// A synthetic set of any size. It is the same whatever a run's seed, and a smaller one is the start of a larger one.
pub fn synthetic(train: usize, test: usize) -> Dataset {
    let [train, test] = splits([train, test]);
    Dataset::new(train, test, DataKind::Synthetic)
}

pub(super) fn splits(sizes: [usize; 2]) -> [Images; 2] {
    [0, 1].map(|split| {
        let mut pixels = vec![0; sizes[split] * IMAGE_BYTES];
        let stream = RandomStream::new(split as u64, Purpose::Synthetic);
        pixels.par_chunks_mut(IMAGE_BYTES).enumerate().for_each(|(index, image)| paint(stream, index, image));
        Images { pixels, labels: (0..sizes[split]).map(|index| (index % CLASSES) as u8).collect() }
    })
}

fn paint(stream: RandomStream, index: usize, image: &mut [u8]) {
    let turn = (index % CLASSES) as f64 / CLASSES as f64;
    let [phase, hue, ..] = stream.words(index as u64, 0).map(unit_interval);
    // A quarter turn in all, so that a flip does not make one class into another.
    let (across, down) = libm::sincos(turn * PI / 2.0);
    let stripes: [f64; SIDE * SIDE] = std::array::from_fn(|pixel| {
        libm::sin(0.8 * (across * (pixel % SIDE) as f64 + down * (pixel / SIDE) as f64) + TAU * phase)
    });
    let mut noise = (1..).flat_map(|block| stream.words(index as u64, block)).flat_map(u32::to_le_bytes);
    for (channel, plane) in image.chunks_mut(SIDE * SIDE).enumerate() {
        let tint = libm::cos(TAU * (turn + 0.15 * hue + channel as f64 / CHANNELS as f64));
        for ((pixel, stripe), noise) in plane.iter_mut().zip(&stripes).zip(&mut noise) {
            *pixel = (64.0 + 50.0 * tint + 40.0 * stripe + 0.5 * f64::from(noise)) as u8;
        }
    }
}
