//! The settings that name a model, and the models that are built in.

use crate::settings::settings;
use include_dir::{Dir, include_dir};
use std::path::PathBuf;

pub(super) static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/data/models");
pub(super) const DEFAULT_MODEL: &str = "figure1";

settings! {
    /// Which model, and its parameters. [`load`](Self::load) reads it.
    pub struct ModelSettings {
        /// A model file, or the name of one that is built in
        #[setting(positional, config_only, more_help(format!(": {} [default: {DEFAULT_MODEL}]", built_in_names().join(", "))))]
        pub model: Option<String>,
        /// The text of a model file, in place of MODEL's
        #[setting(value("TOML"), allows_minus, config_only)]
        pub model_source: Option<String>,
        /// The table of a finite sum, in place of the one that the model names
        #[setting(value("CSV"), config_only)]
        pub data: Option<PathBuf>,
        /// sample: a table with the same columns, on which the loss is only measured
        #[setting(value("CSV"), config_only)]
        pub test_data: Option<PathBuf>,
        /// How to read the table, where it could be read in two ways; may be repeated [keys: separator, decimal, header,
        /// row_names, comments, skip, footer]
        #[setting(value("KEY=VALUE"), config_only)]
        pub table: Vec<(String, String)>,
        /// A parameter's value, or its values separated by commas; may be repeated
        #[setting(value("NAME=VALUE"), config_only)]
        pub set: Vec<(String, Vec<f64>)>,
    }
}

pub(super) fn built_in_names() -> Vec<&'static str> {
    let mut names: Vec<_> = BUILT_IN.files().filter_map(|file| file.path().to_str()?.strip_suffix(".toml")).collect();
    names.sort_unstable();
    names
}
