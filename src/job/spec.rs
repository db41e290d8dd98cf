//! What a run is: the settings that repeat it, and the part of them that identifies it.

use crate::error::{Context, Result};
use crate::settings::{Item, Role, Settings, typed};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// A run as its result describes it.
#[derive(Debug, Clone)]
pub struct RunSpec {
    /// The command, which is also the result's `kind`.
    pub kind: &'static str,
    pub seed: u64,
    /// The length, which may change without making another run.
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
        let config = Table::from_iter([("command".into(), kind.into())]);
        let mut spec = Self { kind, seed, steps, identity: config.clone(), config, automatic: None };
        spec.add_fact("seed", seed);
        spec
    }

    /// Adds resolved settings, each in its declared [`Role`]: those that follow from others are left out, and the rest
    /// have their final values. So two ways to write a run give it one identity.
    pub fn add(&mut self, resolved: &impl Settings) {
        for (declaration, value) in resolved.given() {
            if declaration.role == Role::Identity {
                self.identity.insert(declaration.key.into(), in_order(&value));
            }
            if declaration.role != Role::Transient {
                self.config.insert(declaration.key.into(), value);
            }
        }
    }

    /// Removes a setting that always has a value, from a run to which it does not apply.
    pub fn leave_out(&mut self, key: &str) {
        self.identity.remove(key);
        self.config.remove(key).expect("only a setting that is there is left out");
    }

    /// Adds what identifies the run but is no setting, such as a hash of its data.
    pub fn add_fact(&mut self, key: &str, value: impl Item) {
        self.identity.insert(key.into(), value.stored());
    }

    /// Gives a value to a setting that the user left open. It is then the [`automatic`](Self::automatic) one.
    pub fn choose(&mut self, key: &'static str, value: Value) {
        self.identity.insert(key.into(), value.clone());
        self.config.insert(key.into(), value);
        self.automatic = Some(key);
    }

    /// The file of a run that is given no other name.
    pub fn file_name(&self) -> PathBuf {
        format!("{}-{}.h5", self.kind, fingerprint(&self.identity)).into()
    }
}

/// Tables are equal in any order, but the order of a run's named items decides that of its results.
fn in_order(value: &Value) -> Value {
    let Value::Table(named) = value else { return value.clone() };
    named.iter().map(|(name, value)| format!("{name}={}", typed(value))).collect::<Vec<_>>().into()
}

/// A path as `config` holds it, so that it is found from any folder.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).or_input(path.display())
}

/// A short name for a table of settings.
pub fn fingerprint(settings: &Table) -> String {
    let mut lines: Vec<String> = settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    lines.sort();
    hex::encode(&Sha256::digest(lines.concat())[..4])
}

/// One phrase for each key whose value differs between two identities.
pub fn differences(there: &Table, here: &Table) -> Vec<String> {
    differing(there, here).map(|(key, [there, here])| format!("{key} is {there} there and {here} here")).collect()
}

/// Each key whose value differs between two identities, and the two values as text.
pub(super) fn differing<'a>(first: &'a Table, second: &'a Table) -> impl Iterator<Item = (&'a str, [String; 2])> {
    let shown = |value: Option<&Value>| value.map_or_else(|| "not set".into(), Value::to_string);
    first
        .keys()
        .chain(second.keys().filter(|key| !first.contains_key(*key)))
        .filter(|key| first.get(*key) != second.get(*key))
        .map(move |key| (key.as_str(), [shown(first.get(key)), shown(second.get(key))]))
}
