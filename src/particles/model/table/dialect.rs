//! What a user may state about a table's form, in a model file's `table` or with `--table`.

use serde::Deserialize;

/// A key that is left out is found from the file, if that has only one reading.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dialect {
    pub separator: Option<Separator>,
    pub decimal: Option<DecimalMark>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// Whether each row begins with a name, which is no column.
    pub row_names: Option<bool>,
    /// Whether `#` begins a comment.
    pub comments: Option<bool>,
    /// The lines to pass over at the top.
    #[serde(default)]
    pub skip: usize,
    /// The lines to pass over at the end, not counting blank ones.
    pub footer: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[repr(u8)]
pub enum Separator {
    #[serde(alias = "\t")]
    Tab = b'\t',
    #[serde(alias = ";")]
    Semicolon = b';',
    #[serde(alias = ",")]
    Comma = b',',
    #[serde(alias = "|")]
    Bar = b'|',
    /// Any run of spaces and tabs.
    #[serde(alias = " ")]
    Space = b' ',
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    #[serde(alias = ".")]
    Point,
    #[serde(alias = ",")]
    Comma,
}

impl Separator {
    pub const ALL: [Self; 5] = [Self::Tab, Self::Semicolon, Self::Comma, Self::Bar, Self::Space];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// How a message ends when a key would settle its doubt.
pub fn settled_by(key: &str, values: &str) -> String {
    format!("set `table.{key}` in the model, or `--table {key}=…`, to {values}")
}
