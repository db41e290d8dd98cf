//! A network as the kernels see it: layers with weights, each with the pools that follow it.

use crate::gpu::Pointer;
use crate::net::architecture::{Architecture, Layer};
use std::fmt;

/// The images in one matrix of a bf16 map.
pub(super) const GROUP: usize = 8;

/// A channel count as the bf16 path stores it. The extra channels and their weights are zero, and stay so.
pub(super) fn padded(channels: usize) -> usize {
    channels.next_multiple_of(16)
}

/// A layer with weights. It reads `inputs` maps of `side`×`side`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct WeightedLayer {
    pub dense: bool,
    pub side: usize,
    pub inputs: usize,
    pub outputs: usize,
    /// The pools that follow it.
    pub pools: usize,
}

impl WeightedLayer {
    /// The number of pools that come before any weights, and the layers.
    pub fn of(net: &Architecture) -> (usize, Vec<Self>) {
        let mut first_pools = 0;
        let mut layers = Vec::<Self>::new();
        for kind in &net.layers {
            match *kind {
                Layer::Pool { .. } => *layers.last_mut().map_or(&mut first_pools, |layer| &mut layer.pools) += 1,
                Layer::Convolution { side, inputs, outputs } => {
                    layers.push(Self { dense: false, side, inputs, outputs, pools: 0 });
                }
                Layer::Dense { side, channels, outputs } => {
                    layers.push(Self { dense: true, side, inputs: channels, outputs, pools: 0 });
                }
            }
        }
        (first_pools, layers)
    }

    /// The side of its output, before any pool.
    pub fn output_side(&self) -> usize {
        if self.dense { 1 } else { self.side }
    }

    /// The weights that join one input channel to one output.
    pub fn positions(&self) -> usize {
        if self.dense { self.side * self.side } else { 9 }
    }

    pub fn weights(&self) -> usize {
        self.outputs * self.inputs * self.positions()
    }

    pub fn parameters(&self) -> usize {
        self.weights() + self.outputs
    }

    /// Where the biases are among f32 parameters in PyTorch's layout.
    pub(super) fn bias(&self, parameters: Pointer) -> Pointer {
        Pointer(parameters.0 + 4 * self.weights() as u64)
    }

    /// The layer with its channels padded.
    pub(super) fn padded(&self) -> Self {
        Self { inputs: padded(self.inputs), outputs: padded(self.outputs), ..*self }
    }

    pub(super) fn taps(&self) -> usize {
        if self.dense { 1 } else { 9 }
    }

    /// The inputs of one tap: a dense layer takes a whole map as channels of one position.
    pub(super) fn tap_inputs(&self) -> usize {
        self.inputs * self.positions() / self.taps()
    }
}

impl fmt::Display for WeightedLayer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { dense, side, inputs, outputs, pools } = *self;
        let kind = if dense { "dense" } else { "conv" };
        let pool = if pools > 0 { " P" } else { "" };
        write!(out, "{kind} {inputs}x{side}x{side} to {outputs}{pool}")
    }
}

/// Where each of these lengths starts when they are laid end to end, and then their total.
pub(super) fn offsets(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}
