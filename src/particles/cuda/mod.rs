//! The CUDA backend: one fused kernel for the steps, and on a second stream the kernels that tally what it observed.

mod advance;
mod compact;
mod scratch;
mod tally;
mod tuning;

use super::backend::{Array, Capacity, Effort, ParticleBackend, Span, Task, particles_at_once};
use super::real::Real;
use super::tally::{Frame, Sums};
use crate::control::Control;
use crate::error::Result;
use crate::formula::Program;
use crate::formula::cuda::Variant;
use crate::gpu::{Check, Event, Gpu, Pointer, Stream};
use advance::{Arrays, Stepper};
use compact::Compactor;
use scratch::Scratch;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use tally::{Columns, Reducer};
use tuning::Tuning;

/// The share of stopped particles that is assumed, since only compacting would count them.
const STOPPED_SHARE: f64 = 0.5;

/// What a span leaves behind. Spans take turns with two of these, so one is read while the next span fills the other.
struct Output<T> {
    particles: usize,
    state: Scratch<T>,
    observed: Scratch<T>,
    compacted: Scratch<u32>,
}

/// A span on the card.
struct Queued {
    output: usize,
    began: Event,
    ended: Event,
    is_compacted: bool,
}

/// Where the next span finds its particles' state.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Zeros,
    /// In its own output.
    Loaded,
    /// In the output of the span before it.
    Continued,
}

pub struct CudaParticles<'a, T> {
    program: &'a Program,
    stream: Stream,
    pub stepper: Stepper<'a, T>,
    compactor: Compactor,
    reducer: Reducer<T>,
    tuning: Tuning,
    outputs: [Output<T>; 2],
    /// The output of the span that was last waited for, and that of the next to be queued.
    shown: usize,
    next: usize,
    queued: VecDeque<Queued>,
    particles: Range<u64>,
    origin: Origin,
    /// At most this many of the particles are still running.
    running: u32,
    /// For checks: the variant that every launch takes.
    pub forced: Option<Variant>,
}

impl<'a, T: Real> CudaParticles<'a, T> {
    pub fn new(gpu: &Arc<Gpu>, task: Task<'a>, control: &Control) -> Result<Self> {
        gpu.require(Check::Particles, control)?;
        let stream = gpu.stream()?;
        let output = || -> Result<_> {
            let (state, observed) = (Scratch::new(&stream)?, Scratch::new(&stream)?);
            Ok(Output { particles: 0, state, observed, compacted: Scratch::new(&stream)? })
        };
        let stepper = Stepper::new(&stream, task, control)?;
        Ok(Self {
            program: task.program,
            tuning: Tuning::new(&stepper.source),
            stepper,
            compactor: Compactor::new(&stream, T::PRECISION)?,
            reducer: Reducer::new(gpu)?,
            outputs: [output()?, output()?],
            shown: 0,
            next: 0,
            queued: VecDeque::new(),
            particles: 0..0,
            origin: Origin::Zeros,
            running: 0,
            forced: None,
            stream,
        })
    }

    fn count(&self) -> usize {
        (self.particles.end - self.particles.start) as usize
    }

    /// The array that holds the state before the next span, unless that is zero.
    fn earlier(&self) -> Option<&Scratch<T>> {
        match self.origin {
            Origin::Zeros => None,
            Origin::Loaded => Some(&self.outputs[self.next].state),
            Origin::Continued => Some(&self.outputs[1 - self.next].state),
        }
    }

    /// Makes room for the next span.
    fn arrays(&mut self, records: usize) -> Result<Arrays> {
        assert!(self.queued.len() < 2, "both outputs are taken");
        let (program, particles) = (self.program, self.count());
        let output = &mut self.outputs[self.next];
        output.particles = particles;
        Ok(Arrays {
            state: output.state.reserve(program.fields * particles)?,
            observed: output.observed.reserve(records * program.channels() * particles)?,
            earlier: self.earlier().map_or(Pointer::NULL, |state| state.buffer.pointer()),
            order: Pointer::NULL,
            first_particle: self.particles.start,
            particles: particles as u32,
        })
    }

    /// The particles' order for the next span, if compacting them is worth it.
    fn compact(&mut self, span: &Span, records: usize) -> Result<Option<Pointer>> {
        let (Some(field), Some(earlier)) = (self.program.running, self.earlier()) else { return Ok(None) };
        if !span.repays_compaction(self.program, records, STOPPED_SHARE) {
            return Ok(None);
        }
        let (flags, particles) = (earlier.buffer.at(field * self.count()), self.count());
        // SAFETY: an earlier state has every field of these particles.
        unsafe { self.compactor.launch(flags, particles, &mut self.outputs[self.next].compacted) }.map(Some)
    }

    fn array(&self, array: Array) -> &Scratch<T> {
        let output = &self.outputs[self.shown];
        if let Array::State = array { &output.state } else { &output.observed }
    }

    /// The first `count` columns of an array, which must have them.
    fn columns(&self, array: Array, count: usize) -> Columns {
        let (buffer, particles) = (&self.array(array).buffer, self.outputs[self.shown].particles);
        assert!(count * particles <= buffer.len());
        Columns::new(buffer.pointer(), particles)
    }
}

impl<T: Real> ParticleBackend<T> for CudaParticles<'_, T> {
    fn capacity(&self) -> Capacity {
        Capacity { particles: particles_at_once(self.program, 1 << 24, 1 << 17, 1 << 38), observed: 1 << 27 }
    }

    fn load(&mut self, particles: Range<u64>, state: Option<&[T]>) -> Result<()> {
        (self.particles, self.origin) = (particles, Origin::Zeros);
        self.running = self.count() as u32;
        // A span that is still queued says nothing of how many of these particles run.
        self.queued.iter_mut().for_each(|queued| queued.is_compacted = false);
        if let Some(state) = state {
            assert_eq!(state.len(), self.program.fields * self.count());
            self.outputs[self.next].state.fill(state)?;
            self.origin = Origin::Loaded;
        }
        Ok(())
    }

    fn tune(&mut self, trial: &Span, records: usize, instructions: f64) -> Result<()> {
        if self.forced.is_some() { Ok(()) } else { self.choose_variant(trial, records, instructions) }
    }

    fn queue(&mut self, span: &Span, records: usize) -> Result<()> {
        let (gpu, arrays) = (self.stream.gpu.clone(), self.arrays(records)?);
        let fitted = self.forced.map_or_else(|| self.stepper.fitted(self.tuning.variant, self.running), Ok)?;
        let _turn = gpu.take_turn();
        let began = self.stream.mark()?;
        let order = self.compact(span, records)?;
        // SAFETY: `arrays` sized them, the order is that of these particles, and buffers are freed in the stream's order.
        unsafe { self.stepper.launch(fitted, span, Arrays { order: order.unwrap_or(Pointer::NULL), ..arrays }) }?;
        let ended = self.stream.mark()?;
        self.queued.push_back(Queued { output: self.next, began, ended, is_compacted: order.is_some() });
        (self.next, self.origin) = (1 - self.next, Origin::Continued);
        Ok(())
    }

    fn wait(&mut self) -> Result<Effort> {
        let Queued { output, began, ended, is_compacted } = self.queued.pop_front().expect("a span is queued");
        let took = ended.wait_since(&began)?;
        self.shown = output;
        if is_compacted {
            self.running = self.outputs[output].compacted.read(&self.reducer.stream, 1)?[0];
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
        let held = self.outputs[self.shown].particles;
        if particles >= held {
            return self.array(array).read(&self.reducer.stream, columns * held);
        }
        // SAFETY: `columns` checks that they are there, and they are longer than `particles`.
        unsafe { self.reducer.heads(self.columns(array, columns), columns, particles) }
    }
}
