//! An ensemble of particles, and what has been computed of it.

use super::backend::Schedule;
use super::real::Real;
pub use super::runner::Runner;
use super::table::Table;
use super::tally::{Layout, Tallies};
use crate::formula::Program;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The form of what an ensemble leaves behind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub schedule: Schedule,
    pub dimension: usize,
    pub fields: usize,
    /// The fields of a kept particle.
    pub lasting: usize,
    /// The particles numbered below these have their last state, and their whole path, kept.
    pub keep: u64,
    pub paths: u64,
    pub layout: Layout,
}

impl Shape {
    pub fn new(program: &Program, dimension: usize, schedule: Schedule, layout: Layout) -> Self {
        Self { schedule, dimension, fields: program.fields, lasting: program.lasting.len(), keep: 0, paths: 0, layout }
    }
}

/// How many of some particles are numbered below `limit`.
pub fn below(particles: &Range<u64>, limit: u64) -> usize {
    (limit.clamp(particles.start, particles.end) - particles.start) as usize
}

/// What has been computed of an ensemble's particles, in their order.
pub struct Harvest<T> {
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
    /// The ticks taken, or `None` before the start.
    pub ticks: Option<u64>,
    /// [field][particle], as of the latest [`Runner::save`].
    pub state: Vec<T>,
}

impl<T: Real> Harvest<T> {
    pub fn new(shape: &Shape, particles: &Range<u64>) -> Self {
        let rows = shape.schedule.rows();
        Self {
            tallies: Tallies::new(shape.layout.clone(), rows),
            done: 0,
            kept: Vec::with_capacity(below(particles, shape.keep) * shape.lasting),
            origin: None,
            paths: vec![T::of(f64::NAN); below(particles, shape.paths) * rows * shape.dimension],
            wave: None,
        }
    }
}

/// Some of the particles of one program.
pub struct Ensemble<'a> {
    pub program: &'a Program,
    pub table: Option<&'a Table>,
    pub seed: u64,
    pub shape: &'a Shape,
    pub particles: Range<u64>,
    /// [particle][coordinate] for a program that is given its start; they are used in turn, again and again.
    pub starts: &'a [f64],
}

impl Ensemble<'_> {
    pub fn count(&self) -> u64 {
        self.particles.end - self.particles.start
    }

    /// The particle-steps that a harvest holds.
    pub fn progress<T>(&self, harvest: &Harvest<T>) -> f64 {
        let origin = harvest.origin.unwrap_or(0) as f64;
        let ahead = |wave: &Wave<T>| {
            wave.particles as f64 * (wave.ticks.unwrap_or(0) as f64 / self.program.ticks as f64 - origin)
        };
        let waiting = (self.count() - harvest.done) as f64 * origin;
        harvest.done as f64 * self.shape.schedule.steps as f64 + waiting + harvest.wave.as_ref().map_or(0.0, ahead)
    }
}
