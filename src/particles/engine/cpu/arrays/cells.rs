//! Reads a tile of a table's rows, with each column along the vector lanes.

use super::copy::{SQUARE, transpose};
use crate::particles::engine::cpu::pack::LANES;
use crate::particles::engine::real::Real;
use crate::particles::model::table::Table;
use std::sync::OnceLock;

/// A table in the run's precision, in whichever orders are asked for. Each has room to be read past its end.
pub struct Rows<'a, T> {
    table: Option<&'a Table>,
    by_row: OnceLock<Vec<T>>,
    by_column: OnceLock<Vec<T>>,
}

/// So many columns from the first, for a tile of so many rows.
#[derive(Clone, Copy)]
pub struct CellBlock {
    pub first: usize,
    pub columns: usize,
    pub tile: usize,
}

impl<'a, T: Real> Rows<'a, T> {
    pub fn new(table: Option<&'a Table>) -> Self {
        Self { table, by_row: OnceLock::new(), by_column: OnceLock::new() }
    }

    fn table(&self) -> (&'a Table, usize) {
        let table = self.table.expect("only a finite sum reads cells");
        (table, table.values.len() / table.columns)
    }

    /// The `count` rows from `first` on.
    #[inline(always)]
    pub fn in_order(&self, block: CellBlock, first: usize, count: usize, target: &mut [T]) {
        let (table, rows) = self.table();
        let columns = self.by_column.get_or_init(|| {
            let column = |column| table.values[column..].iter().step_by(table.columns).map(|&value| T::of(value));
            (0..table.columns).flat_map(column).chain([T::of(0.0); LANES]).collect()
        });
        let length = count.next_multiple_of(LANES);
        for (column, to) in (block.first..).zip(target.chunks_mut(block.tile)).take(block.columns) {
            let (from, _) = columns[column * rows + first..][..length].as_chunks::<LANES>();
            to.as_chunks_mut::<LANES>().0.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
        }
    }

    /// The rows that have these numbers. Past the end of a batch they may be anything.
    #[inline(always)]
    pub fn numbered(&self, simd: pulp::Arch, block: CellBlock, numbers: &[T], target: &mut [T]) {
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
        unsafe { transpose(simd, row, [height, width], target.as_mut_ptr(), block.tile as isize) }
    }
}
