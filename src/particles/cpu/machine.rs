//! Runs a program on one tile of particles, whose registers stay in the cache.

use super::assemble::{Assembly, Instruction, Place, Routine, SLOT, STEP};
use super::execute::{Address, Execution, LANES, Pack, Surroundings};
use crate::device::simd;
use crate::formula::Program;
use crate::particles::backend::{Span, Task};
use crate::particles::real::Real;
use std::ops::Range;

/// Long tiles from the second-level cache beat short ones from the first, since few registers are busy at once.
const CACHE_BYTES: usize = 512 << 10;
/// Fewer packs in a register leave the dispatch unpaid, and more gain nothing.
const PACKS: Range<usize> = 2..16;

type Instructions = Vec<Instruction<Address>>;

struct Linked {
    draws: Instructions,
    updates: Vec<Instructions>,
}

/// A program with every value at an address: the constants, then the registers.
pub struct Machine<'a, T> {
    task: Task<'a>,
    table: Vec<T>,
    constants: Vec<Pack<T>>,
    registers: usize,
    /// The packs in a register.
    packs: usize,
    start: Linked,
    tick: Option<Linked>,
    step: Linked,
    observe: Instructions,
    first_channel: usize,
}

impl<'a, T: Real> Machine<'a, T> {
    pub fn new(task: Task<'a>) -> Self {
        let assembly = Assembly::new(task.program);
        let packs = (CACHE_BYTES / size_of::<Pack<T>>() / assembly.registers).clamp(PACKS.start, PACKS.end);
        let address = |place| {
            let (pack, stride) = match place {
                Place::Constant(constant) => (constant, 0),
                Place::Register(register) => (assembly.constants.len() + register * packs, 1),
            };
            let bytes =
                |packs: usize| u32::try_from(packs * size_of::<Pack<T>>()).expect("programs are limited in size");
            Address { offset: bytes(pack), stride: bytes(stride) }
        };
        let link = |instructions: &Vec<Instruction<Place>>| {
            let link = |&Instruction { action, target, operands }| Instruction {
                action,
                target: address(target),
                operands: operands.map(address),
            };
            instructions.iter().map(link).collect()
        };
        let routine = |routine: &Routine| Linked {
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
            tick: assembly.tick.as_ref().map(routine),
            step: routine(&assembly.step),
            observe: link(&assembly.observe),
            first_channel: assembly.first_channel,
        }
    }

    /// The most particles in a tile.
    pub fn width(&self) -> usize {
        self.packs * LANES
    }

    pub fn tile(&self) -> Tile<'_, T> {
        let mut memory = self.constants.clone();
        memory.resize(memory.len() + self.registers * self.packs, Pack([T::of(0.0); LANES]));
        let (rows, columns) = self.task.table.map_or((0, 0), |table| (table.rows, table.columns));
        let around = Surroundings {
            simd: simd(),
            seed: self.task.seed,
            first_particle: 0,
            numbers: vec![[0; LANES]; self.packs],
            packs: 0,
            table: &self.table,
            columns,
            rows,
        };
        Tile { machine: self, memory, around, has_draws: false }
    }
}

/// One thread's registers.
pub struct Tile<'a, T> {
    machine: &'a Machine<'a, T>,
    memory: Vec<Pack<T>>,
    around: Surroundings<'a, T>,
    /// Whether the draws of the round under way are in their registers, as they still are after a record.
    has_draws: bool,
}

impl<T: Real> Tile<'_, T> {
    /// Takes the particles at rising `places` of some columns through a span. Place 0 has the number `first`.
    pub fn advance(
        &mut self,
        span: &Span,
        first: u64,
        places: &[u32],
        state: &mut [&mut [T]],
        observed: &mut [&mut [T]],
    ) {
        let (machine, program, count) = (self.machine, self.machine.task.program, places.len());
        assert!(count <= machine.width());
        self.has_draws = false;
        (self.around.first_particle, self.around.packs) = (first, count.div_ceil(LANES));
        for (number, place) in self.around.numbers.as_flattened_mut().iter_mut().zip(places) {
            *number = first as u32 + place;
        }
        for (field, column) in state.iter().enumerate() {
            gather(column, places, self.register(field));
        }
        if span.starts == 1 {
            self.set_clock(STEP, 0);
            self.iterate(&machine.start, 0..1, STEP, 0);
        }
        let mut records = observed.chunks_mut(program.channels());
        let (mut step, mut slot, mut record) = (span.from_step, span.from_slot, span.next_record);
        loop {
            self.set_clock(STEP, step);
            if step == record {
                self.execute(&machine.observe, 0);
                for (channel, column) in records.next().into_iter().flatten().enumerate() {
                    scatter(self.register(machine.first_channel + channel), places, column);
                }
                record = (record + span.stride).min(span.last_step);
            }
            let is_idle = |tile: &mut Self, field| tile.register(field)[..count].iter().all(|&flag| flag == T::of(0.0));
            if step < span.to_step && program.running.is_some_and(|field| is_idle(self, field)) {
                (step, slot) = (record.min(span.to_step), 0);
                continue;
            }
            if let Some(tick) = &machine.tick {
                let (origin, end) =
                    (step * program.padded_ticks(), if step < span.to_step { program.ticks } else { span.to_slot });
                self.iterate(tick, origin + std::mem::take(&mut slot)..origin + end, SLOT, origin);
            }
            if step == span.to_step {
                break;
            }
            let end = record
                .min(span.to_step)
                .min(step + if machine.tick.is_some() { 1 } else { Program::STEPS_BETWEEN_LOOKS });
            self.iterate(&machine.step, step..end, STEP, 0);
            step = end;
        }
        for (field, column) in state.iter_mut().enumerate() {
            scatter(self.register(field), places, column);
        }
    }

    /// Runs iterations of a stage, which the constant `clock` counts from `origin`.
    fn iterate(&mut self, stage: &Linked, iterations: Range<u64>, clock: usize, origin: u64) {
        let period = stage.updates.len() as u64;
        let (mut round, mut iteration) = (iterations.start / period, iterations.start);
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
        let Machine { constants, packs, .. } = self.machine;
        bytemuck::cast_slice_mut(&mut self.memory[constants.len() + register * packs..][..*packs])
    }

    fn execute(&mut self, instructions: &Instructions, round: u64) {
        // SAFETY: the machine linked these instructions for memory of this size, and `advance` checked the packs.
        self.around.simd.dispatch(unsafe { Execution::new(instructions, &mut self.memory, &self.around, round) });
    }
}

/// Rising places as a range, unless they have a gap.
fn consecutive(places: &[u32]) -> Option<Range<usize>> {
    let range = *places.first()? as usize..*places.last()? as usize + 1;
    (range.len() == places.len()).then_some(range)
}

fn gather<T: Copy>(column: &[T], places: &[u32], register: &mut [T]) {
    match consecutive(places) {
        Some(range) => register[..places.len()].copy_from_slice(&column[range]),
        None => register.iter_mut().zip(places).for_each(|(value, &place)| *value = column[place as usize]),
    }
}

fn scatter<T: Copy>(register: &[T], places: &[u32], column: &mut [T]) {
    match consecutive(places) {
        Some(range) => column[range].copy_from_slice(&register[..places.len()]),
        None => register.iter().zip(places).for_each(|(&value, &place)| column[place as usize] = value),
    }
}
