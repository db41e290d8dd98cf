//! Result files: HDF5 with named dimensions, replaced atomically and never changed in place.

mod checksum;
mod contents;
mod format;
mod lock;
pub mod npy;
mod output;
mod reader;
mod replace;
mod status;
mod stored;
mod transfer;
mod writer;

pub use contents::{Contents, NamedArray, StoredValues};
pub use format::FORMAT_VERSION;
use format::{system_reason, unlocked_file};
pub use lock::Activity;
pub use output::{Output, attempt_path, attempted_output, resolve};
pub use reader::{Reader, read_steadily};
pub use replace::{replace_contents, replace_file, require_distinct, require_writable};
pub use status::Status;
pub use stored::{Loader, Location, Stored, write_array};
pub(crate) use stored::{stored, stored_as_text};
pub use writer::Writer;
