//! Result files: HDF5 with named dimensions, replaced atomically and never changed in place.

mod checksum;
mod lock;
mod output;
mod reader;
mod replace;
mod spec;
mod writer;

pub use lock::Activity;
pub use output::{Output, attempt_path, attempted_output, resolve};
pub use reader::{Reader, read_steadily};
pub use replace::{replace_contents, replace_file, require_distinct, require_writable};
pub use spec::{RunSpec, differences, differing};
pub use writer::Writer;

use std::fmt;

/// The version of the layout that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// How far a run came.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Complete,
    Interrupted,
    Diverged,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Interrupted => "interrupted",
            Self::Diverged => "diverged",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}

/// HDF5's own locks fail on some cluster file systems, and a file that never changes needs none.
fn unlocked_file() -> hdf5::FileBuilder {
    let mut builder = hdf5::File::with_options();
    builder.with_fapl(|access| access.file_locking(false));
    builder
}

/// HDF5 buries the system's reason for a failure, such as a full disk, among descriptors and offsets.
fn system_reason(cause: &impl fmt::Display) -> Option<String> {
    Some(cause.to_string().split("error message = '").nth(1)?.split('\'').next()?.into())
}
