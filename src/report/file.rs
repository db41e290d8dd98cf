//! The summary and the figure of one result, of any kind.

use super::bounds::{self, summarise_bounds};
use super::summary::Summary;
use super::{net, particles};
use crate::bounds::Assessment;
use crate::error::Result;
use crate::job::{RunInfo, attempt_beside};
use crate::net::noise::NoiseResult;
use crate::net::train::TrainResult;
use crate::particles::model::ModelSettings;
use crate::particles::results::EnsembleResult;
use crate::plot::Figure;
use crate::store::{self, Activity, Reader, Status, Stored};
use indicatif::HumanDuration;
use std::path::Path;
use std::time::Duration;

/// A result without its large arrays.
pub enum AnyResult {
    Ensemble(EnsembleResult),
    Train(Box<TrainResult>),
    Noise(Box<NoiseResult>),
    Bounds(Box<Assessment>),
}

impl AnyResult {
    pub fn read(file: &Reader) -> Result<Self> {
        Ok(match file.text("kind")?.as_str() {
            "train" => Self::Train(TrainResult::without_weights(file)?.into()),
            "noise" => Self::Noise(NoiseResult::in_file(file)?.into()),
            "bounds" => Self::Bounds(Assessment::read(file)?.into()),
            _ => Self::Ensemble(EnsembleResult::read(file)?),
        })
    }
}

pub fn summary(path: &Path) -> Result<Summary> {
    store::read_steadily(path, || summary_of_file(path))
}

fn summary_of_file(path: &Path) -> Result<Summary> {
    let mut summary = Summary::default();
    summary.fact("file", path.to_string_lossy());
    let activity = Activity::of(store::attempted_output(path).as_deref().unwrap_or(path));
    if let Some(activity) = activity {
        summary.fact("running", running(activity));
        if !path.exists() {
            summary.note("the first checkpoint has not been written yet");
            return Ok(summary);
        }
    }
    let file = Reader::open(path)?;
    let run = RunInfo::of(&file)?;
    summary.fact("kind", run.kind);
    summary.fact("status", run.status.to_string());
    if run.status == Status::Interrupted {
        summary.fact("progress", run.progress);
        summary.note(match activity {
            Some(_) => "the job is running; the status and the figures are those of its last checkpoint",
            None => "this run is unfinished; the same command continues it",
        });
    } else if activity.is_some() {
        summary.note("the status and the figures are those of the result that the running job began with");
    }
    locate_versions(path, &mut summary)?;
    summary.fact("device", run.device);
    summary.fact("seed", run.seed);
    if run.history.len() > 1 {
        summary.lines("history", run.history);
    }
    if let Some(changes) = run.changed_from_init.filter(|changes| !changes.is_empty()) {
        summary.lines("changed_from_init", changes);
    }
    match AnyResult::read(&file)? {
        AnyResult::Ensemble(result) => particles::summarise(&result, &mut summary),
        AnyResult::Train(result) => net::train::summarise(&result, &mut summary),
        AnyResult::Noise(result) => net::noise::summarise(&result, &mut summary),
        AnyResult::Bounds(found) => summarise_bounds(&found, &mut summary),
    }
    Ok(summary)
}

/// Says where the finished result is, and where the run that set out to replace it.
fn locate_versions(path: &Path, summary: &mut Summary) -> Result<()> {
    if let Some(attempt) = attempt_beside(path) {
        let place = attempt.path().to_string_lossy();
        let state = match attempt.status()? {
            Status::Interrupted => format!("is {:.1}% done", 100.0 * attempt.attribute::<f64>("progress")?),
            _ => "diverged".into(),
        };
        summary.note(format!("a later run into this file {state}, and is kept in {place}"));
        summary.fact("attempt", place);
    }
    if let Some(output) =
        store::attempted_output(path).filter(|output| attempt_beside(output).is_some() && output.exists())
    {
        let place = output.to_string_lossy();
        summary.note(format!("{place} still holds the finished result that this run was to replace"));
        summary.fact("finished_result", place);
    }
    Ok(())
}

pub fn figure(path: &Path) -> Result<Figure> {
    let file = Reader::open(path)?;
    let mut figure = match AnyResult::read(&file)? {
        AnyResult::Ensemble(EnsembleResult::Sample(mut result)) => {
            result.read_paths(&file)?;
            if result.tails.is_some() {
                result.read_some_positions(&file)?;
            }
            // The file holds the model's text. Only a table that has moved or changed since is lost.
            let model = result.joint.as_ref().and_then(|_| ModelSettings::default().load_after(Some(path)).ok());
            particles::sample_figure::figure(&result, model.as_ref())
        }
        AnyResult::Ensemble(EnsembleResult::Converge(result)) => particles::converge::figure(&result),
        AnyResult::Train(result) => net::train::figure(&result),
        AnyResult::Noise(result) => net::noise::figure(&result),
        AnyResult::Bounds(found) => bounds::figure(&found),
    };
    if let status @ (Status::Interrupted | Status::Diverged) = file.status()? {
        figure.title += &format!(" ({status})");
    }
    Ok(figure)
}

fn running(activity: Activity) -> String {
    let left = activity.seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let left = left.map_or_else(String::new, |left| format!(", {} left", HumanDuration(left)));
    let done = format!("{:.1}% done", 100.0 * activity.fraction);
    match activity.silence {
        Some(silence) => {
            format!("{done}, but perhaps killed: it has given no sign of life for {} s", silence.as_secs())
        }
        None => format!("{done}{left}"),
    }
}
