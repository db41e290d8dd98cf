//! An ensemble of particles, and the shape of what is kept of it.

use super::backend::RecordGrid;
use super::paths::PathSet;
use super::pool::Pooling;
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
    /// Paths with a stride of their own. A result stores these in place of any at the records.
    pub strided_paths: Option<StridedPaths>,
    pub pooling: Option<Pooling>,
}

/// The paths of the particles numbered below `particles`, at every so many steps.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct StridedPaths {
    pub particles: u64,
    pub stride: u64,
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
            strided_paths: None,
            pooling: None,
        }
    }

    /// The paths at the records, and those with a stride of their own.
    pub fn path_sets(&self) -> [PathSet; 2] {
        let at_records = PathSet { particles: self.paths, grid: self.records, dimension: self.dimension };
        let strided = self.strided_paths.map_or(PathSet { particles: 0, ..at_records }, |paths| PathSet {
            particles: paths.particles,
            grid: RecordGrid { stride: paths.stride, ..self.records },
            ..at_records
        });
        [at_records, strided]
    }

    /// The place among them of the set that a result stores.
    pub fn stored_paths(&self) -> usize {
        self.strided_paths.is_some().into()
    }

    /// The steps of the stored paths, unless they are those of the records.
    pub fn path_grid(&self) -> Option<RecordGrid> {
        self.strided_paths.map(|_| self.path_sets()[self.stored_paths()].grid)
    }

    /// The particles numbered below this are observed between the records too.
    pub fn followed(&self) -> u64 {
        self.path_sets()[1].particles.max(self.pooling.as_ref().map_or(0, |pooling| pooling.traced))
    }

    /// The steps at which a wave is observed, if it begins with this particle.
    pub fn observed_from(&self, first: u64) -> RecordGrid {
        match (&self.pooling, self.strided_paths) {
            (Some(pooling), _) if first < pooling.traced => self.records.refined(1),
            (_, Some(paths)) if first < paths.particles => self.records.refined(paths.stride),
            _ => self.records,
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
}
