//! A sweep's folder: a result for each run, a note for each failure, and a plan for each study or shard.

use super::reuse::{SUBSET_KEYS, text_without};
use crate::error::{Context, Result, require};
use crate::job::Shard;
use crate::number;
use crate::store::{Activity, FORMAT_VERSION, Reader, Status, replace_contents};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs};
use toml::Table;

pub(super) const PLAN_ENDING: &str = ".plan.json";

/// The runs that one invocation of `sweep` set out to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub format_version: u32,
    pub study: String,
    /// Equal in all shards of one study.
    pub fingerprint: String,
    /// How many sets of images the whole study names, and the hashes of those that this shard read.
    pub datasets: usize,
    pub data_hashes: BTreeSet<String>,
    pub shard: u32,
    pub shards: u32,
    /// Whether every run ended as complete or diverged.
    pub finished: bool,
    pub runs: Vec<Planned>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Planned {
    pub file: String,
    pub cost: f64,
    pub settings: Table,
}

impl Plan {
    pub fn path_in(folder: &Path, study: &str, shard: Shard) -> PathBuf {
        let part = if shard == Shard::WHOLE { String::new() } else { format!(".{}-of-{}", shard.index, shard.count) };
        folder.join(format!("{study}{part}{PLAN_ENDING}"))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let plan: Self = serde_json::from_slice(&fs::read(path).or_input(path.display())?).or_input(path.display())?;
        require!(plan.format_version <= FORMAT_VERSION, "{} is from a newer langevin", path.display());
        let is_plain = |run: &Planned| Path::new(&run.file).file_name().is_some_and(|name| *name == *run.file);
        require!(plan.runs.iter().all(is_plain), "{} is damaged: it lists a file outside its folder", path.display());
        Ok(plan)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = Self::path_in(folder, &self.study, Shard { index: self.shard, count: self.shards });
        let text = serde_json::to_vec_pretty(self).or_failed(path.display())?;
        replace_contents(&path, text)
    }

    pub fn all_in(folder: &Path) -> Result<Vec<(PathBuf, Self)>> {
        files_ending(folder, PLAN_ENDING)?.into_iter().map(|path| Self::read(&path).map(|plan| (path, plan))).collect()
    }
}

/// Where the cause of a run's failure is kept until it is tried again.
pub(super) fn failure_path(result: &Path) -> PathBuf {
    result.with_extension("failed.txt")
}

/// The cause of a run's failure, unless some command has written its result since.
fn failure_of(result: &Path) -> Option<String> {
    let written = |path: &Path| fs::metadata(path).and_then(|facts| facts.modified()).ok();
    let note = failure_path(result);
    let cause = fs::read_to_string(&note).ok()?;
    (written(&note) >= written(result)).then(|| cause.trim().into())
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
pub enum State {
    Waiting,
    Running(Activity),
    Failed(String),
    Stored(Status),
}

/// One run of a folder, planned or found.
pub struct Entry {
    pub file: String,
    pub state: State,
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

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Waiting => out.write_str("waiting"),
            Self::Running(_) => out.write_str("running"),
            Self::Failed(_) => out.write_str("failed"),
            Self::Stored(status) => status.fmt(out),
        }
    }
}

/// Every run that the folder's plans list, in their order, and then every other result in it.
///
/// Results are opened one at a time, as the iterator is read, because a folder may hold more than a process can open.
pub fn entries(folder: &Path) -> Result<impl Iterator<Item = Entry>> {
    entries_for(folder, None)
}

/// [`entries`], with every run left out that this study does not ask for. With none, any study of the folder will do.
pub fn entries_for<'a>(folder: &'a Path, study: Option<&str>) -> Result<impl Iterator<Item = Entry> + use<'a>> {
    let plans: Vec<Plan> = Plan::all_in(folder)?.into_iter().map(|(_, plan)| plan).collect();
    let has_plans = !plans.is_empty();
    let chosen = plans.iter().filter(|plan| study.is_none_or(|study| study == plan.study));
    let asked_for: HashSet<String> = chosen.flat_map(|plan| &plan.runs).map(|run| run.file.clone()).collect();
    let found = files_ending(folder, ".h5")?.into_iter().map(|path| Planned {
        file: path.file_name().unwrap_or_default().to_string_lossy().into(),
        cost: 0.0,
        settings: Table::new(),
    });
    let mut seen = HashSet::new();
    let runs: Vec<Planned> =
        plans.into_iter().flat_map(|plan| plan.runs).chain(found).filter(|run| seen.insert(run.file.clone())).collect();
    require!(!runs.is_empty(), "{} holds no results", folder.display());
    let mut counted = HashMap::<(String, u64), String>::new();
    Ok(runs.into_iter().map(move |run| {
        let mut entry = entry(folder, run);
        let finished = finished_run(&entry);
        if let Some(first) = finished.as_ref().and_then(|run| counted.get(run)) {
            entry.left_out = Some(LeftOut::Repeats(first.clone()));
        } else if has_plans && !asked_for.contains(&entry.file) {
            entry.left_out = Some(LeftOut::OutsideTheStudy);
        } else {
            counted.extend(finished.map(|run| (run, entry.file.clone())));
        }
        entry
    }))
}

/// The identity and the length of a run that has ended.
fn finished_run(entry: &Entry) -> Option<(String, u64)> {
    let has_ended = matches!(entry.state, State::Stored(Status::Complete | Status::Diverged));
    let result = entry.result.as_ref().filter(|_| has_ended)?;
    Some((text_without(&result.table("identity").ok()?, &SUBSET_KEYS), result.attribute("steps").ok()?))
}

fn entry(folder: &Path, Planned { file, cost, settings }: Planned) -> Entry {
    let path = folder.join(&file);
    let stored = path
        .exists()
        .then(|| Reader::open(&path).and_then(|result| Ok((result.status()?, result.table("config")?, result))));
    // A plan may ask for more than a complete result holds.
    let outgrown = |config: &Table| {
        let length = |table: &Table, key: &str| {
            table.get(key).and_then(|value| number::count(value.to_string().trim_matches('"')).ok())
        };
        ["epochs", "steps"]
            .iter()
            .any(|key| length(config, key).is_some_and(|held| Some(held) < length(&settings, key)))
    };
    let failure = failure_of(&path);
    let state = match (Activity::of(&path), &stored, &failure) {
        (Some(activity), ..) => State::Running(activity),
        (_, Some(Ok((Status::Complete, config, _))), None) if outgrown(config) => State::Waiting,
        (_, Some(Ok((status @ (Status::Complete | Status::Diverged), ..))), _) => State::Stored(*status),
        (_, Some(Err(cause)), _) => State::Failed(cause.to_string()),
        (.., Some(cause)) => State::Failed(cause.clone()),
        (_, Some(_), _) => State::Stored(Status::Interrupted),
        (_, None, _) => State::Waiting,
    };
    let is_planned = !settings.is_empty();
    let (settings, result) =
        stored.and_then(Result::ok).map_or((settings, None), |(_, config, result)| (config, Some(result)));
    Entry { file, state, settings, cost, is_planned, failure, result, left_out: None }
}

pub(super) fn files_ending(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).or_input(folder.display())?.flatten();
    let wanted = |name: &str| name.ends_with(ending) && !name.starts_with('.');
    let mut paths: Vec<PathBuf> =
        listing.filter(|entry| wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}
