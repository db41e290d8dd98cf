//! The CPU backend: a register machine over SIMD tiles of particles, on rayon.

mod arrays;
mod assemble;
mod body;
mod execute;
mod interpreter;
mod math;
mod pack;
mod pass;
mod philox;
mod tally;

use super::backend::{
    Array, Capacity, Effort, ParticleBackend, Span, Task, particles_at_once, whole_particles_at_once,
};
use super::real::Real;
use super::tally::{CHUNK, Frame, Sums};
use crate::device::simd;
use crate::error::Result;
use crate::formula::Program;
use arrays::{ArrayInterpreter, transpose_all};
use interpreter::Interpreter;
use rayon::prelude::*;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

/// Parts for each thread, so that one which falls behind does not hold up the rest.
const PARTS_PER_THREAD: usize = 8;
/// The instructions of a step that is worth a thread of its own.
const LONG_STEP: f64 = 1e6;

/// New particles, and their state unless it is zero.
type Load<T> = (Range<u64>, Option<Vec<T>>);

/// What runs a program. The state is a column for each field under the first, and a row for each particle under the second.
enum Machine<'a, T> {
    Tiles(Box<Interpreter<'a, T>>),
    Arrays(Box<ArrayInterpreter<'a, T>>),
}

pub struct CpuParticles<'a, T> {
    pub program: &'a Program,
    machine: Machine<'a, T>,
    /// The threads that step also tally, so a span only runs when it is waited for.
    loaded: Option<Load<T>>,
    queued: VecDeque<(Option<Load<T>>, Span, usize)>,
    first: u64,
    particles: usize,
    state: Vec<T>,
    observed: Vec<T>,
}

impl<'a, T: Real> CpuParticles<'a, T> {
    pub fn new(task: Task<'a>) -> Self {
        Self {
            program: task.program,
            machine: match task.program.keeps_arrays {
                true => Machine::Arrays(ArrayInterpreter::new(task).into()),
                false => Machine::Tiles(Interpreter::new(task).into()),
            },
            loaded: None,
            queued: VecDeque::new(),
            first: 0,
            particles: 0,
            state: Vec::new(),
            observed: Vec::new(),
        }
    }

    /// The bytes that a full wave takes, with every thread's working memory.
    pub fn bytes(&self) -> usize {
        let Machine::Arrays(arrays) = &self.machine else { return 0 };
        let Capacity { particles, observed, .. } = self.capacity();
        let threads = rayon::current_num_threads().min(particles as usize);
        let wave = particles as usize * (self.program.fields + self.program.channels());
        (2 * wave.max(observed) + threads * arrays.working_length()) * size_of::<T>()
    }

    /// Returns the particles that are still running.
    fn run(&mut self, span: &Span, records: usize) -> usize {
        let program = self.program;
        let threads = rayon::current_num_threads();
        let length = records * program.channels() * self.particles;
        self.observed.resize(self.observed.len().max(length), T::of(0.0));
        let interpreter = match &mut self.machine {
            Machine::Tiles(interpreter) => &*interpreter,
            Machine::Arrays(arrays) => {
                return arrays.run(span, self.first, &mut self.state, &mut self.observed[..length]);
            }
        };
        // A long pass keeps a thread's lanes busy with a single particle.
        let fewest = if program.has_passes() && program.cost() > LONG_STEP { 1 } else { pack::LANES };
        let tile = interpreter.width().min(self.particles.div_ceil(threads).next_multiple_of(fewest));
        let part = self.particles.div_ceil(threads * PARTS_PER_THREAD).next_multiple_of(tile);
        let states = parts(&mut self.state, self.particles, part);
        let observed = parts(&mut self.observed[..length], self.particles, part);
        let in_order: Vec<u32> = (0..part as u32).collect();
        let running = states.into_par_iter().zip(observed).enumerate().map_init(
            || interpreter.tile(),
            |registers, (index, (mut state, mut observed))| {
                let first = self.first + (index * part) as u64;
                let all = &in_order[..state[0].len()];
                let compacted = program.running.and_then(|field| {
                    let stopped_share = 1.0 - count_running(state[field]) as f64 / all.len() as f64;
                    span.repays_compaction(program, records, stopped_share).then(|| compact(state[field]))
                });
                let groups = match &compacted {
                    None => [all, &[]],
                    Some((running, _)) if records == 0 => [running, &[][..]],
                    Some((running, stopped)) => [&running[..], stopped],
                };
                for indices in groups.iter().flat_map(|group| group.chunks(tile)) {
                    registers.advance(span, first, indices, &mut state, &mut observed);
                }
                program.running.map_or(all.len(), |field| count_running(state[field]))
            },
        );
        running.sum()
    }

    fn column(&self, column: usize) -> &[T] {
        &self.observed[column * self.particles..][..self.particles]
    }
}

fn count_running<T: Real>(flags: &[T]) -> usize {
    flags.iter().filter(|&&flag| flag != T::of(0.0)).count()
}

/// The indices of the running particles, and those of the stopped ones.
fn compact<T: Real>(flags: &[T]) -> (Vec<u32>, Vec<u32>) {
    (0..flags.len() as u32).partition(|&index| flags[index as usize] != T::of(0.0))
}

/// Cuts columns across, into parts of so many particles.
fn parts<T>(array: &mut [T], particles: usize, part: usize) -> Vec<Vec<&mut [T]>> {
    let mut parts: Vec<Vec<&mut [T]>> = (0..particles.div_ceil(part)).map(|_| Vec::new()).collect();
    for column in array.chunks_mut(particles) {
        parts.iter_mut().zip(column.chunks_mut(part)).for_each(|(columns, values)| columns.push(values));
    }
    parts
}

impl<T: Real> ParticleBackend<T> for CpuParticles<'_, T> {
    fn capacity(&self) -> Capacity {
        let work = 1 << 31;
        if self.program.keeps_arrays {
            return Capacity {
                particles: whole_particles_at_once(self.program, 1 << 22, 16, work << 4),
                observed: 1 << 22,
                work,
            };
        }
        Capacity { particles: particles_at_once(self.program, 1 << 18, 1 << 14, work), observed: 1 << 22, work }
    }

    fn load(&mut self, particles: Range<u64>, state: Option<&[T]>) -> Result<()> {
        self.loaded = Some((particles, state.map(Vec::from)));
        Ok(())
    }

    fn queue(&mut self, span: &Span, records: usize) -> Result<()> {
        self.queued.push_back((self.loaded.take(), *span, records));
        Ok(())
    }

    fn wait(&mut self) -> Result<Effort> {
        let (load, span, records) = self.queued.pop_front().expect("a span is queued");
        if let Some((particles, state)) = load {
            self.first = particles.start;
            self.particles = (particles.end - particles.start) as usize;
            match state {
                Some(state) if self.program.keeps_arrays => {
                    self.state.resize(state.len(), T::of(0.0));
                    transpose_all(&state, self.particles, &mut self.state);
                }
                Some(state) => self.state = state,
                None => self.state.clear(),
            }
            self.state.resize(self.program.fields * self.particles, T::of(0.0));
        }
        let started = Instant::now();
        let running = self.run(&span, records) as u64;
        Ok(Effort { took: started.elapsed(), running })
    }

    fn sums(&mut self, columns: usize, limits: &[[f64; 2]]) -> Result<Vec<Sums>> {
        let chunks = self.particles.div_ceil(CHUNK);
        let chunk = |index: usize| {
            let column = index / chunks;
            let values = self.column(column).chunks(CHUNK).nth(index % chunks).unwrap_or_default();
            simd().dispatch(tally::Summing { values, limits: limits[column % limits.len()] })
        };
        Ok((0..columns * chunks).into_par_iter().map(chunk).collect())
    }

    fn counts(&mut self, frames: &[Frame], _length: usize) -> Result<Vec<u32>> {
        let histogram = |Frame { axes, .. }: &Frame| {
            let [first, second] = axes.map(|axis| self.column(axis.column as usize).par_chunks(CHUNK));
            let chunks = first.zip(second).map(|(first, second)| {
                let mut counts = vec![0; (axes[0].bins * axes[1].bins) as usize + 1];
                simd().dispatch(tally::Counting { columns: [first, second], axes, counts: &mut counts });
                counts.pop();
                counts
            });
            let added =
                |sum: Vec<u32>, more: Vec<u32>| sum.into_iter().zip(more).map(|(sum, more)| sum + more).collect();
            chunks.reduce_with(added).unwrap_or_default()
        };
        Ok(frames.par_iter().map(histogram).collect::<Vec<_>>().concat())
    }

    fn read(&mut self, array: Array, columns: usize, particles: usize) -> Result<Vec<T>> {
        if let (Array::State, true) = (array, self.program.keeps_arrays) {
            let mut values = vec![T::of(0.0); columns * particles];
            transpose_all(&self.state[..particles * self.program.fields], self.program.fields, &mut values);
            return Ok(values);
        }
        let array = if let Array::State = array { &self.state } else { &self.observed };
        Ok(array.chunks(self.particles).take(columns).flat_map(|column| &column[..particles]).copied().collect())
    }
}
