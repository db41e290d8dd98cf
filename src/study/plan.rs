//! The file in which a sweep records what it set out to do.

use super::listing::files_ending;
use crate::error::{Context, Result, require};
use crate::job::Shard;
use crate::store::{FORMAT_VERSION, replace_contents};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use toml::Table;

pub(super) const PLAN_ENDING: &str = ".plan.json";

/// The runs that one invocation of `sweep` set out to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SweepPlan {
    pub format_version: u32,
    pub study: String,
    /// A user's study may have the name of a built-in one. Release 0.1.0 did not record which it was.
    pub is_built_in: Option<bool>,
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
    /// Its length; release 0.1.0 did not record it.
    pub steps: Option<u64>,
}

impl SweepPlan {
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
