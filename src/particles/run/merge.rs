//! Joins the shards of a run into the result that one job would have written.

use super::fixes::Fix;
use super::manifest::Manifest;
use super::partial::{Partial, read_accumulators};
use crate::control::Control;
use crate::device::Device;
use crate::error::{Result, refuse, require};
use crate::job::{Computation, Earlier, Job, Outcome, RunInfo, RunOptions, RunSpec, Shard, differences, protect};
use crate::particles::engine::accumulator::Accumulator;
use crate::particles::engine::real::{Precision, Real};
use crate::particles::results::EnsembleResult;
use crate::particles::statistics::exact::Laws;
use crate::store::{Reader, Status, Stored, Writer};

/// Merges the shards of one `sample` or `converge`, given in any order. All must be there, once, and finished.
pub fn merge(shards: &[Reader], options: &RunOptions, control: &Control) -> Result<Outcome<EnsembleResult>> {
    let Some(first) = shards.first() else { refuse!("there is nothing to merge") };
    let mut parts = shards.iter().map(|file| Ok((shard_of(file)?, file))).collect::<Result<Vec<_>>>()?;
    let mut manifest = Manifest::read(first)?;
    let whole = |file: &Reader| -> Result<RunSpec> {
        let mut config = file.table("config")?;
        let mut identity = file.table("identity")?;
        config.retain(|key, _| key != "shard");
        identity.retain(|key, _| key != "shard");
        let kind = manifest.analysis.kind();
        Ok(RunSpec { config, identity, ..RunSpec::new(kind, file.attribute("seed")?, file.attribute("steps")?) })
    };
    let mut spec = whole(first)?;
    let output = options.output.path_for(&spec);
    for file in shards {
        output.iter().try_for_each(|output| protect(output, file.path()))?;
        let mut other = whole(file)?;
        let name = file.path().display();
        other.identity.extend(spec.identity.clone().into_iter().filter(|(key, _)| key == "precision"));
        let mut found = differences(&other.identity, &spec.identity);
        if other.steps != spec.steps {
            found.push(format!("steps is {} there and {} here", other.steps, spec.steps));
        }
        let first = first.path().display();
        require!(found.is_empty(), "{name} is from another run than {first} ({})", found.join("; "));
        require!(
            Manifest::read(file)?.shapes == manifest.shapes,
            "{name} and {first} are from versions that record differently"
        );
        require!(file.status()? != Status::Interrupted, "{name} is not finished; its own command continues it");
    }
    Shard::check_complete(&parts.iter().map(|(shard, file)| (file.path(), *shard)).collect::<Vec<_>>())?;
    parts.sort_by_key(|(shard, _)| shard.index);
    manifest.f32_failure = check_precision(&parts)?;

    // A longer run may have needed f64 where the output, which it replaces, did not.
    let stored = output.and_then(|output| Manifest::read(&Reader::open(&output).ok()?).ok());
    let is_upgrade = stored.is_some_and(|stored| {
        let is_shorter = stored.shapes[0].records.steps < manifest.shapes[0].records.steps;
        is_shorter && stored.precision == Precision::F32 && manifest.precision == Precision::F64
    });
    spec.automatic = is_upgrade.then_some("precision");
    let (mut job, earlier) = Job::begin(spec, options, &[Device::Cpu], control, "shards")?;
    if is_upgrade && !matches!(earlier, Earlier::Finished(..)) {
        job.start_again("precision", "f64", "the longer run's shards are in f64");
    }
    match manifest.precision {
        Precision::F32 => job.run(earlier, |_, _| Merging::<f32>::new(manifest, &parts)),
        Precision::F64 => job.run(earlier, |_, _| Merging::<f64>::new(manifest, &parts)),
    }
}

/// Refuses shards in two precisions, and names those that must follow the others. Returns why f32 would not do.
fn check_precision(parts: &[(Shard, &Reader)]) -> Result<Option<String>> {
    let mut narrow = Vec::new();
    let mut f32_failure = None;
    for (shard, file) in parts {
        let manifest = Manifest::read(file)?;
        if manifest.precision == Precision::F32 {
            narrow.push(format!("\n    --shard {shard} -o {}", file.path().display()));
        }
        f32_failure = f32_failure.or(manifest.f32_failure);
    }
    let reason = f32_failure.as_ref().map_or(String::new(), |reason| format!(", because in f32 {reason}"));
    require!(
        narrow.is_empty() || narrow.len() == parts.len(),
        "some shards ran in f64{reason}. The others must follow: run the command again with `--precision f64 --force` \
         and each of these, then merge{}",
        narrow.concat()
    );
    Ok(f32_failure)
}

fn shard_of(file: &Reader) -> Result<Shard> {
    require!(file.has_attribute("shard"), "{} is not a shard: it was run without --shard", file.path().display());
    file.text("shard")?.parse().map_err(|cause| file.damaged(cause))
}

struct Merging<'a, T> {
    whole: Partial<T>,
    parts: &'a [(Shard, &'a Reader)],
}

impl<'a, T: Real> Merging<'a, T> {
    fn new(manifest: Manifest, parts: &'a [(Shard, &'a Reader)]) -> Result<Self> {
        let accumulators = manifest.shapes.iter().map(|shape| Accumulator::new(shape, &(0..0))).collect();
        let laws = Laws::read(parts[0].1)?;
        Ok(Self { whole: Partial { manifest, laws, shard: None, merged_from: None, accumulators }, parts })
    }
}

impl<T: Real> Computation for Merging<'_, T> {
    type Snapshot = EnsembleResult;

    /// Some of the shards are no checkpoint of the whole, so all are added in one call.
    fn advance(&mut self, job: &mut Job) -> Result<Option<Status>> {
        let mut workers: Vec<String> = Vec::new();
        for &(shard, file) in self.parts {
            job.control.check()?;
            if Fix::predates(file)? {
                job.record("release 0.1.0 computed some of the shards; the changelog lists the runs whose numbers it got wrong");
            }
            let next = read_accumulators(file, &self.whole.manifest, shard)?;
            self.whole.accumulators.iter_mut().zip(next).for_each(|(whole, part)| whole.append(part));
            workers.extend(file.text("history")?.lines().map(String::from));
            job.report((f64::from(shard.index + 1), f64::from(shard.count)));
        }
        workers.sort();
        workers.dedup();
        self.whole.merged_from = Some(workers);
        self.whole.ending().ok_or_else(|| self.parts[0].1.damaged("it, or another shard, lacks particles")).map(Some)
    }

    fn progress(&self) -> (f64, f64) {
        (self.parts.len() as f64, self.parts.len() as f64)
    }

    fn snapshot(&mut self, run: RunInfo) -> Result<EnsembleResult> {
        Ok(self.whole.result(run))
    }

    fn write_state(&self, file: &Writer) -> Result<()> {
        self.whole.write(file)
    }
}
