//! What has been computed of an ensemble so far.

use super::ensemble::{Ensemble, Shape, below};
use super::real::Real;
use super::tally::Tallies;
use std::ops::Range;

/// What has been computed of an ensemble's particles, in their order.
pub struct Accumulator<T> {
    pub tallies: Tallies,
    /// The particles that have finished.
    pub done: u64,
    /// [particle][lasting field].
    pub kept: Vec<T>,
    /// In a run that is being extended, the step at which those in `kept` that are not done stand.
    pub origin: Option<u64>,
    /// [particle][row][coordinate], NaN where the run has not come.
    pub paths: Vec<T>,
    pub wave: Option<Wave<T>>,
}

/// The particles under way, which follow those that are done.
pub struct Wave<T> {
    pub particles: u64,
    /// The substeps taken, or `None` before the start.
    pub substeps: Option<u64>,
    /// [field][particle], as of the latest checkpoint.
    pub state: Vec<T>,
}

impl<T: Real> Accumulator<T> {
    pub fn new(shape: &Shape, particles: &Range<u64>) -> Self {
        let rows = shape.records.rows();
        Self {
            tallies: Tallies::new(shape.layout.clone(), rows),
            done: 0,
            kept: Vec::with_capacity(below(particles, shape.keep) * shape.lasting),
            origin: None,
            paths: vec![T::of(f64::NAN); below(particles, shape.paths) * rows * shape.dimension],
            wave: None,
        }
    }

    /// The particle-steps that it holds.
    pub fn progress(&self, ensemble: &Ensemble) -> f64 {
        let origin = self.origin.unwrap_or(0) as f64;
        let ahead = |wave: &Wave<T>| {
            wave.particles as f64 * (wave.substeps.unwrap_or(0) as f64 / ensemble.program.substeps as f64 - origin)
        };
        let waiting = (ensemble.count() - self.done) as f64 * origin;
        self.done as f64 * ensemble.shape.records.steps as f64 + waiting + self.wave.as_ref().map_or(0.0, ahead)
    }

    /// The last state of each kept particle that has finished.
    pub fn finished(&self, shape: &Shape) -> impl Iterator<Item = &[T]> + use<'_, T> {
        self.kept.chunks(shape.lasting).take(self.done as usize)
    }

    /// This accumulator, of the shape `old`, as part of a longer run, unless the state of some particle is lost.
    pub fn extended(self, old: &Shape, new: &Shape, particles: &Range<u64>) -> Option<Self> {
        let count = particles.end - particles.start;
        let origin = match self.done {
            0 => self.origin,
            done if done == count && below(particles, old.keep) as u64 == count => Some(old.records.steps),
            _ => return None,
        };
        Some(Self { origin, ..self.with_shape(old, new, particles, old.records.steps) })
    }

    /// This accumulator as part of a shorter run, if that has the same records and no particle has come to its end.
    pub fn shortened(self, old: &Shape, new: &Shape, particles: &Range<u64>, substeps_in_step: u64) -> Option<Self> {
        let step = self.wave.as_ref()?.substeps? / substeps_in_step;
        let records_alike = old.records.stride == new.records.stride && old.layout == new.layout;
        (self.done == 0 && step < new.records.steps && records_alike)
            .then(|| self.with_shape(old, new, particles, step))
    }

    /// The same particles, with those of their records up to `step` that another shape has.
    fn with_shape(self, old: &Shape, new: &Shape, particles: &Range<u64>, step: u64) -> Self {
        let mut other = Self { kept: self.kept, origin: self.origin, wave: self.wave, ..Self::new(new, particles) };
        let old_rows = old.records.rows();
        let new_rows = new.records.rows();
        let dimension = new.dimension;
        // Strides only grow by whole factors, so every row that is wanted is there.
        for row in (0..new_rows).take_while(|&row| new.records.step_of(row) <= step) {
            let source = old.records.rows_by(new.records.step_of(row)) - 1;
            other.tallies.add(row, self.tallies.row(source));
            for (to, from) in other.paths.chunks_mut(new_rows * dimension).zip(self.paths.chunks(old_rows * dimension))
            {
                to[row * dimension..][..dimension].copy_from_slice(&from[source * dimension..][..dimension]);
            }
        }
        other
    }

    /// Makes a stored accumulator fit a shape that keeps more paths. Their past is not known.
    pub fn make_room_for_paths(&mut self, shape: &Shape, particles: &Range<u64>) {
        self.paths.resize(below(particles, shape.paths) * shape.records.rows() * shape.dimension, T::of(f64::NAN));
    }

    /// Adds the finished accumulator of the next particles.
    pub fn append(&mut self, next: Self) {
        next.tallies.iter().enumerate().for_each(|(row, record)| self.tallies.add(row, record));
        self.done += next.done;
        self.kept.extend(next.kept);
        self.paths.extend(next.paths);
    }
}
