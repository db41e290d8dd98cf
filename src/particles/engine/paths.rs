//! The positions of the first particles over time.

use super::backend::RecordGrid;
use super::real::Real;
use std::ops::Range;

/// The form of some paths, which lie as [particle][row][coordinate].
#[derive(Debug, Clone, Copy)]
pub struct PathSet {
    /// The particles numbered below this have one.
    pub particles: u64,
    pub grid: RecordGrid,
    pub dimension: usize,
}

/// What a span has observed of its first particles: [row][channel][particle].
#[derive(Clone, Copy)]
pub struct Observations<'a, T> {
    pub values: &'a [T],
    pub grid: RecordGrid,
    pub rows: &'a Range<usize>,
    pub channels: usize,
    pub particles: usize,
}

/// How many of some particles are numbered below `limit`.
pub fn below(particles: &Range<u64>, limit: u64) -> usize {
    (limit.clamp(particles.start, particles.end) - particles.start) as usize
}

impl<T: Copy> Observations<'_, T> {
    /// `place` counts the span's own rows.
    pub fn get(&self, place: usize, channel: usize, particle: usize) -> T {
        self.values[(place * self.channels + channel) * self.particles + particle]
    }
}

impl PathSet {
    /// That of the paths of these particles.
    pub fn shape(&self, particles: &Range<u64>) -> [usize; 3] {
        [below(particles, self.particles), self.grid.rows(), self.dimension]
    }

    pub fn values(&self, particles: &Range<u64>) -> usize {
        self.shape(particles).iter().product()
    }

    /// Writes what was observed of `part` into `paths`, whose first is that of the particle `first`.
    pub fn fill<T: Real>(&self, paths: &mut [T], first: u64, part: &Range<u64>, seen: Observations<T>) {
        let [particles, rows, dimension] = self.shape(part);
        for particle in 0..particles {
            let path = &mut paths[((part.start - first) as usize + particle) * rows * dimension..];
            for (place, row) in self.grid.among(seen.grid, seen.rows.clone()) {
                for (coordinate, value) in path[row * dimension..][..dimension].iter_mut().enumerate() {
                    *value = seen.get(place, coordinate, particle);
                }
            }
        }
    }

    /// Copies into `paths` their rows up to `step` from those of an `old` set, which has them all.
    pub fn take_over<T: Real>(&self, paths: &mut [T], old: Self, old_paths: &[T], step: u64) {
        let Self { grid, dimension, .. } = *self;
        let sources = old_paths.chunks(old.grid.rows() * dimension);
        for (to, from) in paths.chunks_mut(grid.rows() * dimension).zip(sources) {
            for (row, source) in grid.rows_in(old.grid, step) {
                to[row * dimension..][..dimension].copy_from_slice(&from[source * dimension..][..dimension]);
            }
        }
    }
}
