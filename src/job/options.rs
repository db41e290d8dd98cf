//! Where and how a run is carried out. None of this is part of its identity.

use super::spec::RunSpec;
use crate::device::DeviceChoice;
use crate::settings::{Domain, Item, SettingValue, settings};
use std::ffi::OsStr;
use std::path::PathBuf;

settings! {
    /// Where a run is computed, and where its result goes. By default it takes every GPU, or else the CPU, and touches
    /// no file.
    pub struct RunOptions {
        /// The result, which is also the checkpoint [default: named after the command and its settings]
        #[setting(short('o'), value("FILE"), heading("Running"))]
        pub output: Destination,
        /// auto, cpu, cuda (every visible GPU) or cuda:N
        #[setting(heading("Running"))]
        pub device: DeviceChoice,
        /// Start afresh, replacing whatever the output holds; a finished result stays until the new run ends
        #[setting(heading("Running"))]
        pub force: bool,
        /// Seconds between checkpoints [default: 180, or more if that keeps them under 1% of the time]
        #[setting(value("SECONDS"), non_negative, heading("Running"))]
        pub checkpoint_every: Option<f64>,
    }
}

/// Where a result goes, beside being returned. A run continues whatever its file already holds of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Destination {
    /// Nowhere, so there are no checkpoints either.
    #[default]
    Memory,
    /// A file in the current folder that is named after the run's identity, as the command line does by default.
    Named,
    /// This file.
    File(PathBuf),
    /// Nowhere, but all that its file would hold comes back with it, for a binding to another language.
    #[doc(hidden)]
    Contents,
}

impl Destination {
    pub(crate) fn path_for(&self, spec: &RunSpec) -> Option<PathBuf> {
        match self {
            Self::Memory | Self::Contents => None,
            Self::Named => Some(spec.file_name()),
            Self::File(path) => Some(path.clone()),
        }
    }
}

impl SettingValue for Destination {
    fn take(&mut self, word: &OsStr, domain: Domain) -> Result<(), String> {
        PathBuf::parse_word(word, domain).map(|path| *self = Self::File(path))
    }

    fn stored(&self) -> Option<toml::Value> {
        if let Self::File(path) = self { Some(Item::stored(path)) } else { None }
    }
}
