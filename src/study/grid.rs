//! From a grid of settings to single runs. Every array is an axis, and `"= formula"` follows from the other settings.

use crate::error::{Context, Result, refuse, require};
use crate::{formula, number};
use toml::{Table, Value};

/// The most runs that a study may have.
pub const MAX_RUNS: usize = 100_000;

/// Ways to give a run's length, of which one replaces the others.
pub const LENGTH_KEYS: [&str; 3] = ["epochs", "steps", "time"];

/// Flags that take several numbers.
const LIST_KEYS: [&str; 5] = ["x0", "y0", "spread", "range", "joint"];

/// The hashes in a result's identity, each with the settings that choose what it is a hash of.
const HASHES: [(&str, &[&str]); 5] = [
    ("data", &["data", "model", "model_source"]),
    ("data_hash", &["data", "subset", "test_subset"]),
    ("test_data", &["test_data", "model", "model_source"]),
    ("init", &["init"]),
    ("init_hash", &["init"]),
];

/// Settings, some of which are axes.
pub struct SettingsGrid {
    settings: Table,
    /// Of a result that is repeated, the hashes that its inputs had.
    pub hashes: Table,
}

impl SettingsGrid {
    /// `identity` is that of the result which the settings come from, or else empty.
    pub fn new(settings: Table, mut identity: Table) -> Self {
        identity.retain(|key, _| HASHES.iter().any(|(hash, _)| *hash == key));
        Self { settings, hashes: identity }
    }

    /// An input that the changes name is taken as it now is.
    pub fn change(&mut self, changes: &Table) {
        overwrite(&mut self.settings, changes);
        for (hash, _) in HASHES.iter().filter(|(_, settings)| settings.iter().any(|key| changes.contains_key(*key))) {
            self.hashes.remove(*hash);
        }
    }
}

/// Lays `changes` over `grid`.
pub fn overwrite(grid: &mut Table, changes: &Table) {
    // Together these two give the step size, so neither can replace the other.
    let has_both = grid.contains_key("time") && grid.contains_key("steps");
    if !has_both && LENGTH_KEYS.iter().any(|key| changes.contains_key(*key)) {
        grid.retain(|key, _| !LENGTH_KEYS.contains(&key));
    }
    // A model's text outranks its name, so the text of the replaced model must go.
    if changes.contains_key("model") {
        grid.remove("model_source");
    }
    for (key, change) in changes {
        match (grid.get_mut(key), change) {
            (Some(Value::Table(inner)), Value::Table(change)) => inner.extend(change.clone()),
            _ => drop(grid.insert(key.clone(), change.clone())),
        }
    }
}

/// The settings of every run of these grids, in the order written, each with its grid.
pub fn expand(grids: &[SettingsGrid]) -> Result<Vec<(&SettingsGrid, Table)>> {
    let count = grids.iter().map(|grid| size(&grid.settings)).sum::<f64>();
    require!(count <= MAX_RUNS as f64, "this study has {count:.0} runs, and the limit is {MAX_RUNS}");
    let mut runs = Vec::new();
    for grid in grids {
        for mut run in combinations(&grid.settings)? {
            evaluate_formulas(&mut run, Vec::new())?;
            runs.push((grid, run));
        }
    }
    Ok(runs)
}

fn size(grid: &Table) -> f64 {
    let choices = |value: &Value| match value {
        Value::Array(items) => items.len().max(1) as f64,
        Value::Table(inner) => size(inner),
        _ => 1.0,
    };
    grid.values().map(choices).product()
}

fn combinations(grid: &Table) -> Result<Vec<Table>> {
    let mut runs = vec![Table::new()];
    for (key, value) in grid {
        let is_flat = |items: &[Value]| !items.is_empty() && items.iter().all(|item| number::of_toml(item).is_some());
        let choices = match value {
            Value::Array(items) if key == "step_sizes" && is_flat(items) => vec![value.clone()],
            Value::Array(items) if LIST_KEYS.contains(&key.as_str()) && is_flat(items) => refuse!(
                "`{key} = {value}` could be one list or an axis: write [{value}] for one list, and [[…], […]] for an axis"
            ),
            Value::Array(items) => items.clone(),
            Value::Table(inner) => combinations(inner)?.into_iter().map(Value::Table).collect(),
            single => vec![single.clone()],
        };
        require!(!choices.is_empty(), "`{key}` is an empty list, which leaves no runs");
        let with =
            |run: &Table, choice: &Value| run.clone().into_iter().chain([(key.clone(), choice.clone())]).collect();
        runs = runs.iter().flat_map(|run| choices.iter().map(|choice| with(run, choice))).collect();
    }
    Ok(runs)
}

fn evaluate_formulas(settings: &mut Table, mut known: Vec<(String, f64)>) -> Result<()> {
    known.extend(settings.iter().filter_map(|(key, value)| Some((key.clone(), number::of_toml(value)?))));
    for (key, value) in settings {
        if let Value::Table(inner) = value {
            evaluate_formulas(inner, known.clone())?;
        } else if let Some(text) = value.as_str().and_then(|text| text.strip_prefix('=')) {
            let result = formula::constant(text, &known).or_input(format_args!("in `{key}`"))?;
            known.push((key.clone(), result));
            *value = result.into();
        }
    }
    Ok(())
}
