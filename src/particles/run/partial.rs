//! A list of ensembles as far as they have come, and the result and the checkpoint that they give.

use super::manifest::{Analysis, Manifest};
use crate::error::Result;
use crate::formula::name;
use crate::job::{RunInfo, Shard};
use crate::particles::engine::accumulator::Accumulator;
use crate::particles::engine::histograms::Histograms;
use crate::particles::engine::real::Real;
use crate::particles::engine::tally::columns;
use crate::particles::results::{EnsembleInfo, EnsembleResult};
use crate::particles::statistics::exact::Laws;
use crate::store::{Reader, Status, Writer};
use ndarray::Array;
use std::ops::Range;

pub struct Partial<T> {
    pub manifest: Manifest,
    pub laws: Laws,
    pub shard: Option<Shard>,
    /// The devices and builds of the shards that were merged into it.
    pub merged_from: Option<Vec<String>>,
    /// One for each of the manifest's shapes.
    pub accumulators: Vec<Accumulator<T>>,
}

/// The accumulators in a file, which is of this shard and has this manifest.
pub fn read_accumulators<T: Real>(file: &Reader, manifest: &Manifest, shard: Shard) -> Result<Vec<Accumulator<T>>> {
    let particles = shard.share(manifest.particles);
    let read = |(place, shape)| Accumulator::read(file, &manifest.group(place), shape, &particles);
    manifest.shapes.iter().enumerate().map(read).collect()
}

impl<T: Real> Partial<T> {
    pub fn particles(&self) -> Range<u64> {
        self.shard.unwrap_or(Shard::WHOLE).share(self.manifest.particles)
    }

    fn count(&self) -> u64 {
        self.particles().end - self.particles().start
    }

    /// The first ensemble that has particles still to run.
    pub fn first_unfinished(&self) -> Option<usize> {
        self.accumulators.iter().position(|accumulator| accumulator.done < self.count())
    }

    /// How the run has ended, if it has.
    pub fn ending(&self) -> Option<Status> {
        let has_diverged = self.accumulators.iter().any(|accumulator| accumulator.tallies.last().diverged() > 0);
        self.first_unfinished().is_none().then_some(if has_diverged { Status::Diverged } else { Status::Complete })
    }

    pub fn result(&self, run: RunInfo) -> EnsembleResult {
        let Self { manifest, accumulators, .. } = self;
        let ensemble = EnsembleInfo {
            model: manifest.model.clone(),
            table: manifest.table.clone(),
            precision: manifest.precision,
            particles: self.count(),
            shard: self.shard,
            merged_from: self.merged_from.clone(),
            warnings: manifest.precision_warning().into_iter().chain(manifest.warnings.clone()).collect(),
            laws: self.laws.clone(),
        };
        match &manifest.analysis {
            Analysis::Sample(analysis) => {
                let first = self.particles().start;
                EnsembleResult::Sample(
                    analysis.result(run, ensemble, &manifest.shapes[0], &accumulators[0], first).into(),
                )
            }
            Analysis::Converge(analysis) => {
                let tallies: Vec<_> = accumulators.iter().map(|accumulator| &accumulator.tallies).collect();
                EnsembleResult::Converge(analysis.result(run, ensemble, &manifest.shapes, &tallies).into())
            }
        }
    }

    /// Adds to a result's file what is needed to continue, extend or merge it.
    pub fn write(&self, file: &Writer) -> Result<()> {
        self.manifest.write(file)?;
        let is_grid = matches!(self.manifest.analysis, Analysis::Converge(_));
        // A whole, finished grid is never continued, and its histograms are large.
        if is_grid && self.shard.is_none() && self.ending().is_some() {
            return Ok(());
        }
        for (place, (accumulator, shape)) in self.accumulators.iter().zip(&self.manifest.shapes).enumerate() {
            if place > 0 && accumulator.done == 0 && accumulator.wave.is_none() {
                continue;
            }
            let group = self.manifest.group(place);
            accumulator.write(file, &group, shape, &self.particles())?;
            // Those of a sample are part of its result.
            for set in shape.layout.histograms.iter().filter(|_| is_grid) {
                let histograms = Histograms::of(&accumulator.tallies, &set.name).expect("the set is tallied");
                histograms.write_to(file, &format!("{group}{}", set.name), &set.axis)?;
            }
        }
        Ok(())
    }

    /// Gives a sample's result its positions and paths.
    pub fn move_particles_into(&mut self, result: &mut EnsembleResult) {
        let EnsembleResult::Sample(result) = result else { return };
        let shape = &self.manifest.shapes[0];
        let paths = shape.path_sets()[shape.stored_paths()].shape(&self.particles());
        let accumulator = &mut self.accumulators[0];
        let mut kept = std::mem::take(&mut accumulator.kept);
        kept.truncate(result.kept * shape.lasting);
        result.velocity = shape.variables.find(name::VELOCITY).filter(|_| result.kept > 0).map(|places| {
            let values = columns(&kept, shape.lasting, places).into();
            T::reals(Array::from_shape_vec((result.kept, shape.dimension), values).expect("a row for each particle"))
        });
        if shape.lasting > shape.dimension {
            kept = columns(&kept, shape.lasting, shape.variables.places(name::POSITION)).into();
        }
        let position = Array::from_shape_vec((result.kept, shape.dimension), kept).expect("a row for each particle");
        result.position = (result.kept > 0).then(|| T::reals(position));
        let mut values = std::mem::take(&mut accumulator.paths[shape.stored_paths()]);
        // The watch on the precision may have kept more.
        values.truncate(paths.iter().product());
        let path = Array::from_shape_vec(paths, values).expect("a row for each record");
        result.path = (paths[0] > 0).then(|| T::reals(path));
    }
}
