//! What turns harvests into a result file.

use super::ensemble::{Harvest, Shape};
use super::exact::Laws;
use super::real::{Precision, Real};
use super::{converge, sample};
use crate::error::{Context, Result};
use crate::job::{Job, Outcome, Shard};
use crate::store::{Reader, Status, Writer};
use serde::{Deserialize, Serialize};

/// It is stored with the harvests, so `merge` needs neither the model nor its data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outline {
    pub model: String,
    pub precision: Precision,
    /// Why f32 will not do for this run, if that is known.
    pub coarseness: Option<String>,
    /// Of each ensemble, over all shards.
    pub particles: u64,
    /// What the reader of the result must know, as far as the settings tell.
    pub warnings: Vec<String>,
    pub analysis: Analysis,
    pub shapes: Vec<Shape>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Analysis {
    Sample(sample::Analysis),
    Converge(converge::Analysis),
}

impl Outline {
    pub fn read(file: &Reader) -> Result<Self> {
        toml::from_str(&file.text("outline")?)
            .map_err(|cause| file.damaged(format_args!("`outline`: {}", cause.message())))
    }

    fn group(&self, ensemble: usize) -> String {
        if let Analysis::Sample(_) = self.analysis { String::new() } else { format!("ensemble{ensemble}/") }
    }

    pub fn harvests<T: Real>(&self, file: &Reader, shard: Shard) -> Result<Vec<Harvest<T>>> {
        let read = |(place, shape)| Harvest::read(file, &self.group(place), shape, &shard.share(self.particles));
        self.shapes.iter().enumerate().map(read).collect()
    }

    /// The warning of a run that stays in f32 although it should not.
    pub fn precision_warning(&self) -> Option<String> {
        let reason = self.coarseness.as_ref().filter(|_| self.precision == Precision::F32)?;
        Some(format!("f32 is too coarse for this run: {reason}; use --precision f64"))
    }

    /// Replaces the job's output by these harvests, as a result if they are finished and otherwise as a checkpoint.
    pub fn publish<T: Real>(
        &self,
        job: &mut Job,
        shard: Option<Shard>,
        laws: &Laws,
        harvests: &[Harvest<T>],
        more: impl FnOnce(&Writer) -> Result<()>,
    ) -> Result<Outcome> {
        let particles = shard.unwrap_or(Shard::WHOLE).share(self.particles);
        let count = particles.end - particles.start;
        let is_finished = harvests.iter().all(|harvest| harvest.done == count);
        let status = match harvests.iter().any(|harvest| harvest.tallies.last().diverged() > 0) {
            _ if !is_finished => Status::Interrupted,
            true => Status::Diverged,
            false => Status::Complete,
        };
        // Those of the average particle, so that a shorter run discards no more work than it costs.
        let steps_done = (job.progress.fraction() * self.shapes[0].schedule.steps as f64).ceil() as u64;
        job.publish(status, |file| {
            file.text("model", &self.model)?;
            file.text("precision", &self.precision.to_string())?;
            file.attribute("particles", count)?;
            file.text("outline", &toml::to_string(self).or_failed("cannot store the outline")?)?;
            shard.map_or(Ok(()), |shard| file.text("shard", &shard.to_string()))?;
            let findings = match &self.analysis {
                Analysis::Sample(analysis) => {
                    if !is_finished {
                        file.attribute("steps_done", steps_done)?;
                    }
                    analysis.write(file, &self.shapes[0], &harvests[0], &particles, laws)?
                }
                Analysis::Converge(analysis) => {
                    let tallies: Vec<_> = harvests.iter().map(|harvest| &harvest.tallies).collect();
                    analysis.write(file, &self.shapes, &tallies, count, laws)?
                }
            };
            let warnings = self.precision_warning().into_iter().chain(self.warnings.clone()).chain(findings);
            file.text("warnings", &warnings.collect::<Vec<_>>().join("\n"))?;
            laws.write(file)?;
            // A whole, finished grid is never continued, and its histograms are large.
            let is_final = is_finished && shard.is_none() && matches!(self.analysis, Analysis::Converge(_));
            for (place, (harvest, shape)) in harvests.iter().zip(&self.shapes).enumerate() {
                if !is_final && (place == 0 || harvest.done > 0 || harvest.wave.is_some()) {
                    harvest.write(file, &self.group(place), shape, &particles)?;
                }
            }
            more(file)
        })
    }
}
