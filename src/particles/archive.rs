//! A harvest in a result file: all that is needed to continue it, to extend it and to merge it with others.

use super::ensemble::{Harvest, Shape, Wave, below};
use super::real::Real;
use super::tally::{Histograms, Moments, Tallies};
use crate::error::Result;
use crate::store::{Reader, Writer};
use std::borrow::Cow;
use std::ops::Range;

/// Stands for `None` in the cursor.
const NONE: u64 = u64::MAX;
const STATISTICS: usize = size_of::<Moments>() / size_of::<f64>();

/// Some columns of a row-major array.
fn columns<T: Copy>(array: &[T], width: usize, taken: Range<usize>) -> Cow<'_, [T]> {
    match taken.len() == width {
        true => array.into(),
        false => array.chunks(width).flat_map(|row| &row[taken.clone()]).copied().collect(),
    }
}

impl<T: Real> Harvest<T> {
    /// `group` is empty or ends in a slash.
    pub fn write(&self, file: &Writer, group: &str, shape: &Shape, particles: &Range<u64>) -> Result<()> {
        let Shape { dimension, lasting, .. } = *shape;
        let (time, channels) = (("time", self.tallies.rows()), ("channel", shape.layout.limits.len()));
        let (kept, waiting) = self.kept.split_at(self.kept.len().min(self.done as usize * lasting));
        let values = |name: &str, axes: &[(&str, usize)], values: &[T]| match values {
            [] => Ok(()),
            _ => file.array(&format!("{group}{name}"), axes, values),
        };
        let particle = ("particle", kept.len() / lasting);
        values("position", &[particle, ("dimension", dimension)], &columns(kept, lasting, 0..dimension))?;
        values(
            "tally/state",
            &[particle, ("field", lasting - dimension)],
            &columns(kept, lasting, dimension..lasting),
        )?;
        // The watch on the precision may have kept more.
        let paths = ("path_particle", below(particles, shape.paths));
        values("path", &[paths, time, ("dimension", dimension)], &self.paths[..paths.1 * time.1 * dimension])?;

        file.array(&format!("{group}tally/particles"), &[time], &self.tallies.particles)?;
        let moments: &[f64] = bytemuck::cast_slice(&self.tallies.moments);
        file.array(&format!("{group}tally/moments"), &[time, channels, ("statistic", STATISTICS)], moments)?;
        let mut first = 0;
        for set in &shape.layout.histograms {
            self.write_histograms(file, &format!("{group}{}", set.name), set, first)?;
            first += set.channels.len();
        }

        let (wave, ticks) = self.wave.as_ref().map_or((0, None), |wave| (wave.particles, wave.ticks));
        let cursor = [self.done, self.origin.unwrap_or(NONE), wave, ticks.unwrap_or(NONE)];
        file.series(&format!("{group}tally/cursor"), "cursor_entry", &cursor)?;
        values("tally/waiting", &[("waiting_value", waiting.len())], waiting)?;
        let state = self.wave.as_ref().map_or(&[][..], |wave| &wave.state);
        values("tally/wave", &[("wave_value", state.len())], state)
    }

    /// The set's histograms are the layout's from number `first`.
    fn write_histograms(&self, file: &Writer, group: &str, set: &Histograms, first: usize) -> Result<()> {
        let layout = &self.tallies.layout;
        let binnings: Vec<_> = layout.binnings().skip(first).take(set.channels.len()).collect();
        let outer = [("time", self.tallies.rows()), (set.axis.as_str(), binnings.len())];
        let sides = if set.bins[1] == 1 { 1 } else { 2 };
        let bins = [("bin", set.bins[0]), ("second_bin", set.bins[1])];
        let counts =
            columns(&self.tallies.counts, layout.counts(), binnings[0].offset..binnings[0].offset + set.size());
        file.array(&format!("{group}/count"), &[&outer[..], &bins[..sides]].concat(), &counts)?;

        let (mut starts, mut widths, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        for record in self.tallies.iter() {
            for &binning in &binnings {
                for grid in &layout.grids(binning, record.moments)[..sides] {
                    starts.push(grid.edge(0));
                    widths.push(grid.width());
                }
                let held: u64 = record.counts[binning.offset..][..binning.size()].iter().sum();
                outside.push((record.moments[binning.channels[0]].count as u64).saturating_sub(held));
            }
        }
        let axes = [&outer[..], &[("side", 2)][..sides - 1]].concat();
        file.array(&format!("{group}/start"), &axes, &starts)?;
        file.array(&format!("{group}/width"), &axes, &widths)?;
        file.array(&format!("{group}/outside"), &outer, &outside)
    }

    /// What [`write`](Self::write) stored of these particles; nothing, if their ensemble had not begun.
    pub fn read(file: &Reader, group: &str, shape: &Shape, particles: &Range<u64>) -> Result<Self> {
        let (path, rows) = (|name: &str| format!("{group}{name}"), shape.schedule.rows());
        if !file.has(group.trim_end_matches('/')) && !group.is_empty() {
            return Ok(Self::new(shape, particles));
        }
        let cursor: Vec<u64> = file.array_of(&path("tally/cursor"), 4)?;
        let [done, origin, wave, ticks] = std::array::from_fn(|entry| cursor[entry]);
        if done.saturating_add(wave) > particles.end - particles.start {
            return Err(file.damaged("it has more particles than its run"));
        }
        let values = |name: &str, length: usize| {
            if length == 0 { Ok(Vec::new()) } else { file.array_of::<T>(&path(name), length) }
        };
        let (dimension, lasting, keep) = (shape.dimension, shape.lasting, below(particles, shape.keep));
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
        let set = |set: &Histograms| file.array_of::<u64>(&path(&format!("{}/count", set.name)), rows * set.size());
        let sets = shape.layout.histograms.iter().map(set).collect::<Result<Vec<_>>>()?;
        let row = |row| sets.iter().flat_map(move |set| &set[row * (set.len() / rows)..][..set.len() / rows]);
        let tallies = Tallies {
            layout: shape.layout.clone(),
            particles: file.array_of(&path("tally/particles"), rows)?,
            moments: bytemuck::cast_slice(&moments).to_vec(),
            counts: (0..rows).flat_map(row).copied().collect(),
        };
        let state = values("tally/wave", wave as usize * shape.fields)?;
        let given = |entry: u64| (entry != NONE).then_some(entry);
        Ok(Self {
            tallies,
            done,
            kept,
            origin: given(origin),
            paths: values("path", below(particles, shape.paths) * rows * dimension)?,
            wave: (wave > 0).then_some(Wave { particles: wave, ticks: given(ticks), state }),
        })
    }

    /// This harvest, of the shape `old`, as part of a longer run, unless the state of some particle is lost.
    pub fn extended(self, old: &Shape, new: &Shape, particles: &Range<u64>) -> Option<Self> {
        let count = particles.end - particles.start;
        let origin = match self.done {
            0 => self.origin,
            done if done == count && below(particles, old.keep) as u64 == count => Some(old.schedule.steps),
            _ => return None,
        };
        Some(Self { origin, ..self.with_shape(old, new, particles, old.schedule.steps) })
    }

    /// This harvest as part of a shorter run, if that has the same records and no particle has come to its end.
    pub fn shortened(self, old: &Shape, new: &Shape, particles: &Range<u64>, ticks_in_step: u64) -> Option<Self> {
        let step = self.wave.as_ref()?.ticks? / ticks_in_step;
        let records_alike = old.schedule.stride == new.schedule.stride && old.layout == new.layout;
        (self.done == 0 && step < new.schedule.steps && records_alike)
            .then(|| self.with_shape(old, new, particles, step))
    }

    /// The same particles, with those of their records up to `step` that another shape has.
    fn with_shape(self, old: &Shape, new: &Shape, particles: &Range<u64>, step: u64) -> Self {
        let mut other = Self { kept: self.kept, origin: self.origin, wave: self.wave, ..Self::new(new, particles) };
        let (old_rows, new_rows, dimension) = (old.schedule.rows(), new.schedule.rows(), new.dimension);
        // Strides only grow by whole factors, so every row that is wanted is there.
        for row in (0..new_rows).take_while(|&row| new.schedule.step_of(row) <= step) {
            let source = old.schedule.rows_by(new.schedule.step_of(row)) - 1;
            other.tallies.add(row, self.tallies.row(source));
            for (to, from) in other.paths.chunks_mut(new_rows * dimension).zip(self.paths.chunks(old_rows * dimension))
            {
                to[row * dimension..][..dimension].copy_from_slice(&from[source * dimension..][..dimension]);
            }
        }
        other
    }

    /// Makes a stored harvest fit a shape that keeps more paths. Their past is not known.
    pub fn make_room_for_paths(&mut self, shape: &Shape, particles: &Range<u64>) {
        self.paths.resize(below(particles, shape.paths) * shape.schedule.rows() * shape.dimension, T::of(f64::NAN));
    }

    /// Adds the finished harvest of the next particles.
    pub fn append(&mut self, next: Self) {
        next.tallies.iter().enumerate().for_each(|(row, record)| self.tallies.add(row, record));
        self.done += next.done;
        self.kept.extend(next.kept);
        self.paths.extend(next.paths);
    }
}
