//! The bf16 path's parameters: for each padded layer, (tap, 8 outputs, 8 inputs) of 8×8 matrices, and then the biases.

use super::layer::{WeightedLayer, offsets};
use super::update::Parameters;
use crate::error::Result;
use crate::gpu::{Buffer, Launch, Pointer, Stream, mirror};
use crate::net::optimizer::NetOptimizer;

/// Layers start at multiples of this, so that no matrix of bf16 weights straddles two cache lines.
const LAYER_ALIGNMENT: usize = 128;

#[derive(Clone, Copy)]
#[repr(C)]
struct LayoutArguments {
    plain: Pointer,
    blocked: Pointer,
    rounded: Pointer,
    outputs: u32,
    channels: u32,
    positions: u32,
    padded_outputs: u32,
    padded_inputs: u32,
    taps: u32,
}

mirror! {
    "net/layout.cu";
    LayoutArguments { plain, blocked, rounded, outputs, channels, positions, padded_outputs, padded_inputs, taps }
}

pub(super) struct ParameterLayout {
    stream: Stream,
    pub layers: Vec<WeightedLayer>,
    /// Where each layer starts in PyTorch's layout, and then the total.
    plain: Vec<usize>,
    /// The same in the layout of 8×8 matrices.
    pub blocked: Vec<usize>,
}

impl ParameterLayout {
    pub fn new(stream: &Stream, layers: Vec<WeightedLayer>) -> Self {
        let plain = offsets(layers.iter().map(WeightedLayer::parameters));
        let blocked = offsets(layers.iter().map(|layer| layer.padded().parameters().next_multiple_of(LAYER_ALIGNMENT)));
        Self { stream: stream.clone(), layers, plain, blocked }
    }

    pub fn allocate(&self, optimizer: &NetOptimizer) -> Result<Parameters> {
        Parameters::new(&self.stream, self.blocked[self.layers.len()], true, optimizer)
    }

    /// A layer's bf16 weights and its f32 biases.
    pub fn operands(&self, parameters: &Parameters, index: usize) -> (Pointer, Pointer) {
        let first = self.blocked[index];
        (parameters.rounded_at(first), parameters.master.at(first + self.layers[index].padded().weights()))
    }

    /// Sets the parameters, which `allocate` made, from values in PyTorch's layout.
    pub fn upload(&self, parameters: &mut Parameters, values: &[f32]) -> Result<()> {
        assert_eq!(values.len(), self.plain[self.layers.len()]);
        // A run that diverged leaves NaN in the padding too.
        self.stream.clear(&mut parameters.master)?;
        parameters.rounded.iter_mut().try_for_each(|rounded| self.stream.clear(rounded))?;
        self.arrange("block_parameters", &self.stream.upload(values)?, |at| {
            [parameters.master.at(at), parameters.rounded_at(at)]
        })
    }

    /// The same for one of their optimizer's buffers.
    pub fn upload_buffer(&self, blocked: &mut Buffer<f32>, values: &[f32]) -> Result<()> {
        assert_eq!(values.len(), self.plain[self.layers.len()]);
        self.stream.clear(blocked)?;
        self.arrange("block_parameters", &self.stream.upload(values)?, |at| [blocked.at(at), Pointer::NULL])
    }

    pub fn download(&self, blocked: &Buffer<f32>) -> Result<Vec<f32>> {
        let plain = self.stream.zeros(self.plain[self.layers.len()])?;
        self.arrange("unblock_parameters", &plain, |at| [blocked.at(at), Pointer::NULL])?;
        self.stream.download(&plain)
    }

    fn arrange(&self, kernel: &str, plain: &Buffer<f32>, blocked_at: impl Fn(usize) -> [Pointer; 2]) -> Result<()> {
        let kernel = self.stream.gpu.module("net/layout")?.kernel(kernel)?;
        self.layers.iter().enumerate().try_for_each(|(index, layer)| {
            let padded = layer.padded();
            let [blocked, rounded] = blocked_at(self.blocked[index]);
            let arguments = LayoutArguments {
                plain: plain.at(self.plain[index]),
                blocked,
                rounded,
                outputs: layer.outputs as u32,
                channels: layer.inputs as u32,
                positions: layer.positions() as u32,
                padded_outputs: padded.outputs as u32,
                padded_inputs: padded.tap_inputs() as u32,
                taps: layer.taps() as u32,
            };
            // SAFETY: the buffers have this layout's lengths, and are freed in this stream's order.
            unsafe { self.stream.launch(&kernel, Launch::covering(layer.parameters(), 256), &arguments) }
        })
    }
}
