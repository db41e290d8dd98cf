//! The statistics in a result of `sample`.

use super::mixing;
use crate::error::Result;
use crate::particles::chain::DIVERGENCE;
use crate::particles::distance::{Distance, Distribution, Reference};
use crate::particles::ensemble::{Harvest, Shape};
use crate::particles::exact::{ExactLaw, Laws};
use crate::particles::real::Real;
use crate::particles::tally::{Moments, Record, Tallies};
use crate::particles::uncertainty::{self, Families, Withheld};
use crate::store::Writer;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// What the channels mean: the coordinates, the averages, and then the steps to an escape.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    pub step_size: f64,
    /// The `t` of step 0, if the model uses `t` or the user gave one.
    pub start_time: Option<f64>,
    #[serde(default)]
    pub families: Families,
    /// The law or the method.
    pub noise: String,
    pub covariance: Option<f64>,
    /// Each one's name and formula.
    pub averages: Vec<[String; 2]>,
    pub escape: Option<String>,
}

/// A result while it is written.
struct Statistics<'a, T> {
    analysis: &'a Analysis,
    file: &'a Writer,
    shape: &'a Shape,
    harvest: &'a Harvest<T>,
    tallies: &'a Tallies,
    particles: &'a Range<u64>,
    /// The factor by which shared starts raise the variance of a mean at the last record.
    inflation: f64,
    findings: Vec<String>,
}

impl Analysis {
    /// Returns what the reader must know of the numbers, once the run is finished.
    pub(in crate::particles) fn write<T: Real>(
        &self,
        file: &Writer,
        shape: &Shape,
        harvest: &Harvest<T>,
        particles: &Range<u64>,
        laws: &Laws,
    ) -> Result<Vec<String>> {
        let (tallies, dimension) = (&harvest.tallies, shape.dimension);
        let coordinate = |coordinate: usize| finished(harvest, shape).map(move |state| state[coordinate].into());
        let features = (0..dimension).flat_map(|place| uncertainty::bin_features(coordinate(place).collect()));
        let inflation = self.families.inflation(tallies.last().particles, particles.start, features);
        let mut statistics =
            Statistics { analysis: self, file, shape, harvest, tallies, particles, inflation, findings: Vec::new() };
        statistics.write_moments()?;
        if !self.averages.is_empty() {
            statistics.write_averages()?;
        }
        self.escape.as_ref().map_or(Ok(()), |condition| statistics.write_escape(condition))?;
        if harvest.done < particles.end - particles.start {
            return Ok(Vec::new());
        }
        for (name, law) in [("w1", &laws.limit), ("posterior_w1", &laws.posterior)] {
            law.as_ref().map_or(Ok(()), |law| statistics.write_distances(name, law))?;
        }

        let mut findings = statistics.findings;
        let is_sound = tallies.last().diverged() == 0 && harvest.done > 0;
        if is_sound && mixing::is_still(tallies, dimension) {
            findings.push("nothing moved: the particles are at every record where they started".into());
        } else if is_sound && self.start_time.is_none() && self.escape.is_none() {
            findings.extend(mixing::warning(tallies, shape.schedule, self.step_size, laws.limit.as_ref()));
        }
        Ok(findings)
    }
}

/// The last states of the kept particles that have finished.
fn finished<'a, T>(harvest: &'a Harvest<T>, shape: &Shape) -> impl Iterator<Item = &'a [T]> + use<'a, T> {
    harvest.kept.chunks(shape.lasting).take(harvest.done as usize)
}

/// A channel's moments. A formula that has no value for some particle has none.
fn whole(record: Record, channel: usize) -> Option<Moments> {
    Some(record.moments[channel]).filter(|moments| moments.count == record.moments[0].count)
}

impl<T: Real> Statistics<'_, T> {
    /// The error, or NaN and a finding.
    fn shown(&mut self, subject: &str, error: Result<f64, Withheld>) -> f64 {
        error.unwrap_or_else(|reason| {
            self.findings.push(format!("{subject} has no standard error: {reason}"));
            f64::NAN
        })
    }

    fn write_statistic(&self, name: &str, axis: &str, channels: Range<usize>, of: fn(&Moments) -> f64) -> Result<()> {
        let value = |record: Record, channel| whole(record, channel).map_or(f64::NAN, |moments| of(&moments));
        let values: Vec<f64> = self
            .tallies
            .iter()
            .flat_map(|record| channels.clone().map(move |channel| value(record, channel)))
            .collect();
        self.file.array(name, &[("time", self.tallies.rows()), (axis, channels.len())], &values)
    }

    fn write_moments(&self) -> Result<()> {
        let Self { analysis, file, shape, tallies, .. } = *self;
        file.attribute("step_size", analysis.step_size)?;
        file.text("noise", &analysis.noise)?;
        analysis.covariance.map_or(Ok(()), |covariance| file.attribute("covariance", covariance))?;
        analysis.start_time.map_or(Ok(()), |time| file.attribute("start_time", time))?;
        let steps: Vec<u64> = (0..tallies.rows()).map(|row| shape.schedule.step_of(row)).collect();
        file.series("time", "time", &steps.iter().map(|&step| step as f64 * analysis.step_size).collect::<Vec<_>>())?;
        file.series("step", "time", &steps)?;
        file.series("count", "time", &tallies.iter().map(|record| record.moments[0].count as u64).collect::<Vec<_>>())?;
        file.series("diverged", "time", &tallies.iter().map(|record| record.diverged()).collect::<Vec<_>>())?;
        self.write_statistic("mean", "dimension", 0..shape.dimension, Moments::average)?;
        self.write_statistic("variance", "dimension", 0..shape.dimension, Moments::variance)?;
        self.write_statistic("third_cumulant", "dimension", 0..shape.dimension, Moments::third_cumulant)?;
        if let Some(joint) = shape.layout.histograms.iter().find(|set| set.bins[1] > 1) {
            let coordinates: Vec<u32> = joint.channels.as_flattened().iter().map(|&channel| channel as u32).collect();
            file.array("joint/coordinates", &[("pair", joint.channels.len()), ("side", 2)], &coordinates)?;
        }
        Ok(())
    }

    fn write_averages(&mut self) -> Result<()> {
        let Self { analysis: Analysis { averages, families, .. }, file, tallies, .. } = *self;
        let dimension = self.shape.dimension;
        file.labels("observable", "observable", &averages.iter().map(|one| &one[0]).collect::<Vec<_>>())?;
        file.labels("formula", "observable", &averages.iter().map(|one| &one[1]).collect::<Vec<_>>())?;
        self.write_statistic("average", "observable", dimension..dimension + averages.len(), Moments::average)?;

        let mut errors = Vec::new();
        for (row, record) in tallies.iter().enumerate() {
            let is_last = row + 1 == tallies.rows();
            let is_point = record.particles > 1 && record.moments[..dimension].iter().all(|x| x.least == x.most);
            // Only the last positions are kept, so only they can show that the starts are forgotten.
            let inflation = if is_last { self.inflation } else { families.greatest_inflation(record.particles) };
            for (channel, [_, formula]) in (dimension..).zip(averages) {
                errors.push(match whole(record, channel).filter(|moments| moments.count > 0.0) {
                    None => f64::NAN,
                    Some(_) if is_point => 0.0,
                    Some(moments) if is_last => {
                        self.shown(&format!("the average of `{formula}`"), uncertainty::of_mean(&moments, inflation))
                    }
                    Some(moments) => uncertainty::of_mean(&moments, inflation).unwrap_or(f64::NAN),
                });
            }
        }
        file.array("average_error", &[("time", tallies.rows()), ("observable", averages.len())], &errors)
    }

    fn write_escape(&mut self, condition: &str) -> Result<()> {
        let Self { analysis: Analysis { step_size, families, .. }, file, shape, tallies, .. } = *self;
        let passage = |record: Record| record.moments[record.moments.len() - 1];
        file.text("escape", condition)?;
        file.series("escaped", "time", &tallies.iter().map(|record| passage(record).count as u64).collect::<Vec<_>>())?;
        let is_sound = |state: &[T]| state[..shape.dimension].iter().all(|x| x.abs() < T::of(DIVERGENCE));
        let time = |state: &[T]| match state[shape.dimension..] {
            [running, waited] if running.into() == 0.0 && is_sound(state) => waited.into() * step_size,
            _ => f64::NAN,
        };
        let times: Vec<f64> = finished(self.harvest, shape).map(time).collect();
        if !times.is_empty() {
            file.series("passage_time", "particle", &times)?;
        }

        // An unfinished path counts with the whole length of the run, so the mean is then a lower bound.
        let (last, length) = (tallies.last(), shape.schedule.steps as f64);
        let count = last.moments[0].count - passage(last).count;
        let all =
            passage(last).merged(Moments { count, mean: length, least: length, most: length, ..Moments::default() });
        let counted = std::iter::once_with(|| times.iter().map(|time| time.min(length * step_size)).collect());
        let inflation = families.inflation(last.particles, self.particles.start, counted);
        // Each unfinished path has about as long still to go as a new one.
        let shortfall = all.average() * count / all.count;
        let error = uncertainty::of_mean(&all, inflation)
            .and_then(|error| if shortfall > error / 2.0 { Err(Withheld::Unfinished) } else { Ok(error) });
        file.attribute("unfinished", count as u64)?;
        file.attribute("mean_passage_time", all.average() * step_size)?;
        file.attribute("mean_passage_time_error", self.shown("the mean passage time", error) * step_size)
    }

    /// `name` is that of the dataset, and begins those of its companions.
    fn write_distances(&mut self, name: &str, law: &ExactLaw) -> Result<()> {
        let Self { file, tallies, inflation, .. } = *self;
        let sample = |record: Record| Distribution::binned(record, record.layout.binnings().next()?);
        let reference = Reference::new(law.distribution());
        let of_row = |row| sample(tallies.row(row)).map_or([f64::NAN; 2], |sample| reference.w1(&sample)).into();
        let (w1, bounds): (Vec<f64>, Vec<f64>) = (0..tallies.rows()).into_par_iter().map(of_row).unzip();
        file.series(name, "time", &w1)?;
        file.series(&format!("{name}_bound"), "time", &bounds)?;
        let mut last = Distance::UNKNOWN;
        if let Some(sample) = sample(tallies.last()) {
            last = sample.distance(&law.distribution());
            let error = uncertainty::check_distance(&tallies.last().moments[0], inflation).map(|()| last.error);
            last.error = self.shown(&name.replace('_', " "), error);
        }
        file.attribute(&format!("{name}_error"), last.error * inflation.sqrt())?;
        file.attribute(&format!("{name}_floor"), last.floor * inflation.sqrt())
    }
}
