//! A training run on any backend: its steps and its measurements.

use super::clock::TrainingClock;
use super::design::TrainDesign;
use super::epochs::EpochEnds;
use super::record::{Measurements, Trace};
use super::result::{Batches, TrainResult};
use crate::control::Control;
use crate::device::Device;
use crate::error::{Context, Error, Result};
use crate::gpu::{self, Capture, tuner};
use crate::job::{Computation, Job, RunInfo, fingerprint};
use crate::net::backend::{NetBackend, Problem, Score};
use crate::net::data::Split;
use crate::net::hessian::Spectrum;
use crate::net::info::NetworkInfo;
use crate::net::open::open_continuing;
use crate::net::weights::{self, WEIGHTS, buffer_group};
use crate::net::{probe, reliability};
use crate::regression::Estimate;
use crate::settings::Item;
use crate::store::{self, Output, Reader, Status, Stored, Writer};
use std::ops::Range;
use std::path::PathBuf;
use toml::Table;

/// The probes behind each recorded trace of the gradient covariance.
const TRACE_PROBES: u64 = 64;
/// `--profile` captures this many steps, after as many to warm up.
const PROFILED_STEPS: u64 = 64;

pub struct Training<'a> {
    design: &'a TrainDesign,
    problem: Problem,
    device: &'a Device,
    backend: Box<dyn NetBackend>,
    measured: Measurements,
    /// The steps taken, and those to take in all.
    step: u64,
    steps: u64,
    /// Whether what is due at this step has been measured.
    is_measured: bool,
    clock: TrainingClock,
    /// As of the latest snapshot, like the next two.
    weights: Vec<f32>,
    /// The optimizer's.
    buffers: Vec<Vec<f32>>,
    config: Table,
    /// With the run's fingerprint in its name, the folder never holds another run's snapshots.
    snapshot_folder: Option<PathBuf>,
    profiled: Range<u64>,
    capture: Option<Capture>,
}

impl<'a> Training<'a> {
    /// At a checkpoint, or else at the weights that `start` gives.
    pub fn restore(
        design: &'a TrainDesign,
        problem: Problem,
        device: &'a Device,
        job: &mut Job,
        checkpoint: Option<Reader>,
        start: impl FnOnce() -> Vec<f32>,
    ) -> Result<Self> {
        let weights =
            checkpoint.as_ref().map_or_else(|| Ok(start()), |file| weights::read(file, WEIGHTS, &problem.net))?;
        let control = job.control.clone();
        let record = &mut |change| job.record(change);
        let mut backend = open_continuing(device, problem.clone(), checkpoint.as_ref(), record, &control)?;
        backend.set_weights(&weights)?;
        let ending = format!("snapshots-{}", fingerprint(&job.spec().identity));
        let mut training = Self {
            design,
            problem,
            device,
            backend,
            measured: Measurements::default(),
            step: 0,
            steps: job.spec().steps,
            is_measured: false,
            clock: TrainingClock::default(),
            weights,
            buffers: Vec::new(),
            config: Table::new(),
            snapshot_folder: job.output().map(|output| output.with_extension(ending)),
            profiled: 0..0,
            capture: None,
        };
        checkpoint.map_or(Ok(()), |file| training.take_up(&file))?;
        let left = training.steps - training.step;
        if design.resolved.profile {
            let length = PROFILED_STEPS.min(left.div_ceil(2));
            let first = (training.step + length).min(training.steps - length);
            training.profiled = first..first + length;
        }
        training.backend.tune(tuner::budget(training.problem.least_seconds(left))?)?;
        Ok(training)
    }

    fn take_up(&mut self, checkpoint: &Reader) -> Result<()> {
        let earlier = TrainResult::without_weights(checkpoint)?;
        if earlier.steps_done > self.steps {
            return Err(checkpoint.damaged("it has taken more steps than it was to take"));
        }
        for (place, name) in self.problem.optimizer.buffers().iter().enumerate() {
            self.backend.set_buffer(place, &weights::read(checkpoint, &buffer_group(name), &self.problem.net)?)?;
        }
        // What was measured only because a shorter run ended there has no place in this one.
        let mut measured = Measurements::of(&earlier);
        measured.scores.retain(|&step, _| self.scores_at(step));
        measured.traces.retain(|&step, _| self.traces_at(step));
        measured.sharpness.0.retain(|&step, _| self.tracks_at(self.design.resolved.hessian_every, step));
        self.measured = measured;
        self.step = earlier.steps_done;
        Ok(())
    }

    fn epoch_ends(&self, stride: Option<u64>) -> EpochEnds {
        EpochEnds { steps_per_epoch: self.problem.sampler.plan.steps_per_epoch(), stride }
    }

    fn ends_a_result(&self, step: u64) -> bool {
        step == self.steps || self.snapshots_at(step)
    }

    fn scores_at(&self, step: u64) -> bool {
        self.ends_a_result(step) || self.epoch_ends(self.design.resolved.evaluate_every).has(step)
    }

    fn traces_at(&self, step: u64) -> bool {
        self.tracks_at(self.design.resolved.trace_every, step)
    }

    /// Whether a measurement of this stride, if there is one, is due.
    fn tracks_at(&self, stride: Option<u64>, step: u64) -> bool {
        stride.is_some() && (step == 0 || self.ends_a_result(step) || self.epoch_ends(stride).has(step))
    }

    fn snapshots_at(&self, step: u64) -> bool {
        self.design.resolved.snapshot_every.is_some() && self.epoch_ends(self.design.resolved.snapshot_every).has(step)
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
        let settings = &self.design.resolved;
        let strides =
            [settings.trace_every, settings.hessian_every, settings.snapshot_every].into_iter().filter(Option::is_some);
        let recordings =
            strides.chain([settings.evaluate_every]).map(|stride| self.epoch_ends(stride).after(self.step));
        recordings.fold(((self.step / stretch + 1) * stretch).min(self.steps), u64::min)
    }

    /// Takes steps up to the next pause, unless this step is still to be measured, and measures there.
    fn train(&mut self, job: &mut Job) -> Result<Option<Status>> {
        if std::mem::replace(&mut self.is_measured, true) {
            self.take_steps()?;
            if self.backend.diverged()? {
                return Ok(Some(self.give_up()));
            }
        }
        if !self.measure(job)? {
            return Ok(Some(self.give_up()));
        }
        if self.step < self.steps {
            return Ok(None);
        }
        Ok(Some(if weights::finite(&self.backend.weights()?) { Status::Complete } else { self.give_up() }))
    }

    fn take_steps(&mut self) -> Result<()> {
        if let Device::Cuda(gpu) = self.device
            && self.profiled.contains(&self.step)
            && self.capture.is_none()
        {
            self.capture = Some(Capture::start(gpu)?);
        }
        let edges = [self.profiled.start, self.profiled.end].into_iter().filter(|edge| *edge > self.step);
        let until = edges.fold(self.next_pause(), u64::min);
        let _range = gpu::range(format_args!("steps {} to {until}", self.step));
        self.step += self.backend.advance(self.step..until)?;
        self.capture.take_if(|_| self.step >= self.profiled.end);
        Ok(())
    }

    /// Records whatever is due at this step and not yet recorded. Returns whether all of it was finite.
    fn measure(&mut self, job: &mut Job) -> Result<bool> {
        let step = self.step;
        if self.scores_at(step) && !self.measured.scores.contains_key(&step) {
            let _range = gpu::range("evaluate");
            let data = &self.problem.data;
            let train = self.backend.evaluate(Split::Train, data.train.count())?;
            let test = self.backend.evaluate(Split::Test, data.test.count())?;
            if !(train.loss + test.loss).is_finite() {
                return Ok(false);
            }
            self.measured.scores.insert(step, [train, test]);
            job.show(format!("test accuracy {:.1}% at epoch {}", 100.0 * test.accuracy, self.epoch()));
        }
        if self.traces_at(step) && !self.measured.traces.contains_key(&step) {
            let trace = self.trace()?;
            self.measured.traces.insert(step, trace);
        }
        if self.tracks_at(self.design.resolved.hessian_every, step) && !self.measured.sharpness.0.contains_key(&step) {
            self.measure_sharpness(&job.control)?;
        }
        if self.snapshots_at(step) {
            self.keep_snapshot(job)?;
        }
        Ok(true)
    }

    fn epoch(&self) -> u64 {
        self.step / self.problem.sampler.plan.steps_per_epoch()
    }

    /// The same probes serve at every step, so that the curve shows the weights' change and not the probes'.
    fn trace(&mut self) -> Result<Trace> {
        let _range = gpu::range("measure the gradient covariance");
        let Problem { net, sampler, data, .. } = &self.problem;
        let mut totals = Vec::new();
        let images = data.train.count();
        let probes = probe::sampler(sampler.seed, images, probe::default_batch(images), sampler.augment);
        let mut by_layer = vec![0.0; net.tensors().len()];
        for number in 0..TRACE_PROBES {
            let squares = probe::squares(net, &self.backend.gradient(&probes.draws(number))?);
            totals.push(squares.iter().sum());
            by_layer.iter_mut().zip(squares).for_each(|(mean, square)| *mean += square / TRACE_PROBES as f64);
        }
        let total = Estimate::mean_of(&totals).with_error_if(reliability::has_error(&totals));
        Ok(Trace { total: total.value, error: total.error, by_layer })
    }

    /// The search starts afresh each time, so that a checkpoint need hold nothing of it.
    fn measure_sharpness(&mut self, control: &Control) -> Result<()> {
        let Problem { net, data, .. } = &self.problem;
        if let Some(request) = self.design.resolved.sharpness_request(net, data.train.count())? {
            let mut spectrum = Spectrum::open(request, self.device, &self.problem, &self.backend.weights()?, control)?;
            self.measured.sharpness.insert(self.step, spectrum.find()?);
        }
        Ok(())
    }

    /// Ends the scores with a row of NaN, so that no earlier row passes for the final one.
    fn give_up(&mut self) -> Status {
        self.measured.scores.insert(self.step, [Score { loss: f64::NAN, accuracy: f64::NAN }; 2]);
        Status::Diverged
    }

    /// Writes the result that a run of this many epochs gives or, if that would take other steps, a checkpoint of this
    /// one. A snapshot that has been made read-only stays as it is.
    fn keep_snapshot(&mut self, job: &Job) -> Result<()> {
        let folder = self.snapshot_folder.as_ref().expect("a run with snapshots has an output");
        std::fs::create_dir_all(folder).or_failed(format_args!("cannot write {}", folder.display()))?;
        let path = folder.join(format!("epoch-{}.h5", self.epoch()));
        if store::require_writable(&path).is_err() {
            return Ok(());
        }
        let _range = gpu::range("write result");
        let mut run = job.describe(Status::Complete);
        if !self.design.depends_on_length {
            run.steps = self.step;
            run.config.remove("steps");
            run.config.insert("epochs".into(), self.epoch().stored());
        } else if self.step < self.steps {
            run.status = Status::Interrupted;
            run.progress = self.step as f64 / self.steps as f64;
        }
        let result = TrainResult { snapshots: None, ..self.snapshot(run)? };
        Output::claim(&path, &job.control)?.publish(|file| result.write(file).and_then(|()| self.write_state(file)))
    }

    fn batches(&self) -> Option<Batches> {
        self.design.resolved.record_batches.then(|| Batches::drawn_by(&self.problem, self.step))
    }
}

impl Computation for Training<'_> {
    type Snapshot = TrainResult;

    /// A step or a measurement that is cancelled leaves no trace, so the run can then be saved.
    fn advance(&mut self, job: &mut Job) -> Result<Option<Status>> {
        match self.train(job) {
            Err(Error::Stopped) => Ok(Some(Status::Interrupted)),
            other => other,
        }
    }

    fn progress(&self) -> (f64, f64) {
        let slots = self.problem.sampler.plan.slots() as f64;
        (self.step as f64 * slots, self.steps as f64 * slots)
    }

    fn snapshot(&mut self, run: RunInfo) -> Result<TrainResult> {
        self.weights = self.backend.weights()?;
        let Problem { net, data, precision, sampler, optimizer } = &self.problem;
        self.buffers = (0..optimizer.buffers().len()).map(|place| self.backend.buffer(place)).collect::<Result<_>>()?;
        self.config = run.config.clone();
        let settings = &self.design.resolved;
        let steps_per_epoch = sampler.plan.steps_per_epoch();
        let snapshots = self.snapshot_folder.as_ref().filter(|folder| folder.exists());
        Ok(TrainResult {
            run,
            network: NetworkInfo::new(net, data, *precision, settings.step_size, [&self.backend])?,
            method: settings.method.to_string(),
            covariance: self.design.covariance(),
            limit_covariance: self.design.limit_covariance(),
            steps_done: self.step,
            time: Some(self.clock.time_after(optimizer, self.step)),
            steps_per_epoch,
            snapshots: snapshots.and_then(|folder| Some(folder.file_name()?.to_string_lossy().into())),
            scores: self.measured.scores(steps_per_epoch, |step| self.clock.time_after(optimizer, step)),
            traces: self.measured.traces(net, steps_per_epoch),
            train_label: settings.label_noise.map(|_| data.train.labels.clone().into()),
            sharpness: self.measured.sharpness.result(&self.problem),
            weights: Vec::new(),
            batches: None,
        })
    }

    fn write_state(&self, file: &Writer) -> Result<()> {
        self.batches().map_or(Ok(()), |batches| batches.write_group(file))?;
        file.further_attributes(self.config.iter().filter(|(key, _)| *key != "command"))?;
        for (name, buffer) in self.problem.optimizer.buffers().iter().zip(&self.buffers) {
            weights::write(file, &buffer_group(name), &self.problem.net, buffer)?;
        }
        weights::write(file, WEIGHTS, &self.problem.net, &self.weights)
    }

    fn complete(&mut self, result: &mut TrainResult) {
        result.weights = weights::named(&self.problem.net, &self.weights);
        result.batches = self.batches();
    }
}
