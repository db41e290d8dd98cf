//! What a run is: the settings that repeat it, and the part of them that identifies it.

use crate::error::{Context, Result};
use std::path::Path;
use toml::{Table, Value};

/// A run's resolved settings. Keys are the command's flags, with `_` for `-`.
#[derive(Debug, Clone)]
pub struct RunSpec {
    /// The command, which is also the result's `kind`.
    pub kind: &'static str,
    pub seed: u64,
    /// The one setting that may change without making another run.
    pub steps: u64,
    /// A study of one run: `langevin sweep` repeats it.
    pub config: Table,
    /// What must be equal for an output to be continued.
    pub identity: Table,
    /// A setting that was chosen for the user, such as the precision. A run goes on with the value that its output has.
    pub automatic: Option<&'static str>,
}

impl RunSpec {
    pub fn new(kind: &'static str, seed: u64, steps: u64) -> Self {
        let mut spec = Self { kind, seed, steps, config: Table::new(), identity: Table::new(), automatic: None };
        spec.set("command", kind);
        // TOML's integers are signed.
        spec.set("seed", i64::try_from(seed).map_or_else(|_| Value::from(seed.to_string()), Value::from));
        spec
    }

    /// A setting that changes the result.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        self.identify(key, value.clone());
        self.repeat_with(key, value);
    }

    /// [`set`](Self::set) for a count.
    pub fn set_count(&mut self, key: &str, count: u64) {
        self.set(key, count as i64);
    }

    /// A setting that is needed to repeat the run but may differ when it continues: a path, or the length.
    pub fn repeat_with(&mut self, key: &str, value: impl Into<Value>) {
        self.config.insert(key.into(), value.into());
    }

    /// [`repeat_with`](Self::repeat_with) for a file, which is then found from any folder.
    pub fn repeat_with_path(&mut self, key: &str, path: &Path) -> Result<()> {
        self.repeat_with(key, std::path::absolute(path).or_input(path.display())?.to_string_lossy().as_ref());
        Ok(())
    }

    /// A fact that identifies the run but is no flag, such as a hash of its data.
    pub fn identify(&mut self, key: &str, value: impl Into<Value>) {
        self.identity.insert(key.into(), value.into());
    }
}

/// One phrase for each key whose value differs between two identities.
pub fn differences(there: &Table, here: &Table) -> Vec<String> {
    differing(there, here).map(|(key, [there, here])| format!("{key} is {there} there and {here} here")).collect()
}

/// Each key whose value differs between two identities, and the two values as text.
pub fn differing<'a>(first: &'a Table, second: &'a Table) -> impl Iterator<Item = (&'a str, [String; 2])> {
    let shown = |value: Option<&Value>| value.map_or_else(|| "not set".into(), Value::to_string);
    first
        .keys()
        .chain(second.keys().filter(|key| !first.contains_key(*key)))
        .filter(|key| first.get(*key) != second.get(*key))
        .map(move |key| (key.as_str(), [shown(first.get(key)), shown(second.get(key))]))
}
