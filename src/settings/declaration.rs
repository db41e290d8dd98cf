//! What is declared of a setting, and what follows from that for a struct of them.

use super::item::Domain;
use super::value::{SettingValue, typed};
use crate::error::{Error, Result, refuse, require, suggestion};
use std::ffi::OsStr;
use toml::{Table, Value};

/// What a setting means for a stored run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// Another value makes another run. It is the default, so that a new setting cannot be forgotten.
    #[default]
    Identity,
    /// It is needed to repeat the run, but may differ when the run continues: a path, or the length.
    Config,
    /// It changes no result, and is not stored.
    Transient,
}

/// All that is known of a setting but its value.
#[derive(Debug, Clone, Default)]
pub struct Declaration {
    /// Its name in Rust and in a study. Its flag has `-` for `_`.
    pub key: &'static str,
    pub help: String,
    pub heading: Option<&'static str>,
    /// What stands for the value in the help.
    pub placeholder: Option<&'static str>,
    pub domain: Domain,
    pub role: Role,
    pub is_positional: bool,
    pub is_required: bool,
    /// Whether a value may begin with a minus sign without being a number, as a formula or a list may.
    pub allows_minus: bool,
    pub short: Option<char>,
    pub alias: Option<&'static str>,
    excluded: &'static [&'static str],
    needed: Option<&'static str>,
}

impl Declaration {
    /// That of a field of this group, which hands down its heading and its role.
    pub fn member(&self, key: &'static str, help: &str) -> Self {
        Self { key, help: help.trim().into(), heading: self.heading, role: self.role, ..Self::default() }
    }

    pub fn flag(&self) -> String {
        self.key.replace('_', "-")
    }

    /// Adds help that is not known until the program runs.
    pub fn more_help(self, more: String) -> Self {
        Self { help: self.help + &more, ..self }
    }

    pub fn heading(self, heading: &'static str) -> Self {
        Self { heading: Some(heading), ..self }
    }

    pub fn value(self, placeholder: &'static str) -> Self {
        Self { placeholder: Some(placeholder), ..self }
    }

    pub fn positive(self) -> Self {
        Self { domain: Domain::Positive, ..self }
    }

    pub fn non_negative(self) -> Self {
        Self { domain: Domain::NonNegative, ..self }
    }

    pub fn up_to(self, most: u64) -> Self {
        Self { domain: Domain::UpTo(most), ..self }
    }

    pub fn seed(self) -> Self {
        Self { domain: Domain::Seed, heading: Some("Running"), ..self }
    }

    pub fn config_only(self) -> Self {
        Self { role: Role::Config, ..self }
    }

    pub fn transient(self) -> Self {
        Self { role: Role::Transient, ..self }
    }

    pub fn positional(self) -> Self {
        Self { is_positional: true, ..self }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn allows_minus(self) -> Self {
        Self { allows_minus: true, ..self }
    }

    pub fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    pub fn alias(self, flag: &'static str) -> Self {
        Self { alias: Some(flag), ..self }
    }

    pub fn excludes(self, keys: &'static [&'static str]) -> Self {
        Self { excluded: keys, ..self }
    }

    pub fn needs(self, key: &'static str) -> Self {
        Self { needed: Some(key), ..self }
    }
}

/// One field of a struct of settings.
pub struct Setting<'a> {
    pub declaration: Declaration,
    pub value: &'a mut dyn SettingValue,
}

impl Setting<'_> {
    /// Replaces the value by what these words say.
    pub fn assign(&mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
        self.value.clear();
        for word in words {
            self.value.take(word.as_ref(), self.declaration.domain).map_err(|cause| {
                let word = word.as_ref().display();
                Error::Input(format!("invalid value '{word}' for '--{}': {cause}", self.declaration.flag()))
            })?;
        }
        Ok(())
    }

    fn assign_stored(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Table(named) => self.assign(named.iter().map(|(name, value)| format!("{name}={}", typed(value)))),
            _ => self.assign([typed(value)]),
        }
    }
}

/// A field that is one setting, or a group of them.
pub trait Declare {
    fn declare<'a>(&'a mut self, declaration: Declaration, all: &mut Vec<Setting<'a>>);
}

impl<T: SettingValue> Declare for T {
    fn declare<'a>(&'a mut self, declaration: Declaration, all: &mut Vec<Setting<'a>>) {
        all.push(Setting { declaration, value: self });
    }
}

/// A struct that [`settings!`](super::settings) has declared.
pub trait Settings: Declare + Default + Clone {
    /// Every setting, with those of a group in its place.
    fn settings(&mut self) -> Vec<Setting<'_>> {
        let mut all = Vec::new();
        self.declare(Declaration::default(), &mut all);
        all
    }

    fn keys() -> Vec<&'static str> {
        Self::default().settings().iter().map(|setting| setting.declaration.key).collect()
    }

    /// Each setting that is not left out, with its stored value.
    fn given(&self) -> Vec<(Declaration, Value)> {
        let stored = |setting: Setting| Some((setting.declaration, setting.value.stored()?));
        self.clone().settings().into_iter().filter_map(stored).collect()
    }

    /// The defaults, but for the keys of a table. `owner` says whose settings they are.
    fn from_table(table: &Table, owner: &str) -> Result<Self> {
        let mut result = Self::default();
        let mut settings = result.settings();
        for (key, value) in table {
            let Some(setting) = settings.iter_mut().find(|setting| setting.declaration.key == key) else {
                refuse!("`{key}` is not a setting of `{owner}`{}", suggestion(key, Self::keys()));
            };
            setting.assign_stored(value)?;
        }
        result.validate().map(|()| result)
    }

    /// Refuses what no flag would take, and settings that do not go together.
    fn validate(&self) -> Result<()> {
        let mut copy = self.clone();
        let mut given = Vec::new();
        for mut setting in copy.settings() {
            if let Some(value) = setting.value.stored() {
                setting.assign_stored(&value)?;
                given.push(setting.declaration);
            }
        }
        for one in &given {
            if let Some(other) = given.iter().find(|other| one.excluded.contains(&other.key)) {
                refuse!("--{} cannot be used with --{}", one.flag(), other.flag());
            }
            if let Some(needed) = one.needed {
                require!(given.iter().any(|other| other.key == needed), "--{} needs --{needed}", one.flag());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::settings;

    settings! {
        pub struct Inner {
            /// A list.
            #[setting(positive)]
            pub sizes: Vec<f64> = vec![0.5, 2.0],
            /// A path.
            #[setting(config_only, excludes(&["count"]))]
            pub file: Option<String>,
        }
    }

    settings! {
        pub struct Outer {
            /// A count.
            #[setting(up_to(9))]
            pub count: Option<u64>,
            /// A switch.
            pub fast: bool,
            /// A group.
            pub inner: Inner,
        }
    }

    fn parsed(text: &str) -> Result<Outer> {
        Outer::from_table(&text.parse().unwrap(), "test")
    }

    #[test]
    fn a_table_replaces_the_defaults_and_comes_back_as_it_is_stored() {
        let outer = parsed("count = '3'\nsizes = ['1/4', 8]\nfast = true").unwrap();
        assert_eq!(outer, Outer { count: Some(3), fast: true, inner: Inner { sizes: vec![0.25, 8.0], file: None } });
        let stored: Table = outer.given().into_iter().map(|(one, value)| (one.key.into(), value)).collect();
        assert_eq!(stored.to_string(), "count = 3\nfast = true\nsizes = \"0.25,8\"\n");
        assert_eq!(Outer::from_table(&stored, "test").unwrap(), outer);
    }

    #[test]
    fn a_struct_is_held_to_the_same_rules_as_a_table() {
        let inner = |sizes, file| Inner { sizes, file };
        for (text, built, words) in [
            ("count = 10", Outer { count: Some(10), ..Outer::default() }, "'--count': expected at most 9"),
            ("sizes = nan", Outer { inner: inner(vec![f64::NAN], None), ..Outer::default() }, "above 0"),
            (
                "count = 1\nfile = 'f'",
                Outer { count: Some(1), fast: false, inner: inner(vec![], Some("f".into())) },
                "--file cannot be used with --count",
            ),
        ] {
            for refusal in [parsed(text).unwrap_err(), built.validate().unwrap_err()] {
                assert!(refusal.to_string().contains(words), "{refusal}");
            }
        }
        assert!(parsed("size = 1").unwrap_err().to_string().contains("did you mean `sizes`"));
    }
}
