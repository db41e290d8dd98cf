//! The life of one long run: claiming its output, finding earlier work, checkpoints, progress and stopping.

mod progress;
mod shard;

pub use crate::stop;
pub use progress::{Progress, note};
pub use shard::Shard;

use crate::device::{Device, DeviceChoice};
use crate::error::{Error, Result, refuse, require};
use crate::number;
use crate::store::{self, FORMAT_VERSION, Output, Reader, RunSpec, Status, Writer};
use clap::Args;
use sha2::{Digest, Sha256};
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const DEFAULT_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(180);

/// The settings that every long command has.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Running")]
pub struct JobOptions {
    /// The result, which is also the checkpoint [default: named after the command and its settings]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The seed of every random draw
    #[arg(long, default_value_t = 0, value_parser = number::seed)]
    pub seed: u64,
    /// auto, cpu, cuda (every visible GPU) or cuda:N
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// Start afresh, replacing whatever the output holds
    #[arg(long)]
    pub force: bool,
    /// Seconds between checkpoints [default: 180, or more if that keeps them under 1% of the time]
    #[arg(long, value_name = "SECONDS", value_parser = number::non_negative)]
    pub checkpoint_every: Option<f64>,
}

impl JobOptions {
    /// The path that a run writes.
    pub fn output_for(&self, spec: &RunSpec) -> PathBuf {
        self.output.clone().unwrap_or_else(|| format!("{}-{}.h5", spec.kind, fingerprint(&spec.identity)).into())
    }

    /// Refuses to write over a result that the run reads: its first checkpoint would leave nothing to continue from.
    pub fn protect(&self, input: &Path) -> Result<()> {
        let output = self.output.as_ref().and_then(|output| output.canonicalize().ok());
        require!(
            output.is_none() || output != input.canonicalize().ok(),
            "{} is the input; choose another output",
            input.display()
        );
        Ok(())
    }

    /// What that path holds of the run. Anything else there is refused, unless it is to be replaced.
    pub fn earlier_work(&self, spec: &RunSpec) -> Result<Earlier> {
        let path = self.output_for(spec);
        let is_ours = |ending| {
            !["png", "svg", "csv", "toml", "json", "gz"].iter().any(|other| OsStr::eq_ignore_ascii_case(ending, other))
        };
        require!(
            path.extension().is_none_or(is_ours),
            "{}: a result is HDF5, so end its name in .h5; `plot` and `show` convert it",
            path.display()
        );
        if self.force || !path.exists() { Ok(Earlier::Nothing) } else { examine(&path, spec) }
    }
}

/// Where a run's result is, and how it ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub path: PathBuf,
    pub status: Status,
}

/// What the output already holds of this run.
pub enum Earlier {
    Nothing,
    /// A checkpoint, or a complete run of fewer steps; its `steps` attribute is the length that it aimed at.
    Partial(Reader),
    /// There is nothing left to do.
    Finished(Outcome),
}

/// One run and its output.
pub struct Job {
    output: Output,
    spec: RunSpec,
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
        spec: RunSpec,
        devices: &[Device],
        unit: &'static str,
    ) -> Result<(Self, Earlier)> {
        let path = options.output_for(&spec);
        let output = Output::claim(&path)?;
        let earlier = options.earlier_work(&spec)?;
        let label = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let device = devices.iter().map(Device::to_string).collect::<Vec<_>>().join(" + ");
        let worker = format!("{device}; langevin {}", crate::BUILD);
        let mut history = Vec::new();
        match &earlier {
            Earlier::Nothing => note(format_args!("{label}: running on {device}")),
            Earlier::Finished(outcome) => note(format_args!("{label}: already {}; left as it is", outcome.status)),
            Earlier::Partial(reader) => {
                note(format_args!("{label}: continuing on {device}"));
                history.extend(reader.text("history")?.lines().map(String::from));
            }
        }
        if history.last() != Some(&worker) {
            history.push(worker);
        }
        let job = Self {
            output,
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
        Ok((job, earlier))
    }

    /// Tells the log, and the result's `history`, of something that changes the run's numbers from here on.
    pub fn record(&mut self, change: impl Display) {
        note(format_args!("{}: {change}", self.progress.label()));
        self.history.push(change.to_string());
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

    /// Replaces the output by the common attributes and whatever `fill` adds.
    pub fn publish(&mut self, status: Status, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<Outcome> {
        let started = Instant::now();
        self.write(&self.output, &self.spec, status, fill)?;
        (self.last_write, self.last_write_took) = (Instant::now(), started.elapsed());
        if status == Status::Interrupted && std::mem::take(&mut self.is_forced) {
            note(format_args!("{}: to continue from a checkpoint, leave out --force", self.progress.label()));
        }
        Ok(Outcome { path: self.path().into(), status })
    }

    /// Writes another, complete result that this job passed on its way, such as a shorter run.
    pub fn publish_copy(&self, path: &Path, spec: &RunSpec, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
        self.write(&Output::claim(path)?, spec, Status::Complete, fill)
    }

    pub fn path(&self) -> &Path {
        self.output.path()
    }

    fn write(
        &self,
        output: &Output,
        spec: &RunSpec,
        status: Status,
        fill: impl FnOnce(&Writer) -> Result<()>,
    ) -> Result<()> {
        let _range = crate::gpu::range("write result");
        output.publish(|file| {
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
            fill(file)
        })
    }
}

/// A short name for a table of settings.
pub fn fingerprint(settings: &toml::Table) -> String {
    let mut lines: Vec<String> = settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    lines.sort();
    hex::encode(&Sha256::digest(lines.concat())[..4])
}

fn examine(path: &Path, spec: &RunSpec) -> Result<Earlier> {
    const CURE: &str = "choose another output, or replace it with --force";
    let reader = Reader::open(path).map_err(|cause| Error::Input(format!("{cause}; {CURE}")))?;
    let kind = reader.text("kind")?;
    require!(kind == spec.kind, "{} holds a result of `{kind}`; {CURE}", path.display());
    let differences = store::differences(&reader.table("identity")?, &spec.identity);
    require!(differences.is_empty(), "{} holds another run ({}); {CURE}", path.display(), differences.join("; "));
    let (steps, status) = (reader.attribute::<u64>("steps")?, reader.status()?);
    if steps > spec.steps {
        refuse!("{} holds a longer run (steps is {steps} there and {} here); {CURE}", path.display(), spec.steps);
    }
    Ok(match status {
        Status::Interrupted => Earlier::Partial(reader),
        Status::Complete if steps < spec.steps => Earlier::Partial(reader),
        Status::Complete | Status::Diverged => Earlier::Finished(Outcome { path: path.into(), status }),
    })
}
