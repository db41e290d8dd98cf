//! Takes a few particles through a step in both precisions, on the CPU.

use crate::dynamics::DIVERGENCE;
use crate::error::Result;
use crate::formula::{Program, SMALL_DIMENSION};
use crate::number::significant;
use crate::particles::engine::backend::{Array, ParticleBackend, RecordGrid, Span, Task};
use crate::particles::engine::cpu::CpuParticles;
use crate::particles::engine::real::Real;
use crate::particles::model::table::Table;

/// The most particles that are taken through a step, and the coordinates that they may have in all.
const MOST_PROBES: usize = 32;
const PROBED_VALUES: usize = 1 << 14;
/// Among thousands of coordinates some hardly move, and none decides much, so each may lose this many times more.
const ALLOWANCE_AMONG_MANY: f64 = 10.0;
/// f32 counts this far without harm.
pub const LARGEST_COUNT: u64 = 1 << f32::MANTISSA_DIGITS;

/// The particles that are taken through a step in so many dimensions. Their values lie in columns of this length.
pub fn probes(dimension: usize) -> usize {
    (PROBED_VALUES / dimension).clamp(2, MOST_PROBES)
}

/// One program in both precisions.
pub struct Replay<'a> {
    pub program: &'a Program,
    pub exact: CpuParticles<'a, f64>,
    pub rounded: CpuParticles<'a, f32>,
}

/// Columns as f64 computes them, and as f32 does.
pub struct Comparison {
    pub exact: Vec<f64>,
    pub rounded: Vec<f64>,
    pub probes: usize,
    coordinates: usize,
}

impl<'a> Replay<'a> {
    pub fn new(program: &'a Program, table: Option<&'a Table>) -> Self {
        let task = Task { program, table, seed: 0 };
        Self { program, exact: CpuParticles::new(task), rounded: CpuParticles::new(task) }
    }

    /// The state one step after `step`.
    pub fn step(&mut self, state: &[f64], step: u64) -> Result<Comparison> {
        let span = span(self.program, Some(step), step + 1);
        self.run(state, &span, Array::State, self.program.fields)
    }

    /// The channels of a record at `step`.
    pub fn observe(&mut self, state: &[f64], step: u64) -> Result<Comparison> {
        let span = Span { next_record: step, ..span(self.program, Some(step), step) };
        self.run(state, &span, Array::Observed, self.program.channels())
    }

    pub fn run(&mut self, state: &[f64], span: &Span, array: Array, columns: usize) -> Result<Comparison> {
        Ok(Comparison {
            exact: run(&mut self.exact, 0, state, span, array, columns)?,
            rounded: run(&mut self.rounded, 0, state, span, array, columns)?,
            probes: state.len() / self.program.fields,
            coordinates: self.program.coordinates(),
        })
    }
}

impl Comparison {
    /// The places in a column at which f64 has not diverged.
    pub fn sound(&self, column: usize) -> impl Iterator<Item = usize> + Clone {
        (column * self.probes..).take(self.probes).filter(|&at| self.exact[at].abs() < DIVERGENCE)
    }

    /// Over the particles that have a value in both precisions, the mean of a term.
    pub fn mean(&self, column: usize, term: impl Fn(usize) -> f64) -> f64 {
        let places = self.sound(column).filter(|&at| self.rounded[at].is_finite());
        places.clone().map(term).sum::<f64>() / places.count() as f64
    }

    /// The mean size of the rounding error in a column.
    pub fn lost(&self, column: usize) -> f64 {
        self.mean(column, |at| (self.rounded[at] - self.exact[at]).abs())
    }

    /// The standard deviation of a term.
    pub fn deviation(&self, column: usize, term: impl Fn(usize) -> f64) -> f64 {
        let mean = self.mean(column, &term);
        self.mean(column, |at| (term(at) - mean).powi(2)).sqrt()
    }

    /// Among many coordinates, the mean of a size, by which those that have less are judged too. Otherwise 0.
    pub fn typical(&self, size: impl Fn(usize) -> f64) -> f64 {
        let many = if self.coordinates > 2 * SMALL_DIMENSION { self.coordinates } else { 0 };
        let sizes = (0..many).map(size).filter(|size| size.is_finite());
        ALLOWANCE_AMONG_MANY * sizes.sum::<f64>() / self.coordinates as f64
    }

    /// The mean size of a coordinate's move from `before`.
    pub fn taken(&self, before: &[f64], coordinate: usize) -> f64 {
        self.mean(coordinate, |at| (self.exact[at] - before[at]).abs())
    }

    /// Words for it, if rounding is more than `tolerance` of a coordinate's move from `before`, and of the `typical` one.
    pub fn lost_move(
        &self,
        before: &[f64],
        coordinate: usize,
        typical: f64,
        tolerance: f64,
        what: &str,
    ) -> Option<String> {
        let lost = self.lost(coordinate);
        let taken = self.taken(before, coordinate).max(typical);
        // Without a step, only the start is rounded.
        (lost > tolerance * taken && taken > 0.0).then(|| {
            let x = significant(self.mean(coordinate, |at| before[at].abs()), 3);
            format!("near |x[{coordinate}]| = {x} rounding is {} of the {what}", percentage(lost / taken))
        })
    }
}

pub fn percentage(share: f64) -> String {
    format!("{}%", significant(100.0 * share.min(1.0), 2))
}

/// From the start, or from after a step, to a later step, which is recorded.
pub fn span(program: &Program, from: Option<u64>, to: u64) -> Span {
    let records = RecordGrid { steps: to, stride: to.max(1) };
    Span::new(records, program.substeps, from.map(|step| step * program.substeps), to * program.substeps).0
}

/// Takes the particles numbered from `first` through a span, and reads some columns.
pub fn run<T: Real>(
    cpu: &mut CpuParticles<T>,
    first: u64,
    state: &[f64],
    span: &Span,
    array: Array,
    columns: usize,
) -> Result<Vec<f64>> {
    let state: Vec<T> = state.iter().map(|&value| T::of(value)).collect();
    let probes = state.len() / cpu.program.fields;
    cpu.load(first..first + probes as u64, Some(&state))?;
    cpu.advance(span, 1 + span.starts as usize)?;
    Ok(cpu.read(array, columns, probes)?.into_iter().map(Into::into).collect())
}

/// The state of the particles numbered from `first`, before a program starts them from the `given` positions.
pub fn given_state(program: &Program, given: &[f64], dimension: usize, first: u64) -> Vec<f64> {
    let probes = probes(dimension);
    let mut state = vec![0.0; program.fields * probes];
    for (place, value) in state.iter_mut().enumerate().take(if given.is_empty() { 0 } else { dimension * probes }) {
        let coordinate = place / probes;
        let particle = first as usize + place % probes;
        *value = given[(particle * dimension + coordinate) % given.len()];
    }
    state
}
