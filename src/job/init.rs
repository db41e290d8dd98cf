//! How a run differs from the one that `--init` starts it from. No setting carries over by itself, so each is named.

use super::spec::{RunSpec, differing};
use crate::store::Reader;
use std::path::Path;
use toml::Table;

/// The identity of the run that this one starts from. A merge may no longer find it.
pub(super) fn identity(spec: &RunSpec) -> Option<Table> {
    Reader::open(Path::new(spec.config.get("init")?.as_str()?)).ok()?.table("identity").ok()
}

/// A phrase for each setting that differs. Identities hold the resolved settings, and no paths or lengths.
pub(super) fn changes(before: &Table, now: &Table) -> Vec<String> {
    let phrase = |(key, [before, now]): (&str, [String; 2])| match key {
        // These differ whenever one run follows another.
        "command" | "x0" | "spread" | "start_time" | "shard" => None,
        _ if key.starts_with("init") => None,
        // No step depends on it.
        "test_data" => None,
        // `converge` has a list, as text, where `sample` has one number.
        _ if before.trim_matches('"') == now.trim_matches('"') => None,
        // These are known by their hashes.
        "model" => Some("the model's formulas differ".into()),
        "data" | "data_hash" => Some("the data differ".into()),
        _ => Some(format!("{key} was {before} and is {now}")),
    };
    let mut phrases: Vec<String> = differing(before, now).filter_map(phrase).collect();
    phrases.sort();
    phrases.dedup();
    phrases
}
