//! What a sweep would do, for `--dry-run`.

use super::rows::{settings_row, take_common};
use crate::net::data::DataOrigin;
use crate::report::Summary;
use crate::study::{ASSUMED_IMAGES, Sweep};
use serde_json::Value;

/// The runs of a study, as `--dry-run --json` prints them.
pub fn planned_runs(sweep: &Sweep) -> Value {
    let rows = sweep.runs.iter().map(|run| {
        let mut row = settings_row(&run.settings);
        row.insert("file".into(), run.file_name().into());
        row.insert("flops".into(), run.flops.into());
        row.insert("particle_steps".into(), run.particle_steps.into());
        Value::from(row)
    });
    rows.collect()
}

/// The runs of a study and the work that they amount to.
pub fn plan_summary(sweep: &Sweep) -> Summary {
    let mut summary = Summary::default();
    summary.fact("folder", sweep.folder.to_string_lossy());
    summary.fact("runs_in_all", sweep.runs.len());
    summary.fact(
        "with_a_file_already",
        sweep.runs.iter().filter(|run| sweep.folder.join(run.file_name()).exists()).count(),
    );
    let (flops, particle_steps) =
        sweep.runs.iter().fold((0.0, 0.0), |sum, run| (sum.0 + run.flops, sum.1 + run.particle_steps));
    if flops > 0.0 {
        summary.fact("exaflop", flops / 1e18);
    }
    let mut sources = sweep.runs.iter().filter_map(|run| run.task.data_source());
    if sources.any(|source| source.origin == DataOrigin::Download && source.subset.is_none()) {
        summary.note(format!("the work is counted for the {ASSUMED_IMAGES} training images of the official archive"));
    }
    if particle_steps > 0.0 {
        summary.fact("particle_steps", particle_steps);
    }
    let mut rows: Vec<_> = sweep.runs.iter().map(|run| settings_row(&run.settings)).collect();
    summary.fact("common", take_common(&mut rows));
    rows.iter_mut().zip(&sweep.runs).for_each(|(row, run)| drop(row.insert("file".into(), run.file_name().into())));
    summary.table("runs", rows.into_iter().map(Value::from));
    summary
}
