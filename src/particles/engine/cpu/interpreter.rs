//! Runs a program on one tile of particles, whose registers stay in the cache.

use super::assemble::{Assembly, Instruction, Listing, Routine, SLOT, STEP};
use super::execute::{Address, Execution, ExecutionContext};
use super::pack::{LANES, Pack};
use super::pass::{LinkedPass, PassRegisters};
use crate::device::simd;
use crate::formula::Program;
use crate::particles::engine::backend::{Span, Task};
use crate::particles::engine::real::Real;
use std::ops::Range;

/// Long tiles from the second-level cache beat short ones from the first, since few registers are busy at once.
const CACHE_BYTES: usize = 512 << 10;
/// Fewer packs in a register do not amortise an instruction's dispatch, and more gain nothing.
const PACKS: Range<usize> = 2..16;

type Instructions = Vec<Instruction<Address>>;

/// A [`Listing`] with addresses.
struct LinkedCode<T> {
    passes: Vec<(Instructions, LinkedPass<T>)>,
    rest: Instructions,
}

struct LinkedStage<T> {
    draws: LinkedCode<T>,
    updates: Vec<LinkedCode<T>>,
}

/// A program with every value at an address: the constants, then the registers.
pub struct Interpreter<'a, T> {
    task: Task<'a>,
    table: Vec<T>,
    constants: Vec<Pack<T>>,
    registers: usize,
    /// The packs in a register.
    packs: usize,
    start: LinkedStage<T>,
    substep: Option<LinkedStage<T>>,
    step: LinkedStage<T>,
    observe: LinkedCode<T>,
    first_channel: usize,
}

impl<'a, T: Real> Interpreter<'a, T> {
    pub fn new(task: Task<'a>) -> Self {
        let assembly = Assembly::new(task.program);
        let packs = (CACHE_BYTES / size_of::<Pack<T>>() / assembly.registers).clamp(PACKS.start, PACKS.end);
        let address = |location| Address::of::<T>(location, assembly.constants.len(), packs);
        let link_all = |instructions: &[Instruction<_>]| instructions.iter().map(|one| one.map(address)).collect();
        let link = |Listing { passes, rest }: &Listing| LinkedCode {
            passes: passes.iter().map(|(before, pass)| (link_all(before), LinkedPass::new(pass, address))).collect(),
            rest: link_all(rest),
        };
        let routine = |routine: &Routine| LinkedStage {
            draws: link(&routine.draws),
            updates: routine.updates.iter().map(link).collect(),
        };
        Self {
            task,
            table: task.table.map_or(Vec::new(), |table| table.converted()),
            constants: assembly.constants.iter().map(|&value| Pack([T::of(value); LANES])).collect(),
            registers: assembly.registers,
            packs,
            start: routine(&assembly.start),
            substep: assembly.substep.as_ref().map(routine),
            step: routine(&assembly.step),
            observe: link(&assembly.observe),
            first_channel: assembly.first_channel,
        }
    }

    /// The most particles in a tile.
    pub fn width(&self) -> usize {
        self.packs * LANES
    }

    pub fn tile(&self) -> TileRegisters<'_, T> {
        let mut memory = self.constants.clone();
        memory.resize(memory.len() + self.registers * self.packs, Pack([T::of(0.0); LANES]));
        let (rows, columns) = self.task.table.map_or((0, 0), |table| (table.rows, table.columns));
        let context = ExecutionContext {
            simd: simd(),
            seed: self.task.seed,
            first_particle: 0,
            numbers: vec![[0; LANES]; self.packs],
            packs: 0,
            table: &self.table,
            columns,
            rows,
        };
        let for_passes = PassRegisters { memory: Vec::new(), totals: Vec::new() };
        TileRegisters { interpreter: self, memory, for_passes, context, particles: 0, has_draws: false }
    }
}

/// One thread's registers.
pub struct TileRegisters<'a, T> {
    interpreter: &'a Interpreter<'a, T>,
    memory: Vec<Pack<T>>,
    for_passes: PassRegisters<T>,
    context: ExecutionContext<'a, T>,
    particles: usize,
    /// Whether the draws of the round under way are in their registers, as they still are after a record.
    has_draws: bool,
}

impl<T: Real> TileRegisters<'_, T> {
    /// Takes the particles at rising `indices` of some columns through a span. Index 0 has the number `first`.
    pub fn advance(
        &mut self,
        span: &Span,
        first: u64,
        indices: &[u32],
        state: &mut [&mut [T]],
        observed: &mut [&mut [T]],
    ) {
        let interpreter = self.interpreter;
        let program = self.interpreter.task.program;
        let count = indices.len();
        assert!(count <= interpreter.width());
        self.has_draws = false;
        self.particles = count;
        self.context.first_particle = first;
        self.context.packs = count.div_ceil(LANES);
        for (number, index) in self.context.numbers.as_flattened_mut().iter_mut().zip(indices) {
            *number = first as u32 + index;
        }
        for (field, column) in state.iter().enumerate() {
            gather(column, indices, self.register(field));
        }
        if span.starts == 1 {
            self.set_clock(STEP, 0);
            self.iterate(&interpreter.start, 0..1, STEP, 0);
        }
        let mut records = observed.chunks_mut(program.channels());
        let mut step = span.from_step;
        let mut slot = span.from_slot;
        let mut record = span.next_record;
        loop {
            self.set_clock(STEP, step);
            if step == record {
                self.execute(&interpreter.observe, 0);
                for (channel, column) in records.next().into_iter().flatten().enumerate() {
                    scatter(self.register(interpreter.first_channel + channel), indices, column);
                }
                record = (record + span.stride).min(span.last_step);
            }
            let is_idle = |tile: &mut Self, field| tile.register(field)[..count].iter().all(|&flag| flag == T::of(0.0));
            if step < span.to_step && program.running.is_some_and(|field| is_idle(self, field)) {
                step = record.min(span.to_step);
                slot = 0;
                continue;
            }
            if let Some(substep) = &interpreter.substep {
                let origin = step * program.padded_substeps();
                let end = if step < span.to_step { program.substeps } else { span.to_slot };
                self.iterate(substep, origin + std::mem::take(&mut slot)..origin + end, SLOT, origin);
            }
            if step == span.to_step {
                break;
            }
            let end = record
                .min(span.to_step)
                .min(step + if interpreter.substep.is_some() { 1 } else { Program::STEPS_BETWEEN_LOOKS });
            self.iterate(&interpreter.step, step..end, STEP, 0);
            step = end;
        }
        for (field, column) in state.iter_mut().enumerate() {
            scatter(self.register(field), indices, column);
        }
    }

    /// Runs iterations of a stage, which the constant `clock` counts from `origin`.
    fn iterate(&mut self, stage: &LinkedStage<T>, iterations: Range<u64>, clock: usize, origin: u64) {
        let period = stage.updates.len() as u64;
        let mut round = iterations.start / period;
        let mut iteration = iterations.start;
        while iteration < iterations.end {
            if iteration == round * period || !self.has_draws {
                self.execute(&stage.draws, round);
            }
            self.has_draws = period > 1;
            let phases = iteration - round * period..period.min(iterations.end - round * period);
            for phase in phases {
                self.set_clock(clock, iteration - origin);
                self.execute(&stage.updates[phase as usize], round);
                iteration += 1;
            }
            round += 1;
        }
    }

    fn set_clock(&mut self, clock: usize, count: u64) {
        self.memory[clock] = Pack([T::of(count as f64); LANES]);
    }

    fn register(&mut self, register: usize) -> &mut [T] {
        let Interpreter { constants, packs, .. } = self.interpreter;
        bytemuck::cast_slice_mut(&mut self.memory[constants.len() + register * packs..][..*packs])
    }

    fn execute(&mut self, code: &LinkedCode<T>, round: u64) {
        for (before, pass) in &code.passes {
            self.dispatch(before, round);
            pass.run(&mut self.memory, self.particles, &mut self.for_passes, &mut self.context);
        }
        self.dispatch(&code.rest, round);
    }

    fn dispatch(&mut self, instructions: &Instructions, round: u64) {
        // SAFETY: the interpreter linked these instructions for memory of this size, and `advance` checked the packs.
        self.context.simd.dispatch(unsafe { Execution::new(instructions, &mut self.memory, &self.context, round) });
    }
}

/// Rising indices as a range, unless they have a gap.
fn consecutive(indices: &[u32]) -> Option<Range<usize>> {
    let range = *indices.first()? as usize..*indices.last()? as usize + 1;
    (range.len() == indices.len()).then_some(range)
}

fn gather<T: Copy>(column: &[T], indices: &[u32], register: &mut [T]) {
    match consecutive(indices) {
        Some(range) => register[..indices.len()].copy_from_slice(&column[range]),
        None => register.iter_mut().zip(indices).for_each(|(value, &index)| *value = column[index as usize]),
    }
}

fn scatter<T: Copy>(register: &[T], indices: &[u32], column: &mut [T]) {
    match consecutive(indices) {
        Some(range) => column[range].copy_from_slice(&register[..indices.len()]),
        None => register.iter().zip(indices).for_each(|(&value, &index)| column[index as usize] = value),
    }
}
