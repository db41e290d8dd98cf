//! The files that no run may write: its own inputs, and those that are named like something else.

use super::spec::{RunSpec, absolute};
use crate::error::{Result, refuse, require};
use crate::store::{self, Reader};
use std::ffi::OsStr;
use std::path::Path;

pub(super) fn check_output(output: &Path, spec: &RunSpec) -> Result<()> {
    check_name(output)?;
    inputs(spec).try_for_each(|input| protect(output, input))?;
    check_name(&store::resolve(output))
}

fn check_name(path: &Path) -> Result<()> {
    // HDF5 would refuse it only once there is work to save.
    let whole = absolute(path)?;
    require!(whole.to_str().is_some(), "{}: the path of a result must be UTF-8", whole.display());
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

/// Refuses to write over something that a run reads. The files that its `config` names need no such call.
pub fn protect(output: &Path, input: &Path) -> Result<()> {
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
