//! What is in a sweep's folder, and when two of its runs are the same.

use crate::error::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use toml::Table;

/// They choose images, which `data_hash` identifies however they were chosen.
pub(super) const SUBSET_KEYS: [&str; 2] = ["subset", "test_subset"];

/// Text that is equal for equal tables, but for some keys and whatever their order.
pub(super) fn text_without(table: &Table, ignored: &[&str]) -> String {
    let kept = table.iter().filter(|(key, _)| !ignored.contains(&key.as_str()));
    let mut lines: Vec<String> = kept.map(|(key, value)| format!("{key} = {value}\n")).collect();
    lines.sort();
    lines.concat()
}

pub(super) fn files_ending(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let listing = fs::read_dir(folder).or_input(folder.display())?.flatten();
    let wanted = |name: &str| name.ends_with(ending) && !name.starts_with('.');
    let mut paths: Vec<PathBuf> =
        listing.filter(|entry| wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}
