//! The particles' arrays on the device, double-buffered: the host reads one span's output while the next span runs.

use super::advance::Arrays;
use super::scratch::Scratch;
use crate::error::Result;
use crate::formula::Program;
use crate::gpu::{Pointer, Stream};
use crate::particles::engine::real::Real;
use std::ops::Range;

/// What a span leaves behind.
pub struct SpanOutput<T> {
    pub particles: usize,
    pub state: Scratch<T>,
    pub observed: Scratch<T>,
    /// The numbers of running and of stopped particles, if they were compacted before the span.
    pub compacted: Scratch<u32>,
}

/// Where the next span finds its particles' state.
#[derive(Clone, Copy, PartialEq)]
enum StateSource {
    Zeros,
    /// In its own output.
    Loaded,
    /// In the output of the span before it.
    Continued,
}

pub struct SpanBuffers<'a, T> {
    pub program: &'a Program,
    pub outputs: [SpanOutput<T>; 2],
    /// The output of the next span to be queued.
    pub next: usize,
    particles: Range<u64>,
    source: StateSource,
}

impl<'a, T: Real> SpanBuffers<'a, T> {
    pub fn new(stream: &Stream, program: &'a Program) -> Result<Self> {
        let output = || -> Result<_> {
            Ok(SpanOutput {
                particles: 0,
                state: Scratch::new(stream)?,
                observed: Scratch::new(stream)?,
                compacted: Scratch::new(stream)?,
            })
        };
        Ok(Self { program, outputs: [output()?, output()?], next: 0, particles: 0..0, source: StateSource::Zeros })
    }

    pub fn count(&self) -> usize {
        (self.particles.end - self.particles.start) as usize
    }

    /// Gives the next span new particles, with this state or else zeros.
    pub fn load(&mut self, particles: Range<u64>, state: Option<&[T]>) -> Result<()> {
        self.particles = particles;
        self.source = StateSource::Zeros;
        if let Some(state) = state {
            assert_eq!(state.len(), self.program.fields * self.count());
            self.outputs[self.next].state.fill(state)?;
            self.source = StateSource::Loaded;
        }
        Ok(())
    }

    /// The array that holds the state before the next span, unless that is zero.
    pub fn earlier(&self) -> Option<&Scratch<T>> {
        match self.source {
            StateSource::Zeros => None,
            StateSource::Loaded => Some(&self.outputs[self.next].state),
            StateSource::Continued => Some(&self.outputs[1 - self.next].state),
        }
    }

    /// Makes room for the next span.
    pub fn arrays(&mut self, records: usize) -> Result<Arrays> {
        let particles = self.count();
        let output = &mut self.outputs[self.next];
        output.particles = particles;
        Ok(Arrays {
            state: output.state.reserve(self.program.fields * particles)?,
            observed: output.observed.reserve(records * self.program.channels() * particles)?,
            earlier: self.earlier().map_or(Pointer::NULL, |state| state.buffer.pointer()),
            order: Pointer::NULL,
            first_particle: self.particles.start,
            particles: particles as u32,
        })
    }

    /// Makes the span that was just queued the one to continue from.
    pub fn swap(&mut self) {
        self.next = 1 - self.next;
        self.source = StateSource::Continued;
    }
}
