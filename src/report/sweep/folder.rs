//! The summary and the figures of a sweep's folder.

use super::families::{RunFamily, families};
use super::learning_curves::{self, LearningCurves};
use super::rows::{JsonRow, labels, settings_row, take_common};
use super::trained::TrainedRun;
use super::{claims, ensembles, paper, warnings};
use crate::error::{Result, refuse};
use crate::plot::Figure;
use crate::report::Summary;
use crate::report::file::AnyResult;
use crate::store::Status;
use crate::study::{self, Entry, LeftOut, RunState, Sweep};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;

/// The most warnings of one kind that are spelt out under a table, and under a figure.
const MOST_ALIKE_IN_TEXT: usize = 20;
pub(super) const MOST_ALIKE_IN_FIGURE: usize = 4;

impl Summary {
    /// The summary of a sweep's folder, with no other study's runs in its fits.
    pub fn of_sweep(sweep: &Sweep) -> Result<Self> {
        summary_for(&sweep.folder, Some(sweep.study()))
    }
}

pub fn summary(folder: &Path) -> Result<Summary> {
    summary_for(folder, None)
}

/// What tells a run of a folder from the others.
pub(super) fn entry_row(entry: &Entry) -> Result<JsonRow> {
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
    let mut settings = Vec::new();
    let mut results = Vec::new();
    let mut trained = Vec::new();
    let mut states = BTreeMap::<String, usize>::new();
    let mut done = 0.0;
    let mut planned = 0.0;
    let mut files = Vec::new();
    let mut warned = Vec::new();
    let mut uncounted = Uncounted::default();
    for entry in study::entries_for(folder, study)? {
        uncounted.add(&entry);
        *states.entry(entry.state.to_string()).or_default() += 1;
        done += entry.cost * share_done(&entry)?;
        planned += entry.cost;
        match (&entry.state, &entry.failure) {
            (RunState::Failed(cause), _) => summary.note(format!("{} failed: {cause}", entry.file)),
            (RunState::Stored(_), Some(cause)) => {
                *states.entry("refused_by_the_last_sweep".into()).or_default() += 1;
                summary.note(format!("{} is shown as an earlier command left it: {cause}", entry.file));
            }
            _ => {}
        }
        let result = entry.result.as_ref().map(AnyResult::read).transpose()?;
        let network = TrainedRun::of(&entry, result.as_ref())?;
        let mut row = entry_row(&entry)?;
        row.extend(network.iter().map(|network| ("covariance".into(), network.covariance.into())));
        settings.push(row);
        let own_warnings = warnings::of(&entry);
        results.push(result_row(&entry, result.as_ref(), network.as_ref(), &own_warnings)?);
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
            .map(|(settings, result)| settings.into_iter().chain(result).collect::<JsonRow>().into()),
    );
    summary.count_in_text("warnings");
    warnings::lines(&warned, &files, MOST_ALIKE_IN_TEXT).into_iter().for_each(|line| summary.note(line));
    if let Some(note) = uncounted.note().filter(|_| !trained.is_empty()) {
        summary.note(note);
    }
    claims::summarise(&families(trained), &mut summary);
    Ok(summary)
}

fn share_done(entry: &Entry) -> Result<f64> {
    Ok(match (&entry.state, &entry.result) {
        (RunState::Running(activity), _) => activity.fraction,
        (RunState::Stored(Status::Complete | Status::Diverged), _) => 1.0,
        (RunState::Waiting, _) | (_, None) => 0.0,
        (_, Some(result)) => result.attribute("progress")?,
    })
}

fn result_row(
    entry: &Entry,
    result: Option<&AnyResult>,
    network: Option<&TrainedRun>,
    warnings: &[String],
) -> Result<JsonRow> {
    let mut row = JsonRow::new();
    row.insert("status".into(), entry.state.to_string().into());
    if matches!(entry.state, RunState::Running(_) | RunState::Stored(Status::Interrupted)) {
        row.insert("progress".into(), share_done(entry)?.into());
    }
    match (network, result) {
        (Some(network), _) => row.extend(network.scores.iter().map(|(name, score)| (name.to_string(), json!(score)))),
        (None, Some(result)) => row.extend(ensembles::final_values(result)),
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
pub fn figure(folder: &Path, number: Option<u8>) -> Result<Figure> {
    let mut trained = Vec::new();
    let mut curves = Vec::new();
    let mut finished = Vec::new();
    let mut uncounted = Uncounted::default();
    let mut settings = Vec::new();
    let mut warned = Vec::new();
    let mut total = 0;
    for entry in study::entries(folder)? {
        uncounted.add(&entry);
        let result = entry.result.as_ref().map(AnyResult::read).transpose()?;
        let network = TrainedRun::of(&entry, result.as_ref())?;
        // A curve from outside the study is labelled as such, but a point would pass for one of the fit.
        if matches!(entry.left_out, Some(LeftOut::Repeats(_))) || (entry.left_out.is_some() && network.is_some()) {
            continue;
        }
        let row = entry_row(&entry)?;
        if let (Some(AnyResult::Train(result)), Some(network)) = (&result, &network) {
            curves.extend(LearningCurves::of(result, network, &row));
        }
        trained.extend(network);
        finished.extend(ensembles::Finished::of(&entry, result.as_ref(), &row));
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
        networks_figure(families(trained), curves, number, study::holds_the_papers_studies(folder)?)
    };
    if figure.panels.is_empty() {
        let which = number.map_or_else(String::new, |number| format!(" of Figure {number}"));
        refuse!(
            "{} has no run{which} to draw: none is finished, or all diverged or ended at chance; see `langevin show`",
            folder.display()
        );
    }
    figure.panels[0].notes.extend(notes);
    Ok(figure)
}

/// The paper's studies get its figures. Any other gets its learning curves, and such a figure for each family in which κ
/// varies.
fn networks_figure(
    mut families: Vec<RunFamily>,
    curves: Vec<LearningCurves>,
    number: Option<u8>,
    is_papers: bool,
) -> Figure {
    let synthetic = if families.iter().any(|family| family.synthetic) { " (synthetic images)" } else { "" };
    let curves = if is_papers || number.is_some() { Vec::new() } else { learning_curves::panels(curves) };
    families.retain(|family| curves.is_empty() || family.varies_covariance());
    let mut figure = paper::figure(&families, number, is_papers);
    if !curves.is_empty() {
        let against = if figure.panels.is_empty() { "" } else { ", and test accuracy against noise covariance" };
        let panels = [curves, figure.panels].concat();
        figure = Figure { title: format!("Learning curves{against}"), columns: learning_curves::PANELS, panels };
    }
    Figure { title: figure.title + synthetic, ..figure }
}
