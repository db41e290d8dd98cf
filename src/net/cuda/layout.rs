//! The bf16 path's parameters: for each padded stage, (tap, 8 outputs, 8 inputs) of 8×8 matrices, and then the biases.

use super::stage::{Stage, offsets};
use super::update::Parameters;
use crate::error::Result;
use crate::gpu::{Buffer, Launch, Pointer, Stream};

/// Stages start at multiples of this, so that no matrix of bf16 weights straddles two lines of the cache.
const STAGE_ALIGNMENT: usize = 128;

#[derive(Clone, Copy)]
#[repr(C)]
struct Arrangement {
    /// Plain, blocked and rounded.
    pointers: [Pointer; 3],
    sizes: [u32; 6],
}

pub(super) struct Layout {
    stream: Stream,
    pub stages: Vec<Stage>,
    plain: Vec<usize>,
    /// Where each stage starts, and then the total.
    pub blocked: Vec<usize>,
}

impl Layout {
    pub fn new(stream: &Stream, stages: Vec<Stage>) -> Self {
        let plain = offsets(stages.iter().map(Stage::parameters));
        let blocked = offsets(stages.iter().map(|stage| stage.padded().parameters().next_multiple_of(STAGE_ALIGNMENT)));
        Self { stream: stream.clone(), stages, plain, blocked }
    }

    pub fn allocate(&self, shrink: f32) -> Result<Parameters> {
        Parameters::new(&self.stream, self.blocked[self.stages.len()], true, shrink)
    }

    /// A stage's bf16 weights and its f32 biases.
    pub fn operands(&self, parameters: &Parameters, place: usize) -> (Pointer, Pointer) {
        let first = self.blocked[place];
        (parameters.rounded_at(first), parameters.master.at(first + self.stages[place].padded().weights()))
    }

    /// Sets the parameters, which `allocate` made, from values in PyTorch's layout.
    pub fn upload(&self, parameters: &mut Parameters, values: &[f32]) -> Result<()> {
        assert_eq!(values.len(), self.plain[self.stages.len()]);
        // A run that diverged leaves NaN in the padding too.
        self.stream.clear(&mut parameters.master)?;
        parameters.rounded.iter_mut().try_for_each(|rounded| self.stream.clear(rounded))?;
        self.arrange("block_parameters", &self.stream.upload(values)?, |at| {
            [parameters.master.at(at), parameters.rounded_at(at)]
        })
    }

    pub fn download(&self, blocked: &Buffer<f32>) -> Result<Vec<f32>> {
        let plain = self.stream.zeros(self.plain[self.stages.len()])?;
        self.arrange("unblock_parameters", &plain, |at| [blocked.at(at), Pointer::NULL])?;
        self.stream.download(&plain)
    }

    fn arrange(&self, kernel: &str, plain: &Buffer<f32>, blocked_at: impl Fn(usize) -> [Pointer; 2]) -> Result<()> {
        let kernel = self.stream.gpu.module("net/layout")?.kernel(kernel)?;
        self.stages.iter().enumerate().try_for_each(|(place, stage)| {
            let (padded, [blocked, rounded]) = (stage.padded(), blocked_at(self.blocked[place]));
            let sizes =
                [stage.outputs, stage.inputs, stage.positions(), padded.outputs, padded.tap_inputs(), stage.taps()];
            let pointers = [plain.at(self.plain[place]), blocked, rounded];
            let job = Arrangement { pointers, sizes: sizes.map(|size| size as u32) };
            // SAFETY: the buffers have this layout's lengths, and are freed in this stream's order.
            unsafe { self.stream.launch(&kernel, Launch::covering(stage.parameters(), 256), &job) }
        })
    }
}
