//! Runs a program that keeps its arrays. A thread takes one particle, or a few, through a whole span, with its state in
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
use link::{Linked, Phase, Space};
use rayon::prelude::*;
use std::sync::Mutex;
use worker::Worker;

/// The widest array of a tile takes half of the first-level cache, unless its sums would then be too short.
const TILING: LoopTiling = LoopTiling { particles: 1, tile_values: 6144, shortest_tile: 128, skew: 0 };
/// The working memories of a group stay in the second-level cache.
const GROUP_BYTES: usize = 640 << 10;
const LARGEST_GROUP: usize = 8;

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
        self.space.length() * self.group()
    }

    /// The particles that a thread advances together. Only those that read the same rows gain by it.
    fn group(&self) -> usize {
        let [_, _, step, _] = &self.routines;
        let shares_rows = step.iter().flat_map(|phase| &phase.loops).any(|one| matches!(one, Linked::Tile { .. }));
        if shares_rows { (GROUP_BYTES / size_of::<T>() / self.space.length()).clamp(1, LARGEST_GROUP) } else { 1 }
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
        let group = self.group().min(particles.div_ceil(rayon::current_num_threads()));
        let own = state.par_chunks_mut(group * program.fields).zip(seen.par_chunks_mut(group * width)).enumerate();
        own.for_each(|(index, (state, seen))| {
            let spare = || self.spare.lock().expect("no thread has panicked");
            let memory = |_| {
                let used = spare().pop();
                used.unwrap_or_else(|| self.space.memory())
            };
            let mut memories: Vec<_> = (0..state.len() / program.fields).map(memory).collect();
            let numbered = memories.iter_mut().zip(first + (index * group) as u64..);
            let mut workers: Vec<_> =
                numbered.map(|(memory, number)| Worker::new(memory, self.task, &self.rows, number)).collect();
            self.advance(&mut workers, span, state, seen, width);
            spare().append(&mut memories);
        });
        transpose_all(&seen[..length], width, observed);
        self.seen = seen;
        let is_running = |state: &&[T]| program.running.is_none_or(|field| state[field] != T::of(0.0));
        state.chunks(program.fields).filter(is_running).count()
    }

    /// Each worker has a row of `state`, and one of `seen` that is `width` long.
    fn advance(&self, workers: &mut [Worker<T>], span: &Span, state: &mut [T], seen: &mut [T], width: usize) {
        let program = self.task.program;
        let [start, substep, step, observe] = &self.routines;
        for (worker, state) in workers.iter_mut().zip(state.chunks(program.fields)) {
            for range in &self.state {
                worker.values(range).copy_from_slice(&state[range.first..][..range.length]);
            }
        }
        if span.starts == 1 {
            Worker::run_all(workers, start, 0, [0, 0]);
        }
        let running = self.state.iter().find(|range| Some(range.first) == program.running);
        let has_stopped =
            |worker: &mut Worker<T>| running.is_some_and(|running| worker.values(running)[0] == T::of(0.0));
        let mut written = 0;
        let mut record = span.next_record;
        let mut now = span.from_step;
        let mut slot = span.from_slot;
        loop {
            if now == record {
                Worker::run_all(workers, observe, 0, [now, 0]);
                store(workers, &self.channels, &mut seen[written..], width);
                written += program.channels();
                record = record.saturating_add(span.stride).min(span.last_step);
            }
            if now < span.to_step && workers.iter_mut().all(has_stopped) {
                now = record.min(span.to_step);
                slot = 0;
                continue;
            }
            if program.substep.is_some() {
                let end = if now < span.to_step { program.substeps } else { span.to_slot };
                for slot in std::mem::take(&mut slot)..end {
                    Worker::run_all(workers, substep, now * program.substeps + slot, [now, slot]);
                }
            }
            if now == span.to_step {
                break;
            }
            Worker::run_all(workers, step, now, [now, 0]);
            now += 1;
        }
        store(workers, &self.state, state, program.fields);
    }
}

/// Copies some of each worker's values to its row.
fn store<T: Real>(workers: &mut [Worker<T>], ranges: &[FieldRange], rows: &mut [T], width: usize) {
    for (worker, row) in workers.iter_mut().zip(rows.chunks_mut(width)) {
        for range in ranges {
            row[range.first..][..range.length].copy_from_slice(worker.values(range));
        }
    }
}
