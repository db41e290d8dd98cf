//! Samples of the gradient noise. A probe is the scaled difference of two independent batches' gradients: its mean is
//! zero and its covariance is H, whatever the size of the batches, so its squared length estimates tr H without bias.

use super::architecture::Architecture;
use super::draws::Sampler;
use crate::method::{Group, Plan};
use crate::random::{RandomStream, derived_seed};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

/// The number of probes that `noise` takes unless told otherwise.
pub const SAMPLES: u64 = 256;
/// The part of a vector that one task takes.
const STRETCH: usize = 1 << 16;

/// Enough images in each of a probe's batches that [`SAMPLES`] probes draw as many as there are. Late in training a few
/// images make most of the noise, and smaller probes would miss them.
pub fn default_batch(images: usize) -> u64 {
    (images as u64).div_ceil(2 * SAMPLES)
}

/// The seed of a measurement's own draws, which have nothing to do with the training run's.
pub fn seed_for(seed: u64, purpose: &str) -> u64 {
    derived_seed(seed, &Sha256::digest(purpose))
}

/// The sampler whose steps are probes.
pub fn sampler(seed: u64, images: usize, batch: u64, augment: bool) -> Sampler {
    let scale = (2.0 * batch as f64).sqrt().recip();
    let groups = [scale, -scale].map(|base| Group { base, jitter: 0.0, count: batch as u32, in_order: 0 });
    Sampler::new(seed_for(seed, "probes"), Plan::new(&groups, images as u32), augment)
}

/// Σ term(aᵢ, bᵢ) in f64, in an order that does not depend on the threads.
pub fn sum_over(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
    let stretch = |(a, b): (&[f32], &[f32])| {
        let (a, a_rest) = a.as_chunks::<8>();
        let (b, b_rest) = b.as_chunks::<8>();
        let mut sums = [0.0; 8];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..8 {
                sums[lane] += term(a[lane].into(), b[lane].into());
            }
        }
        sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a.into(), b.into()))).sum()
    };
    a.par_chunks(STRETCH).zip(b.par_chunks(STRETCH)).map(stretch).collect::<Vec<f64>>().iter().sum()
}

pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    sum_over(a, b, |a, b| a * b)
}

/// Scales a vector to length 1, unless it is zero, and returns the length that it had.
pub fn normalise(vector: &mut [f32]) -> f64 {
    let length = dot(vector, vector).sqrt();
    let divisor = length.max(f64::MIN_POSITIVE);
    vector.par_chunks_mut(STRETCH).for_each(|stretch| {
        stretch.iter_mut().for_each(|part| *part = (f64::from(*part) / divisor) as f32);
    });
    length
}

/// A vector of ±1.
pub fn random_signs(stream: RandomStream, owner: u64, length: usize) -> Vec<f32> {
    let mut signs = vec![0.0; length];
    signs.par_chunks_mut(128).enumerate().for_each(|(block, signs)| {
        let words = stream.words(owner, block as u64);
        for (bit, sign) in signs.iter_mut().enumerate() {
            *sign = 1.0 - 2.0 * (words[bit / 32] >> (bit % 32) & 1) as f32;
        }
    });
    signs
}

/// The squared length of each tensor's part of a vector.
pub fn squares(net: &Architecture, vector: &[f32]) -> Vec<f64> {
    net.tensors().into_iter().map(|tensor| &vector[tensor.range]).map(|part| dot(part, part)).collect()
}

/// The labels of arrays that have a value for each tensor.
pub fn layer_names(net: &Architecture) -> Vec<String> {
    net.tensors().into_iter().map(|tensor| tensor.name).collect()
}
