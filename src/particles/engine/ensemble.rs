//! An ensemble of particles, and the shape of what is kept of it.

use super::backend::RecordGrid;
use super::tally::Layout;
use crate::formula::{Fields, Program};
use crate::particles::model::table::Table;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The form of what an ensemble leaves behind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    #[serde(rename = "schedule")]
    pub records: RecordGrid,
    pub dimension: usize,
    pub fields: usize,
    /// The fields of a kept particle.
    pub lasting: usize,
    /// Their names, and those of the channels. Release 0.1.0 stored none.
    #[serde(default)]
    pub variables: Fields,
    #[serde(default)]
    pub channels: Fields,
    /// The particles numbered below these have their last state, and their whole path, kept.
    pub keep: u64,
    pub paths: u64,
    pub layout: Layout,
}

impl Shape {
    pub fn new(program: &Program, dimension: usize, records: RecordGrid, layout: Layout) -> Self {
        Self {
            records,
            dimension,
            fields: program.fields,
            lasting: program.lasting.len(),
            variables: program.variables.clone(),
            channels: program.channel_names.clone(),
            keep: 0,
            paths: 0,
            layout,
        }
    }
}

/// How many of some particles are numbered below `limit`.
pub fn below(particles: &Range<u64>, limit: u64) -> usize {
    (limit.clamp(particles.start, particles.end) - particles.start) as usize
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
}
