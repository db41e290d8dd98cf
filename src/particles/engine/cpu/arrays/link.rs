//! Gives loops their addresses in a thread's working memory, and the form in which they run fastest.

use super::cells::{CellBlock, SLACK, Traversal};
use super::copy::Transfer;
use super::map::{ElementLoop, MapMemory, Operand};
use super::sum::Summation;
use crate::formula::loops::{EVERY_AXIS, Loop, LoopShape, ROW, Routines, Strided, StridedAxis};
use crate::formula::{Code, Input, Line};
use crate::particles::engine::cpu::pack::{LANES, Pack};
use crate::particles::engine::real::Real;
use std::ops::Range;

/// The packs that hold the numbers of the step and of the substep.
pub const CLOCK: [usize; 2] = [0, LANES];

/// Values that are looked up or added by their numbers, for each element and each row. The strides are those of the
/// values and of the numbers.
pub struct Indexing {
    pub array: usize,
    pub length: usize,
    pub starts: [usize; 2],
    pub elements: Vec<StridedAxis<2>>,
    pub rows: Option<StridedAxis<2>>,
}

/// A [`Loop`], or a part of one. Places are elements of the working memory.
pub enum Linked {
    Map(ElementLoop),
    Copy(Transfer),
    Sum(Summation),
    /// Turns to a tile of one of the space's traversals, whose place is `to`. Sums read it where it is, so only the values
    /// that other loops read are `copied` there.
    Tile {
        traversal: usize,
        to: usize,
        copied: Range<usize>,
    },
    Cells {
        block: CellBlock,
        numbers: usize,
        to: usize,
    },
    Gather(Indexing),
    Scatter(Indexing),
    Clear {
        totals: usize,
        length: usize,
    },
    Accumulate {
        from: usize,
        totals: usize,
        length: usize,
    },
    Round {
        totals: usize,
        to: usize,
        length: usize,
    },
}

/// Loops that run on each tile of some rows. Those outside any pass have one row.
pub struct Phase {
    pub rows: Range<u32>,
    pub tile: usize,
    pub loops: Vec<Linked>,
}

/// The layout of a working memory: the clock, the literals, the constants, the buffers, and room for one loop's copies.
pub struct Space {
    pub traversals: Vec<Traversal>,
    literals: Vec<f64>,
    constants: Vec<f64>,
    first_constant: usize,
    starts: Vec<usize>,
    first_scratch: usize,
    next_scratch: usize,
    end: usize,
    /// In the pass that is being linked: the buffer of its rows in order, and what of that has to be copied.
    tile: Option<usize>,
    copied: Option<Range<usize>>,
}

impl Space {
    pub fn new(routines: &Routines) -> Self {
        let mut literals = Vec::new();
        for loops in [&routines.start, &routines.substep, &routines.step, &routines.observe] {
            find_literals(loops, &mut literals);
        }
        let constants = routines.constants();
        let first_constant = (CLOCK.len() + literals.len()) * LANES;
        let first_buffer = first_constant + constants.len().next_multiple_of(LANES);
        let starts = routines
            .buffers
            .iter()
            .map(|buffer| buffer.places.start + if buffer.constant.is_some() { first_constant } else { first_buffer });
        let end = first_buffer + routines.working_length();
        Self {
            tile: None,
            copied: None,
            traversals: Vec::new(),
            literals,
            constants,
            first_constant,
            starts: starts.collect(),
            first_scratch: end,
            next_scratch: end,
            end,
        }
    }

    pub fn length(&self) -> usize {
        self.end + SLACK
    }

    pub fn memory<T: Real>(&self) -> Vec<Pack<T>> {
        let mut memory = bytemuck::zeroed_vec::<Pack<T>>(self.length() / LANES);
        memory[CLOCK.len()..].iter_mut().zip(&self.literals).for_each(|(pack, &value)| pack.0 = [T::of(value); LANES]);
        let values = &mut bytemuck::cast_slice_mut::<_, T>(&mut memory)[self.first_constant..];
        values.iter_mut().zip(&self.constants).for_each(|(to, &value)| *to = T::of(value));
        memory
    }

    /// With its offset from the start of the memory.
    pub fn absolute(&self, place: Strided) -> Strided {
        Strided { offset: self.starts[place.buffer] + place.offset, ..place }
    }

    pub fn phases<T>(&mut self, loops: &[Loop]) -> Vec<Phase> {
        let is_pass = |one: &Loop| matches!(one, Loop::Pass { .. });
        let phase = |some: &[Loop]| match some {
            [Loop::Pass { rows, tile, body }] => {
                Phase { rows: rows.numbers(), tile: *tile, loops: self.link::<T>(body, rows.numbers()) }
            }
            _ => Phase { rows: 0..1, tile: 1, loops: self.link::<T>(some, 0..1) },
        };
        loops.chunk_by(|one, next| !is_pass(one) && !is_pass(next)).map(phase).collect()
    }

    fn link<T>(&mut self, loops: &[Loop], rows: Range<u32>) -> Vec<Linked> {
        let mut linked = Vec::new();
        for one in loops {
            self.next_scratch = self.first_scratch;
            self.note_reads(one);
            let at = |place: &Strided| self.absolute(*place);
            let last = match one {
                Loop::Map { domain, code, inputs, outputs } => {
                    self.map::<T>(*domain, code, inputs, outputs, &mut linked)
                }
                Loop::Copy { domain, from, to } => {
                    linked
                        .extend(Transfer::boxes(*domain, &EVERY_AXIS, at(from), at(to)).into_iter().map(Linked::Copy));
                    continue;
                }
                Loop::Reduce { domain, axes, fold, factors, to } => {
                    let factors: Vec<Strided> = factors.iter().map(at).collect();
                    let to = at(to);
                    let tile = self.tile;
                    let arrange = |from: Strided, order: &[usize]| {
                        self.note_read(domain, &Strided { offset: from.offset - self.starts[from.buffer], ..from });
                        self.arranged(*domain, from, order, &mut linked)
                    };
                    Linked::Sum(Summation::new(*domain, *axes, *fold, &factors, to, tile, arrange))
                }
                Loop::Cells { domain, first, rows: numbers, to } => {
                    let block = CellBlock { first: *first, columns: domain[ROW - 1], tile: domain[ROW] };
                    let buffer = to.buffer;
                    let to = at(to).offset;
                    match numbers {
                        Some(numbers) => Linked::Cells { block, numbers: at(numbers).offset, to },
                        None => {
                            self.tile = Some(buffer);
                            Linked::Tile { traversal: self.traversal((rows.clone(), block)), to, copied: 0..0 }
                        }
                    }
                }
                Loop::Gather { domain, from, length, numbers, to } => {
                    Linked::Gather(indexing(domain, at(from), *length, at(to), at(numbers)))
                }
                Loop::Scatter { domain, terms, numbers, totals, length } => {
                    Linked::Scatter(indexing(domain, at(totals), *length, at(terms), at(numbers)))
                }
                Loop::Clear { count, totals } => Linked::Clear { totals: at(totals).offset, length: count[1] },
                Loop::Accumulate { count, from, totals } => {
                    Linked::Accumulate { from: at(from).offset, totals: at(totals).offset, length: count[1] }
                }
                Loop::Round { count, totals, to } => {
                    Linked::Round { totals: at(totals).offset, to: at(to).offset, length: count[1] }
                }
                Loop::Pass { .. } => unreachable!("passes do not nest"),
            };
            linked.push(last);
        }
        if let Some(Linked::Tile { copied, .. }) = linked.iter_mut().find(|one| matches!(one, Linked::Tile { .. })) {
            *copied = self.copied.take().unwrap_or_default();
        }
        linked
    }

    fn note_reads(&mut self, one: &Loop) {
        match one {
            Loop::Map { domain, inputs, .. } => inputs.iter().for_each(|input| self.note_read(domain, input)),
            Loop::Copy { domain, from, .. } | Loop::Gather { domain, numbers: from, .. } => {
                self.note_read(domain, from)
            }
            Loop::Scatter { domain, terms, numbers, .. } => {
                [terms, numbers].into_iter().for_each(|read| self.note_read(domain, read))
            }
            _ => {}
        }
    }

    fn note_read(&mut self, domain: &LoopShape, place: &Strided) {
        if Some(place.buffer) == self.tile {
            let reach = |pick: fn(isize, isize) -> isize| {
                let moves =
                    domain.iter().zip(place.strides).map(|(&length, stride)| pick(0, (length as isize - 1) * stride));
                place.offset.wrapping_add_signed(moves.sum())
            };
            let own = reach(isize::min)..reach(isize::max) + 1;
            let so_far = self.copied.take().unwrap_or(own.clone());
            self.copied = Some(so_far.start.min(own.start)..so_far.end.max(own.end));
        }
    }

    fn traversal(&mut self, traversal: Traversal) -> usize {
        self.traversals.iter().position(|other| *other == traversal).unwrap_or_else(|| {
            self.traversals.push(traversal);
            self.traversals.len() - 1
        })
    }

    /// The interpreter reads consecutive values, so any other input is copied first.
    fn map<T>(
        &mut self,
        domain: LoopShape,
        code: &Code,
        inputs: &[Strided],
        outputs: &[Strided],
        before: &mut Vec<Linked>,
    ) -> Linked {
        let length = domain.iter().product();
        let mut operand = |input: &Strided| {
            let input = self.absolute(*input);
            match StridedAxis::along(&domain, EVERY_AXIS, [&input])[..] {
                [] | [StridedAxis { strides: [1], .. }] if !input.is_shifted() => Operand::Array(input.offset),
                [StridedAxis { strides: [0], .. }] => {
                    let pack = [LANES, 1, 1, 1, 1, 1, 1, 1];
                    Operand::Uniform(self.arranged(pack, Strided::at(0, input.offset), &[0], before).offset)
                }
                _ => Operand::Array(self.arranged(domain, input, &EVERY_AXIS, before).offset),
            }
        };
        let inputs: Vec<Operand> = inputs.iter().map(&mut operand).collect();
        let outputs: Vec<Operand> =
            outputs.iter().map(|&output| Operand::Array(self.absolute(output).offset)).collect();
        Linked::Map(ElementLoop::new::<T>(code, &inputs, &outputs, (length, domain[ROW] > 1), self))
    }

    /// A copy that has these axes, in this order.
    fn arranged(&mut self, domain: LoopShape, from: Strided, order: &[usize], before: &mut Vec<Linked>) -> Strided {
        let mut to = Strided::at(0, 0);
        let mut length = 1;
        for &axis in order.iter().rev() {
            to.strides[axis] = length as isize;
            length *= domain[axis];
        }
        to.offset = self.scratch(length);
        before.extend(Transfer::boxes(domain, order, from, to).into_iter().map(Linked::Copy));
        to
    }
}

impl MapMemory for Space {
    fn uniform(&mut self, line: Line) -> usize {
        match line {
            Line::Literal(value) | Line::Uniform(value) => {
                let place = self.literals.iter().position(|other| other.to_bits() == value.to_bits());
                (CLOCK.len() + place.expect("every literal has been found")) * LANES
            }
            _ => CLOCK[usize::from(line == Line::Input(Input::Slot))],
        }
    }

    fn scratch(&mut self, length: usize) -> usize {
        let start = self.next_scratch;
        self.next_scratch += length.next_multiple_of(LANES);
        self.end = self.end.max(self.next_scratch);
        start
    }
}

fn find_literals(loops: &[Loop], literals: &mut Vec<f64>) {
    for one in loops {
        let lines = if let Loop::Map { code, .. } = one { &code.lines[..] } else { &[] };
        for line in lines {
            if let Line::Literal(value) | Line::Uniform(value) = *line
                && literals.iter().all(|other| other.to_bits() != value.to_bits())
            {
                literals.push(value);
            }
        }
        if let Loop::Pass { body, .. } = one {
            find_literals(body, literals);
        }
    }
}

fn indexing(domain: &LoopShape, array: Strided, length: usize, values: Strided, numbers: Strided) -> Indexing {
    Indexing {
        array: array.offset,
        length,
        starts: [values.offset, numbers.offset],
        elements: StridedAxis::along(domain, 0..ROW, [&values, &numbers]),
        rows: StridedAxis::along(domain, [ROW], [&values, &numbers]).pop(),
    }
}
