//! What an output, and the attempt beside it, already hold of a run.

use super::protection::check_output;
use super::spec::{self, RunSpec, fingerprint};
use crate::error::{Error, Result, refuse, require};
use crate::store::{self, Reader, Status};
use std::path::{Path, PathBuf};

/// An attempt's attribute, which names the result that it set out to replace.
pub(super) const REPLACES: &str = "replaces";

/// What the output already holds of this run.
pub enum Earlier {
    Nothing,
    /// A checkpoint, or a complete run of fewer steps; its `steps` attribute is the length that it aimed at. That may be
    /// more than is now asked, but only if it has an attribute `steps_done`, and this is not.
    Partial(Reader),
    /// There is nothing left to do.
    Finished(PathBuf, Status),
}

impl Earlier {
    /// Anything else there is refused unless it is to be replaced by force, and an input or a read-only file even then.
    pub fn in_output(output: &Path, spec: &RunSpec, force: bool) -> Result<Self> {
        check_output(output, spec)?;
        let earlier = if force { Self::Nothing } else { Self::find(output, spec)? };
        if !matches!(earlier, Self::Finished(..)) {
            store::require_writable(output)?;
            store::require_writable(&store::attempt_path(output))?;
        }
        Ok(earlier)
    }

    fn find(output: &Path, spec: &RunSpec) -> Result<Self> {
        let in_output = examine(output, spec, "choose another output, or replace it with --force");
        let path = store::attempt_path(output);
        let attempt = Reader::open(&path).ok();
        if !path.exists() || attempt.as_ref().is_some_and(|attempt| is_outdated(attempt, output)) {
            return in_output;
        }
        let is_as_long = attempt.as_ref().is_some_and(|file| file.attribute::<u64>("steps").ok() == Some(spec.steps));
        let has_diverged = attempt.is_some_and(|file| file.status().ok() == Some(Status::Diverged));
        match (examine(&path, spec, "choose another output, or delete that file"), in_output) {
            (Ok(in_attempt), _) if is_as_long => Ok(in_attempt),
            (_, finished @ Ok(Self::Finished(..))) => finished,
            (Err(_), in_output) if has_diverged => in_output,
            (in_attempt, _) => in_attempt,
        }
    }
}

/// The finished result in an output that a run is about to replace.
pub(super) struct Predecessor {
    pub name: String,
    /// Whether it is this very run, complete, so that even a run that has ended may be the worse of the two.
    is_sound_part: bool,
}

impl Predecessor {
    pub fn in_output(output: &Path, spec: &RunSpec) -> Option<Self> {
        let file = Reader::open(output).ok()?;
        let status = file.status().ok().filter(|status| *status != Status::Interrupted)?;
        let is_same_run = differences(&file, spec).ok()?.is_empty();
        Some(Self { name: name_of(&file).ok()?, is_sound_part: is_same_run && status == Status::Complete })
    }

    pub fn is_better_than(&self, status: Status) -> bool {
        status == Status::Interrupted || (status == Status::Diverged && self.is_sound_part)
    }
}

/// The attempt to replace what an output holds, if there is one.
pub fn attempt_beside(output: &Path) -> Option<Reader> {
    Reader::open(&store::attempt_path(output)).ok().filter(|attempt| !is_outdated(attempt, output))
}

/// Whether the output has been given other contents since, which nobody has allowed the attempt to replace.
fn is_outdated(attempt: &Reader, output: &Path) -> bool {
    output.exists() && attempt.text(REPLACES).ok() != Reader::open(output).and_then(|file| name_of(&file)).ok()
}

fn name_of(file: &Reader) -> Result<String> {
    Ok(format!("{}, {} steps", fingerprint(&file.table("identity")?), file.attribute::<u64>("steps")?))
}

fn differences(file: &Reader, spec: &RunSpec) -> Result<Vec<String>> {
    let mut there = file.table("identity")?;
    let mut here = spec.identity.clone();
    for identity in [&mut there, &mut here] {
        identity.retain(|key, _| Some(key) != spec.automatic);
    }
    Ok(spec::differences(&there, &here))
}

fn examine(path: &Path, spec: &RunSpec, cure: &str) -> Result<Earlier> {
    if !path.exists() {
        return Ok(Earlier::Nothing);
    }
    let shown = path.display();
    let with_cure =
        |cause| if let Error::Input(cause) = cause { Error::Input(format!("{cause}; {cure}")) } else { cause };
    let file = Reader::open(path).map_err(with_cure)?;
    let kind = file.text("kind")?;
    require!(kind == spec.kind, "{shown} holds a result of `{kind}`; {cure}");
    let differences = differences(&file, spec)?;
    require!(differences.is_empty(), "{shown} holds another run ({}); {cure}", differences.join("; "));
    let steps = file.attribute::<u64>("steps")?;
    let status = file.status()?;
    let passed = if file.has_attribute("steps_done") { file.attribute::<u64>("steps_done")?.min(steps) } else { steps };
    if passed > spec.steps {
        let reached = if passed < steps { format!(", of which {passed} are done,") } else { String::new() };
        refuse!("{shown} holds a longer run (steps is {steps} there{reached} and {} here); {cure}", spec.steps);
    }
    if status == Status::Diverged || (status == Status::Complete && steps == spec.steps) {
        return Ok(Earlier::Finished(path.into(), status));
    }
    file.verify().map_err(with_cure)?;
    Ok(Earlier::Partial(file))
}
