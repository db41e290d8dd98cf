//! Replacing a file in one step, unless it is protected.

use crate::error::{Context, Result, require};
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use tempfile::NamedTempFile;

const TEMPORARY_SUFFIX: &str = ".partial";
const TEMPORARY_LETTERS: usize = 8;

/// Has `write` fill a temporary beside `path`, and then puts it in place, durably and in one step.
pub fn replace_file(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let temporary = Temporary::beside(path)?;
    write(temporary.path())?;
    temporary.put_at(path)
}

/// [`replace_file`] for contents that are already in memory.
pub fn replace_contents(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace_file(path, |temporary| {
        fs::write(temporary, contents).or_failed(format_args!("cannot write {}", path.display()))
    })
}

/// Refuses a read-only file. A rename would replace it all the same, and so would any write by root.
pub fn require_writable(path: &Path) -> Result<()> {
    let Some(about) = fs::metadata(path).ok().filter(Metadata::is_file) else { return Ok(()) };
    let is_denied =
        File::options().write(true).open(path).is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied);
    require!(
        !about.permissions().readonly() && !is_denied,
        "cannot write {}: it is read-only; choose another output, or make it writable",
        path.display()
    );
    Ok(())
}

/// Refuses an output that is the input, under whatever name.
pub fn require_distinct(output: &Path, input: &Path) -> Result<()> {
    let inode = |path: &Path| fs::metadata(path).ok().map(|about| (about.dev(), about.ino()));
    require!(
        inode(output).is_none() || inode(output) != inode(input),
        "{} is the input; choose another output",
        input.display()
    );
    Ok(())
}

/// The next version of a file, while it is being written.
pub(super) struct Temporary {
    file: NamedTempFile,
    /// Of the version before.
    about: Option<Metadata>,
}

impl Temporary {
    pub fn beside(path: &Path) -> Result<Self> {
        let about = fs::metadata(path).ok().filter(Metadata::is_file);
        let file = tempfile::Builder::new()
            .prefix(&hidden_name(path, "."))
            .rand_bytes(TEMPORARY_LETTERS)
            .suffix(TEMPORARY_SUFFIX)
            .permissions(Permissions::from_mode(if about.is_some() { 0o600 } else { 0o666 }))
            .tempfile_in(folder_of(path))
            // The temporary's name would only confuse.
            .map_err(|cause| cause.to_string().split(" at path ").next().unwrap_or_default().to_owned())
            .or_input(format_args!("cannot write {}", path.display()))?;
        Ok(Self { file, about })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn put_at(self, target: &Path) -> Result<()> {
        let subject = format!("cannot write {}", target.display());
        require_writable(target)?;
        if let Some(about) = &self.about {
            // Only root may give a file away, and some file systems have neither groups nor modes.
            fchown(self.file.as_file(), None, Some(about.gid())).ok();
            fchown(self.file.as_file(), Some(about.uid()), None).ok();
            self.file.as_file().set_permissions(about.permissions()).ok();
        }
        self.file.as_file().sync_all().or_failed(&subject)?;
        self.file.persist(target).or_failed(&subject)?;
        // Some network file systems cannot sync a folder; the rename is atomic all the same.
        File::open(folder_of(target)).and_then(|folder| folder.sync_all()).ok();
        Ok(())
    }
}

/// Clears away what killed writers of `path` left. Only the holder of its lock may do so.
pub(super) fn remove_temporaries(path: &Path) {
    let prefix = hidden_name(path, ".");
    let is_ours = |name: &[u8]| {
        let letters = name.strip_prefix(prefix.as_encoded_bytes());
        letters
            .and_then(|rest| rest.strip_suffix(TEMPORARY_SUFFIX.as_bytes()))
            .is_some_and(|letters| letters.len() == TEMPORARY_LETTERS)
    };
    for entry in fs::read_dir(folder_of(path)).into_iter().flatten().flatten() {
        if is_ours(entry.file_name().as_encoded_bytes()) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn hidden_name(path: &Path, ending: &str) -> OsString {
    [".".as_ref(), path.file_name().unwrap_or_default(), ending.as_ref()].into_iter().collect()
}
