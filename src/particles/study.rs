//! A list of ensembles, run as one job with checkpoints. `sample` has one, and `converge` one for each cell of its grid.

use super::clock::{self, Conditions};
use super::ensemble::{Ensemble, Harvest, Runner, Shape};
use super::exact::Laws;
use super::memory;
use super::model::Model;
use super::outline::Outline;
use super::precision::{Trials, Watch};
use super::real::{Precision, Real};
use crate::device::Device;
use crate::error::Result;
use crate::formula::Program;
use crate::gpu::{self, Capture};
use crate::job::{Earlier, Job, JobOptions, Outcome, Shard, note, stop};
use crate::store::{Reader, RunSpec};
use std::ops::Range;

/// The slices that `--profile` captures, once their length has settled, and the fewest that a run is then cut into.
const PROFILED_SLICES: Range<u64> = 4..8;
/// Spaces the seeds of a study's ensembles, so that those of neighbouring studies do not meet.
const SEED_SPACING: u64 = 0x9E37_79B9_7F4A_7C15;
const FIRST_RELEASE: &str = "0.1.0";

/// A run of `sample` or `converge` whose settings have been checked.
pub struct Study {
    pub(super) spec: RunSpec,
    pub(super) job: JobOptions,
    pub(super) shard: Option<Shard>,
    pub(super) profile: bool,
    pub(super) model: Model,
    /// As it is at the start, in the precision that the run is named after.
    pub(super) outline: Outline,
    /// One for each of the outline's shapes.
    pub(super) programs: Vec<Program>,
    /// What the watch replays of each program; none if the run starts in f64.
    pub(super) trials: Vec<Trials>,
    /// The generator's key, and the positions that an earlier result gave.
    pub(super) seed: u64,
    pub(super) starts: Vec<f64>,
    pub(super) laws: Laws,
    /// What the first release computed otherwise in this run.
    pub(super) fixes: Vec<Fix>,
}

/// A fix that changes a run's numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fix {
    Conditions,
    StudentVariance,
    StartTime,
}

impl Fix {
    fn change(self) -> &'static str {
        match self {
            Self::Conditions => {
                "from here on, conditions on t fall on the exact step; --force repeats the earlier steps"
            }
            Self::StudentVariance => "from here on, student-t is scaled to make up for the variance of its cut tails",
            Self::StartTime => "t now goes on from the end of --init, so the run is recomputed from its start",
        }
    }
}

impl Study {
    pub fn spec(&self) -> &RunSpec {
        &self.spec
    }

    /// The work, in steps of one particle; a slot of a minibatch, or a fine step, counts as one.
    pub fn particle_steps(&self) -> f64 {
        let steps = |one: Ensemble| one.count() as f64 * one.shape.schedule.steps as f64 * one.program.ticks as f64;
        self.ensembles(&self.outline.shapes).map(steps).sum()
    }

    /// Does whatever the output does not hold yet, on all of these devices.
    pub fn run(&self, devices: &[Device]) -> Result<Outcome> {
        let (mut job, earlier) = Job::begin(&self.job, self.spec.clone(), devices, "particle-steps")?;
        let mut earlier = match earlier {
            Earlier::Finished(outcome) => return Ok(outcome),
            Earlier::Nothing => None,
            Earlier::Partial(file) => Some(file),
        };
        let mut outline = self.outline.clone();
        if let Some(stored) = earlier.as_ref().map(Outline::read).transpose()? {
            (outline.precision, outline.coarseness) = (stored.precision, stored.coarseness.or(outline.coarseness));
        }
        if self.programs.iter().any(|program| clock::conditions(program) == Conditions::Curved) {
            outline.coarseness.get_or_insert("a condition that is not linear in t could fall on the wrong step".into());
        }
        let label = job.progress.label().to_owned();
        outline.warnings.iter().for_each(|warning| note(format_args!("{label}: {warning}")));

        if outline.precision == Precision::F32 {
            if let Some(outcome) = self.run_in::<f32>(&mut job, &mut outline, earlier.take(), devices)? {
                return Ok(outcome);
            }
            let reason = outline.coarseness.as_deref().unwrap_or_default();
            job.start_again("precision", "f64", format_args!("starting again in f64, because in f32 {reason}"));
            outline.precision = Precision::F64;
        } else if let Some(reason) = outline.coarseness.as_ref().filter(|_| self.spec.automatic.is_some()) {
            note(format_args!("{label}: running in f64, because in f32 {reason}"));
        }
        Ok(self.run_in::<f64>(&mut job, &mut outline, earlier, devices)?.expect("nothing gives up f64"))
    }

    fn particles(&self) -> Range<u64> {
        self.shard.unwrap_or(Shard::WHOLE).share(self.outline.particles)
    }

    fn ensembles<'a>(&'a self, shapes: &'a [Shape]) -> impl Iterator<Item = Ensemble<'a>> {
        self.programs.iter().zip(shapes).zip(0u64..).map(|((program, shape), place)| Ensemble {
            program,
            table: self.model.table.as_ref(),
            seed: self.seed.wrapping_add(place.wrapping_mul(SEED_SPACING)),
            shape,
            particles: self.particles(),
            starts: &self.starts,
        })
    }

    /// Whether to give up f32, which has failed. A user who asked for it keeps it, and is warned.
    fn gives_up(&self, outline: &Outline, job: &Job) -> bool {
        let Some(warning) = outline.precision_warning() else { return false };
        if self.spec.automatic.is_none() {
            note(format_args!("{}: {warning}", job.progress.label()));
        }
        self.spec.automatic.is_some()
    }

    /// `None` if the run must start again in f64, for the reason that the outline then gives.
    fn run_in<T: Real>(
        &self,
        job: &mut Job,
        outline: &mut Outline,
        earlier: Option<Reader>,
        devices: &[Device],
    ) -> Result<Option<Outcome>> {
        if self.gives_up(outline, job) {
            return Ok(None);
        }
        let (particles, is_watched) =
            (self.particles(), T::PRECISION == Precision::F32 && outline.coarseness.is_none());
        memory::check_room::<T>(&outline.shapes[0], &particles)?;
        let watched = |shape: &Shape| if is_watched { Watch::shape(shape, particles.start) } else { shape.clone() };
        let shapes: Vec<Shape> = outline.shapes.iter().map(watched).collect();
        let ensembles: Vec<Ensemble> = self.ensembles(&shapes).collect();
        let resumed = earlier.map(|file| self.resume::<T>(&file, job)).transpose()?.flatten();
        let mut harvests =
            resumed.unwrap_or_else(|| shapes.iter().map(|shape| Harvest::new(shape, &particles)).collect());
        harvests.iter_mut().zip(&shapes).for_each(|(harvest, shape)| harvest.make_room_for_paths(shape, &particles));
        let total: f64 = ensembles.iter().map(|one| one.count() as f64 * one.shape.schedule.steps as f64).sum();
        let (mut slices, mut capture) = (0, None);

        for (place, ensemble) in ensembles.iter().enumerate() {
            if harvests[place].done == ensemble.count() {
                continue;
            }
            let _range = gpu::range(format_args!("ensemble {place}: {}", ensemble.program.name));
            let mut runner = Runner::new(ensemble, devices)?;
            if self.profile {
                runner.most_ticks_in_slice =
                    (ensemble.shape.schedule.steps * ensemble.program.ticks / PROFILED_SLICES.end).max(1);
            }
            let trials = self.trials.get(place).filter(|_| is_watched);
            let mut watch = trials.map(|trials| Watch::new(ensemble, trials, &harvests[place]));
            while harvests[place].done < ensemble.count() {
                match &devices[0] {
                    Device::Cuda(gpu) if self.profile && slices == PROFILED_SLICES.start => {
                        capture = Some(Capture::start(gpu)?)
                    }
                    _ if slices == PROFILED_SLICES.end => drop(capture.take()),
                    _ => {}
                }
                runner.slice(&mut harvests[place])?;
                slices += 1;
                if let Some(watch) = watch.as_mut().filter(|_| outline.coarseness.is_none()) {
                    outline.coarseness = watch.check(&harvests[place])?;
                    if self.gives_up(outline, job) {
                        return Ok(None);
                    }
                }
                job.report(
                    ensembles.iter().zip(&harvests).map(|(ensemble, harvest)| ensemble.progress(harvest)).sum(),
                    total,
                );
                let is_last = place + 1 == ensembles.len() && harvests[place].done == ensemble.count();
                if job.checkpoint_due() && !is_last {
                    runner.save(&mut harvests[place])?;
                    let outcome = outline.publish(job, self.shard, &self.laws, &harvests, |_| Ok(()))?;
                    if stop::requested() {
                        return Ok(Some(outcome));
                    }
                }
            }
        }
        harvests.iter_mut().for_each(|harvest| harvest.origin = None);
        outline.publish(job, self.shard, &self.laws, &harvests, |_| Ok(())).map(Some)
    }

    /// What can be used of an earlier output of this run.
    fn resume<T: Real>(&self, file: &Reader, job: &mut Job) -> Result<Option<Vec<Harvest<T>>>> {
        if file.text("version")? == FIRST_RELEASE {
            self.fixes.iter().for_each(|fix| job.record(fix.change()));
            if self.fixes.contains(&Fix::StartTime) {
                return Ok(None);
            }
        }
        let earlier = Outline::read(file)?;
        let mut harvests = earlier.harvests::<T>(file, self.shard.unwrap_or(Shard::WHOLE))?;
        if earlier.shapes == self.outline.shapes {
            return Ok(Some(harvests));
        }
        let (old, new) = (&earlier.shapes[0], &self.outline.shapes[0]);
        let is_alike = harvests.len() == 1 && old.layout.limits == new.layout.limits && old.fields == new.fields;
        let harvest = harvests.pop().filter(|_| is_alike);
        let (adapted, obstacle) = if old.schedule.steps > new.schedule.steps {
            let shortened =
                |harvest: Harvest<T>| harvest.shortened(old, new, &self.particles(), self.programs[0].ticks);
            (harvest.and_then(shortened), "the checkpoint lacks records of the shorter run, so that")
        } else {
            let extended = harvest.and_then(|harvest| harvest.extended(old, new, &self.particles()));
            (extended, "not all positions were kept (see --keep), so the longer run")
        };
        if adapted.is_none() {
            note(format_args!("{}: {obstacle} is recomputed from its start", job.progress.label()));
        }
        Ok(adapted.map(|harvest| vec![harvest]))
    }
}
