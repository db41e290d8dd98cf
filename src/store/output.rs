//! Ownership of an output path, and of the attempt beside it.

use super::lock::{self, Activity, Lock};
use super::replace::{Temporary, folder_of, hidden_name, remove_temporaries};
use super::{Writer, system_reason};
use crate::control::Control;
use crate::error::{Context, Error, Result, require};
use std::fs;
use std::path::{Path, PathBuf};

const ATTEMPT_ENDING: &str = "attempt";
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The sole right to write one path.
pub struct Output {
    path: PathBuf,
    lock: Lock,
}

impl Activity {
    /// The state of the job that is writing `path`, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        lock::activity(&lock_path(&resolve(path)))
    }
}

impl Output {
    /// Takes the path, proving on the way that its folder can be written.
    pub fn claim(path: &Path, control: &Control) -> Result<Self> {
        let busy = || Error::Input(format!("cannot write {}: another langevin is writing it", path.display()));
        Self::try_claim(path, control)?.ok_or_else(busy)
    }

    /// [`claim`](Self::claim), which gives `None` if another process has the path.
    pub fn try_claim(path: &Path, control: &Control) -> Result<Option<Self>> {
        let subject = format!("cannot write {}", path.display());
        let path = resolve(path);
        // `file_name` overlooks a closing `/`, at which the last rename would fail.
        let names_a_file =
            path.file_name().is_some_and(|name| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()));
        require!(names_a_file && !path.is_dir(), "{subject}: it is a folder");
        require!(!path.exists() || path.is_file(), "{subject}: it is not an ordinary file");
        let Some(lock) = Lock::acquire(&lock_path(&path), control).or_input(&subject)? else {
            return control.check().map(|()| None);
        };
        remove_temporaries(&path);
        Temporary::beside(&path)?;
        Ok(Some(Self { path, lock }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces the file by a new one that `fill` writes, and drops any attempt. If anything fails, both stay whole.
    pub fn publish(&self, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
        self.write(&self.path, fill)?;
        fs::remove_file(attempt_path(&self.path)).ok();
        Ok(())
    }

    /// Replaces the [attempt](attempt_path), and leaves the file as it is.
    pub fn publish_attempt(&self, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
        self.write(&attempt_path(&self.path), fill)
    }

    /// Tells `show` how far the job is. A failure only makes that display stale.
    pub fn announce(&self, activity: Activity) {
        self.lock.announce(activity).ok();
    }

    fn write(&self, target: &Path, fill: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
        let subject = format!("cannot write {}", target.display());
        let temporary = Temporary::beside(&self.path)?;
        let written = Writer::create(temporary.path(), subject.clone())
            .and_then(|writer| fill(&writer).and_then(|()| writer.close()));
        written.map_err(|cause| match system_reason(&cause) {
            Some(reason) => Error::Failed(format!("{subject}: {reason}; any earlier checkpoint is intact")),
            None => cause,
        })?;
        if !self.lock.is_held() {
            return Err(Error::Failed(format!("{subject}: its lock was removed, or taken over by another langevin")));
        }
        temporary.put_at(target)
    }
}

/// Where a run is kept while the output holds a finished result that the run is not fit to replace.
pub fn attempt_path(output: &Path) -> PathBuf {
    let mut path = resolve(output).into_os_string();
    path.push(format!(".{ATTEMPT_ENDING}"));
    path.into()
}

/// The output whose [attempt](attempt_path) has this path, if it is such a path.
pub fn attempted_output(path: &Path) -> Option<PathBuf> {
    (path.extension()? == ATTEMPT_ENDING).then(|| path.with_extension(""))
}

/// Follows symbolic links, even to a file that does not exist yet, so that a link stays one and shares its target's lock.
pub fn resolve(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| fs::read_link(link).ok().map(|target| folder_of(link).join(target));
    std::iter::successors(Some(path.to_path_buf()), target).take(MAX_LINKS).last().unwrap_or_default()
}

fn lock_path(path: &Path) -> PathBuf {
    path.with_file_name(hidden_name(path, ".lock"))
}
