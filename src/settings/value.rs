//! What a setting holds: a switch, an item, perhaps an item, or a list of items.

use super::item::{Domain, Item};
use crate::number::comma_separated;
use std::ffi::OsStr;
use toml::{Table, Value};

/// How a setting is typed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arity {
    /// A flag without a value.
    Switch,
    One,
    /// The flag may be repeated, and adds to a list.
    Many,
}

pub trait SettingValue {
    fn arity(&self) -> Arity {
        Arity::One
    }

    /// See [`Item::CHOICES`].
    fn choices(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Takes the word after a flag. A list grows by it.
    fn take(&mut self, word: &OsStr, domain: Domain) -> Result<(), String>;

    /// Empties a list, so that what is given replaces its default.
    fn clear(&mut self) {}

    /// `None` for a setting that is left out. So a new setting that is left out changes no earlier run's identity.
    fn stored(&self) -> Option<Value>;
}

impl SettingValue for bool {
    fn arity(&self) -> Arity {
        Arity::Switch
    }

    fn take(&mut self, word: &OsStr, _: Domain) -> Result<(), String> {
        *self = word.to_string_lossy().parse().map_err(|_| "expected true or false")?;
        Ok(())
    }

    fn stored(&self) -> Option<Value> {
        self.then_some(true.into())
    }
}

impl<T: Item> SettingValue for T {
    fn choices(&self) -> &'static [(&'static str, &'static str)] {
        T::CHOICES
    }

    fn take(&mut self, word: &OsStr, domain: Domain) -> Result<(), String> {
        T::parse_word(word, domain).map(|item| *self = item)
    }

    fn stored(&self) -> Option<Value> {
        Some(Item::stored(self))
    }
}

impl<T: Item> SettingValue for Option<T> {
    fn choices(&self) -> &'static [(&'static str, &'static str)] {
        T::CHOICES
    }

    fn take(&mut self, word: &OsStr, domain: Domain) -> Result<(), String> {
        T::parse_word(word, domain).map(|item| *self = Some(item))
    }

    fn stored(&self) -> Option<Value> {
        self.as_ref().map(Item::stored)
    }
}

/// In a study an array is an axis, so a list is stored as text with commas, or as a table.
impl<T: Item> SettingValue for Vec<T> {
    fn arity(&self) -> Arity {
        Arity::Many
    }

    fn choices(&self) -> &'static [(&'static str, &'static str)] {
        T::CHOICES
    }

    fn take(&mut self, word: &OsStr, domain: Domain) -> Result<(), String> {
        for part in String::parse_word(word, domain)?.split(|letter| letter == ',' && !T::IS_NAMED) {
            self.push(T::parse(part, domain)?);
        }
        Ok(())
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn stored(&self) -> Option<Value> {
        let entry = |(place, item): (usize, &T)| (item.name(place), Item::stored(item));
        match T::IS_NAMED {
            _ if self.is_empty() => None,
            true => Some(self.iter().enumerate().map(entry).collect::<Table>().into()),
            false => Some(comma_separated(self.iter().map(|item| typed(&Item::stored(item)))).into()),
        }
    }
}

/// A value as it would be typed after its flag.
pub fn typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) => number.to_string(),
        Value::Array(items) => comma_separated(items.iter().map(typed)),
        other => other.to_string(),
    }
}
