//! What the training loop asks of a device.

use super::architecture::Architecture;
use super::data::{Dataset, Split};
use super::draws::{Draw, Sampler};
use super::optimizer::NetOptimizer;
use crate::error::Result;
use crate::settings::choices;
use crate::store::stored_as_text;
use std::ops::Range;
use std::sync::Arc;

choices! {
    /// How a network's operands are rounded. Sums and master weights are f32 in both.
    pub enum NetPrecision {
        /// bfloat16, for the tensor cores
        Bf16 = "bf16",
        /// Single precision
        F32 = "f32",
    }
}

stored_as_text!(NetPrecision);

impl NetPrecision {
    pub(crate) fn by_default(on_gpu: bool) -> Self {
        if on_gpu { Self::Bf16 } else { Self::F32 }
    }
}

/// Everything that a backend is built from.
#[derive(Debug, Clone)]
pub struct Problem {
    pub net: Architecture,
    pub data: Arc<Dataset>,
    pub precision: NetPrecision,
    /// That of a constant step.
    pub sampler: Sampler,
    /// For weights and biases alike.
    pub optimizer: NetOptimizer,
}

impl Problem {
    /// The slots of a step, with the coefficients that the schedule gives them.
    pub fn draws(&self, step: u64) -> Vec<Draw> {
        Sampler { plan: self.optimizer.plan(step, self.sampler.plan), ..self.sampler }.draws(step)
    }

    /// The least time that these steps could take on any card, from their arithmetic and from their launches.
    pub fn least_seconds(&self, steps: u64) -> f64 {
        const PEAK_FLOPS: f64 = 1e15;
        const SECONDS_PER_LAYER: f64 = 4e-6;
        let flops = self.sampler.plan.slots() as f64 * self.net.flops_per_image();
        steps as f64 * (flops / PEAK_FLOPS).max(self.net.layers.len() as f64 * SECONDS_PER_LAYER)
    }
}

/// What tuning has found so far.
#[derive(Debug, Clone)]
pub struct Tuned {
    pub variant: String,
    /// Changes to the variant: those that have been timed, those that have not, and those that gave other bits or failed.
    pub tried: usize,
    pub left: usize,
    pub discarded: usize,
}

/// Mean cross-entropy and the fraction of correct answers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Score {
    pub loss: f64,
    pub accuracy: f64,
}

/// A network on a device. Parameter vectors are laid out as [`Architecture::tensors`] says.
///
/// Every long call checks its [`Control`](crate::Control) between microbatches. None but `advance` changes later steps' bits.
pub trait NetBackend: Send {
    fn set_weights(&mut self, weights: &[f32]) -> Result<()>;

    fn weights(&mut self) -> Result<Vec<f32>>;

    /// Sets the one at this place of the optimizer's [buffers](NetOptimizer::buffers).
    fn set_buffer(&mut self, place: usize, values: &[f32]) -> Result<()>;

    fn buffer(&mut self, place: usize) -> Result<Vec<f32>>;

    /// What a result records of the kernels, by name.
    fn attributes(&self) -> Result<Vec<(&'static str, String)>> {
        Ok(Vec::new())
    }

    /// Takes the fastest known way to run steps, after searching for up to a [budget](crate::gpu::tuner::budget).
    /// The weights must be set, and stay as they are. `None` where there is only one way.
    fn tune(&mut self, _budget: Option<f64>) -> Result<Option<Tuned>> {
        Ok(None)
    }

    /// Takes these steps and waits for them. Returns how many it took: fewer only after cancelling, and an
    /// abandoned step leaves no trace. The bits do not depend on how a run is cut into calls.
    fn advance(&mut self, steps: Range<u64>) -> Result<u64>;

    /// Whether any step since `set_weights` met a loss that was not finite. Cheap.
    fn diverged(&mut self) -> Result<bool>;

    /// Scores the first `count` images of a split, without augmentation.
    fn evaluate(&mut self, split: Split, count: usize) -> Result<Score>;

    /// Σ c ∇Uᵢ(w) over the given draws of training images.
    fn gradient(&mut self, draws: &[Draw]) -> Result<Vec<f32>>;
}
