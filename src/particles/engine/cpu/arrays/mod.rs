//! Runs a program that keeps its arrays. A thread takes one particle at a time through a whole span, with its state in
//! the cache and the vector lanes along its coordinates and rows. So a particle's bits depend on no other.

mod cells;
mod copy;
mod dots;
mod fold;
mod link;
mod map;
mod product;
mod sum;
mod vectors;
mod worker;

use super::pack::Pack;
use crate::formula::loops::{FieldRange, LoopTiling, Routines};
use crate::particles::engine::backend::{Span, Task};
use crate::particles::engine::real::Real;
use cells::TableCache;
pub use copy::transpose_all;
use link::{Phase, Space};
use rayon::prelude::*;
use std::sync::Mutex;
use worker::Worker;

/// The widest array of a tile takes half of the first-level cache.
const TILING: LoopTiling = LoopTiling { particles: 1, tile_values: 6144, skew: 0 };

pub struct ArrayInterpreter<'a, T> {
    task: Task<'a>,
    rows: TableCache<'a, T>,
    space: Space,
    /// The start, a substep, a step and a record.
    routines: [Vec<Phase>; 4],
    state: Vec<FieldRange>,
    channels: Vec<FieldRange>,
    /// Working memories that no thread is using.
    spare: Mutex<Vec<Vec<Pack<T>>>>,
    /// The records of a span, a row for each particle.
    seen: Vec<T>,
}

impl<'a, T: Real> ArrayInterpreter<'a, T> {
    pub fn new(task: Task<'a>) -> Self {
        let routines = Routines::new(task.program, TILING);
        let mut space = Space::new(&routines);
        let Routines { start, substep, step, observe, state, channels, .. } = &routines;
        let linked = [start, substep, step, observe].map(|loops| space.phases::<T>(loops));
        let [state, channels] = [state, channels].map(|all| {
            all.iter().map(|stretch| FieldRange { place: space.absolute(stretch.place), ..*stretch }).collect()
        });
        Self {
            task,
            rows: TableCache::new(task.table, &space.traversals),
            space,
            routines: linked,
            state,
            channels,
            spare: Mutex::default(),
            seen: Vec::new(),
        }
    }

    /// The values of a thread's working memory.
    pub fn working_length(&self) -> usize {
        self.space.length()
    }

    /// Takes particles numbered from `first` through a span. Their `state` is [particle][field], and `observed` is
    /// [record][channel][particle]. Returns the particles that are still running.
    pub fn run(&mut self, span: &Span, first: u64, state: &mut [T], observed: &mut [T]) -> usize {
        let program = self.task.program;
        let particles = state.len() / program.fields;
        // The padding keeps a span without records from having empty chunks.
        let width = (observed.len() / particles + 1).next_multiple_of(16);
        let length = width * particles;
        let mut seen = std::mem::take(&mut self.seen);
        seen.resize(seen.len().max(length), T::of(0.0));
        let own = state.par_chunks_mut(program.fields).zip(seen.par_chunks_mut(width)).enumerate();
        own.for_each(|(index, (state, seen))| {
            let spare = self.spare.lock().expect("no thread has panicked").pop();
            let mut memory = spare.unwrap_or_else(|| self.space.memory());
            self.advance(Worker::new(&mut memory, self.task, &self.rows, first + index as u64), span, state, seen);
            self.spare.lock().expect("no thread has panicked").push(memory);
        });
        transpose_all(&seen[..length], width, observed);
        self.seen = seen;
        let is_running = |state: &&[T]| program.running.is_none_or(|field| state[field] != T::of(0.0));
        state.chunks(program.fields).filter(is_running).count()
    }

    fn advance(&self, mut worker: Worker<T>, span: &Span, state: &mut [T], seen: &mut [T]) {
        let program = self.task.program;
        let [start, substep, step, observe] = &self.routines;
        for stretch in &self.state {
            worker.values(stretch).copy_from_slice(&state[stretch.first..][..stretch.length]);
        }
        if span.starts == 1 {
            worker.run(start, 0, [0, 0]);
        }
        let running = self.state.iter().find(|stretch| Some(stretch.first) == program.running);
        let mut records = seen.chunks_mut(program.channels());
        let mut record = span.next_record;
        let mut now = span.from_step;
        let mut slot = span.from_slot;
        loop {
            if now == record {
                worker.run(observe, 0, [now, 0]);
                let channels = records.next().expect("there is room for every record");
                for stretch in &self.channels {
                    channels[stretch.first..][..stretch.length].copy_from_slice(worker.values(stretch));
                }
                record = record.saturating_add(span.stride).min(span.last_step);
            }
            if now < span.to_step && running.is_some_and(|running| worker.values(running)[0] == T::of(0.0)) {
                now = record.min(span.to_step);
                slot = 0;
                continue;
            }
            if program.substep.is_some() {
                let end = if now < span.to_step { program.substeps } else { span.to_slot };
                (std::mem::take(&mut slot)..end)
                    .for_each(|slot| worker.run(substep, now * program.substeps + slot, [now, slot]));
            }
            if now == span.to_step {
                break;
            }
            worker.run(step, now, [now, 0]);
            now += 1;
        }
        for stretch in &self.state {
            state[stretch.first..][..stretch.length].copy_from_slice(worker.values(stretch));
        }
    }
}
