//! The kinds of single value that a setting can hold, or a list of which it can hold.

use crate::number;
use crate::random::Law;
use std::ffi::OsStr;
use std::path::PathBuf;
use toml::Value;

/// The numbers that a setting takes. None is NaN or infinite, and only a seed is a count above 2^53.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Domain {
    #[default]
    Any,
    Positive,
    NonNegative,
    /// A whole number from 1 to this one.
    UpTo(u64),
    Seed,
}

/// A value that can be typed, and stored in a result's `config`.
pub trait Item: Sized {
    /// Each name with its help, if there are only a few values.
    const CHOICES: &[(&str, &str)] = &[];
    /// Whether it is typed as NAME=VALUE. Each in a list then has a flag of its own, and the list is stored as a table.
    const IS_NAMED: bool = false;

    fn parse(text: &str, domain: Domain) -> Result<Self, String>;

    fn stored(&self) -> Value;

    /// The name of a named item at this place of its list.
    fn name(&self, _place: usize) -> String {
        String::new()
    }

    fn parse_word(word: &OsStr, domain: Domain) -> Result<Self, String> {
        Self::parse(word.to_str().ok_or("it is not UTF-8")?, domain)
    }
}

impl Item for f64 {
    fn parse(text: &str, domain: Domain) -> Result<Self, String> {
        match domain {
            Domain::Any => number::finite(text),
            Domain::Positive => number::positive(text),
            Domain::NonNegative => number::non_negative(text),
            Domain::UpTo(_) | Domain::Seed => u64::parse(text, domain).map(|count| count as f64),
        }
    }

    fn stored(&self) -> Value {
        (*self).into()
    }
}

impl Item for u64 {
    fn parse(text: &str, domain: Domain) -> Result<Self, String> {
        match domain {
            Domain::Any | Domain::NonNegative => number::count(text),
            Domain::Positive => number::positive_count(text),
            Domain::UpTo(most) => number::positive_count(text)
                .and_then(|count| if count <= most { Ok(count) } else { Err(format!("expected at most {most}")) }),
            Domain::Seed => number::seed(text),
        }
    }

    /// TOML's integers are signed, so the largest seeds are stored as text.
    fn stored(&self) -> Value {
        i64::try_from(*self).map_or_else(|_| self.to_string().into(), Value::from)
    }
}

super::items_as_text!(String, Law);

impl Item for PathBuf {
    fn parse(text: &str, domain: Domain) -> Result<Self, String> {
        Self::parse_word(text.as_ref(), domain)
    }

    fn parse_word(word: &OsStr, _: Domain) -> Result<Self, String> {
        if word.is_empty() { Err("expected a path".into()) } else { Ok(word.into()) }
    }

    fn stored(&self) -> Value {
        self.to_string_lossy().as_ref().into()
    }
}

/// A key and a TOML value. A shell takes away the quotes that TOML wants around a word, so they are optional.
impl Item for (String, String) {
    const IS_NAMED: bool = true;

    fn parse(text: &str, _: Domain) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        Ok((key.into(), value.into()))
    }

    fn stored(&self) -> Value {
        self.1.parse().unwrap_or_else(|_| self.1.stored())
    }

    fn name(&self, _: usize) -> String {
        self.0.trim().replace('-', "_")
    }
}

/// A parameter's name and its values.
impl Item for (String, Vec<f64>) {
    const IS_NAMED: bool = true;

    fn parse(text: &str, _: Domain) -> Result<Self, String> {
        let (name, values) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        let values = values.replace(['[', ']'], "").split(',').map(number::finite).collect::<Result<_, _>>()?;
        Ok((name.trim().into(), values))
    }

    fn stored(&self) -> Value {
        if let [only] = self.1[..] { only.into() } else { number::comma_separated(&self.1).into() }
    }

    fn name(&self, _: usize) -> String {
        self.0.clone()
    }
}

/// How many of something, typed as a number or as `all`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    /// As many as there are.
    All,
    /// At most so many.
    Count(u64),
}

impl Amount {
    pub(crate) fn out_of(self, total: u64) -> u64 {
        if let Self::Count(count) = self { count.min(total) } else { total }
    }
}

impl Item for Amount {
    fn parse(text: &str, domain: Domain) -> Result<Self, String> {
        match text {
            "all" => Ok(Self::All),
            _ => u64::parse(text, domain).map(Self::Count).map_err(|cause| format!("{cause}, or `all`")),
        }
    }

    fn stored(&self) -> Value {
        if let Self::Count(count) = self { count.stored() } else { "all".into() }
    }
}
