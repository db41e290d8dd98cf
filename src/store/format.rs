//! What all who open a result file agree on.

use std::fmt;

/// The version of the layout that this build writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;

/// HDF5's own locks fail on some cluster file systems, and a file that never changes needs none.
pub(super) fn unlocked_file() -> hdf5::FileBuilder {
    let mut builder = hdf5::File::with_options();
    builder.with_fapl(|access| access.file_locking(false));
    builder
}

/// HDF5 buries the system's reason for a failure, such as a full disk, among descriptors and offsets.
pub(super) fn system_reason(cause: &impl fmt::Display) -> Option<String> {
    Some(cause.to_string().split("error message = '").nth(1)?.split('\'').next()?.into())
}
