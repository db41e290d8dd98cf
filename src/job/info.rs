//! What every result says of its run.

use crate::error::Result;
use crate::store::{Reader, Status, Stored, stored};
use std::path::PathBuf;
use toml::Table;

stored! {
    /// What every result says of its run.
    pub struct RunInfo {
        /// The command that computes such a result.
        pub kind: String,
        /// How far the run came.
        pub status: Status,
        /// The share of the work that the result holds.
        pub progress: f64,
        /// The resolved settings, as a study that repeats the run.
        pub config: Table,
        /// The settings and hashes that a run must share to continue this one.
        pub identity: Table,
        /// The seed of every random draw.
        pub seed: u64,
        /// The length that the run aims at.
        pub steps: u64,
        /// The device that worked on it last.
        pub device: String,
        /// The release that did.
        pub version: String,
        /// A line for each device and build that has worked on it, and for each change to its numbers.
        pub history: Vec<String>,
        /// Of a run that starts from another, each setting that differs.
        pub changed_from_init: Option<Vec<String>>,
    }
    apart {
        /// The file that holds the result, if one does.
        pub path: Option<PathBuf>,
    }
}

impl RunInfo {
    pub(crate) fn of(file: &Reader) -> Result<Self> {
        Ok(Self { path: Some(file.path().into()), ..Self::read(file)? })
    }
}
