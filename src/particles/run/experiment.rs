//! A run of `sample` or `converge` that is ready to start, and its way from f32 to f64 if that becomes necessary.

use super::fixes::Fix;
use super::manifest::Manifest;
use super::partial::{Partial, read_accumulators};
use super::stepping::Stepping;
use crate::control::Control;
use crate::device::Device;
use crate::dynamics::clock::{self, Conditions};
use crate::error::Result;
use crate::formula::Program;
use crate::job::{Computation, Earlier, Job, Outcome, RunInfo, RunOptions, RunSpec, Shard};
use crate::particles::engine::accumulator::Accumulator;
use crate::particles::engine::ensemble::{Ensemble, Shape};
use crate::particles::engine::loss_curve::LossCurve;
use crate::particles::engine::memory;
use crate::particles::engine::real::{Precision, Real};
use crate::particles::model::Model;
use crate::particles::precision::{Watch, WatchedPrograms};
use crate::particles::results::EnsembleResult;
use crate::particles::statistics::exact::Laws;
use crate::store::{Reader, Status, Writer};
use std::ops::Range;

/// Spaces the seeds of an experiment's ensembles, so that those of neighbouring seeds do not meet.
const SEED_SPACING: u64 = 0x9E37_79B9_7F4A_7C15;

/// A list of ensembles that run as one job. `sample` has one, and `converge` one for each cell of its grid.
pub struct Experiment<'m> {
    pub spec: RunSpec,
    pub(super) model: &'m Model,
    pub(super) shard: Option<Shard>,
    pub(super) is_profiled: bool,
    /// As it is at the start, in the precision that the run is named after.
    pub(super) manifest: Manifest,
    /// One for each of the manifest's shapes.
    pub(crate) programs: Vec<Program>,
    /// What the watch replays of each program; none if the run starts in f64.
    pub(super) watched: Vec<WatchedPrograms>,
    /// Of a finite sum's `sample`.
    pub(super) loss_curve: Option<LossCurve>,
    /// The generator's key.
    pub(super) seed: u64,
    /// The positions that an earlier result gave.
    pub(super) starts: Vec<f64>,
    pub(super) laws: Laws,
    pub(super) fixes: Vec<Fix>,
}

/// An experiment on its devices.
struct Placed<'a> {
    experiment: &'a Experiment<'a>,
    devices: &'a [Device],
    ensembles: &'a [Ensemble<'a>],
    /// The same, keeping the few more paths that the watch reads.
    watched_ensembles: &'a [Ensemble<'a>],
}

enum InPrecision<'a> {
    F32(Stepping<'a, f32>),
    F64(Stepping<'a, f64>),
}

struct EnsembleRun<'a> {
    placed: Placed<'a>,
    stepping: InPrecision<'a>,
}

impl Experiment<'_> {
    /// The work, in steps of one particle; a slot of a minibatch, or a fine step, counts as one.
    pub fn particle_steps(&self) -> f64 {
        let steps = |one: &Ensemble| one.count() as f64 * one.shape.records.steps as f64 * one.program.substeps as f64;
        self.ensembles(&self.manifest.shapes).iter().map(steps).sum()
    }

    /// Does whatever the output does not hold yet, on all of these devices.
    pub fn run(&self, options: &RunOptions, devices: &[Device], control: &Control) -> Result<Outcome<EnsembleResult>> {
        let shapes = &self.manifest.shapes;
        let watched: Vec<Shape> = shapes.iter().map(|shape| Watch::shape(shape, self.particles().start)).collect();
        let ensembles = [self.ensembles(shapes), self.ensembles(&watched)];
        let placed = Placed { experiment: self, devices, ensembles: &ensembles[0], watched_ensembles: &ensembles[1] };
        let (job, earlier) = Job::begin(self.spec.clone(), options, devices, control, "particle-steps")?;
        if let Earlier::Finished(path, _) = &earlier
            && !self.fixes.is_empty()
            && Fix::predates(&Reader::open(path)?)?
        {
            job.note("release 0.1.0 computed it, and a fix since then changes its numbers; --force computes it again");
        }
        job.run(earlier, |job, checkpoint| Ok(EnsembleRun { stepping: placed.restore(job, checkpoint)?, placed }))
    }

    fn particles(&self) -> Range<u64> {
        self.shard.unwrap_or(Shard::WHOLE).share(self.manifest.particles)
    }

    fn ensembles<'a>(&'a self, shapes: &'a [Shape]) -> Vec<Ensemble<'a>> {
        let ensemble = |((program, shape), place): (_, u64)| Ensemble {
            program,
            table: self.model.table.as_ref(),
            seed: self.seed.wrapping_add(place.wrapping_mul(SEED_SPACING)),
            shape,
            particles: self.particles(),
            starts: &self.starts,
        };
        self.programs.iter().zip(shapes).zip(0..).map(ensemble).collect()
    }

    /// What can be used of an earlier output of this run.
    fn usable<T: Real>(&self, checkpoint: &Reader, job: &mut Job) -> Result<Option<Vec<Accumulator<T>>>> {
        if Fix::predates(checkpoint)? {
            self.fixes.iter().for_each(|fix| job.record(fix.change()));
            if self.fixes.contains(&Fix::StartTime) {
                return Ok(None);
            }
        }
        let earlier = Manifest::read(checkpoint)?;
        let mut accumulators = read_accumulators::<T>(checkpoint, &earlier, self.shard.unwrap_or(Shard::WHOLE))?;
        if earlier.shapes == self.manifest.shapes {
            return Ok(Some(accumulators));
        }
        let old = &earlier.shapes[0];
        let new = &self.manifest.shapes[0];
        if new.pooling.is_some() {
            job.note("the halves of a pooled chain depend on its length, so the run is recomputed from its start");
            return Ok(None);
        }
        if old.strided_paths != new.strided_paths {
            job.note("at this length the paths are stored otherwise, so the run is recomputed from its start");
            return Ok(None);
        }
        let is_alike = accumulators.len() == 1 && old.layout.limits == new.layout.limits && old.fields == new.fields;
        let accumulator = accumulators.pop().filter(|_| is_alike);
        let (adapted, obstacle) = if old.records.steps > new.records.steps {
            let shortened = |one: Accumulator<T>| one.shortened(old, new, &self.particles(), self.programs[0].substeps);
            (accumulator.and_then(shortened), "the checkpoint lacks records of the shorter run, so that")
        } else {
            let extended = accumulator.and_then(|one| one.extended(old, new, &self.particles()));
            (extended, "not all positions were kept (see --keep), so the longer run")
        };
        if adapted.is_none() {
            job.note(format_args!("{obstacle} is recomputed from its start"));
        }
        Ok(adapted.map(|accumulator| vec![accumulator]))
    }
}

impl<'a> Placed<'a> {
    fn restore(&self, job: &mut Job, checkpoint: Option<Reader>) -> Result<InPrecision<'a>> {
        let mut manifest = self.experiment.manifest.clone();
        if let Some(stored) = checkpoint.as_ref().map(Manifest::read).transpose()? {
            manifest.precision = stored.precision;
            manifest.f32_failure = stored.f32_failure.or(manifest.f32_failure);
        }
        if self.experiment.programs.iter().any(|program| clock::conditions(program) == Conditions::Curved) {
            manifest
                .f32_failure
                .get_or_insert("a condition that is not linear in t could fall on the wrong step".into());
        }
        manifest.warnings.iter().for_each(|warning| job.note(warning));

        if manifest.precision == Precision::F64 {
            if let Some(reason) = manifest.f32_failure.as_ref().filter(|_| job.spec().automatic.is_some()) {
                job.note(format_args!("running in f64, because in f32 {reason}"));
            }
            return self.stepping(manifest, checkpoint, job).map(InPrecision::F64);
        }
        match self.after_f32_failure(&manifest, job)? {
            Some(wider) => Ok(wider),
            None => self.stepping(manifest, checkpoint, job).map(InPrecision::F32),
        }
    }

    /// The run from its start in f64, if f32 has failed it. A user who asked for f32 keeps it, and is warned.
    fn after_f32_failure(&self, manifest: &Manifest, job: &mut Job) -> Result<Option<InPrecision<'a>>> {
        let Some(reason) = manifest.f32_failure.as_ref().filter(|_| job.spec().automatic.is_some()) else {
            manifest.precision_warning().into_iter().for_each(|warning| job.note(warning));
            return Ok(None);
        };
        job.start_again("precision", "f64", format_args!("starting again in f64, because in f32 {reason}"));
        let manifest = Manifest { precision: Precision::F64, ..manifest.clone() };
        self.stepping(manifest, None, job).map(|stepping| Some(InPrecision::F64(stepping)))
    }

    fn stepping<T: Real>(
        &self,
        manifest: Manifest,
        checkpoint: Option<Reader>,
        job: &mut Job,
    ) -> Result<Stepping<'a, T>> {
        let experiment = self.experiment;
        let particles = experiment.particles();
        memory::check_room::<T>(&manifest.shapes[0], &particles)?;
        let (ensembles, watched) = match T::PRECISION == Precision::F32 && manifest.f32_failure.is_none() {
            true => (self.watched_ensembles, &experiment.watched[..]),
            false => (self.ensembles, &[][..]),
        };
        let resumed = checkpoint.map(|file| experiment.usable::<T>(&file, job)).transpose()?.flatten();
        let curve = experiment.loss_curve.as_ref();
        let fresh = |one: &Ensemble| Accumulator {
            losses: curve.map(|curve| curve.new_tally(one.shape.records)),
            ..Accumulator::new(one.shape, &particles)
        };
        let mut accumulators = resumed.unwrap_or_else(|| ensembles.iter().map(fresh).collect());
        for (accumulator, ensemble) in accumulators.iter_mut().zip(ensembles) {
            accumulator.make_room_for_paths(ensemble.shape, &particles);
            if let Some((curve, losses)) = curve.zip(accumulator.losses.as_mut()) {
                curve.thin(losses, ensemble.shape.records);
            }
        }
        let laws = experiment.laws.clone();
        let partial = Partial { manifest, laws, shard: experiment.shard, merged_from: None, accumulators };
        Ok(Stepping::new(partial, ensembles, watched, curve, self.devices, experiment.is_profiled))
    }
}

/// Has whichever precision it is do something.
macro_rules! in_either {
    ($precision:expr, $stepping:ident => $action:expr) => {
        match $precision {
            InPrecision::F32($stepping) => $action,
            InPrecision::F64($stepping) => $action,
        }
    };
}

impl Computation for EnsembleRun<'_> {
    type Snapshot = EnsembleResult;

    fn advance(&mut self, job: &mut Job) -> Result<Option<Status>> {
        let InPrecision::F32(stepping) = &mut self.stepping else {
            return in_either!(&mut self.stepping, stepping => stepping.advance(job));
        };
        let had_failed = stepping.partial.manifest.f32_failure.is_some();
        let ending = stepping.advance(job)?;
        if !had_failed && let Some(wider) = self.placed.after_f32_failure(&stepping.partial.manifest, job)? {
            self.stepping = wider;
            return Ok(None);
        }
        Ok(ending)
    }

    fn progress(&self) -> (f64, f64) {
        in_either!(&self.stepping, stepping => stepping.progress())
    }

    fn snapshot(&mut self, run: RunInfo) -> Result<EnsembleResult> {
        in_either!(&mut self.stepping, stepping => stepping.snapshot(run))
    }

    fn write_state(&self, file: &Writer) -> Result<()> {
        in_either!(&self.stepping, stepping => stepping.write_state(file))
    }

    fn complete(&mut self, result: &mut EnsembleResult) {
        in_either!(&mut self.stepping, stepping => stepping.complete(result));
    }
}
