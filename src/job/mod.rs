//! The life of one long run: its identity, its output, earlier work, checkpoints and progress.

mod computation;
mod earlier;
mod info;
mod init;
mod options;
mod protection;
mod publisher;
mod shard;
mod spec;

pub use computation::{Computation, Outcome};
pub use earlier::{Earlier, attempt_beside};
pub use info::RunInfo;
pub use options::{Destination, RunOptions};
pub use protection::protect;
pub use publisher::Job;
pub use shard::Shard;
pub use spec::{RunSpec, absolute, differences, fingerprint};
