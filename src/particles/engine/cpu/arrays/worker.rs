//! Runs linked loops on one particle's working memory.

use super::cells::TableCache;
use super::copy::SQUARE;
use super::link::{CLOCK, Indexing, Linked, Phase};
use super::map::{ElementLoop, Operand, STRIP};
use crate::device::simd;
use crate::formula::ArrayOp;
use crate::formula::loops::{FieldRange, StridedAxis};
use crate::particles::engine::backend::Task;
use crate::particles::engine::cpu::assemble::Instruction;
use crate::particles::engine::cpu::execute::{Address, Execution, ExecutionContext};
use crate::particles::engine::cpu::pack::{Cursor, LANES, Pack};
use crate::particles::engine::cpu::philox;
use crate::particles::engine::real::Real;
use crate::random;
use pulp::{Simd, WithSimd};
use std::ops::Range;

pub struct Worker<'w, T> {
    memory: &'w mut [Pack<T>],
    table: &'w TableCache<'w, T>,
    context: ExecutionContext<'w, T>,
    round: u64,
    /// Those of the tile under way.
    rows: Range<usize>,
    /// Where the memory would begin if that tile of the table were in it.
    around_tile: *const T,
    strip: Vec<Instruction<Address>>,
}

impl<'w, T: Real> Worker<'w, T> {
    /// The memory must be that of the space in which its loops are linked.
    pub fn new(memory: &'w mut [Pack<T>], task: Task, table: &'w TableCache<'w, T>, particle: u64) -> Self {
        let context = ExecutionContext {
            simd: simd(),
            seed: task.seed,
            first_particle: particle,
            numbers: vec![[0; LANES]; STRIP],
            packs: 0,
            table: &[],
            columns: 0,
            rows: task.table.map_or(0, |table| table.rows),
        };
        Self { memory, table, context, round: 0, rows: 0..0, around_tile: std::ptr::null(), strip: Vec::new() }
    }

    pub fn values(&mut self, stretch: &FieldRange) -> &mut [T] {
        &mut self.elements()[stretch.place.offset..][..stretch.length]
    }

    #[inline(always)]
    fn elements(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self.memory)
    }

    /// Has some workers take turns at each tile, which then comes from memory once for them all. `clock` has the numbers
    /// of the step and of the substep.
    pub fn run_all(workers: &mut [Self], phases: &[Phase], round: u64, clock: [u64; 2]) {
        for worker in &mut *workers {
            worker.round = round;
            for (place, number) in CLOCK.into_iter().zip(clock) {
                worker.memory[place / LANES].0 = [T::of(number as f64); LANES];
            }
        }
        workers[0].context.simd.dispatch(Looping { workers, phases });
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, linked: &Linked) {
        let simd = self.context.simd;
        let memory = self.memory.as_mut_ptr().cast::<T>();
        // SAFETY: the loops are linked for this memory, and no loop writes a buffer that it reads otherwise than in place.
        unsafe {
            let values = |start: usize, length: usize| std::slice::from_raw_parts_mut(memory.add(start), length);
            let wide =
                |start: usize, length: usize| std::slice::from_raw_parts_mut(memory.add(start).cast::<f64>(), length);
            match *linked {
                Linked::Map(ref map) => self.map(map),
                Linked::Copy(ref transfer) => transfer.run::<S, T>(memory),
                Linked::Sum(ref sum) => sum.run(simd, memory, self.around_tile, self.rows.len()),
                Linked::Tile { traversal, to, ref copied } => {
                    let tile = self.table.in_order(traversal, self.rows.start);
                    values(to + copied.start, copied.len()).copy_from_slice(&tile[copied.clone()]);
                    self.around_tile = tile.as_ptr().wrapping_sub(to);
                }
                Linked::Cells { block, numbers, to } => {
                    let target = values(to, block.columns.next_multiple_of(SQUARE) * block.tile);
                    self.table.numbered::<S>(block, values(numbers, self.rows.len().next_multiple_of(LANES)), target);
                }
                Linked::Gather(ref indexing) => {
                    let array = values(indexing.array, indexing.length);
                    each_number(
                        indexing,
                        memory,
                        self.rows.len(),
                        #[inline(always)]
                        |value, number| *value = *array.get_unchecked(number),
                    );
                }
                Linked::Scatter(ref indexing) => {
                    let totals = wide(indexing.array, indexing.length);
                    each_number(
                        indexing,
                        memory,
                        self.rows.len(),
                        #[inline(always)]
                        |value, number| *totals.get_unchecked_mut(number) += (*value).into(),
                    );
                }
                Linked::Clear { totals, length } => wide(totals, length).fill(0.0),
                Linked::Accumulate { from, totals, length } => {
                    wide(totals, length)
                        .iter_mut()
                        .zip(values(from, length))
                        .for_each(|(total, part)| *total += (*part).into());
                }
                Linked::Round { totals, to, length } => {
                    values(to, length).iter_mut().zip(wide(totals, length)).for_each(|(to, total)| *to = T::of(*total));
                }
            }
        }
    }

    #[inline(always)]
    fn map(&mut self, map: &ElementLoop) {
        let mut done = 0;
        while done < map.packs {
            let packs = STRIP.min(map.packs - done);
            self.context.packs = packs;
            if !map.words.is_empty() || map.row_numbers.is_some() {
                self.fill_registers(map, (done * LANES + if map.is_of_rows { self.rows.start } else { 0 }) as u32);
            }
            if done > 0 {
                self.strip.clear();
                self.strip.extend(map.instructions.iter().map(|one| one.map(|operand| operand.address::<T>(done))));
            }
            let instructions = if done > 0 { &self.strip } else { &map.first_strip };
            // SAFETY: a register holds a strip, and every array is padded to whole packs.
            self.context.simd.dispatch(unsafe { Execution::new(instructions, self.memory, &self.context, 0) });
            done += packs;
        }
    }

    /// For a strip that begins with this element or row.
    #[inline(always)]
    fn fill_registers(&mut self, map: &ElementLoop, first: u32) {
        let ExecutionContext { simd, seed, first_particle, packs, .. } = self.context;
        let memory = self.memory.as_mut_ptr().cast::<u8>();
        let cursor = |operand: Operand| {
            let Address { offset, stride } = operand.address::<T>(0);
            Cursor { at: memory.wrapping_add(offset as usize), stride: stride as usize }
        };
        if let Some(mut numbers) = map.row_numbers.map(cursor) {
            for pack in 0..packs {
                numbers.store::<T>(std::array::from_fn(|lane| {
                    T::of_signed((first as usize + pack * LANES + lane) as i32)
                }));
            }
        }
        let block = self.round << ArrayOp::ELEMENT_BITS;
        let numbers = &mut self.context.numbers[..packs];
        for (number, element) in numbers.as_flattened_mut().iter_mut().zip(0..) {
            *number = (block as u32).wrapping_add(first + element);
        }
        for &(purpose, registers) in &map.words {
            philox::fill::<0>(
                simd,
                random::counter(purpose, first_particle, block),
                seed,
                numbers,
                registers.map(cursor),
            );
        }
    }
}

/// Calls `visit` with each value and its number, which is kept within the array.
#[inline(always)]
unsafe fn each_number<T: Real>(indexing: &Indexing, memory: *mut T, rows: usize, mut visit: impl FnMut(&mut T, usize)) {
    let (outer, inner) = match (indexing.rows, &indexing.elements[..]) {
        (Some(run), elements) => (elements, StridedAxis { length: rows, ..run }),
        (None, [outer @ .., inner]) => (outer, *inner),
        (None, none) => (none, StridedAxis::SINGLE),
    };
    for element in 0..StridedAxis::count(outer) {
        let [values, numbers] =
            StridedAxis::place(outer, element, indexing.starts).map(|place| memory.wrapping_offset(place));
        for at in 0..inner.length as isize {
            // SAFETY: the caller vouches for the memory.
            let (value, number) =
                unsafe { (&mut *values.offset(at * inner.strides[0]), *numbers.offset(at * inner.strides[1])) };
            visit(value, (number.index() as usize).min(indexing.length - 1));
        }
    }
}

struct Looping<'l, 'w, T> {
    workers: &'l mut [Worker<'w, T>],
    phases: &'l [Phase],
}

impl<T: Real> WithSimd for Looping<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for Phase { rows, tile, loops } in self.phases {
            for first in rows.clone().step_by(*tile) {
                for worker in &mut *self.workers {
                    worker.rows = first as usize..(first as usize + tile).min(rows.end as usize);
                    for linked in loops {
                        worker.take::<S>(linked);
                    }
                }
            }
        }
    }
}
