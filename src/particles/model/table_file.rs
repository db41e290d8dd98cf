//! A table's file, which is text or a NumPy array.

use super::table::{Dialect, Sheet, Table, check_size, is_other_label, take_case_of};
use crate::error::{Result, refuse, require, suggestion};
use crate::formula::Column;
use crate::store::npy::{self, NpyColumns};
use std::borrow::Cow;

pub(super) enum TableFile<'a> {
    Text(Cow<'a, str>),
    Array(&'a [u8]),
}

/// A table whose columns are known.
pub(super) enum OpenTable<'a> {
    Text(Box<Sheet<'a>>),
    Array(NpyColumns<'a>),
}

impl<'a> TableFile<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        if bytes.starts_with(npy::MAGIC) { Self::Array(bytes) } else { Self::Text(String::from_utf8_lossy(bytes)) }
    }

    /// `names` are those in use, which a heading matches in any case. An array needs no dialect.
    pub fn open(&self, dialect: Dialect, names: &[&str]) -> Result<OpenTable<'_>> {
        Ok(match self {
            Self::Text(text) => OpenTable::Text(Sheet::open(text, dialect, names)?.into()),
            Self::Array(bytes) => {
                let mut array = NpyColumns::open(bytes)?;
                take_case_of(names, &mut array.names);
                OpenTable::Array(array)
            }
        })
    }
}

impl OpenTable<'_> {
    /// Each column's name, empty where it has none.
    pub fn header(&self) -> &Vec<String> {
        match self {
            Self::Text(sheet) => &sheet.header,
            Self::Array(array) => &array.names,
        }
    }

    /// See [`Sheet::read`].
    pub fn read(&self, columns: &[Column], is_by_place: bool) -> Result<Table> {
        match self {
            Self::Text(sheet) => sheet.read(columns, is_by_place),
            Self::Array(array) => read_array(array, columns),
        }
    }

    /// See [`Sheet::check_labels`].
    pub fn check_labels(&self, table: &Table, columns: &[Column]) -> Result<()> {
        match self {
            Self::Text(sheet) => sheet.check_labels(table, columns),
            Self::Array(array) => table.absent_label(columns).map_or(Ok(()), |(place, label)| {
                let found = array.text(0, place);
                let hint = suggestion(label, [found.as_str()]);
                refuse!(
                    "no row has the label '{label}' in column {}; row 0 has `{found}`{hint}",
                    column_name(array, place)
                )
            }),
        }
    }
}

fn read_array(array: &NpyColumns, columns: &[Column]) -> Result<Table> {
    check_size(array.rows, columns.len())?;
    let mut values = Vec::with_capacity(array.rows * columns.len());
    for row in 0..array.rows {
        for Column { place, label } in columns {
            let at = || format!("row {row}, column {}: `{}`", column_name(array, *place), array.text(row, *place));
            values.push(match (label, array.number(row, *place)) {
                (None, Some(number)) if number.is_finite() => number,
                (None, Some(_)) => refuse!("{} is not a finite number", at()),
                (None, None) => refuse!("{} is text; compare it with a label, or leave the column out", at()),
                (Some(label), _) => {
                    let text = array.text(row, *place);
                    require!(
                        text == *label || is_other_label(&text, label, *place, &array.names, columns),
                        "{} may be a missing or mistyped label, and not one other than '{label}'; \
                         correct it, or compare with it too",
                        at()
                    );
                    f64::from(text == *label)
                }
            });
        }
    }
    Ok(Table { rows: array.rows as u32, columns: columns.len(), values })
}

fn column_name(array: &NpyColumns, place: usize) -> String {
    match array.names[place].as_str() {
        "" => place.to_string(),
        name => format!("`{name}`"),
    }
}
