//! Decides which lines of a code share a loop, and in what order the loops run.

use crate::formula::code::{Code, Line};
use crate::formula::op::{Input, Op};
use crate::formula::row_range::RowRange;
use crate::formula::shaped::{AXES, ArrayOp, Extents, Fold};
use std::collections::{BTreeMap, BTreeSet};

/// Lines that are computed together.
pub(super) enum Cluster {
    /// Operations on the elements of one domain.
    Elements(Vec<usize>),
    Single(usize),
    /// The sums over some rows, and all that they need of each row. The sums are in the body too.
    Rows {
        rows: RowRange,
        sums: Vec<usize>,
        body: Vec<Cluster>,
    },
}

/// What a value varies over.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Variation {
    pub extents: Extents,
    pub by_row: bool,
    pub by_particle: bool,
}

/// A code, with what each of its lines is.
pub(super) struct Survey<'c> {
    pub code: &'c Code,
    pub variations: Vec<Variation>,
    /// What a line's loop reads: a product's factors stand for the product, and rows in order need no numbers.
    pub reads: Vec<Vec<usize>>,
}

impl<'c> Survey<'c> {
    pub fn new(code: &'c Code) -> Self {
        let mut survey = Self { code, variations: Vec::new(), reads: Vec::new() };
        for ((line, extents), by_row) in code.lines.iter().zip(code.extents()).zip(code.reads_row()) {
            let by_particle = match line {
                Line::Input(input) => matches!(input, Input::State(_) | Input::Random(..)),
                Line::Array(ArrayOp::Inputs(..) | ArrayOp::Random(..) | ArrayOp::RowRandom(..), _) => true,
                _ => line.operands().iter().any(|&operand| survey.variations[operand].by_particle),
            };
            let reads = match *line {
                Line::Array(ArrayOp::Reduce { fold: Fold::Sum, axes, rows }, [terms, ..])
                    if survey.is_matrix_product(terms, axes, rows.is_some()) =>
                {
                    code.lines[terms].operands()
                }
                _ if columns(line).is_some() && code.lines[line.operands()[0]] == Line::Input(Input::Row) => &[],
                _ => line.operands(),
            };
            survey.reads.push(reads.into());
            survey.variations.push(Variation { extents, by_row, by_particle });
        }
        survey
    }

    /// Not if both factors vary along a last axis that is kept, where a loop over elements is the faster.
    fn is_matrix_product(&self, terms: usize, axes: u8, sums_rows: bool) -> bool {
        let Line::Apply(Op::Mul, [a, b, ..]) = self.code.lines[terms] else { return false };
        let long =
            |line: usize| self.variations[line].extents.long_axes() | u8::from(self.variations[line].by_row) << AXES;
        let summed = axes | u8::from(sums_rows) << AXES;
        long(a) & long(b) & !summed & 1 << long(terms).max(1).ilog2() == 0
    }

    pub fn is_of_elements(&self, line: usize) -> bool {
        match self.code.lines[line] {
            Line::Apply(op, _) => !matches!(op, Op::Cell(_)),
            Line::Input(input) => !matches!(input, Input::State(_)),
            Line::Array(op, _) => matches!(op, ArrayOp::Random(..) | ArrayOp::RowRandom(..)),
            _ => false,
        }
    }

    /// In order, these lines and what they read, looking no further than to those that are not `followed`.
    pub fn needed_by(&self, lines: &[usize], is_followed: impl Fn(usize) -> bool) -> BTreeSet<usize> {
        let mut needed = BTreeSet::from_iter(lines.iter().copied());
        let mut waiting = lines.to_vec();
        while let Some(line) = waiting.pop() {
            waiting.extend(self.reads[line].iter().filter(|&&read| is_followed(read) && needed.insert(read)));
        }
        needed
    }

    /// Sums over the same rows share a pass, unless one has to wait for another.
    pub fn clusters(&self) -> Vec<Cluster> {
        let mut depths = vec![0; self.code.lines.len()];
        let mut levels: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for line in self.needed_by(&self.code.outputs, |_| true) {
            let rows = if let Line::Array(op, _) = self.code.lines[line] { op.rows() } else { None };
            depths[line] = self.reads[line].iter().map(|&read| depths[read]).max().unwrap_or(0) + rows.iter().count();
            if !self.variations[line].by_row {
                levels.entry((depths[line], rows.is_none(), rows)).or_default().push(line);
            }
        }
        let mut outside = Fusion::default();
        for ((.., rows), lines) in levels {
            let Some(rows) = rows else {
                lines.into_iter().for_each(|line| outside.add(self, line));
                continue;
            };
            let mut inside = Fusion::default();
            for line in self.needed_by(&lines, |read| self.variations[read].by_row) {
                outside.close_those_with(&self.reads[line], None);
                inside.add(self, line);
            }
            outside.closed.push(Cluster::Rows { rows, sums: lines, body: inside.finish() });
        }
        outside.finish()
    }
}

/// The first column that a line reads, and how many.
pub(super) fn columns(line: &Line) -> Option<[usize; 2]> {
    match *line {
        Line::Apply(Op::Cell(column), _) => Some([column, 1]),
        Line::Array(ArrayOp::Cells { first, count }, _) => Some([first as usize, count as usize]),
        _ => None,
    }
}

/// A loop over elements stays open to more lines until something else needs one of its values.
#[derive(Default)]
struct Fusion {
    closed: Vec<Cluster>,
    open: Vec<(Variation, Vec<usize>)>,
}

impl Fusion {
    fn add(&mut self, survey: &Survey, line: usize) {
        let joins = survey.is_of_elements(line).then_some(survey.variations[line]);
        self.close_those_with(&survey.reads[line], joins);
        match (joins, self.open.iter_mut().find(|open| Some(open.0) == joins)) {
            (_, Some((_, lines))) => lines.push(line),
            (Some(variation), None) => self.open.push((variation, vec![line])),
            (None, None) => self.closed.push(Cluster::Single(line)),
        }
    }

    fn close_those_with(&mut self, reads: &[usize], spared: Option<Variation>) {
        let is_due = |(variation, lines): &mut (Variation, Vec<usize>)| {
            Some(*variation) != spared && reads.iter().any(|read| lines.contains(read))
        };
        self.closed.extend(self.open.extract_if(.., is_due).map(|(_, lines)| Cluster::Elements(lines)));
    }

    fn finish(mut self) -> Vec<Cluster> {
        self.closed.extend(self.open.into_iter().map(|(_, lines)| Cluster::Elements(lines)));
        self.closed
    }
}
