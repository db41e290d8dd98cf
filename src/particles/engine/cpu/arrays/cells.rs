//! Reads a tile of a table's rows, with each column along the vector lanes.

use super::copy::{SQUARE, transpose};
use crate::particles::engine::cpu::pack::{LANES, Pack};
use crate::particles::engine::real::Real;
use crate::particles::model::table::Table;
use std::ops::Range;
use std::sync::OnceLock;

/// The widest block of a product may read this far past an array.
pub const SLACK: usize = 4 * LANES;

/// A table in the run's precision, in whichever orders are asked for.
pub struct TableCache<'a, T> {
    table: Option<&'a Table>,
    by_row: OnceLock<Vec<T>>,
    /// For each of some traversals, its tiles one after another.
    by_tile: Vec<(Traversal, OnceLock<Vec<Pack<T>>>)>,
}

/// So many columns from the first, for a tile of so many rows.
#[derive(Clone, Copy, PartialEq)]
pub struct CellBlock {
    pub first: usize,
    pub columns: usize,
    pub tile: usize,
}

/// Consecutive rows that are read a block at a time.
pub type Traversal = (Range<u32>, CellBlock);

impl<'a, T: Real> TableCache<'a, T> {
    pub fn new(table: Option<&'a Table>, traversals: &[Traversal]) -> Self {
        let by_tile = traversals.iter().map(|traversal| (traversal.clone(), OnceLock::new())).collect();
        Self { table, by_row: OnceLock::new(), by_tile }
    }

    fn table(&self) -> (&'a Table, usize) {
        let table = self.table.expect("only a finite sum reads cells");
        (table, table.values.len() / table.columns)
    }

    /// The tiles of a traversal, from the one that begins with this row.
    #[inline(always)]
    pub fn in_order(&self, traversal: usize, first: usize) -> &[T] {
        let ((rows, block), tiles) = &self.by_tile[traversal];
        let tiles = tiles.get_or_init(|| {
            let (table, _) = self.table();
            let cell = |row: usize, column| T::of(table.row((row as u32).min(rows.end - 1))[block.first + column]);
            let tile = |first: u32| {
                (0..block.columns)
                    .flat_map(move |column| (0..block.tile).map(move |row| cell(first as usize + row, column)))
            };
            let values = rows.clone().step_by(block.tile).flat_map(tile);
            let mut packs =
                bytemuck::zeroed_vec((rows.len().next_multiple_of(block.tile) * block.columns + SLACK) / LANES);
            bytemuck::cast_slice_mut(&mut packs).iter_mut().zip(values).for_each(|(to, value)| *to = value);
            packs
        });
        &bytemuck::cast_slice(tiles)[(first - rows.start as usize) * block.columns..]
    }

    /// The rows that have these numbers. Past the end of a batch they may be anything.
    #[inline(always)]
    pub fn numbered<S: pulp::Simd>(&self, block: CellBlock, numbers: &[T], target: &mut [T]) {
        let (table, rows) = self.table();
        let cells = self.by_row.get_or_init(|| [table.converted(), vec![T::of(0.0); SQUARE]].concat());
        let width = block.columns.next_multiple_of(SQUARE);
        let height = numbers.len();
        assert!(block.first + block.columns <= table.columns && width * block.tile <= target.len());
        assert!((SQUARE..=block.tile).contains(&height));
        let row = |at: usize| {
            let row = (numbers[at].index() as usize).min(rows - 1);
            cells.as_ptr().wrapping_add(row * table.columns + block.first)
        };
        // SAFETY: both sizes have just been checked.
        unsafe { transpose::<S, T>(row, [height, width], target.as_mut_ptr(), block.tile as isize) }
    }
}
