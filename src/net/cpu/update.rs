//! An optimizer's step, from a gradient that has been summed.

use super::lanes::{AlignedFloats, WriteMode, with_simd};
use crate::net::optimizer::UpdateRule;
use rayon::prelude::*;

const STRETCH: usize = 1 << 16;
/// The buffers of a weight without a gradient decay for ever. They end at 0 here, as subnormal numbers are slow.
const NEGLIGIBLE: f32 = 1e-30;

pub fn apply(rule: UpdateRule, weights: &mut [f32], sums: &[f32], buffers: &mut [AlignedFloats]) {
    let stretches = weights.par_chunks_mut(STRETCH).zip(sums.par_chunks(STRETCH));
    match buffers {
        [] => stretches.for_each(|(weights, sums)| WriteMode::Descend { shrink: rule.decay }.on_all(weights, sums)),
        [first] => stretches
            .zip(first.par_chunks_mut(STRETCH))
            .for_each(|((weights, sums), first)| with_simd!(_simd => momentum(rule, weights, sums, first))),
        [first, second, ..] => stretches
            .zip(first.par_chunks_mut(STRETCH).zip(second.par_chunks_mut(STRETCH)))
            .for_each(|((weights, sums), moments)| with_simd!(_simd => adam(rule, weights, sums, moments))),
    }
}

#[inline(always)]
fn flushed(value: f32) -> f32 {
    if value.abs() < NEGLIGIBLE { 0.0 } else { value }
}

/// Takes the gradient estimate into the first buffer, and returns it.
#[inline(always)]
fn take_in(rule: UpdateRule, weight: f32, sum: f32, first: &mut f32) -> f32 {
    let gradient = rule.scale * sum + rule.decay * weight;
    *first = flushed(rule.keep * *first + rule.take * gradient);
    gradient
}

#[inline(always)]
fn momentum(rule: UpdateRule, weights: &mut [f32], sums: &[f32], velocities: &mut [f32]) {
    for ((weight, &sum), velocity) in weights.iter_mut().zip(sums).zip(velocities) {
        let gradient = take_in(rule, *weight, sum, velocity);
        *weight -= rule.size * (rule.direct * gradient + rule.carried * *velocity);
    }
}

#[inline(always)]
fn adam(rule: UpdateRule, weights: &mut [f32], sums: &[f32], (firsts, seconds): (&mut [f32], &mut [f32])) {
    for ((weight, &sum), (first, second)) in weights.iter_mut().zip(sums).zip(firsts.iter_mut().zip(seconds)) {
        let gradient = take_in(rule, *weight, sum, first);
        *second = flushed(*second + rule.second_rate * (gradient * gradient - *second));
        *weight -= rule.size * (*first / (rule.correction * second.sqrt() + rule.epsilon));
    }
}
