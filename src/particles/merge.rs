//! Joins the shards of a run into the result that one job would have written.

use super::ensemble::Harvest;
use super::exact::Laws;
use super::outline::{Analysis, Outline};
use super::real::{Precision, Real};
use crate::device::Device;
use crate::error::{Result, refuse, require};
use crate::job::{Earlier, Job, JobOptions, Outcome, Shard, stop};
use crate::store::{self, Reader, RunSpec, Status};

/// Merges the shards of one `sample` or `converge`, given in any order. All must be there, once, and finished.
pub fn merge(shards: &[Reader], job: &JobOptions) -> Result<Outcome> {
    let Some(first) = shards.first() else { refuse!("there is nothing to merge") };
    let mut pieces = shards.iter().map(|file| Ok((shard_of(file)?, file))).collect::<Result<Vec<_>>>()?;
    let mut outline = Outline::read(first)?;
    let whole = |file: &Reader| -> Result<RunSpec> {
        let (mut config, mut identity) = (file.table("config")?, file.table("identity")?);
        config.retain(|key, _| key != "shard");
        identity.retain(|key, _| key != "shard");
        let kind = if let Analysis::Sample(_) = outline.analysis { "sample" } else { "converge" };
        Ok(RunSpec { config, identity, ..RunSpec::new(kind, file.attribute("seed")?, file.attribute("steps")?) })
    };
    let mut spec = whole(first)?;
    for file in shards {
        job.protect(file.path())?;
        let (mut other, name) = (whole(file)?, file.path().display());
        other.identity.extend(spec.identity.clone().into_iter().filter(|(key, _)| key == "precision"));
        let mut differences = store::differences(&other.identity, &spec.identity);
        if other.steps != spec.steps {
            differences.push(format!("steps is {} there and {} here", other.steps, spec.steps));
        }
        let first = first.path().display();
        require!(differences.is_empty(), "{name} is from another run than {first} ({})", differences.join("; "));
        require!(
            Outline::read(file)?.shapes == outline.shapes,
            "{name} and {first} are from versions that record differently"
        );
        require!(file.status()? != Status::Interrupted, "{name} is not finished; its own command continues it");
    }
    Shard::check_complete(&pieces.iter().map(|(shard, file)| (file.path(), *shard)).collect::<Vec<_>>())?;
    pieces.sort_by_key(|(shard, _)| shard.index);
    outline.coarseness = check_precision(&pieces)?;

    // A longer run may have needed f64 where the output, which it replaces, did not.
    let stored = Reader::open(&job.output_for(&spec)).and_then(|file| Outline::read(&file));
    let is_upgrade = stored.is_ok_and(|stored| {
        let is_shorter = stored.shapes[0].schedule.steps < outline.shapes[0].schedule.steps;
        is_shorter && stored.precision == Precision::F32 && outline.precision == Precision::F64
    });
    spec.automatic = is_upgrade.then_some("precision");
    let (mut job, earlier) = Job::begin(job, spec, &[Device::Cpu], "shards")?;
    if let Earlier::Finished(outcome) = earlier {
        return Ok(outcome);
    }
    if is_upgrade {
        job.start_again("precision", "f64", "the longer run's shards are in f64");
    }
    if outline.precision == Precision::F32 {
        join::<f32>(job, &outline, &pieces)
    } else {
        join::<f64>(job, &outline, &pieces)
    }
}

/// Refuses shards in two precisions, and names those that must follow the others. Returns why f32 would not do.
fn check_precision(pieces: &[(Shard, &Reader)]) -> Result<Option<String>> {
    let (mut narrow, mut coarseness) = (Vec::new(), None);
    for (shard, file) in pieces {
        let outline = Outline::read(file)?;
        if outline.precision == Precision::F32 {
            narrow.push(format!("\n    --shard {shard} -o {}", file.path().display()));
        }
        coarseness = coarseness.or(outline.coarseness);
    }
    let reason = coarseness.as_ref().map_or(String::new(), |reason| format!(", because in f32 {reason}"));
    require!(
        narrow.is_empty() || narrow.len() == pieces.len(),
        "some shards ran in f64{reason}. The others must follow: run the command again with `--precision f64 --force` \
         and each of these, then merge{}",
        narrow.concat()
    );
    Ok(coarseness)
}

fn shard_of(file: &Reader) -> Result<Shard> {
    require!(file.has_attribute("shard"), "{} is not a shard: it was run without --shard", file.path().display());
    file.text("shard")?.parse().map_err(|cause| file.damaged(cause))
}

fn join<T: Real>(mut job: Job, outline: &Outline, pieces: &[(Shard, &Reader)]) -> Result<Outcome> {
    let mut whole: Vec<Harvest<T>> = outline.shapes.iter().map(|shape| Harvest::new(shape, &(0..0))).collect();
    let mut workers: Vec<String> = Vec::new();
    for &(shard, file) in pieces {
        stop::check()?;
        whole.iter_mut().zip(outline.harvests(file, shard)?).for_each(|(whole, part)| whole.append(part));
        workers.extend(file.text("history")?.lines().map(String::from));
        job.report(f64::from(shard.index + 1), f64::from(shard.count));
    }
    workers.sort();
    workers.dedup();
    let laws = Laws::read(pieces[0].1)?;
    outline.publish(&mut job, None, &laws, &whole, |file| file.text("merged_from", &workers.join("\n")))
}
