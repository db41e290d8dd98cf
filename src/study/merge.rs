//! Joining the shards of a sweep.

use super::folder::failure_path;
use super::plan::{PLAN_ENDING, SweepPlan};
use crate::control::Control;
use crate::error::{Context, Result, refuse, require};
use crate::job::{Shard, attempt_beside, differences};
use crate::store::{Output, Reader, attempt_path, attempted_output, replace_file, require_distinct};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Whether `merge` should take a path as part of a sweep: a folder, or one plan in it.
pub fn is_sweep_piece(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(PLAN_ENDING)
}

/// Checks that the pieces are all the finished shards of their studies, and gathers their results in `folder`.
pub fn merge_sweeps(pieces: &[PathBuf], folder: &Path, force: bool, control: &Control) -> Result<()> {
    let mut studies = BTreeMap::<String, Vec<(PathBuf, SweepPlan)>>::new();
    for piece in pieces {
        require!(is_sweep_piece(piece), "{} is not a sweep's folder, and the other pieces are", piece.display());
        let mut plans =
            if piece.is_dir() { SweepPlan::all_in(piece)? } else { vec![(piece.clone(), SweepPlan::read(piece)?)] };
        require!(!plans.is_empty(), "{} holds no sweep", piece.display());
        if plans.iter().any(|(_, plan)| plan.shards > 1) {
            plans.retain(|(_, plan)| plan.shards > 1);
        }
        plans.into_iter().for_each(|(path, plan)| studies.entry(plan.study.clone()).or_default().push((path, plan)));
    }
    let mut copies = Vec::new();
    for shards in studies.values() {
        check_shards(shards)?;
        copies.extend(results_to_copy(shards, folder, force)?);
    }
    fs::create_dir_all(folder).or_input(format_args!("cannot create {}", folder.display()))?;
    for (source, target) in copies.into_iter().filter(|(source, target)| require_distinct(target, source).is_ok()) {
        let _sole_writer = Output::claim(attempted_output(&target).as_deref().unwrap_or(&target), control)?;
        // A result is never changed in place, so two folders can share one file.
        fs::hard_link(&source, &target).or_else(|_| {
            replace_file(&target, |temporary| fs::copy(&source, temporary).map(drop).or_failed(target.display()))
        })?;
        fs::remove_file(failure_path(&target)).ok();
    }
    studies.into_values().try_for_each(|shards| {
        let runs = shards.iter().flat_map(|(_, plan)| plan.runs.clone()).collect();
        SweepPlan { shard: 0, shards: 1, runs, data_hashes: data_hashes(&shards), ..shards[0].1.clone() }.write(folder)
    })
}

fn check_shards(shards: &[(PathBuf, SweepPlan)]) -> Result<()> {
    let (first_path, first) = &shards[0];
    for (path, plan) in shards {
        require!(
            plan.fingerprint == first.fingerprint,
            "{} is from another configuration than {}",
            path.display(),
            first_path.display()
        );
        require!(plan.finished, "{} is unfinished, or some of its runs failed; run that shard again", path.display());
    }
    require!(
        data_hashes(shards).len() <= first.datasets,
        "the shards of {} were not all given the same images",
        first.study
    );
    let parts: Vec<_> =
        shards.iter().map(|(path, plan)| (path.as_path(), Shard { index: plan.shard, count: plan.shards })).collect();
    Shard::check_complete(&parts)
}

fn data_hashes(shards: &[(PathBuf, SweepPlan)]) -> BTreeSet<String> {
    shards.iter().flat_map(|(_, plan)| plan.data_hashes.clone()).collect()
}

/// Each result that `folder` lacks, and where it goes.
fn results_to_copy(shards: &[(PathBuf, SweepPlan)], folder: &Path, force: bool) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut copies = Vec::new();
    let mut attempts = Vec::new();
    for (path, plan) in shards {
        for run in &plan.runs {
            let source = path.with_file_name(&run.file);
            let target = folder.join(&run.file);
            let result = Reader::open(&source)?;
            let identity = result.table("identity")?;
            // An extension that diverged lies beside the result that it was to replace.
            if let Some(attempt) = attempt_beside(&source) {
                attempts.push((attempt.path().into(), attempt_path(&target)));
            }
            if !target.exists() || force {
                copies.push((source, target));
                continue;
            }
            let present = Reader::open(&target)?;
            let progress = |file: &Reader| Ok::<_, crate::Error>((file.attribute::<u64>("steps")?, file.status()?));
            if !differences(&present.table("identity")?, &identity).is_empty()
                || progress(&present)? != progress(&result)?
            {
                refuse!("{} is not the same run as {}; replace it with --force", target.display(), source.display());
            }
        }
    }
    copies.append(&mut attempts);
    Ok(copies)
}
