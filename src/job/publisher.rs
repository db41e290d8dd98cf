//! One run's claim on its output, and all that it tells the outside.

use super::earlier::{Earlier, Predecessor, REPLACES};
use super::info::RunInfo;
use super::init;
use super::options::{Destination, RunOptions};
use super::spec::RunSpec;
use crate::control::{Control, ProgressMeter};
use crate::device::Device;
use crate::error::Result;
use crate::settings::Settings;
use crate::store::{self, Activity, Contents, Output, Status, Writer};
use std::fmt::Display;
use std::path::Path;
use std::time::{Duration, Instant};

const DEFAULT_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(180);
/// By default the time between checkpoints is at least this many times what one takes.
const CHECKPOINT_SPACING: u32 = 120;
/// Stands between the device and the build, in their line of `history`.
const BUILD_MARK: &str = "; langevin ";

/// One run and its output.
pub struct Job {
    pub control: Control,
    /// `None` for a run in memory.
    output: Option<Output>,
    /// Whether such a run gives the contents of the file that it does not write.
    gives_contents: bool,
    spec: RunSpec,
    predecessor: Option<Predecessor>,
    /// The identity of the run that `--init` names.
    init: Option<toml::Table>,
    device: String,
    history: Vec<String>,
    /// Until the first checkpoint, which the same command would then discard.
    is_forced: bool,
    chosen_interval: Option<Duration>,
    last_write: Instant,
    last_write_took: Duration,
    meter: ProgressMeter,
}

impl Job {
    /// Claims the output and compares what it holds with `spec`. `unit` names what progress is counted in.
    pub fn begin(
        spec: RunSpec,
        options: &RunOptions,
        devices: &[Device],
        control: &Control,
        unit: &'static str,
    ) -> Result<(Self, Earlier)> {
        options.validate()?;
        let path = options.output.path_for(&spec);
        let name = path.as_deref().and_then(Path::file_name);
        let label = name.map_or(spec.kind.into(), |name| name.to_string_lossy().into_owned());
        let mut job = Self {
            control: control.clone(),
            output: None,
            gives_contents: options.output == Destination::Contents,
            spec,
            predecessor: None,
            init: None,
            device: devices.iter().map(Device::to_string).collect::<Vec<_>>().join(" + "),
            history: Vec::new(),
            is_forced: options.force,
            chosen_interval: options
                .checkpoint_every
                .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            last_write: Instant::now(),
            last_write_took: Duration::ZERO,
            meter: ProgressMeter::new(control, label, unit),
        };
        let earlier = path.as_deref().map_or(Ok(Earlier::Nothing), |path| job.claim(path))?;
        match &earlier {
            Earlier::Finished(_, status) => {
                job.note(format_args!("already {status}; left as it is"));
                return Ok((job, earlier));
            }
            Earlier::Nothing => job.note(format_args!("running on {}", job.device)),
            Earlier::Partial(checkpoint) => {
                job.note(format_args!("continuing on {}", job.device));
                job.history.extend(checkpoint.text("history")?.lines().map(String::from));
                if let Some(key) = job.spec.automatic
                    && let Some(value) = checkpoint.table("identity")?.remove(key)
                {
                    job.spec.choose(key, value);
                }
            }
        }
        let worker = format!("{}{BUILD_MARK}{}", job.device, crate::BUILD);
        if job.history.iter().rfind(|line| line.contains(BUILD_MARK)) != Some(&worker) {
            job.history.push(worker);
        }
        job.predecessor = path.and_then(|path| Predecessor::in_output(&path, &job.spec));
        job.init = init::identity(&job.spec);
        if let Some(changes) = job.changed_from_init().filter(|changes| !changes.is_empty()) {
            job.note(format_args!("unlike in the run that it starts from, {}", changes.join("; ")));
        }
        Ok((job, earlier))
    }

    fn claim(&mut self, path: &Path) -> Result<Earlier> {
        if Activity::of(path).is_some() {
            self.note("waiting to see whether the job that has it is alive");
        }
        self.output = Some(Output::claim(path, &self.control)?);
        Earlier::in_output(path, &self.spec, self.is_forced)
    }

    /// The run, with the [automatic](RunSpec::automatic) setting as the work so far has it.
    pub fn spec(&self) -> &RunSpec {
        &self.spec
    }

    pub fn output(&self) -> Option<&Path> {
        self.output.as_ref().map(Output::path)
    }

    /// Changes the [automatic](RunSpec::automatic) setting, for work that then begins anew under the same name.
    pub fn start_again(&mut self, key: &'static str, value: impl Into<toml::Value>, reason: impl Display) {
        self.spec.choose(key, value.into());
        self.record(reason);
        self.meter.restart();
    }

    /// Tells the log.
    pub fn note(&self, message: impl Display) {
        self.control.note(format_args!("{}: {message}", self.meter.progress.label));
    }

    /// Tells the log, and the result's `history`, of something that changes the run's numbers from here on.
    pub fn record(&mut self, change: impl Display) {
        self.note(&change);
        // A continued run may come upon the same change again.
        self.history.push(change.to_string());
        self.history.dedup();
    }

    /// Records how much is done, and of how much. Cheap enough to call after every slice of work.
    pub fn report(&mut self, (done, total): (f64, f64)) {
        if self.meter.update(done, total)
            && let Some(output) = &self.output
        {
            let progress = &self.meter.progress;
            let seconds_left = progress.remaining.map(|remaining| remaining.as_secs_f64());
            output.announce(Activity { fraction: progress.fraction, seconds_left, silence: None });
        }
    }

    /// Text to show beside the progress, such as the latest accuracy.
    pub fn show(&mut self, detail: String) {
        self.meter.progress.detail = detail;
    }

    pub(super) fn checkpoint_due(&self) -> bool {
        let default = DEFAULT_CHECKPOINT_INTERVAL.max(self.last_write_took * CHECKPOINT_SPACING);
        self.output.is_some() && self.last_write.elapsed() >= self.chosen_interval.unwrap_or(default)
    }

    /// What a result with this status says of the run. It goes to the output, or to the
    /// [attempt](store::attempt_path) beside it if the output holds a finished result that is better.
    pub fn describe(&self, status: Status) -> RunInfo {
        let is_attempt = self.better_result(status).is_some();
        RunInfo {
            kind: self.spec.kind.into(),
            status,
            progress: if status == Status::Complete { 1.0 } else { self.meter.progress.fraction },
            config: self.spec.config.clone(),
            identity: self.spec.identity.clone(),
            seed: self.spec.seed,
            steps: self.spec.steps,
            device: self.device.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            history: self.history.clone(),
            changed_from_init: self.changed_from_init(),
            path: self.output().map(|path| if is_attempt { store::attempt_path(path) } else { path.into() }),
        }
    }

    /// Writes a result that has been in the making `since` then, if the run has an output. Otherwise it gives the
    /// contents, if they are asked for.
    pub fn publish(
        &mut self,
        status: Status,
        since: Instant,
        fill: impl FnOnce(&Writer) -> Result<()>,
    ) -> Result<Option<Contents>> {
        let Some(output) = &self.output else {
            return self.gives_contents.then(|| Contents::collect(fill)).transpose();
        };
        match self.better_result(status) {
            Some(better) => {
                output.publish_attempt(|file| fill(file).and_then(|()| file.text(REPLACES, &better.name)))?
            }
            None => {
                output.publish(fill)?;
                self.predecessor = None;
            }
        }
        self.last_write = Instant::now();
        self.last_write_took = since.elapsed();
        if status == Status::Interrupted && std::mem::take(&mut self.is_forced) {
            self.note("to continue from a checkpoint, leave out --force");
        }
        Ok(None)
    }

    fn better_result(&self, status: Status) -> Option<&Predecessor> {
        self.predecessor.as_ref().filter(|finished| finished.is_better_than(status))
    }

    fn changed_from_init(&self) -> Option<Vec<String>> {
        self.init.as_ref().map(|before| init::changes(before, &self.spec.identity))
    }
}
