//! The summary and the figures of a sweep's folder.

mod claims;
mod ensembles;
mod paper;
mod trained;
mod warnings;

use super::Summary;
use crate::error::{Result, refuse};
use crate::net::data::DataOrigin;
use crate::plot::Figure;
use crate::store::Status;
use crate::study::{self, ASSUMED_IMAGES, Entry, LeftOut, State, Sweep};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::Path;
use toml::Table;
use trained::Trained;

/// Settings that every table shows, even if all runs agree on them.
const ALWAYS_SHOWN: [&str; 5] = ["net", "method", "step_size", "batch", "covariance"];

/// The most warnings of one kind that are spelt out under a table, and under a figure.
const MOST_ALIKE_IN_TEXT: usize = 20;
const MOST_ALIKE_IN_FIGURE: usize = 4;

type Row = Map<String, Value>;

/// A run's settings as JSON. Scripts rely on the always-shown keys, so one that a method lacks is null.
fn settings_row(settings: &Table) -> Row {
    let of_networks = settings.contains_key("net");
    let leading = ALWAYS_SHOWN.iter().filter(|key| of_networks || settings.contains_key(**key));
    let mut row: Row = leading.map(|key| (key.to_string(), Value::Null)).collect();
    for (key, value) in settings.iter().filter(|(key, _)| *key != "model_source") {
        match value.as_table() {
            Some(inner) => row.extend(inner.iter().map(|(name, value)| (format!("{key}.{name}"), json!(value)))),
            None => drop(row.insert(key.clone(), json!(value))),
        }
    }
    row
}

/// Removes the settings on which all rows that have them agree, and returns them. The rest become shared columns.
fn take_common(rows: &mut [Row]) -> Row {
    let all: Row = rows.iter().flat_map(Map::clone).collect();
    let mut common = all.clone();
    common.retain(|key, value| {
        !ALWAYS_SHOWN.contains(&key.as_str()) && rows.iter().filter_map(|row| row.get(key)).all(|other| other == value)
    });
    for row in rows {
        let columns = all.keys().filter(|key| !common.contains_key(*key));
        *row = columns.map(|key| (key.clone(), row.get(key).cloned().unwrap_or_default())).collect();
    }
    common
}

/// For each row, the settings that tell it from the others, as in `seed = 1, steps = 200`.
fn labels(rows: &[Row]) -> Vec<String> {
    let differs = |key: &String| rows.iter().any(|row| row.get(key) != rows[0].get(key));
    let keys: Vec<&String> = rows.iter().take(1).flat_map(Map::keys).filter(|key| differs(key)).collect();
    let label = |row: &Row| {
        let given = keys.iter().filter_map(|key| Some((key, row.get(*key).filter(|value| !value.is_null())?)));
        let words: Vec<String> =
            given.map(|(key, value)| format!("{key} = {}", value.to_string().replace('"', ""))).collect();
        words.join(", ")
    };
    rows.iter().map(label).collect()
}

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

impl Summary {
    /// The summary of a sweep's folder, with no other study's runs in its fits.
    pub fn of_sweep(sweep: &Sweep) -> Result<Self> {
        summary_for(&sweep.folder, Some(sweep.study()))
    }
}

pub(super) fn summary(folder: &Path) -> Result<Summary> {
    summary_for(folder, None)
}

/// What tells a run of a folder from the others.
fn entry_row(entry: &Entry) -> Result<Row> {
    let mut row = settings_row(&entry.settings);
    // A model that was edited keeps its name, and its earlier runs stay in the folder.
    let identity = entry.result.as_ref().map(|result| result.table("identity")).transpose()?.unwrap_or_default();
    row.extend(identity.get("model").map(|hash| ("model_hash".into(), json!(hash))));
    row.insert("planned".into(), entry.is_planned.into());
    Ok(row)
}

/// The runs of a folder that are in no fit, however they ended.
#[derive(Default)]
struct Uncounted {
    repeats: usize,
    outside: usize,
}

impl Uncounted {
    fn add(&mut self, entry: &Entry) {
        match entry.left_out {
            Some(LeftOut::Repeats(_)) => self.repeats += 1,
            Some(LeftOut::OutsideTheStudy) => self.outside += 1,
            None => {}
        }
    }

    fn note(&self) -> Option<String> {
        let Self { repeats, outside } = self;
        (repeats + outside > 0).then(|| {
            format!("left out of the fits: {repeats} that repeat another file's run, and {outside} outside the study")
        })
    }
}

fn summary_for(folder: &Path, study: Option<&str>) -> Result<Summary> {
    let mut summary = Summary::default();
    summary.fact("folder", folder.to_string_lossy());
    let (mut settings, mut results, mut trained) = (Vec::new(), Vec::new(), Vec::new());
    let (mut states, mut done, mut planned) = (BTreeMap::<String, usize>::new(), 0.0, 0.0);
    let (mut files, mut warned, mut uncounted) = (Vec::new(), Vec::new(), Uncounted::default());
    for entry in study::entries_for(folder, study)? {
        uncounted.add(&entry);
        *states.entry(entry.state.to_string()).or_default() += 1;
        (done, planned) = (done + entry.cost * share_done(&entry)?, planned + entry.cost);
        match (&entry.state, &entry.failure) {
            (State::Failed(cause), _) => summary.note(format!("{} failed: {cause}", entry.file)),
            (State::Stored(_), Some(cause)) => {
                *states.entry("refused_by_the_last_sweep".into()).or_default() += 1;
                summary.note(format!("{} is shown as an earlier command left it: {cause}", entry.file));
            }
            _ => {}
        }
        let network = Trained::of(&entry)?;
        let mut row = entry_row(&entry)?;
        row.extend(network.iter().map(|network| ("covariance".into(), network.covariance.into())));
        settings.push(row);
        let own_warnings = warnings::of(&entry);
        results.push(result_row(&entry, network.as_ref(), &own_warnings)?);
        trained.extend(network.filter(|_| entry.left_out.is_none()));
        warned.push(own_warnings);
        files.push(entry.file);
    }
    summary.fact("runs_in_all", settings.len());
    states.into_iter().for_each(|(state, count)| summary.fact(&state, count));
    if done < planned {
        summary.fact("progress", done / planned);
    }
    summary.fact("common", take_common(&mut settings));
    summary.table(
        "runs",
        settings
            .into_iter()
            .zip(results)
            .map(|(settings, result)| settings.into_iter().chain(result).collect::<Row>().into()),
    );
    summary.count_in_text("warnings");
    warnings::lines(&warned, &files, MOST_ALIKE_IN_TEXT).into_iter().for_each(|line| summary.note(line));
    if let Some(note) = uncounted.note().filter(|_| !trained.is_empty()) {
        summary.note(note);
    }
    claims::summarise(&trained::families(trained), &mut summary);
    Ok(summary)
}

fn share_done(entry: &Entry) -> Result<f64> {
    Ok(match (&entry.state, &entry.result) {
        (State::Running(activity), _) => activity.fraction,
        (State::Stored(Status::Complete | Status::Diverged), _) => 1.0,
        (State::Waiting, _) | (_, None) => 0.0,
        (_, Some(result)) => result.attribute("progress")?,
    })
}

fn result_row(entry: &Entry, network: Option<&Trained>, warnings: &[String]) -> Result<Row> {
    let mut row = Row::new();
    row.insert("status".into(), entry.state.to_string().into());
    if matches!(entry.state, State::Running(_) | State::Stored(Status::Interrupted)) {
        row.insert("progress".into(), share_done(entry)?.into());
    }
    match (network, &entry.result) {
        (Some(network), _) => row.extend(network.scores.iter().map(|(name, score)| (name.to_string(), json!(score)))),
        (None, Some(result)) => row.extend(ensembles::final_values(result)?),
        (None, None) => {}
    }
    row.insert("file".into(), entry.file.as_str().into());
    row.insert("warnings".into(), warnings.into());
    match &entry.left_out {
        Some(LeftOut::Repeats(file)) => drop(row.insert("left_out".into(), format!("repeats {file}").into())),
        Some(LeftOut::OutsideTheStudy) => drop(row.insert("left_out".into(), "outside the study".into())),
        None => {}
    }
    Ok(row)
}

/// All the figures that the finished runs allow, or only the paper's figure of this number.
pub(super) fn figure(folder: &Path, number: Option<u8>) -> Result<Figure> {
    let (mut trained, mut finished, mut uncounted) = (Vec::new(), Vec::new(), Uncounted::default());
    let (mut settings, mut warned, mut total) = (Vec::new(), Vec::new(), 0);
    for entry in study::entries(folder)? {
        uncounted.add(&entry);
        let network = Trained::of(&entry)?;
        // A curve from outside the study is labelled as such, but a point would pass for one of the fit.
        if matches!(entry.left_out, Some(LeftOut::Repeats(_))) || (entry.left_out.is_some() && network.is_some()) {
            continue;
        }
        let row = entry_row(&entry)?;
        trained.extend(network);
        finished.extend(ensembles::Finished::of(&entry, &row)?);
        // A run that has not begun has only the settings that its study spells out, and no warning.
        if entry.result.is_some() {
            settings.push(row);
            warned.push(warnings::of(&entry));
        }
        total += 1;
    }
    take_common(&mut settings);
    let mut notes = warnings::lines(&warned, &labels(&settings), MOST_ALIKE_IN_FIGURE);
    let mut figure = if trained.is_empty() && number.is_none() {
        ensembles::figure(finished, total)
    } else {
        notes.extend(uncounted.note());
        paper::figure(&trained::families(trained), number)
    };
    if figure.panels.is_empty() {
        let which = number.map_or_else(String::new, |number| format!(" of Figure {number}"));
        refuse!(
            "{} has no run{which} to draw: none is finished, or all diverged or ended at chance; see `langevin show`",
            folder.display()
        );
    }
    figure.panels[0].notes = notes;
    Ok(figure)
}
