//! The CPU backend for networks. It imitates bf16 by rounding what the tensor cores would read.

mod activation;
mod ends;
mod gemm;
mod hessian;
mod hints;
mod lanes;
mod layer;
mod lowering;
mod shape;
mod stack;
#[cfg(test)]
mod tests;
mod update;
mod view;
mod winograd;

pub(super) use hessian::CpuHessian;

use super::backend::{NetBackend, NetPrecision, Problem, Score};
use super::data::Split;
use super::draws::Draw;
use crate::control::Control;
use crate::error::{Error, Result};
use ends::ImageScore;
use lanes::{AlignedFloats, WriteMode, padded, round_to_bf16};
use layer::{CpuLayer, Workspace};
use rayon::prelude::*;
use shape::{LayerShape, export, import};
use std::ops::Range;

/// Limits on a microbatch, which goes through the net at once: on its memory, and on the wait after cancelling.
const MICROBATCH_IMAGES: usize = 128;
const MICROBATCH_FLOATS: usize = 1 << 25;
const MICROBATCH_FLOPS: f64 = 2e11;

pub fn open(problem: Problem, control: &Control) -> Box<dyn NetBackend> {
    Box::new(CpuNetwork::new(problem, control))
}

struct CpuNetwork {
    problem: Problem,
    control: Control,
    layers: Vec<CpuLayer>,
    microbatch: usize,
    /// Laid out as [`LayerShape`] says, like the next three.
    parameters: AlignedFloats,
    /// In bf16, the parameters that the layers read.
    rounded: AlignedFloats,
    gradient: AlignedFloats,
    /// The optimizer's.
    buffers: Vec<AlignedFloats>,
    /// The activations or gradients between two layers, and room for the next.
    signal: AlignedFloats,
    spare: AlignedFloats,
    work: Workspace,
    diverged: bool,
}

impl CpuNetwork {
    fn new(problem: Problem, control: &Control) -> Self {
        let layers: Vec<CpuLayer> =
            LayerShape::all(&problem.net).into_iter().map(|shape| CpuLayer::new(shape, problem.precision)).collect();
        let floats: usize = layers.iter().map(|layer| layer.shape.sum_size()).sum();
        let microbatch = (MICROBATCH_FLOATS / floats)
            .min((MICROBATCH_FLOPS / problem.net.flops_per_image()) as usize)
            .clamp(1, MICROBATCH_IMAGES);
        let [mut parameters, rounded, gradient, signal, spare]: [AlignedFloats; 5] = Default::default();
        let length = layers.last().map_or(0, |layer| layer.shape.biases().end);
        let mut buffers: Vec<AlignedFloats> = problem.optimizer.buffers().iter().map(|_| Default::default()).collect();
        buffers.iter_mut().chain([&mut parameters]).for_each(|floats| _ = floats.first(length));
        let work = Workspace::default();
        Self {
            problem,
            control: control.clone(),
            layers,
            microbatch,
            parameters,
            rounded,
            gradient,
            buffers,
            signal,
            spare,
            work,
            diverged: false,
        }
    }

    /// Equal microbatches, as few as there can be.
    fn microbatches<'a>(&self, draws: &'a [Draw]) -> std::slice::Chunks<'a, Draw> {
        draws.chunks(draws.len().div_ceil(draws.len().div_ceil(self.microbatch).max(1)).max(1))
    }

    fn weights_changed(&mut self) {
        self.layers.iter_mut().for_each(CpuLayer::weights_changed);
        if self.problem.precision == NetPrecision::Bf16 {
            let rounded = self.rounded.first(self.parameters.len());
            rounded.copy_from_slice(&self.parameters);
            for layer in &self.layers {
                rounded[layer.shape.weights()].par_chunks_mut(1 << 16).for_each(round_to_bf16);
            }
        }
    }

    /// Leaves the gradient of the logits in `signal`.
    fn forward(&mut self, split: Split, draws: &[Draw]) -> Vec<ImageScore> {
        let images = self.problem.data.split(split);
        let first = self.layers[0].shape;
        let bf16 = self.problem.precision == NetPrecision::Bf16;
        let maps = self.signal.first(draws.len() * first.input_size()).par_chunks_mut(first.input_size());
        maps.zip(draws).for_each(|(map, draw)| {
            ends::load(images, draw, first.side, map);
            if bf16 {
                round_to_bf16(map);
            }
        });
        for layer in &mut self.layers {
            let input = &self.signal[..draws.len() * layer.shape.input_size()];
            let output = self.spare.first(draws.len() * layer.shape.output_size());
            layer.forward(&[if bf16 { &self.rounded } else { &self.parameters }], input, output);
            std::mem::swap(&mut self.signal, &mut self.spare);
        }
        let classes = self.problem.net.classes();
        let logits = &mut self.signal[..draws.len() * padded(classes)];
        let cross_entropy = |(logits, draw): (&mut [f32], &Draw)| {
            ends::cross_entropy(logits, classes, images.labels[draw.index as usize].into(), draw.coefficient)
        };
        let scores = logits.chunks_mut(padded(classes)).zip(draws).map(cross_entropy).collect();
        if bf16 {
            round_to_bf16(logits);
        }
        scores
    }

    /// Applies `mode` with Σ c ∇U over one microbatch: to the parameters if it descends, and else to `gradient`.
    /// Returns whether every loss was finite.
    fn pass(&mut self, draws: &[Draw], mode: WriteMode) -> bool {
        // Inside the pool, the many short parallel loops need not wake this thread each time.
        rayon::scope(|_| {
            let scores = self.forward(Split::Train, draws);
            for layer in self.layers.iter_mut().rev() {
                let read = if self.problem.precision == NetPrecision::Bf16 { &self.rounded } else { &self.parameters };
                let output = &self.signal[..draws.len() * layer.shape.output_size()];
                let input = self.spare.first(draws.len() * layer.shape.input_size());
                layer.data_gradient(&[read], output, input, &mut self.work);
                let target = match mode {
                    WriteMode::Descend { .. } => &mut self.parameters,
                    _ => self.gradient.first(self.parameters.len()),
                };
                layer.weight_gradient(target, mode, &mut self.work);
                std::mem::swap(&mut self.signal, &mut self.spare);
            }
            scores.iter().all(|score| score.loss.is_finite())
        })
    }

    /// Sets `gradient` to Σ c ∇U, and returns whether every loss was finite.
    fn accumulate(&mut self, draws: &[Draw]) -> Result<bool> {
        if draws.is_empty() {
            self.gradient.first(self.parameters.len()).fill(0.0);
        }
        self.microbatches(draws).enumerate().try_fold(true, |finite, (place, microbatch)| {
            self.control.check()?;
            Ok(self.pass(microbatch, if place == 0 { WriteMode::Store } else { WriteMode::Add }) && finite)
        })
    }

    fn step(&mut self, step: u64) -> Result<()> {
        self.control.check()?;
        let draws = self.problem.draws(step);
        let rule = self.problem.optimizer.rule(step);
        if draws.len() <= self.microbatch && self.buffers.is_empty() {
            self.diverged |= !self.pass(&draws, WriteMode::Descend { shrink: rule.decay });
        } else {
            self.diverged |= !self.accumulate(&draws)?;
            update::apply(rule, &mut self.parameters, &self.gradient, &mut self.buffers);
        }
        self.weights_changed();
        Ok(())
    }
}

impl NetBackend for CpuNetwork {
    fn set_weights(&mut self, mut weights: &[f32]) -> Result<()> {
        self.parameters.fill(0.0);
        self.layers.iter().for_each(|layer| import(&layer.shape, &mut weights, &mut self.parameters));
        self.weights_changed();
        self.diverged = false;
        Ok(())
    }

    fn weights(&mut self) -> Result<Vec<f32>> {
        Ok(export(&LayerShape::all(&self.problem.net), &self.parameters))
    }

    fn set_buffer(&mut self, place: usize, mut values: &[f32]) -> Result<()> {
        self.buffers[place].fill(0.0);
        self.layers.iter().for_each(|layer| import(&layer.shape, &mut values, &mut self.buffers[place]));
        Ok(())
    }

    fn buffer(&mut self, place: usize) -> Result<Vec<f32>> {
        Ok(export(&LayerShape::all(&self.problem.net), &self.buffers[place]))
    }

    fn advance(&mut self, steps: Range<u64>) -> Result<u64> {
        for step in steps.clone() {
            match self.step(step) {
                Err(Error::Stopped) => return Ok(step - steps.start),
                taken => taken?,
            }
        }
        Ok(steps.end - steps.start)
    }

    fn diverged(&mut self) -> Result<bool> {
        Ok(self.diverged)
    }

    fn evaluate(&mut self, split: Split, count: usize) -> Result<Score> {
        let draws: Vec<Draw> = (0..count as u32).map(|index| Draw::plain(index, 0.0)).collect();
        let mut loss = 0.0;
        let mut right = 0;
        // Microbatches no larger than a step's, but for the smallest batches, need no more memory than training does.
        for microbatch in draws.chunks(self.problem.sampler.plan.slots().max(32).min(self.microbatch)) {
            self.control.check()?;
            for score in rayon::scope(|_| self.forward(split, microbatch)) {
                loss += f64::from(score.loss);
                right += u32::from(score.is_correct);
            }
        }
        Ok(Score { loss: loss / count as f64, accuracy: f64::from(right) / count as f64 })
    }

    fn gradient(&mut self, draws: &[Draw]) -> Result<Vec<f32>> {
        self.accumulate(draws)?;
        Ok(export(&LayerShape::all(&self.problem.net), &self.gradient))
    }
}
