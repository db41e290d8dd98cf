//! The CUDA backend: one fused kernel for the steps, and on a second stream the kernels that tally what it observed.

mod advance;
mod buffers;
mod compact;
mod scratch;
mod tally;
mod tuning;

use super::backend::{
    Array, Capacity, Effort, ParticleBackend, Span, Task, particles_at_once, whole_particles_at_once,
};
use super::real::Real;
use super::tally::{Frame, Sums};
use crate::control::Control;
use crate::error::Result;
use crate::formula::Program;
use crate::formula::cuda::Variant;
use crate::gpu::{Check, Event, Gpu, Pointer, Stream};
use advance::{Arrays, Stepper};
use buffers::SpanBuffers;
use compact::Compactor;
use scratch::Scratch;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use tally::{DeviceColumns, Reducer};
use tuning::{TrialRunner, Tuning};

/// The share of stopped particles that is assumed, since only compacting would count them.
const STOPPED_SHARE: f64 = 0.5;

/// The values that a span of a program with arrays may observe, unless one record has more.
const ARRAYS_OBSERVED: usize = 1 << 24;

/// A span on the card.
struct QueuedSpan {
    output: usize,
    began: Event,
    ended: Event,
    is_compacted: bool,
}

pub struct CudaParticles<'a, T> {
    program: &'a Program,
    stream: Stream,
    pub stepper: Stepper<'a, T>,
    compactor: Compactor,
    reducer: Reducer<T>,
    tuning: Tuning,
    buffers: SpanBuffers<'a, T>,
    /// The output of the span that was last waited for.
    shown: usize,
    queued: VecDeque<QueuedSpan>,
    /// At most this many of the particles are still running.
    running: u32,
    /// For checks: the variant that every launch takes.
    pub forced: Option<Variant>,
}

impl<'a, T: Real> CudaParticles<'a, T> {
    pub fn new(gpu: &Arc<Gpu>, task: Task<'a>, control: &Control) -> Result<Self> {
        gpu.require(Check::Particles, control)?;
        let stream = gpu.stream()?;
        let stepper = Stepper::new(&stream, task, control)?;
        Ok(Self {
            program: task.program,
            tuning: Tuning::new(&stepper.source),
            stepper,
            compactor: Compactor::new(&stream, T::PRECISION)?,
            reducer: Reducer::new(gpu)?,
            buffers: SpanBuffers::new(&stream, task.program)?,
            shown: 0,
            queued: VecDeque::new(),
            running: 0,
            forced: None,
            stream,
        })
    }

    /// The particles' order for the next span, if compacting them is worth it.
    fn compact(&mut self, span: &Span, records: usize) -> Result<Option<Pointer>> {
        let (Some(field), Some(earlier)) = (self.program.running, self.buffers.earlier()) else { return Ok(None) };
        // A block whose particles have stopped makes way for the next by itself.
        if self.program.keeps_arrays || !span.repays_compaction(self.program, records, STOPPED_SHARE) {
            return Ok(None);
        }
        let flags = earlier.buffer.at(field * self.buffers.count());
        let particles = self.buffers.count();
        // SAFETY: an earlier state has every field of these particles.
        unsafe { self.compactor.launch(flags, particles, &mut self.buffers.outputs[self.buffers.next].compacted) }
            .map(Some)
    }

    fn array(&self, array: Array) -> &Scratch<T> {
        let output = &self.buffers.outputs[self.shown];
        if let Array::State = array { &output.state } else { &output.observed }
    }

    /// The first `count` columns of an array, which must have them.
    fn columns(&self, array: Array, count: usize) -> DeviceColumns {
        let buffer = &self.array(array).buffer;
        let particles = self.buffers.outputs[self.shown].particles;
        assert!(count * particles <= buffer.len());
        DeviceColumns::new(buffer.pointer(), particles)
    }
}

impl<T: Real> ParticleBackend<T> for CudaParticles<'_, T> {
    fn capacity(&self) -> Capacity {
        let work = 1 << 38;
        if self.program.keeps_arrays {
            return Capacity {
                particles: whole_particles_at_once(self.program, 1 << 26, 128, work),
                observed: ARRAYS_OBSERVED,
                work,
            };
        }
        Capacity { particles: particles_at_once(self.program, 1 << 24, 1 << 17, work), observed: 1 << 27, work }
    }

    fn load(&mut self, particles: Range<u64>, state: Option<&[T]>) -> Result<()> {
        let count = (particles.end - particles.start) as usize;
        // No later wave is much larger than the first.
        if self.program.keeps_arrays && self.buffers.count() == 0 {
            let Program { fields, .. } = self.program;
            let channels = self.program.channels();
            let sums = channels * size_of::<Sums>() / size_of::<T>();
            self.stepper.make_room(count, 2 * (count * fields + ARRAYS_OBSERVED.max(count * channels)) + sums)?;
        }
        self.buffers.load(particles, state)?;
        self.running = self.buffers.count() as u32;
        // A span that is still queued says nothing of how many of these particles run.
        self.queued.iter_mut().for_each(|queued| queued.is_compacted = false);
        Ok(())
    }

    fn tune(&mut self, trial: &Span, records: usize, instructions: f64) -> Result<()> {
        if self.forced.is_some() {
            return Ok(());
        }
        assert!(self.queued.len() < 2, "both outputs are taken");
        let Self { stepper, reducer, buffers, .. } = self;
        self.tuning.refine(&mut TrialRunner { stepper, reducer, buffers, span: trial, records }, instructions)
    }

    fn queue(&mut self, span: &Span, records: usize) -> Result<()> {
        assert!(self.queued.len() < 2, "both outputs are taken");
        let gpu = self.stream.gpu.clone();
        let arrays = self.buffers.arrays(records)?;
        let fitted = self.forced.map_or_else(|| self.stepper.fitted(self.tuning.variant, self.running), Ok)?;
        let _turn = gpu.take_turn();
        let began = self.stream.record_event()?;
        let order = self.compact(span, records)?;
        // SAFETY: `arrays` sized them, `order` lists these particles, and buffers are freed in stream order.
        unsafe { self.stepper.launch(fitted, span, Arrays { order: order.unwrap_or(Pointer::NULL), ..arrays }) }?;
        let ended = self.stream.record_event()?;
        self.queued.push_back(QueuedSpan { output: self.buffers.next, began, ended, is_compacted: order.is_some() });
        self.buffers.swap();
        Ok(())
    }

    fn wait(&mut self) -> Result<Effort> {
        let QueuedSpan { output, began, ended, is_compacted } = self.queued.pop_front().expect("a span is queued");
        let took = ended.wait_since(&began)?;
        self.shown = output;
        if is_compacted {
            self.running = self.buffers.outputs[output].compacted.read(&self.reducer.stream, 1)?[0];
        }
        Ok(Effort { took, running: self.running.into() })
    }

    fn sums(&mut self, columns: usize, limits: &[[f64; 2]]) -> Result<Vec<Sums>> {
        // SAFETY: `columns` checks that they are there.
        unsafe { self.reducer.sums(self.columns(Array::Observed, columns), columns, limits) }
    }

    fn counts(&mut self, frames: &[Frame], length: usize) -> Result<Vec<u32>> {
        let columns = frames.iter().flat_map(|frame| frame.axes).map(|axis| axis.column as usize + 1).max();
        assert!(
            frames
                .iter()
                .all(|Frame { axes, offset }| offset + u64::from(axes[0].bins * axes[1].bins) <= length as u64)
        );
        // SAFETY: both conditions have just been checked.
        unsafe { self.reducer.counts(self.columns(Array::Observed, columns.unwrap_or(0)), frames, length) }
    }

    fn read(&mut self, array: Array, columns: usize, particles: usize) -> Result<Vec<T>> {
        let held = self.buffers.outputs[self.shown].particles;
        if particles >= held {
            return self.array(array).read(&self.reducer.stream, columns * held);
        }
        // SAFETY: `columns` checks that they are there, and they are longer than `particles`.
        unsafe { self.reducer.heads(self.columns(array, columns), columns, particles) }
    }
}
