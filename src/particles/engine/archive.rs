//! An accumulator in a result file: all that is needed to continue it, to extend it and to merge it with others.

use super::accumulator::{Accumulator, Wave};
use super::ensemble::Shape;
use super::loss_curve::LossTally;
use super::paths::below;
use super::pool::Pool;
use super::real::Real;
use super::tally::{HistogramSet, Moments, Tallies, columns};
use crate::error::Result;
use crate::formula::name;
use crate::store::{Reader, Writer};
use std::ops::Range;

/// Stands for `None` in the cursor.
const NONE: u64 = u64::MAX;
const STATISTICS: usize = size_of::<Moments>() / size_of::<f64>();

impl<T: Real> Accumulator<T> {
    /// All but the [histograms](super::histograms), which are part of a result. `group` is empty or ends in a slash.
    pub fn write(&self, file: &Writer, group: &str, shape: &Shape, particles: &Range<u64>) -> Result<()> {
        let Shape { dimension, lasting, .. } = *shape;
        let time = ("time", self.tallies.rows());
        let channels = ("channel", shape.layout.limits.len());
        let (kept, waiting) = self.kept.split_at(self.kept.len().min(self.done as usize * lasting));
        let values = |name: &str, axes: &[(&str, usize)], values: &[T]| match values {
            [] => Ok(()),
            _ => file.array(&format!("{group}{name}"), axes, values),
        };
        let particle = ("particle", kept.len() / lasting);
        values("position", &[particle, ("dimension", dimension)], &columns(kept, lasting, 0..dimension))?;
        if let Some(velocity) = shape.variables.find(name::VELOCITY) {
            values("velocity", &[particle, ("dimension", dimension)], &columns(kept, lasting, velocity))?;
        }
        values(
            "tally/state",
            &[particle, ("field", lasting - dimension)],
            &columns(kept, lasting, dimension..lasting),
        )?;
        // The watch on the precision may have kept more.
        let stored = shape.stored_paths();
        let [paths, rows, _] = shape.path_sets()[stored].shape(particles);
        let axes = [("path_particle", paths), (["time", "path_time"][stored], rows), ("dimension", dimension)];
        values("path", &axes, &self.paths[stored][..paths * rows * dimension])?;
        self.pool.iter().try_for_each(|pool| pool.write(file))?;

        file.array(&format!("{group}tally/particles"), &[time], &self.tallies.particles)?;
        let moments: &[f64] = bytemuck::cast_slice(&self.tallies.moments);
        file.array(&format!("{group}tally/moments"), &[time, channels, ("statistic", STATISTICS)], moments)?;

        self.losses.iter().try_for_each(|losses| losses.write(file))?;

        let (wave, substeps) = self.wave.as_ref().map_or((0, None), |wave| (wave.particles, wave.substeps));
        let cursor = [self.done, self.origin.unwrap_or(NONE), wave, substeps.unwrap_or(NONE)];
        file.series(&format!("{group}tally/cursor"), "cursor_entry", &cursor)?;
        values("tally/waiting", &[("waiting_value", waiting.len())], waiting)?;
        let state = self.wave.as_ref().map_or(&[][..], |wave| &wave.state);
        values("tally/wave", &[("wave_value", state.len())], state)
    }

    /// What [`write`](Self::write) stored of these particles; nothing, if their ensemble had not begun.
    pub fn read(file: &Reader, group: &str, shape: &Shape, particles: &Range<u64>) -> Result<Self> {
        let path = |name: &str| format!("{group}{name}");
        let rows = shape.records.rows();
        if !file.has(group.trim_end_matches('/')) && !group.is_empty() {
            return Ok(Self::new(shape, particles));
        }
        let cursor: Vec<u64> = file.array_of(&path("tally/cursor"), 4)?;
        let [done, origin, wave, substeps] = std::array::from_fn(|entry| cursor[entry]);
        if done.saturating_add(wave) > particles.end - particles.start {
            return Err(file.damaged("it has more particles than its run"));
        }
        let values = |name: &str, length: usize| {
            if length == 0 { Ok(Vec::new()) } else { file.array_of::<T>(&path(name), length) }
        };
        let dimension = shape.dimension;
        let lasting = shape.lasting;
        let keep = below(particles, shape.keep);
        let finished = keep.min(done as usize);
        let mut kept = values("position", finished * dimension)?;
        if lasting > dimension {
            let rest = values("tally/state", finished * (lasting - dimension))?;
            kept = kept
                .chunks(dimension)
                .zip(rest.chunks(lasting - dimension))
                .flat_map(<[_; 2]>::from)
                .flatten()
                .copied()
                .collect();
        }
        kept.extend(values("tally/waiting", if origin == NONE { 0 } else { (keep - finished) * lasting })?);

        let moments: Vec<f64> = file.array_of(&path("tally/moments"), rows * shape.layout.limits.len() * STATISTICS)?;
        let set = |set: &HistogramSet| file.array_of::<u64>(&path(&format!("{}/count", set.name)), rows * set.size());
        let sets = shape.layout.histograms.iter().map(set).collect::<Result<Vec<_>>>()?;
        let row = |row| sets.iter().flat_map(move |set| &set[row * (set.len() / rows)..][..set.len() / rows]);
        let tallies = Tallies {
            layout: shape.layout.clone(),
            particles: file.array_of(&path("tally/particles"), rows)?,
            moments: bytemuck::cast_slice(&moments).to_vec(),
            counts: (0..rows).flat_map(row).copied().collect(),
        };
        let state = values("tally/wave", wave as usize * shape.fields)?;
        let mut paths = [Vec::new(), Vec::new()];
        paths[shape.stored_paths()] = values("path", shape.path_sets()[shape.stored_paths()].values(particles))?;
        let under_way = particles.start + done..particles.start + done + wave;
        let given = |entry: u64| (entry != NONE).then_some(entry);
        Ok(Self {
            tallies,
            losses: LossTally::read(file, rows)?,
            done,
            kept,
            origin: given(origin),
            paths,
            pool: shape.pooling.as_ref().map(|pooling| Pool::read(file, pooling, &under_way)).transpose()?,
            wave: (wave > 0).then_some(Wave { particles: wave, substeps: given(substeps), state }),
        })
    }
}
