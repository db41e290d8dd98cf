//! The summary and the figure of each kind of result.

mod bounds;
mod net;
mod particles;
mod summary;
mod sweep;

pub use bounds::summarise_bounds;
pub use summary::Summary;
pub use sweep::{plan_summary, planned_runs};

use crate::bounds::Assessment;
use crate::error::{Result, require};
use crate::job::attempt_beside;
use crate::plot::Figure;
use crate::store::{self, Activity, Reader, Status};
use indicatif::HumanDuration;
use std::path::Path;
use std::time::Duration;

/// What `show` prints for a result file or a sweep's folder.
pub fn summary(path: &Path) -> Result<Summary> {
    if path.is_dir() {
        return sweep::summary(path);
    }
    store::read_steadily(path, || summary_of_file(path))
}

/// Checks all that a result file stores, of which a summary or a figure reads only a part.
pub fn verify(path: &Path) -> Result<()> {
    if path.is_file() { store::read_steadily(path, || Reader::open(path)?.verify()) } else { Ok(()) }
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
    let (kind, status) = (file.text("kind")?, file.status()?);
    summary.fact("kind", kind.as_str());
    summary.fact("status", status.to_string());
    if status == Status::Interrupted {
        summary.fact("progress", file.attribute::<f64>("progress")?);
        summary.note(match activity {
            Some(_) => "the job is running; the status and the figures are those of its last checkpoint",
            None => "this run is unfinished; the same command continues it",
        });
    } else if activity.is_some() {
        summary.note("the status and the figures are those of the result that the running job began with");
    }
    locate_versions(path, &mut summary)?;
    summary.fact("device", file.text("device")?);
    summary.fact("seed", file.attribute::<u64>("seed")?);
    let history = file.text("history")?;
    if history.lines().count() > 1 {
        summary.lines("history", &history);
    }
    if let Some(changes) = file.text("changed_from_init").ok().filter(|changes| !changes.is_empty()) {
        summary.lines("changed_from_init", &changes);
    }
    match kind.as_str() {
        "bounds" => summarise_bounds(&Assessment::read(&file)?, &mut summary),
        "train" | "noise" => net::summarise(&file, &mut summary)?,
        _ => particles::summarise(&file, &mut summary)?,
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

/// What `plot` draws for a result file or a sweep's folder; of a folder, perhaps only one figure of the paper.
pub fn figure(path: &Path, number: Option<u8>) -> Result<Figure> {
    if path.is_dir() {
        return sweep::figure(path, number);
    }
    require!(
        number.is_none(),
        "--figure chooses among the figures of a sweep's folder, and {} is none",
        path.display()
    );
    store::read_steadily(path, || figure_of_file(path))
}

fn figure_of_file(path: &Path) -> Result<Figure> {
    let file = Reader::open(path)?;
    let mut figure = match file.text("kind")?.as_str() {
        "bounds" => bounds::figure(&Assessment::read(&file)?),
        "train" | "noise" => net::figure(&file)?,
        _ => particles::figure(&file)?,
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
