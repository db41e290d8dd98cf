//! Reads result files, refusing anything that is not ours, is too new or is damaged.

use super::{FORMAT_VERSION, Status, checksum, system_reason};
use crate::error::{Context, Error, Result, require};
use hdf5::H5Type;
use hdf5::types::VarLenUnicode;
use std::path::{Path, PathBuf};

const MOST_READINGS: usize = 5;

/// Reads a result again if that failed while a job replaced it: NFS keeps an open file only for the machine that does so.
pub fn read_steadily<T>(path: &Path, read: impl Fn() -> Result<T>) -> Result<T> {
    let version = || std::fs::File::open(path).and_then(|file| file.metadata()?.modified()).ok();
    for _ in 1..MOST_READINGS {
        let before = version();
        match read() {
            Err(_) if version() != before => {}
            ended => return ended,
        }
    }
    read()
}

/// An open result. It never shows the contents of a newer file that the run publishes.
pub struct Reader {
    file: hdf5::File,
    path: PathBuf,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let shown = path.display();
        require!(
            std::fs::File::open(path).and_then(|file| file.metadata()).or_input(&shown)?.is_file(),
            "{shown} is not a file"
        );
        let file = super::unlocked_file().open(path).map_err(|cause| {
            let foreign = format!("{shown} is not a langevin result: it is not HDF5, or it is cut short or damaged");
            system_failure(path, &cause).unwrap_or(Error::Input(foreign))
        })?;
        let reader = Self { file, path: path.into() };
        let names = reader.attribute_names()?;
        require!(
            ["format_version", "kind", "status", "config"].iter().all(|needed| names.iter().any(|name| name == needed)),
            "{shown} is an HDF5 file, but not a langevin result"
        );
        let version: u64 = reader.attribute("format_version")?;
        require!(
            version <= FORMAT_VERSION.into(),
            "{shown} has format version {version}, and this langevin reads up to {FORMAT_VERSION}; use a newer langevin"
        );
        reader.verify_texts()?;
        reader.status().map(|_| reader)
    }

    /// Checks every array against its checksums. Any that is read is checked anyway.
    pub fn verify(&self) -> Result<()> {
        checksum::verify_arrays(&self.file).map_err(|cause| self.failure("its arrays", &cause))
    }

    fn verify_texts(&self) -> Result<()> {
        if !self.has_attribute(checksum::ATTRIBUTE) {
            return Ok(());
        }
        for (name, stored) in self.table(checksum::ATTRIBUTE)? {
            let texts = if name.starts_with('/') { self.labels(&name)? } else { vec![self.text(&name)?] };
            if checksum::digest(&texts) != stored {
                return Err(self.damaged(format_args!("`{name}` does not match its checksum")));
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The error for contents that no run of ours would have written.
    pub fn damaged(&self, what: impl std::fmt::Display) -> Error {
        Error::Input(format!("{} is damaged: {what}", self.path.display()))
    }

    fn part<T>(&self, name: &str, read: hdf5::Result<T>) -> Result<T> {
        read.map_err(|cause| self.failure(&format!("`{name}`"), &cause))
    }

    fn failure(&self, what: &str, cause: &hdf5::Error) -> Error {
        system_failure(&self.path, cause).unwrap_or_else(|| self.damaged(format_args!("cannot read {what} ({cause})")))
    }

    /// Reads `what` from the root, in a way of the caller's own.
    pub(super) fn with_root<T>(&self, what: &str, read: impl FnOnce(&hdf5::Group) -> hdf5::Result<T>) -> Result<T> {
        read(&self.file).map_err(|cause| self.failure(what, &cause))
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.file.attr(name).is_ok()
    }

    pub fn attribute_names(&self) -> Result<Vec<String>> {
        self.file.attr_names().map_err(|cause| self.failure("its attributes", &cause))
    }

    pub fn attribute<T: H5Type>(&self, name: &str) -> Result<T> {
        self.part(name, self.file.attr(name).and_then(|slot| slot.read_scalar()))
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.attribute(name).map(decoded)
    }

    /// An attribute that holds TOML, such as `config` or `identity`.
    pub fn table(&self, name: &str) -> Result<toml::Table> {
        self.text(name)?.parse().map_err(|_| self.damaged(format_args!("`{name}` is not TOML")))
    }

    pub fn status(&self) -> Result<Status> {
        let name = self.text("status")?;
        name.parse().map_err(|_| self.damaged(format_args!("unknown status `{name}`")))
    }

    /// Refuses a result of another kind.
    pub fn expect_kind(self, kind: &str) -> Result<Self> {
        let found = self.text("kind")?;
        require!(found == kind, "{} is a result of `{found}`, and one of `{kind}` is needed", self.path.display());
        Ok(self)
    }

    /// Whether there is an array or a group at `path`.
    pub fn has(&self, path: &str) -> bool {
        self.file.link_exists(path)
    }

    pub fn shape(&self, path: &str) -> Result<Vec<usize>> {
        self.part(path, self.file.dataset(path)).map(|dataset| dataset.shape())
    }

    /// A whole array in row-major order, converted to `T`.
    pub fn array<T: H5Type>(&self, path: &str) -> Result<Vec<T>> {
        self.part(path, self.file.dataset(path).and_then(|dataset| dataset.read_raw()))
    }

    /// The top of an array with two axes.
    pub fn first_rows<T: H5Type>(&self, path: &str, rows: usize) -> Result<ndarray::Array2<T>> {
        self.part(path, self.file.dataset(path).and_then(|dataset| dataset.read_slice_2d((..rows, ..))))
    }

    /// An [`array`](Self::array) that must hold exactly `length` values.
    pub fn array_of<T: H5Type>(&self, path: &str, length: usize) -> Result<Vec<T>> {
        match self.shape(path)?.iter().product::<usize>() {
            found if found == length => self.array(path),
            found => Err(self.damaged(format_args!("`{path}` has {found} values, not {length}"))),
        }
    }

    pub fn labels(&self, path: &str) -> Result<Vec<String>> {
        Ok(self.array(path)?.into_iter().map(decoded).collect())
    }
}

/// HDF5 takes it on trust that stored text is UTF-8.
fn decoded(text: VarLenUnicode) -> String {
    String::from_utf8_lossy(text.as_bytes()).into()
}

fn system_failure(path: &Path, cause: &hdf5::Error) -> Option<Error> {
    system_reason(cause).map(|reason| Error::Failed(format!("cannot read {}: {reason}", path.display())))
}
