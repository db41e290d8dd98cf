//! The backend's loop: what is the same in both precisions.

use super::batch::{Batch, DeviceData};
use super::draws::{DeviceSampler, MAX_STEPS};
use super::update::Parameters;
use crate::control::Control;
use crate::error::{Result, require};
use crate::gpu::{self, Buffer, Stream};
use crate::method::Method;
use crate::net::architecture::Architecture;
use crate::net::backend::{NetBackend, Problem, Score, Tuned};
use crate::net::data::Split;
use crate::net::draws::{Draw, Sampler};
use crate::net::optimizer::NetOptimizer;
use std::ops::Range;
use std::sync::Arc;

/// The steps that are drawn and queued together.
const STEPS_AT_ONCE: u64 = MAX_STEPS as u64;
/// A microbatch of this size divides both of CIFAR-10's splits.
const SCORED_AT_ONCE: usize = 1000;
/// How much work may be queued before the host waits for it, so that cancelling takes effect soon.
const MAX_QUEUED_FLOPS: f64 = 2e13;
const MAX_QUEUED_MICROBATCHES: f64 = 512.0;
/// A tuner's trial has two steps, so that it sees how one runs into the next. They are small, so that none diverges.
const TRIAL_STEPS: usize = 2;
const TRIAL_STEP_SIZE: f64 = 1e-3;

/// The passes of a network in one precision. They queue their work and do not wait for it.
pub(super) trait NetworkPasses: Send {
    /// The most images that go through the net at once. It follows from the architecture alone.
    fn microbatch_size(&self) -> usize;

    fn parameters(&mut self) -> &mut Parameters;

    fn set_weights(&mut self, weights: &[f32]) -> Result<()>;

    fn set_buffer(&mut self, place: usize, values: &[f32]) -> Result<()>;

    /// The weights, the sums or a buffer, in PyTorch's layout.
    fn download(&self, choose: &dyn Fn(&Parameters) -> &Buffer<f32>) -> Result<Vec<f32>>;

    /// See [`NetBackend::attributes`]. A microbatch of a step has this many images.
    fn attributes(&self, images: usize) -> Result<Vec<(&'static str, String)>>;

    /// See [`NetBackend::tune`]. A trial takes a step on each batch.
    fn tune(&mut self, _batches: &[Batch], _budget: Option<f64>) -> Result<Option<Tuned>> {
        Ok(None)
    }

    fn score(&mut self, batch: Batch) -> Result<()>;

    /// Adds the batch's gradient to the sums.
    fn accumulate(&mut self, batch: Batch) -> Result<()>;

    /// Takes a step on each batch. Calls with as many batches have the same batches, with new draws in them.
    fn steps(&mut self, batches: &[Batch]) -> Result<()>;
}

pub(super) struct CudaNetwork<P> {
    stream: Stream,
    control: Control,
    passes: P,
    data: Arc<DeviceData>,
    device_sampler: DeviceSampler,
    /// The run's, with a small and constant step.
    trial_optimizer: NetOptimizer,
    diverged: Buffer<u32>,
    slots: usize,
    net: Architecture,
    flops_per_image: f64,
    /// The share of the limits above that is queued now.
    backlog: f64,
}

impl<P: NetworkPasses> CudaNetwork<P> {
    pub fn new(stream: Stream, problem: &Problem, passes: P, control: &Control) -> Result<Self> {
        let slots = problem.sampler.plan.slots();
        let data = DeviceData::shared(&stream, &problem.data)?;
        let rows = problem.sampler.plan.rows as usize;
        let images = data.images(Split::Train);
        require!((1..=images).contains(&rows), "the method draws from {rows} images, and there are {images}");
        Ok(Self {
            device_sampler: DeviceSampler::new(
                &stream,
                problem.sampler,
                problem.optimizer.clone(),
                if slots <= passes.microbatch_size() { STEPS_AT_ONCE as usize } else { 1 },
            )?,
            trial_optimizer: NetOptimizer { step_size: TRIAL_STEP_SIZE, schedule: None, ..problem.optimizer.clone() },
            diverged: stream.zeros(1)?,
            net: problem.net.clone(),
            flops_per_image: problem.net.flops_per_image(),
            backlog: 0.0,
            stream,
            control: control.clone(),
            passes,
            data,
            slots,
        })
    }

    /// Notes that a microbatch was queued, and waits for the card if it is far behind.
    fn throttle(&mut self, images: usize) -> Result<()> {
        self.backlog += (images as f64 * self.flops_per_image / MAX_QUEUED_FLOPS).max(1.0 / MAX_QUEUED_MICROBATCHES);
        if self.backlog >= 1.0 {
            self.backlog = 0.0;
            self.stream.wait()?;
        }
        Ok(())
    }

    fn drawn(&self, draws: &Buffer<Draw>, slots: Range<usize>) -> Batch {
        let mut batch = self.data.batch(Split::Train, 0, slots.len(), &self.net);
        batch.draws = draws.at(slots.start);
        batch
    }

    fn of_step(&self, slots: Range<usize>) -> Batch {
        let mut batch = self.drawn(&self.device_sampler.draws, slots);
        batch.diverged = self.diverged.pointer();
        batch
    }

    /// Leaves the gradient of these batches in the sums.
    fn sum(&mut self, batches: Vec<Batch>) -> Result<()> {
        self.passes.parameters().clear_sums()?;
        for batch in batches {
            self.control.check()?;
            self.passes.accumulate(batch)?;
            self.throttle(batch.count as usize)?;
        }
        Ok(())
    }

    /// Takes some of these steps, each in one microbatch, and returns how many.
    fn whole_batch_steps(&mut self, steps: Range<u64>) -> Result<u64> {
        let count = if steps.end - steps.start >= STEPS_AT_ONCE { STEPS_AT_ONCE } else { 1 };
        self.device_sampler.draw(steps.start..steps.start + count, self.passes.parameters().rules.as_ref())?;
        let batches: Vec<_> =
            microbatches(count as usize * self.slots, self.slots).map(|slots| self.of_step(slots)).collect();
        self.passes.steps(&batches)?;
        (0..count).try_for_each(|_| self.throttle(self.slots))?;
        Ok(count)
    }

    /// Takes a step of several microbatches, unless the run is cancelled first. Only its end touches the weights.
    fn microbatched_step(&mut self, step: u64) -> Result<u64> {
        let diverged = self.stream.download(&self.diverged)?;
        self.device_sampler.draw(step..step + 1, self.passes.parameters().rules.as_ref())?;
        match self
            .sum(microbatches(self.slots, self.passes.microbatch_size()).map(|slots| self.of_step(slots)).collect())
        {
            Err(crate::Error::Stopped) => self.stream.write(&mut self.diverged, &diverged).map(|()| 0),
            summed => summed.and_then(|()| self.passes.parameters().apply_sums(0)).map(|()| 1),
        }
    }
}

fn microbatches(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |first| first..count.min(first + size))
}

impl<P: NetworkPasses> NetBackend for CudaNetwork<P> {
    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        let given = weights.len();
        let expected = self.net.parameters();
        require!(given == expected, "{given} weights were given for a net of {expected}");
        self.stream.clear(&mut self.diverged)?;
        self.passes.set_weights(weights)
    }

    fn weights(&mut self) -> Result<Vec<f32>> {
        let _range = gpu::range("download weights");
        self.passes.download(&|parameters| &parameters.master)
    }

    fn set_buffer(&mut self, place: usize, values: &[f32]) -> Result<()> {
        self.passes.set_buffer(place, values)
    }

    fn buffer(&mut self, place: usize) -> Result<Vec<f32>> {
        self.passes.download(&|parameters| &parameters.buffers[place])
    }

    fn attributes(&self) -> Result<Vec<(&'static str, String)>> {
        self.passes.attributes(self.slots.min(self.passes.microbatch_size()))
    }

    fn tune(&mut self, budget: Option<f64>) -> Result<Option<Tuned>> {
        let images = self.slots.min(self.passes.microbatch_size());
        let plan = Method::Sgd { batch: images as u64 }.plan(TRIAL_STEP_SIZE, self.data.images(Split::Train) as u32);
        let mut device_sampler =
            DeviceSampler::new(&self.stream, Sampler::new(0, plan, true), self.trial_optimizer.clone(), TRIAL_STEPS)?;
        device_sampler.draw(0..TRIAL_STEPS as u64, self.passes.parameters().rules.as_ref())?;
        let batches: Vec<_> =
            microbatches(TRIAL_STEPS * images, images).map(|slots| self.drawn(&device_sampler.draws, slots)).collect();
        self.passes.tune(&batches, budget)
    }

    fn advance(&mut self, steps: Range<u64>) -> Result<u64> {
        let _range = gpu::range(format_args!("steps {steps:?}"));
        let gpu = self.stream.gpu.clone();
        let _turn = gpu.take_turn();
        let mut next = steps.start;
        while next < steps.end && !self.control.is_cancelled() {
            let short = self.slots <= self.passes.microbatch_size();
            next += if short { self.whole_batch_steps(next..steps.end)? } else { self.microbatched_step(next)? };
        }
        self.backlog = 0.0;
        self.stream.wait()?;
        Ok(next - steps.start)
    }

    fn diverged(&mut self) -> Result<bool> {
        Ok(self.stream.download(&self.diverged)? != [0])
    }

    fn evaluate(&mut self, split: Split, count: usize) -> Result<Score> {
        let _range = gpu::range("evaluate");
        let images = self.data.images(split);
        require!(count <= images, "{count} images cannot be scored: there are {images}");
        let gpu = self.stream.gpu.clone();
        let _turn = gpu.take_turn();
        let scores = self.stream.zeros::<[f32; 2]>(count)?;
        for microbatch in microbatches(count, self.passes.microbatch_size().min(SCORED_AT_ONCE)) {
            self.control.check()?;
            let mut batch = self.data.batch(split, microbatch.start, microbatch.len(), &self.net);
            batch.scores = scores.at(microbatch.start);
            self.passes.score(batch)?;
            self.throttle(microbatch.len())?;
        }
        let scores = self.stream.download(&scores)?;
        let mean = |column: usize| scores.iter().map(|score| f64::from(score[column])).sum::<f64>() / count as f64;
        Ok(Score { loss: mean(0), accuracy: mean(1) })
    }

    fn gradient(&mut self, draws: &[Draw]) -> Result<Vec<f32>> {
        let _range = gpu::range("gradient");
        let images = self.data.images(Split::Train);
        require!(draws.iter().all(|draw| (draw.index as usize) < images), "a draw is past the last of {images} images");
        let uploaded = self.stream.upload(draws)?;
        self.sum(
            microbatches(draws.len(), self.passes.microbatch_size())
                .map(|slots| self.drawn(&uploaded, slots))
                .collect(),
        )?;
        self.passes.download(&|parameters| &parameters.sums)
    }
}
