//! The training loop: steps, measurements, checkpoints and stopping, for any backend.

use super::options::{Outline, TrainOptions};
use super::record::{Record, Row, write_batches};
use super::schedule::Schedule;
use crate::device::Device;
use crate::error::{Context, Error, Result};
use crate::gpu::{self, Capture, tuner};
use crate::job::{Job, Outcome, fingerprint, stop};
use crate::net::backend::{NetBackend, Problem, Score};
use crate::net::data::Split;
use crate::net::{self, name_of, probe, weights};
use crate::regression::Estimate;
use crate::store::{Reader, RunSpec, Status, Writer};
use std::path::PathBuf;

/// The probes behind each recorded tr H.
const TRACE_PROBES: u64 = 64;
/// `--profile` captures this many steps, after as many to warm up.
const PROFILED_STEPS: u64 = 64;

pub struct Run<'a> {
    options: &'a TrainOptions,
    outline: Outline,
    spec: RunSpec,
    problem: Problem,
    device: &'a Device,
    backend: Box<dyn NetBackend>,
    record: Record,
    /// The steps taken.
    step: u64,
}

impl<'a> Run<'a> {
    pub fn new(
        options: &'a TrainOptions,
        outline: Outline,
        spec: RunSpec,
        problem: Problem,
        device: &'a Device,
        backend: Box<dyn NetBackend>,
    ) -> Self {
        Self { options, outline, spec, problem, device, backend, record: Record::default(), step: 0 }
    }

    /// Takes up these weights, and the rest of the state from their checkpoint if they have one.
    pub fn resume(mut self, weights: Vec<f32>, checkpoint: Option<Reader>) -> Result<Self> {
        self.backend.set_weights(&weights)?;
        if let Some(file) = checkpoint {
            self.step = file.attribute("steps_done")?;
            if self.step > self.spec.steps {
                return Err(file.damaged("it has taken more steps than it was to take"));
            }
            // What was measured only because a shorter run ended there has no place in this one.
            let Record { mut scores, mut traces } = Record::read(&file, &self.problem.net)?;
            scores.retain(|row| self.scores_at(row.step));
            traces.retain(|row| self.traces_at(row.step));
            self.record = Record { scores, traces };
        }
        self.backend.tune(tuner::budget(self.problem.least_seconds(self.spec.steps - self.step))?)?;
        Ok(self)
    }

    pub fn finish(mut self, mut job: Job) -> Result<Outcome> {
        let status = match self.train(&mut job) {
            Err(Error::Stopped) => Status::Interrupted,
            ended => ended?,
        };
        self.publish(&mut job, status)
    }

    fn schedule(&self, stride: Option<u64>) -> Schedule {
        Schedule { steps_per_epoch: self.problem.sampler.plan.steps_per_epoch(), stride }
    }

    fn ends_a_result(&self, step: u64) -> bool {
        step == self.spec.steps || self.snapshots_at(step)
    }

    fn scores_at(&self, step: u64) -> bool {
        self.ends_a_result(step) || self.schedule(self.options.evaluate_every).has(step)
    }

    fn traces_at(&self, step: u64) -> bool {
        let stride = self.options.trace_every;
        stride.is_some() && (step == 0 || self.ends_a_result(step) || self.schedule(stride).has(step))
    }

    fn snapshots_at(&self, step: u64) -> bool {
        self.options.snapshot_every.is_some() && self.schedule(self.options.snapshot_every).has(step)
    }

    /// The step at which the loop next looks up. It follows from the work and not from a clock, so that a run is found
    /// to have diverged at the same step every time.
    fn next_pause(&self) -> u64 {
        let (flops, most) = match self.device {
            Device::Cpu => (2e10, 16),
            Device::Cuda(_) => (5e13, 1024),
        };
        let step_flops = self.problem.sampler.plan.slots() as f64 * self.problem.net.flops_per_image();
        let stretch = 1 << ((flops / step_flops) as u64).clamp(1, most).ilog2();
        let strides = [self.options.trace_every, self.options.snapshot_every].into_iter().filter(Option::is_some);
        let recordings =
            strides.chain([self.options.evaluate_every]).map(|stride| self.schedule(stride).after(self.step));
        recordings.fold(((self.step / stretch + 1) * stretch).min(self.spec.steps), u64::min)
    }

    fn train(&mut self, job: &mut Job) -> Result<Status> {
        let span = PROFILED_STEPS.min((self.spec.steps - self.step).div_ceil(2));
        let first = (self.step + span).min(self.spec.steps - span);
        let (profiled, mut capture) = (if self.options.profile { first..first + span } else { 0..0 }, None);
        self.report(job);
        loop {
            if !self.measure(job)? {
                return Ok(self.give_up());
            }
            if self.step == self.spec.steps {
                return Ok(if weights::finite(&self.backend.weights()?) { Status::Complete } else { self.give_up() });
            }
            stop::check()?;
            if job.checkpoint_due() {
                self.publish(job, Status::Interrupted)?;
            }
            if let Device::Cuda(gpu) = self.device
                && profiled.contains(&self.step)
                && capture.is_none()
            {
                capture = Some(Capture::start(gpu)?);
            }
            let edges = [profiled.start, profiled.end].into_iter().filter(|edge| *edge > self.step);
            self.advance(edges.fold(self.next_pause(), u64::min))?;
            capture.take_if(|_| self.step >= profiled.end);
            self.report(job);
            if self.backend.diverged()? {
                return Ok(self.give_up());
            }
        }
    }

    fn advance(&mut self, until: u64) -> Result<()> {
        let _range = gpu::range(format_args!("steps {} to {until}", self.step));
        self.step += self.backend.advance(self.step..until)?;
        Ok(())
    }

    fn report(&self, job: &mut Job) {
        let slots = self.problem.sampler.plan.slots() as f64;
        job.report(self.step as f64 * slots, self.spec.steps as f64 * slots);
    }

    /// Records whatever is due at this step and not yet recorded. Returns whether all of it was finite.
    fn measure(&mut self, job: &mut Job) -> Result<bool> {
        let step = self.step;
        let lacks = |rows: &[Row]| rows.last().is_none_or(|row| row.step != step);
        if self.scores_at(step) && lacks(&self.record.scores) {
            let _range = gpu::range("evaluate");
            let data = &self.problem.data;
            let train = self.backend.evaluate(Split::Train, data.train.count())?;
            let test = self.backend.evaluate(Split::Test, data.test.count())?;
            if !(train.loss + test.loss).is_finite() {
                return Ok(false);
            }
            self.record.score(step, train, test);
            job.progress.set_detail(format_args!(
                "test accuracy {:.1}% at epoch {}",
                100.0 * test.accuracy,
                self.epoch()
            ));
        }
        if self.traces_at(step) && lacks(&self.record.traces) {
            let values = self.trace()?;
            self.record.traces.push(Row { step, values });
        }
        if self.snapshots_at(step) {
            self.snapshot(job)?;
        }
        Ok(true)
    }

    fn epoch(&self) -> u64 {
        self.step / self.problem.sampler.plan.steps_per_epoch()
    }

    /// The same probes serve at every step, so that the curve shows the weights' change and not the probes'.
    fn trace(&mut self) -> Result<Vec<f64>> {
        let _range = gpu::range("measure tr H");
        let (Problem { net, sampler, data, .. }, mut totals) = (&self.problem, Vec::new());
        let images = data.train.count();
        let probes = probe::sampler(sampler.seed, images, probe::default_batch(images), sampler.augment);
        let mut by_layer = vec![0.0; net.tensors().len()];
        for number in 0..TRACE_PROBES {
            let squares = probe::squares(net, &self.backend.gradient(&probes.draws(number))?);
            totals.push(squares.iter().sum());
            by_layer.iter_mut().zip(squares).for_each(|(mean, square)| *mean += square / TRACE_PROBES as f64);
        }
        let total = Estimate::mean_of(&totals);
        Ok([total.value, total.error].into_iter().chain(by_layer).collect())
    }

    /// Ends the scores with a row of NaN, so that no earlier row passes for the final one.
    fn give_up(&mut self) -> Status {
        let unknown = Score { loss: f64::NAN, accuracy: f64::NAN };
        self.record.scores.retain(|row| row.step < self.step);
        self.record.score(self.step, unknown, unknown);
        Status::Diverged
    }

    /// With the run's fingerprint in its name, the folder never holds another run's snapshots.
    fn snapshot_folder(&self, job: &Job) -> PathBuf {
        job.path().with_extension(format!("snapshots-{}", fingerprint(&self.spec.identity)))
    }

    /// Writes the result that a run of this many epochs gives.
    fn snapshot(&mut self, job: &Job) -> Result<()> {
        let folder = self.snapshot_folder(job);
        std::fs::create_dir_all(&folder).or_failed(format_args!("cannot write {}", folder.display()))?;
        let mut spec = RunSpec { steps: self.step, ..self.spec.clone() };
        spec.config.remove("steps");
        spec.repeat_with("epochs", self.epoch() as i64);
        let weights = self.backend.weights()?;
        job.publish_copy(&folder.join(format!("epoch-{}.h5", self.epoch())), &spec, |file| self.write(file, &weights))
    }

    fn publish(&mut self, job: &mut Job, status: Status) -> Result<Outcome> {
        let (weights, snapshots) = (self.backend.weights()?, self.snapshot_folder(job));
        job.publish(status, |file| {
            if snapshots.exists() {
                file.text("snapshots", &snapshots.file_name().unwrap_or_default().to_string_lossy())?;
            }
            self.write(file, &weights)
        })
    }

    fn write(&self, file: &Writer, weights: &[f32]) -> Result<()> {
        let Problem { net, data, precision, sampler, .. } = &self.problem;
        net::describe(file, net, &self.options.source().origin, data)?;
        net::describe_kernels(file, self.backend.as_ref())?;
        file.text("method", &self.outline.method.name().to_string())?;
        file.text("precision", &name_of(*precision))?;
        file.attribute("step_size", self.outline.step_size)?;
        file.attribute("covariance", self.outline.method.covariance(self.outline.step_size))?;
        file.attribute("steps_done", self.step)?;
        file.attribute("steps_per_epoch", sampler.plan.steps_per_epoch())?;
        self.record.write(file, net, sampler.plan.steps_per_epoch())?;
        if self.options.record_batches {
            write_batches(file, sampler, self.step)?;
        }
        weights::write(file, net, weights)
    }
}
