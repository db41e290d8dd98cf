//! A sweep's folder: a result for each run, a note for each failure, and a plan for each study or shard.

use super::listing::{SUBSET_KEYS, files_ending, text_without};
use super::plan::{Planned, SweepPlan};
use crate::error::{Result, require};
use crate::job::attempt_beside;
use crate::number;
use crate::store::{Activity, Reader, Status, attempt_path};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};
use toml::Table;

/// Where the cause of a run's failure is kept until it is tried again.
pub(super) fn failure_path(result: &Path) -> PathBuf {
    result.with_extension("failed.txt")
}

/// The cause of a run's failure, unless some command has written its result since.
fn failure_of(result: &Path) -> Option<String> {
    let written = |path: &Path| fs::metadata(path).and_then(|facts| facts.modified()).ok();
    let note = failure_path(result);
    let cause = fs::read_to_string(&note).ok()?;
    (written(&note) >= written(result).max(written(&attempt_path(result)))).then(|| cause.trim().into())
}

/// Why a run of a folder is in no fit, however it ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeftOut {
    /// That file holds the same run.
    Repeats(String),
    OutsideTheStudy,
}

/// How one run of a folder stands.
#[derive(Debug, Clone)]
pub enum RunState {
    Waiting,
    Running(Activity),
    Failed(String),
    Stored(Status),
}

/// One run of a folder, planned or found.
pub struct Entry {
    /// The result, or the attempt beside it where that is the run which the study asks for.
    pub file: String,
    pub state: RunState,
    /// From the result if there is one, or else from the plan.
    pub settings: Table,
    /// Its weight in the sweep's progress; 0 if no plan lists it.
    pub cost: f64,
    /// Whether a study in the folder still asks for it.
    pub is_planned: bool,
    /// Why the latest sweep could not use it; a finished result then belongs to an earlier command.
    pub failure: Option<String>,
    pub result: Option<Reader>,
    pub left_out: Option<LeftOut>,
}

impl fmt::Display for RunState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Waiting => out.write_str("waiting"),
            Self::Running(_) => out.write_str("running"),
            Self::Failed(_) => out.write_str("failed"),
            Self::Stored(status) => status.fmt(out),
        }
    }
}

/// Whether the folder's studies are all built-in ones that repeat figures of the paper.
pub fn holds_the_papers_studies(folder: &Path) -> Result<bool> {
    const PAPERS: [&str; 5] = ["figure2", "figure3", "figure4", "paper", "small"];
    let plans = SweepPlan::all_in(folder)?;
    let is_papers = |plan: &SweepPlan| plan.is_built_in != Some(false) && PAPERS.contains(&plan.study.as_str());
    Ok(!plans.is_empty() && plans.iter().all(|(_, plan)| is_papers(plan)))
}

/// Every run that the folder's plans list, in their order, and then every other result in it.
///
/// Results are opened one at a time, as the iterator is read, because a folder may hold more than a process can open.
pub fn entries(folder: &Path) -> Result<impl Iterator<Item = Entry>> {
    entries_for(folder, None)
}

/// [`entries`], with every run left out that this study does not ask for. With none, any study of the folder will do.
pub fn entries_for<'a>(folder: &'a Path, study: Option<&str>) -> Result<impl Iterator<Item = Entry> + use<'a>> {
    let mut plans: Vec<SweepPlan> = SweepPlan::all_in(folder)?.into_iter().map(|(_, plan)| plan).collect();
    let has_plans = !plans.is_empty();
    let is_chosen = |plan: &SweepPlan| study.is_none_or(|study| study == plan.study);
    // Studies may ask for one file at different lengths, and the first plan that lists it decides.
    plans.sort_by_key(|plan| !is_chosen(plan));
    let chosen = plans.iter().filter(|plan| is_chosen(plan));
    let asked_for: HashSet<String> = chosen.flat_map(|plan| &plan.runs).map(|run| run.file.clone()).collect();
    let found = files_ending(folder, ".h5")?.into_iter().map(|path| Planned {
        file: name_of(&path),
        steps: None,
        cost: 0.0,
        settings: Table::new(),
    });
    let mut seen = HashSet::new();
    let runs: Vec<Planned> =
        plans.into_iter().flat_map(|plan| plan.runs).chain(found).filter(|run| seen.insert(run.file.clone())).collect();
    require!(!runs.is_empty(), "{} holds no results", folder.display());
    let mut counted = HashMap::<(String, u64), String>::new();
    Ok(runs.into_iter().map(move |run| {
        let is_outside = has_plans && !asked_for.contains(&run.file);
        let mut entry = entry(folder, run);
        let finished = finished_run(&entry);
        if let Some(first) = finished.as_ref().and_then(|run| counted.get(run)) {
            entry.left_out = Some(LeftOut::Repeats(first.clone()));
        } else if is_outside {
            entry.left_out = Some(LeftOut::OutsideTheStudy);
        } else {
            counted.extend(finished.map(|run| (run, entry.file.clone())));
        }
        entry
    }))
}

/// The identity and the length of a run that has ended.
fn finished_run(entry: &Entry) -> Option<(String, u64)> {
    let has_ended = matches!(entry.state, RunState::Stored(Status::Complete | Status::Diverged));
    let result = entry.result.as_ref().filter(|_| has_ended)?;
    Some((text_without(&result.table("identity").ok()?, &SUBSET_KEYS), result.attribute("steps").ok()?))
}

/// Whether a plan asks for more steps than a result has.
fn is_outgrown(result: &Reader, config: &Table, planned: &Planned) -> bool {
    if planned.steps.is_some() {
        return result.attribute("steps").ok() < planned.steps;
    }
    let length = |table: &Table, key: &str| {
        table.get(key).and_then(|value| number::count(value.to_string().trim_matches('"')).ok())
    };
    ["epochs", "steps"]
        .iter()
        .any(|key| length(config, key).is_some_and(|held| Some(held) < length(&planned.settings, key)))
}

/// The attempt beside an output, if that is the planned run and the finished result that it is to replace is not.
fn planned_attempt(output: &Path, planned: &Planned) -> Option<Reader> {
    let run_in = |file: &Reader| Some((file.table("identity").ok()?, file.attribute::<u64>("steps").ok()?));
    let attempt = attempt_beside(output).filter(|attempt| attempt.attribute("steps").ok() == planned.steps)?;
    (run_in(&attempt) != Reader::open(output).ok().and_then(|finished| run_in(&finished))).then_some(attempt)
}

fn entry(folder: &Path, planned: Planned) -> Entry {
    let path = folder.join(&planned.file);
    let opened = planned_attempt(&path, &planned).map(Ok).or_else(|| path.exists().then(|| Reader::open(&path)));
    let stored = opened.map(|result| result.and_then(|result| Ok((result.status()?, result.table("config")?, result))));
    let failure = failure_of(&path);
    let state = match (Activity::of(&path), &stored, &failure) {
        (Some(activity), ..) => RunState::Running(activity),
        (_, Some(Ok((Status::Complete, config, result))), None) if is_outgrown(result, config, &planned) => {
            RunState::Waiting
        }
        (_, Some(Ok((status @ (Status::Complete | Status::Diverged), ..))), _) => RunState::Stored(*status),
        (_, Some(Err(cause)), _) => RunState::Failed(cause.to_string()),
        (.., Some(cause)) => RunState::Failed(cause.clone()),
        (_, Some(_), _) => RunState::Stored(Status::Interrupted),
        (_, None, _) => RunState::Waiting,
    };
    let is_planned = !planned.settings.is_empty();
    let (file, settings, result) = match stored {
        Some(Ok((_, config, result))) => (name_of(result.path()), config, Some(result)),
        _ => (planned.file, planned.settings, None),
    };
    Entry { file, state, settings, cost: planned.cost, is_planned, failure, result, left_out: None }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
