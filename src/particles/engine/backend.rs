//! What a device must do for an ensemble. Slices, checkpoints and statistics are written once above this.

use super::real::Real;
use super::tally::{Frame, Sums};
use crate::error::Result;
use crate::formula::Program;
use crate::particles::model::table::Table;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;

/// The instructions that it costs, roughly, to move a value of a particle that is out of its place in a column.
const SCATTERING_COST: f64 = 64.0;
/// How much longer than a substep a step with passes may take, so that there are particles enough for every thread.
const PASS_PATIENCE: u64 = 8;
const FEWEST_IN_PASSES: u64 = 16;

/// A run's length and its records: at every multiple of `stride`, and at the last step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordGrid {
    pub steps: u64,
    pub stride: u64,
}

impl RecordGrid {
    pub fn rows(self) -> usize {
        self.steps.div_ceil(self.stride) as usize + 1
    }

    pub fn step_of(self, row: usize) -> u64 {
        (row as u64).saturating_mul(self.stride).min(self.steps)
    }

    /// The rows that have been recorded once `step` steps are done.
    pub fn rows_by(self, step: u64) -> usize {
        if step == self.steps { self.rows() } else { (step / self.stride) as usize + 1 }
    }

    /// The coarsest grid that has the steps of this one, and every multiple of `stride`.
    pub fn refined(self, stride: u64) -> Self {
        if stride == 0 { self } else { Self { stride, ..self }.refined(self.stride % stride) }
    }

    /// Those of some rows of a finer grid that are rows of this one: the place of each among them, and its row here.
    pub fn among(self, finer: Self, rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let own = move |rows: usize| rows.checked_sub(1).map_or(0, |last| self.rows_by(finer.step_of(last)));
        (own(rows.start)..own(rows.end)).map(move |row| (finer.rows_by(self.step_of(row)) - 1 - rows.start, row))
    }

    /// Each row up to `step`, and the row at the same step of another grid, which must have one.
    pub fn rows_in(self, other: Self, step: u64) -> impl Iterator<Item = (usize, usize)> {
        let rows = (0..self.rows()).take_while(move |&row| self.step_of(row) <= step);
        rows.map(move |row| (row, other.rows_by(self.step_of(row)) - 1))
    }
}

/// A stretch of a run, which may begin and end inside a step. `kernels/particles/advance.cuh` has the same layout.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub from_step: u64,
    pub from_slot: u64,
    pub to_step: u64,
    pub to_slot: u64,
    /// The first step at which to observe; the later ones follow from the records.
    pub next_record: u64,
    pub stride: u64,
    pub last_step: u64,
    /// 1 if the program's start comes first.
    pub starts: u64,
}

impl Span {
    /// From `from` substeps, or from before the start, to `to` substeps. Also gives the rows that it records.
    pub fn new(records: RecordGrid, substeps: u64, from: Option<u64>, to: u64) -> (Self, Range<usize>) {
        let rows = from.map_or(0, |from| records.rows_by(from / substeps))..records.rows_by(to / substeps);
        let span = Self {
            from_step: from.unwrap_or(0) / substeps,
            from_slot: from.unwrap_or(0) % substeps,
            to_step: to / substeps,
            to_slot: to % substeps,
            next_record: records.step_of(rows.start),
            stride: records.stride,
            last_step: records.steps,
            starts: from.is_none().into(),
        };
        (span, rows)
    }

    /// Whether to set the running particles apart for this span, if this share of the particles has stopped.
    pub fn repays_compaction(&self, program: &Program, records: usize, stopped_share: f64) -> bool {
        let slots = self.to_slot as f64 - self.from_slot as f64;
        let steps = (self.to_step - self.from_step) as f64 + slots / program.substeps as f64;
        let moved = program.fields + records * program.channels();
        self.starts == 0 && stopped_share * steps * program.cost() > SCATTERING_COST * moved as f64
    }
}

/// Everything that decides a particle's path.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub program: &'a Program,
    pub table: Option<&'a Table>,
    pub seed: u64,
}

/// One of a backend's two arrays, each a column after a column with a value for every particle.
#[derive(Debug, Clone, Copy)]
pub enum Array {
    /// A column for each field.
    State,
    /// A column for each channel of each record of a span.
    Observed,
}

/// How much a backend takes at once. Nothing here depends on the machine, since it decides how sums are rounded.
pub struct Capacity {
    /// A power of two.
    pub particles: u64,
    /// The values in [`Array::Observed`].
    pub observed: usize,
    /// The instructions that a slice may spend on its records.
    pub work: u64,
}

/// How a span went.
#[derive(Debug, Clone, Copy)]
pub struct Effort {
    /// The device's own time.
    pub took: Duration,
    /// At most this many particles have not stopped.
    pub running: u64,
}

/// Some consecutive particles on one device.
///
/// Two spans may be queued at once. The arrays are those of the span that was last waited for, and stay so while the
/// next one runs, until the one after that is loaded or queued.
pub trait ParticleBackend<T: Real>: Send {
    fn capacity(&self) -> Capacity;

    /// Gives the next span new particles that share their numbers' high word, with this state or else zeros.
    fn load(&mut self, particles: Range<u64>, state: Option<&[T]>) -> Result<()>;

    /// May try the ways to run a span on the particles just loaded, which it leaves as they are, and keep the fastest.
    /// The whole run is sure to take this device so many `instructions`, as [`Program::cost`] counts them.
    fn tune(&mut self, _trial: &Span, _records: usize, _instructions: f64) -> Result<()> {
        Ok(())
    }

    /// Lets the device begin a span that has this many records.
    fn queue(&mut self, span: &Span, records: usize) -> Result<()>;

    /// Finishes the oldest span in the queue.
    fn wait(&mut self) -> Result<Effort>;

    /// Runs a span while no other is queued.
    fn advance(&mut self, span: &Span, records: usize) -> Result<()> {
        self.queue(span, records)?;
        self.wait().map(drop)
    }

    /// The sums of each chunk of each of the first observed columns, given each channel's limits.
    fn sums(&mut self, columns: usize, limits: &[[f64; 2]]) -> Result<Vec<Sums>>;

    /// The `length` counts of consecutive histograms of the observed columns.
    fn counts(&mut self, frames: &[Frame], length: usize) -> Result<Vec<u32>>;

    /// The first columns of an array, cut to their first particles.
    fn read(&mut self, array: Array, columns: usize, particles: usize) -> Result<Vec<T>>;
}

/// The records of so many particles for which a slice has time. Only those with passes take any to speak of.
pub fn records_at_once(program: &Program, particles: usize, work: u64) -> usize {
    if program.observe.has_passes() { work as usize / (particles * program.observe.cost()) } else { usize::MAX }
}

/// The particles to hold at once: about `values` numbers but `fewest` particles, and no substep longer than `work`.
pub fn particles_at_once(program: &Program, values: u64, fewest: u64, work: u64) -> u64 {
    let longest = program.substep.iter().chain([&program.step]).map(|stage| stage.cost()).sum::<usize>();
    let held = (values / program.fields.max(program.channels()) as u64).max(fewest);
    if program.has_passes() {
        // A slice cannot end inside a pass, so a long one leaves room for only a few particles.
        let longest = (longest + program.start.cost() + program.observe.cost()) as u64;
        return 1 << held.min(PASS_PATIENCE * work / longest).max(FEWEST_IN_PASSES).ilog2();
    }
    1 << held.min(work / (longest + program.observe.cost()) as u64).max(1024).ilog2()
}

/// The same for a program that keeps its arrays, where a particle is work enough for a thread or a block.
pub fn whole_particles_at_once(program: &Program, values: u64, fewest: u64, work: u64) -> u64 {
    let longest = program.substep.iter().chain([&program.step]).map(|stage| stage.cost()).sum::<usize>();
    1 << (values / program.fields.max(program.channels()) as u64).min(work / longest as u64).max(fewest).ilog2()
}
