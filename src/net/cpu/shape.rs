//! A weighted layer with the pools that follow it, and where its parameters lie in the backend's padded vector.

use super::lanes::{LINE, padded};
use crate::net::architecture::{Architecture, Layer};
use rayon::prelude::*;
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LayerKind {
    Convolution,
    Dense,
}

/// Maps are (row, column, channel). Channels are padded with zeros to whole lines, except in the input image.
///
/// Weights are matrices of (input, output), padded likewise: one for each tap of a convolution, but only one for the
/// first convolution, whose inputs are (tap column, tap row, channel), and for a dense layer (row, column, channel).
#[derive(Debug, Clone, Copy)]
pub struct LayerShape {
    pub kind: LayerKind,
    pub side: usize,
    pub channels: usize,
    pub outputs: usize,
    pub pools: u32,
    pub first: bool,
    pub last: bool,
    /// The place of the first weight.
    pub start: usize,
}

impl LayerShape {
    /// The weighted layers of a net. Pools before the first of them belong to the input.
    pub fn all(net: &Architecture) -> Vec<Self> {
        let mut shapes: Vec<Self> = Vec::new();
        for (place, layer) in net.layers.iter().enumerate() {
            let (kind, side, channels, outputs) = match *layer {
                Layer::Convolution { side, inputs, outputs } => (LayerKind::Convolution, side, inputs, outputs),
                Layer::Dense { side, channels, outputs } => (LayerKind::Dense, side, channels, outputs),
                Layer::Pool { .. } => {
                    shapes.last_mut().into_iter().for_each(|shape| shape.pools += 1);
                    continue;
                }
            };
            let first = shapes.is_empty();
            let last = place + 1 == net.layers.len();
            let start = shapes.last().map_or(0, |shape| shape.biases().end);
            shapes.push(Self { kind, side, channels, outputs, pools: 0, first, last, start });
        }
        shapes
    }

    /// Floats in a pixel of the input.
    pub fn input_pitch(&self) -> usize {
        if self.first { self.channels } else { padded(self.channels) }
    }

    /// Floats in a pixel of the output, and in a row of weights.
    pub fn width(&self) -> usize {
        padded(self.outputs)
    }

    /// The side of the output before pooling.
    pub fn sum_side(&self) -> usize {
        if self.kind == LayerKind::Dense { 1 } else { self.side }
    }

    pub fn input_size(&self) -> usize {
        self.side.pow(2) * self.input_pitch()
    }

    pub fn sum_size(&self) -> usize {
        self.sum_side().pow(2) * self.width()
    }

    pub fn output_size(&self) -> usize {
        self.sum_size() >> (2 * self.pools)
    }

    /// The rows of a weight matrix, without padding.
    pub fn depth(&self) -> usize {
        match self.kind {
            LayerKind::Dense => self.side.pow(2) * self.channels,
            LayerKind::Convolution if self.first => 9 * self.channels,
            LayerKind::Convolution => self.channels,
        }
    }

    pub fn matrix_size(&self) -> usize {
        padded(self.depth()) * self.width()
    }

    pub fn weights(&self) -> Range<usize> {
        let matrices = if self.kind == LayerKind::Convolution && !self.first { 9 } else { 1 };
        self.start..self.start + matrices * self.matrix_size()
    }

    pub fn biases(&self) -> Range<usize> {
        self.weights().end..self.weights().end + self.width()
    }

    fn fan_in(&self) -> usize {
        self.channels * if self.kind == LayerKind::Dense { self.side.pow(2) } else { 9 }
    }

    /// For each weight of one output, in PyTorch's order, its place among the layer's weights if that output is the first.
    fn places(&self) -> Vec<usize> {
        let positions = self.fan_in() / self.channels;
        let row = |channel: usize, position: usize| match self.kind {
            LayerKind::Dense => position * self.channels + channel,
            LayerKind::Convolution if self.first => (position % 3 * 3 + position / 3) * self.channels + channel,
            LayerKind::Convolution => position * padded(self.channels) + channel,
        };
        (0..self.fan_in()).map(|input| row(input / positions, input % positions) * self.width()).collect()
    }
}

/// Copies a layer's parameters from the front of `flat`, which is in PyTorch's layout, into the padded vector.
pub fn import(shape: &LayerShape, flat: &mut &[f32], padded: &mut [f32]) {
    let places = shape.places();
    let (weights, rest) = flat.split_at(places.len() * shape.outputs);
    // A line of outputs at a time, so that both sides move through whole lines.
    for (line, rows) in weights.chunks(LINE * places.len()).enumerate() {
        for (input, place) in places.iter().enumerate() {
            let outputs = padded[shape.start + place + line * LINE..].iter_mut();
            outputs.zip(rows.chunks_exact(places.len())).for_each(|(weight, row)| *weight = row[input]);
        }
    }
    padded[shape.biases()][..shape.outputs].copy_from_slice(&rest[..shape.outputs]);
    *flat = &rest[shape.outputs..];
}

/// The reverse of [`import`], for all layers.
pub fn export(shapes: &[LayerShape], padded: &[f32]) -> Vec<f32> {
    /// Inputs whose lines stay in the first-level cache while their outputs are picked out.
    const BLOCK: usize = 128;
    let mut flat = vec![0.0; shapes.iter().map(|shape| (shape.fan_in() + 1) * shape.outputs).sum()];
    let mut rest = &mut flat[..];
    for shape in shapes {
        let places = shape.places();
        let (weights, after) = rest.split_at_mut(places.len() * shape.outputs);
        weights.par_chunks_mut(LINE * places.len()).enumerate().for_each(|(line, rows)| {
            let mut lines = [[0.0; LINE]; BLOCK];
            for (block, some) in places.chunks(BLOCK).enumerate() {
                for (copy, place) in lines.iter_mut().zip(some) {
                    copy.copy_from_slice(&padded[shape.start + place + line * LINE..][..LINE]);
                }
                for (output, row) in rows.chunks_mut(places.len()).take(LINE).enumerate() {
                    row[block * BLOCK..].iter_mut().zip(&lines).for_each(|(weight, line)| *weight = line[output]);
                }
            }
        });
        let (biases, after) = after.split_at_mut(shape.outputs);
        biases.copy_from_slice(&padded[shape.biases()][..shape.outputs]);
        rest = after;
    }
    flat
}
