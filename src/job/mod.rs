//! The life of one long run: claiming its output, finding earlier work, checkpoints, progress and stopping.

mod earlier;
mod init;
mod options;
mod progress;
mod shard;

pub use crate::stop;
pub use earlier::{Earlier, attempt_beside};
pub use options::JobOptions;
pub use progress::{Progress, note};
pub use shard::Shard;

use crate::device::Device;
use crate::error::Result;
use crate::store::{self, Activity, FORMAT_VERSION, Output, RunSpec, Status, Writer};
use earlier::Predecessor;
use sha2::{Digest, Sha256};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const DEFAULT_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(180);
/// Stands between the device and the build, in their line of `history`.
const BUILD_MARK: &str = "; langevin ";

/// Where a run's result is, and how it ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub path: PathBuf,
    pub status: Status,
}

/// One run and its output.
pub struct Job {
    output: Output,
    spec: RunSpec,
    predecessor: Option<Predecessor>,
    /// The identity of the run that `--init` names.
    init: Option<toml::Table>,
    device: String,
    /// A line for each device and build that has worked on the run, and for each change to its numbers.
    history: Vec<String>,
    /// Until the first checkpoint, which the same command would then discard.
    is_forced: bool,
    chosen_interval: Option<Duration>,
    last_write: Instant,
    last_write_took: Duration,
    pub progress: Progress,
}

impl Job {
    /// Claims the output and compares what it holds with `spec`. `unit` names what progress is counted in.
    pub fn begin(
        options: &JobOptions,
        mut spec: RunSpec,
        devices: &[Device],
        unit: &'static str,
    ) -> Result<(Self, Earlier)> {
        let path = options.output_for(&spec);
        let label = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if Activity::of(&path).is_some() {
            note(format_args!("{label}: waiting to see whether the job that has it is alive"));
        }
        let output = Output::claim(&path, &crate::stop::CONTROL)?;
        let earlier = options.earlier_work(&spec)?;
        let device = devices.iter().map(Device::to_string).collect::<Vec<_>>().join(" + ");
        let worker = format!("{device}{BUILD_MARK}{}", crate::BUILD);
        let mut history = Vec::new();
        match &earlier {
            Earlier::Nothing => note(format_args!("{label}: running on {device}")),
            Earlier::Finished(outcome) => note(format_args!("{label}: already {}; left as it is", outcome.status)),
            Earlier::Partial(reader) => {
                note(format_args!("{label}: continuing on {device}"));
                history.extend(reader.text("history")?.lines().map(String::from));
                if let Some(key) = spec.automatic
                    && let Some(value) = reader.table("identity")?.remove(key)
                {
                    spec.set(key, value);
                }
            }
        }
        if history.iter().rfind(|line| line.contains(BUILD_MARK)) != Some(&worker) {
            history.push(worker);
        }
        let has_work = !matches!(earlier, Earlier::Finished(_));
        let job = Self {
            output,
            predecessor: has_work.then(|| Predecessor::in_output(&path, &spec)).flatten(),
            init: has_work.then(|| init::identity(&spec)).flatten(),
            spec,
            device,
            history,
            is_forced: options.force,
            chosen_interval: options
                .checkpoint_every
                .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            last_write: Instant::now(),
            last_write_took: Duration::ZERO,
            progress: Progress::new(label, unit),
        };
        if let Some(changes) = job.changed_settings().filter(|changes| !changes.is_empty()) {
            note(format_args!(
                "{}: unlike in the run that it starts from, {}",
                job.progress.label(),
                changes.join("; ")
            ));
        }
        Ok((job, earlier))
    }

    /// The run's settings, with the [automatic](RunSpec::automatic) one as the work so far has it.
    pub fn spec(&self) -> &RunSpec {
        &self.spec
    }

    /// Changes the [automatic](RunSpec::automatic) setting, for work that then begins anew under the same name.
    pub fn start_again(&mut self, key: &str, value: impl Into<toml::Value>, reason: impl Display) {
        self.spec.set(key, value);
        self.record(reason);
        self.progress.restart();
    }

    /// Tells the log, and the result's `history`, of something that changes the run's numbers from here on.
    pub fn record(&mut self, change: impl Display) {
        note(format_args!("{}: {change}", self.progress.label()));
        // A continued run may come upon the same change again.
        self.history.push(change.to_string());
        self.history.dedup();
    }

    /// Records progress. Cheap enough to call after every slice of work.
    pub fn report(&mut self, done: f64, total: f64) {
        if let Some(activity) = self.progress.update(done, total) {
            self.output.announce(activity);
        }
    }

    /// Whether to publish an interrupted result now, because it is time or because a signal asks us to stop.
    pub fn checkpoint_due(&self) -> bool {
        let interval = self.chosen_interval.unwrap_or(DEFAULT_CHECKPOINT_INTERVAL.max(self.last_write_took * 120));
        stop::requested() || self.last_write.elapsed() >= interval
    }

    /// Writes the common attributes and whatever `fill` adds: to the output, or to the [attempt](store::attempt_path)
    /// beside it if the output holds a finished result that is better.
    pub fn publish(&mut self, status: Status, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<Outcome> {
        let started = Instant::now();
        let _range = crate::gpu::range("write result");
        let write = |file: &Writer| self.describe(file, &self.spec, status).and_then(|()| fill(file));
        let path = match self.predecessor.as_ref().filter(|finished| finished.is_better_than(status)) {
            Some(finished) => {
                self.output
                    .publish_attempt(|file| write(file).and_then(|()| file.text(earlier::REPLACES, &finished.name)))?;
                store::attempt_path(self.path())
            }
            None => {
                self.output.publish(write)?;
                self.predecessor = None;
                self.path().into()
            }
        };
        (self.last_write, self.last_write_took) = (Instant::now(), started.elapsed());
        if status == Status::Interrupted && std::mem::take(&mut self.is_forced) {
            note(format_args!("{}: to continue from a checkpoint, leave out --force", self.progress.label()));
        }
        Ok(Outcome { path, status })
    }

    /// Writes another, complete result that this job passed on its way, such as a shorter run. One that was
    /// written before and has been made read-only stays as it is.
    pub fn publish_copy(&self, path: &Path, spec: &RunSpec, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
        if store::require_writable(path).is_err() {
            return Ok(());
        }
        let _range = crate::gpu::range("write result");
        Output::claim(path, &crate::stop::CONTROL)?
            .publish(|file| self.describe(file, spec, Status::Complete).and_then(|()| fill(file)))
    }

    /// The output. [`Outcome::path`] tells where a result went.
    pub fn path(&self) -> &Path {
        self.output.path()
    }

    fn changed_settings(&self) -> Option<Vec<String>> {
        self.init.as_ref().map(|before| init::changes(before, &self.spec.identity))
    }

    fn describe(&self, file: &Writer, spec: &RunSpec, status: Status) -> Result<()> {
        file.attribute("format_version", FORMAT_VERSION)?;
        file.text("kind", spec.kind)?;
        file.text("status", &status.to_string())?;
        file.attribute("progress", if status == Status::Complete { 1.0 } else { self.progress.fraction() })?;
        file.text("config", &spec.config.to_string())?;
        file.text("identity", &spec.identity.to_string())?;
        file.attribute("seed", spec.seed)?;
        file.attribute("steps", spec.steps)?;
        file.text("device", &self.device)?;
        file.text("version", env!("CARGO_PKG_VERSION"))?;
        file.text("history", &self.history.join("\n"))?;
        self.changed_settings().map_or(Ok(()), |changes| file.text("changed_from_init", &changes.join("\n")))
    }
}

/// A short name for a table of settings.
pub fn fingerprint(settings: &toml::Table) -> String {
    let mut lines: Vec<String> = settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    lines.sort();
    hex::encode(&Sha256::digest(lines.concat())[..4])
}
