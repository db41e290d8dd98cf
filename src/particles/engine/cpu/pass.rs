//! Means over a table's rows, for a tile of particles.
//!
//! Many particles fill the lanes, and all read the same row. A few have a pack each, whose lanes are blocks of rows.
//! Both ways add in the order of [`RowRange`], and so give the same bits.

use super::assemble::{AssembledPass, StorageLocation};
use super::body::{Body, vectorised};
use super::execute::{Address, ExecutionContext};
use super::pack::{LANES, Pack};
use crate::formula::RowRange;
use crate::particles::engine::real::Real;
use std::ops::Range;
use std::sync::OnceLock;

/// A body sweeps all its registers for every row, so they had better stay in the first-level cache.
const CACHE_BYTES: usize = 32 << 10;
const PACKS: Range<usize> = 4..16;
/// What it costs to dispatch an instruction, in the packs that could be computed meanwhile.
const DISPATCH_COST: usize = 3;

/// A pass with registers of its own: the sums, what is given, and then the cells.
pub struct LinkedPass<T> {
    rows: RowRange,
    /// In the tile's registers.
    means: Vec<Address>,
    given: Vec<Address>,
    columns: usize,
    constants: Vec<Pack<T>>,
    registers: usize,
    /// The packs in a register.
    packs: usize,
    /// The body where all lanes have the same cells, and where they do not.
    on_one_row: Body,
    on_blocks: Body,
    /// The table as [group of blocks][row in the block][column], with a block in each lane.
    transposed: OnceLock<Vec<Pack<T>>>,
}

/// One thread's registers for passes, and the totals of the blocks so far, as [sum][particle].
pub struct PassRegisters<T> {
    pub memory: Vec<Pack<T>>,
    pub totals: Vec<f64>,
}

impl<T: Real> LinkedPass<T> {
    pub fn new(pass: &AssembledPass, in_tile: impl Fn(StorageLocation) -> Address) -> Self {
        let first_cell = pass.means.len() + pass.given.len();
        let packs = (CACHE_BYTES / size_of::<Pack<T>>() / first_cell).clamp(PACKS.start, PACKS.end);
        Self {
            rows: pass.rows,
            means: pass.means.iter().copied().map(&in_tile).collect(),
            given: pass.given.iter().copied().map(&in_tile).collect(),
            columns: pass.columns,
            constants: pass.constants.iter().map(|&value| Pack([T::of(value); LANES])).collect(),
            registers: pass.registers,
            packs,
            on_one_row: Body::new::<T, T>(pass, packs),
            on_blocks: Body::new::<T, Pack<T>>(pass, packs),
            transposed: OnceLock::new(),
        }
    }

    /// Computes the means for the first `particles` of a tile.
    pub fn run(
        &self,
        tile: &mut [Pack<T>],
        particles: usize,
        own: &mut PassRegisters<T>,
        context: &mut ExecutionContext<T>,
    ) {
        let length = self.constants.len() + self.registers * self.packs;
        own.memory.resize(own.memory.len().max(length), Pack([T::of(0.0); LANES]));
        own.memory[..self.constants.len()].copy_from_slice(&self.constants);
        let tile_packs = context.packs;
        if self.are_few(particles) {
            groups(particles, self.packs).for_each(|group| self.by_blocks(tile, group, own, context));
        } else {
            groups(tile_packs, self.packs).for_each(|group| self.by_rows(tile, group, own, context));
        }
        context.packs = tile_packs;
    }

    /// Whether it is faster to give the lanes to blocks of rows. Their cells are vectors, and cost more to read.
    fn are_few(&self, particles: usize) -> bool {
        let cost = |packs: usize| packs + DISPATCH_COST * packs.div_ceil(self.packs);
        let block = self.rows.block() as usize;
        let sweeps = (self.rows.count as usize).div_ceil(block * LANES) * block;
        5 * sweeps * cost(particles) < 4 * self.rows.count as usize * cost(particles.div_ceil(LANES))
    }

    /// For some of the tile's packs, with a particle in each lane.
    fn by_rows(
        &self,
        tile: &mut [Pack<T>],
        group: Range<usize>,
        own: &mut PassRegisters<T>,
        context: &mut ExecutionContext<T>,
    ) {
        context.packs = group.len();
        let PassRegisters { memory, totals } = own;
        for (given, register) in self.given.iter().zip(self.registers(memory, self.means.len())) {
            group.clone().zip(register).for_each(|(pack, copy)| *copy = tile[given.pack::<T>(pack)]);
        }
        let lanes = group.len() * LANES;
        totals.clear();
        totals.resize(self.means.len() * lanes, 0.0);
        for block in self.rows.blocks() {
            self.clear_sums(memory);
            for row in block {
                let cells = &context.table[row as usize * context.columns..][..self.columns];
                // SAFETY: `run` has made room for the registers, and no group has more packs than they.
                unsafe { self.on_one_row.run(cells, memory, context) };
            }
            vectorised(
                context,
                #[inline(always)]
                || {
                    for (totals, sums) in totals.chunks_mut(lanes).zip(self.registers(memory, 0)) {
                        for (total, &sum) in totals.iter_mut().zip(bytemuck::cast_slice::<_, T>(sums)) {
                            *total += sum.into();
                        }
                    }
                },
            );
        }
        for (mean, totals) in self.means.iter().zip(totals.chunks(lanes)) {
            for (pack, totals) in group.clone().zip(totals.chunks(LANES)) {
                tile[mean.pack::<T>(pack)] = Pack(std::array::from_fn(|lane| self.mean(totals[lane])));
            }
        }
    }

    /// For some of the tile's particles, with a block of rows in each lane.
    fn by_blocks(
        &self,
        tile: &mut [Pack<T>],
        group: Range<usize>,
        own: &mut PassRegisters<T>,
        context: &mut ExecutionContext<T>,
    ) {
        let packs = group.len();
        context.packs = packs;
        let PassRegisters { memory, totals } = own;
        for (given, register) in self.given.iter().zip(self.registers(memory, self.means.len())) {
            for (particle, copy) in group.clone().zip(register) {
                *copy = Pack([tile[given.pack::<T>(particle / LANES)].0[particle % LANES]; LANES]);
            }
        }
        totals.clear();
        totals.resize(self.means.len() * packs, 0.0);
        let block = self.rows.block() as usize;
        let transposed = self.transposed.get_or_init(|| self.transpose(context));
        for (place, blocks) in transposed.chunks(block * self.columns).enumerate() {
            let rows = (self.rows.count as usize - place * block * LANES).min(block * LANES);
            let whole_blocks = rows / block;
            // The table's last block may be short, and then its sums are set aside where it ends.
            let mut last_sums = Vec::new();
            self.clear_sums(memory);
            for (offset, cells) in blocks.chunks(self.columns).enumerate() {
                // SAFETY: as in `by_rows`.
                unsafe { self.on_blocks.run(cells, memory, context) };
                if offset + 1 == rows % block {
                    last_sums.extend(self.sums(memory, packs).map(|sums| sums.0[whole_blocks]));
                }
            }
            for (total, sums) in totals.iter_mut().zip(self.sums(memory, packs)) {
                *total = sums.0[..whole_blocks].iter().fold(*total, |total, &sum| total + sum.into());
            }
            totals.iter_mut().zip(last_sums).for_each(|(total, sum)| *total += sum.into());
        }
        for (mean, totals) in self.means.iter().zip(totals.chunks(packs)) {
            for (particle, &total) in group.clone().zip(totals) {
                tile[mean.pack::<T>(particle / LANES)].0[particle % LANES] = self.mean(total);
            }
        }
    }

    /// Lanes past the table's end repeat its last row.
    fn transpose(&self, context: &ExecutionContext<T>) -> Vec<Pack<T>> {
        let block = self.rows.block() as usize;
        let end = self.rows.numbers().end as usize;
        let cell = |row: usize, column| context.table[row.min(end - 1) * context.columns + column];
        let firsts = (self.rows.first as usize..end).step_by(block * LANES).flat_map(|first| first..first + block);
        let pack = |first, column| Pack(std::array::from_fn(|lane| cell(first + lane * block, column)));
        firsts.flat_map(|first| (0..self.columns).map(move |column| pack(first, column))).collect()
    }

    fn mean(&self, total: f64) -> T {
        T::of(total * self.rows.weight())
    }

    /// The registers from the `first` on.
    #[inline(always)]
    fn registers<'m>(&self, memory: &'m mut [Pack<T>], first: usize) -> std::slice::ChunksMut<'m, Pack<T>> {
        memory[self.constants.len() + first * self.packs..].chunks_mut(self.packs)
    }

    /// The first packs of each sum.
    fn sums<'m>(&self, memory: &'m mut [Pack<T>], packs: usize) -> impl Iterator<Item = &'m Pack<T>> {
        self.registers(memory, 0).take(self.means.len()).flat_map(move |register| &register[..packs])
    }

    fn clear_sums(&self, memory: &mut [Pack<T>]) {
        bytemuck::fill_zeroes(&mut memory[self.constants.len()..][..self.means.len() * self.packs]);
    }
}

/// Cuts a count into the fewest even groups of at most so many.
fn groups(count: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let groups = count.div_ceil(most);
    (0..groups).map(move |group| group * count / groups..(group + 1) * count / groups)
}
