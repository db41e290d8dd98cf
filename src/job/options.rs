//! The settings that every long command has, and the outputs that they may name.

use super::{Earlier, fingerprint};
use crate::device::DeviceChoice;
use crate::error::{Result, refuse, require};
use crate::number;
use crate::store::{self, Reader, RunSpec};
use clap::Args;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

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
    /// Start afresh, replacing whatever the output holds; a finished result stays until the new run ends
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

    /// Refuses to write over something that the run reads. The files that its `config` names need no such call.
    pub fn protect(&self, input: &Path) -> Result<()> {
        self.output.as_deref().map_or(Ok(()), |output| protect(output, input))
    }

    /// What that path holds of the run. Anything else there is refused, unless it is to be replaced, and an input or a
    /// read-only file even then.
    pub fn earlier_work(&self, spec: &RunSpec) -> Result<Earlier> {
        let path = self.output_for(spec);
        check_name(&path)?;
        inputs(spec).try_for_each(|input| protect(&path, input))?;
        check_name(&store::resolve(&path))?;
        let earlier = if self.force { Earlier::Nothing } else { Earlier::find(&path, spec)? };
        if !matches!(earlier, Earlier::Finished(_)) {
            store::require_writable(&path)?;
            store::require_writable(&store::attempt_path(&path))?;
        }
        Ok(earlier)
    }
}

fn check_name(path: &Path) -> Result<()> {
    let is_ours = |ending| {
        !["png", "svg", "csv", "toml", "json", "gz"].iter().any(|other| OsStr::eq_ignore_ascii_case(ending, other))
    };
    require!(
        path.extension().is_none_or(is_ours),
        "{}: a result is HDF5, so end its name in .h5; `plot` and `show` convert it",
        path.display()
    );
    if let Some(output) = store::attempted_output(path) {
        refuse!("{} is where a run into {} is kept; give that as the output", path.display(), output.display());
    }
    Ok(())
}

/// The files that a run reads. Its `config` has a model's path as it was typed, and every other one in full.
fn inputs(spec: &RunSpec) -> impl Iterator<Item = &Path> {
    spec.config
        .iter()
        .filter_map(|(key, value)| Some(Path::new(value.as_str()?)).filter(|path| key == "model" || path.is_absolute()))
}

fn protect(output: &Path, input: &Path) -> Result<()> {
    store::require_distinct(output, input)?;
    store::require_distinct(&store::attempt_path(output), input)?;
    if let (Ok(file), Ok(folder)) = (output.canonicalize(), input.canonicalize()) {
        require!(
            !file.starts_with(folder) || Reader::open(output).is_ok(),
            "{} is part of the input {}; choose another output",
            output.display(),
            input.display()
        );
    }
    Ok(())
}
