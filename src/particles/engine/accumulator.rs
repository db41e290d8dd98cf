//! What has been computed of an ensemble so far.

use super::ensemble::{Ensemble, Shape};
use super::loss_curve::LossTally;
use super::paths::below;
use super::pool::Pool;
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
    /// For each of the shape's [sets](Shape::path_sets): [particle][row][coordinate], NaN where the run has not come.
    pub paths: [Vec<T>; 2],
    pub pool: Option<Pool>,
    pub wave: Option<Wave<T>>,
    /// Of a finite sum, if they have been taken from the start.
    pub losses: Option<LossTally>,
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
            paths: shape.path_sets().map(|set| vec![T::of(f64::NAN); set.values(particles)]),
            pool: shape.pooling.as_ref().map(Pool::new),
            wave: None,
            losses: None,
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
        other.losses = self.losses.as_ref().map(|tally| LossTally::new(tally.losses, new.records.rows()));
        // Strides only grow by whole factors, so every row that is wanted is there.
        for (row, source) in new.records.rows_in(old.records, step) {
            other.tallies.add(row, self.tallies.row(source));
            if let Some((to, from)) = other.losses.as_mut().zip(self.losses.as_ref()) {
                to.row_mut(row).copy_from_slice(from.row(source));
            }
        }
        for (place, set) in new.path_sets().into_iter().enumerate() {
            set.take_over(&mut other.paths[place], old.path_sets()[place], &self.paths[place], step);
        }
        other
    }

    /// Makes a stored accumulator fit a shape that keeps more paths. Their past is not known.
    pub fn make_room_for_paths(&mut self, shape: &Shape, particles: &Range<u64>) {
        self.paths[0].resize(shape.path_sets()[0].values(particles), T::of(f64::NAN));
    }

    /// Adds the finished accumulator of the next particles.
    pub fn append(&mut self, next: Self) {
        next.tallies.iter().enumerate().for_each(|(row, record)| self.tallies.add(row, record));
        self.losses = match self.done {
            0 => next.losses,
            _ => self.losses.take().zip(next.losses).map(|(own, next)| own.merged(next)),
        };
        self.done += next.done;
        self.kept.extend(next.kept);
        self.paths.iter_mut().zip(next.paths).for_each(|(paths, more)| paths.extend(more));
        self.pool.iter_mut().zip(&next.pool).for_each(|(pool, more)| pool.merge(more));
    }
}
