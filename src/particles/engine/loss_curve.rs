//! A finite sum's loss over time, from the positions of the first few particles as they pass their records.
//!
//! It is computed on the host in f64, beside the ensemble's own program, which is therefore the same with it or without.

use super::backend::{Array, ParticleBackend, RecordGrid, Span, Task};
use super::cpu::CpuParticles;
use super::ensemble::{Ensemble, Shape};
use super::paths::{Observations, below};
use super::real::Real;
use super::tally::Moments;
use crate::error::Result;
use crate::formula::{Program, name};
use crate::store::{Reader, Writer};
use std::ops::Range;

const DATASET: &str = "tally/loss";
const STATISTICS: usize = size_of::<Moments>() / size_of::<f64>();

/// Which losses are taken.
pub struct LossCurve {
    /// It observes [`name::LOSS`].
    pub program: Program,
    /// Those numbered below this.
    pub particles: u64,
    /// A multiple of the records' stride. The last record is taken too.
    pub stride: u64,
}

/// The moments of the loss, and of any test loss, at each record; empty where they are not taken.
#[derive(Debug, Clone)]
pub struct LossTally {
    pub losses: usize,
    moments: Vec<Moments>,
}

/// Takes the losses of a curve.
pub struct LossMeter<'a> {
    curve: &'a LossCurve,
    ensemble: &'a Ensemble<'a>,
    cpu: CpuParticles<'a, f64>,
}

impl LossCurve {
    pub fn takes(&self, records: RecordGrid, row: usize) -> bool {
        let step = records.step_of(row);
        step.is_multiple_of(self.stride) || step == records.steps
    }

    pub fn new_tally(&self, records: RecordGrid) -> LossTally {
        LossTally::new(self.program.channel_names.places(name::LOSS).len(), records.rows())
    }

    /// Drops what a shorter run took, and this one would not have.
    pub fn thin(&self, tally: &mut LossTally, records: RecordGrid) {
        for row in (0..records.rows()).filter(|&row| !self.takes(records, row)) {
            tally.row_mut(row).fill(Moments::default());
        }
    }
}

impl LossTally {
    pub fn new(losses: usize, rows: usize) -> Self {
        Self { losses, moments: vec![Moments::default(); losses * rows] }
    }

    pub fn row(&self, row: usize) -> &[Moments] {
        &self.moments[row * self.losses..][..self.losses]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [Moments] {
        &mut self.moments[row * self.losses..][..self.losses]
    }

    /// With those of other particles.
    pub fn merged(mut self, other: Self) -> Self {
        self.moments.iter_mut().zip(other.moments).for_each(|(own, other)| *own = own.merged(other));
        self
    }

    pub fn write(&self, file: &Writer) -> Result<()> {
        let axes = [("time", self.moments.len() / self.losses), ("loss_entry", self.losses), ("statistic", STATISTICS)];
        file.array::<f64>(DATASET, &axes, bytemuck::cast_slice(&self.moments))
    }

    /// Release 0.1.0 stored none.
    pub fn read(file: &Reader, rows: usize) -> Result<Option<Self>> {
        if !file.has(DATASET) {
            return Ok(None);
        }
        let losses = file.shape(DATASET)?.get(1).map_or(1, |&losses| losses.clamp(1, 2));
        let moments: Vec<f64> = file.array_of(DATASET, rows * losses * STATISTICS)?;
        Ok(Some(Self { losses, moments: bytemuck::cast_slice(&moments).to_vec() }))
    }
}

impl<'a> LossMeter<'a> {
    pub fn new(curve: &'a LossCurve, ensemble: &'a Ensemble<'a>) -> Self {
        let cpu = CpuParticles::new(Task { program: &curve.program, table: ensemble.table, seed: 0 });
        Self { curve, ensemble, cpu }
    }

    /// The particles whose positions it needs, of a span that has these records.
    pub fn particles_for(&self, rows: &[usize]) -> u64 {
        let is_taken = |&row: &usize| self.curve.takes(self.ensemble.shape.records, row);
        if rows.iter().any(is_taken) { self.curve.particles } else { 0 }
    }

    /// Parts must come in their order. Particles are added one by one, so that it does not matter where parts end.
    pub fn add<T: Real>(&mut self, part: &Range<u64>, seen: Observations<T>, tally: &mut LossTally) -> Result<()> {
        let curve = self.curve;
        let Shape { records, dimension, .. } = *self.ensemble.shape;
        let particles = below(part, curve.particles);
        let rows = records.among(seen.grid, seen.rows.clone());
        for (place, row) in rows.filter(|&(_, row)| particles > 0 && curve.takes(records, row)) {
            let columns = seen.values[place * seen.channels * seen.particles..].chunks(seen.particles).take(dimension);
            let mut positions = Vec::with_capacity(dimension * particles);
            columns.for_each(|column| positions.extend(column[..particles].iter().map(|&value| value.into())));
            let losses = self.losses(&positions, particles, records.step_of(row))?;
            for (moments, losses) in tally.row_mut(row).iter_mut().zip(losses.chunks(particles)) {
                // A particle that has diverged is in no statistic.
                for (&loss, _) in losses.iter().zip(&positions).filter(|(_, x)| !x.is_nan()) {
                    let one = Moments { count: 1.0, mean: loss, least: loss, most: loss, ..Moments::default() };
                    *moments = moments.merged(one);
                }
            }
        }
        Ok(())
    }

    /// From a column for each coordinate to one for each loss.
    fn losses(&mut self, positions: &[f64], particles: usize, step: u64) -> Result<Vec<f64>> {
        let program = &self.curve.program;
        let mut state = positions.to_vec();
        state.resize(program.fields * particles, 0.0);
        let (span, _) = Span::new(self.ensemble.shape.records, 1, Some(step), step);
        self.cpu.load(0..particles as u64, Some(&state))?;
        self.cpu.advance(&Span { next_record: step, ..span }, 1)?;
        let channels = program.channel_names.places(name::LOSS);
        Ok(self.cpu.read(Array::Observed, channels.end, particles)?.split_off(channels.start * particles))
    }
}
