//! A summary as data, printed as text, JSON or CSV.

use crate::error::{Context, Result};
use crate::number::significant;
use serde_json::{Map, Value};
use std::fmt;

/// The most rows or list items that the text form prints; JSON and CSV have them all.
const MOST_ROWS: usize = 130;
const MOST_ITEMS: usize = 8;

/// Named facts, tables and warnings. Names are JSON keys, in snake case; NaN becomes null.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    facts: Map<String, Value>,
    /// The facts that are lists of phrases.
    listed: Vec<String>,
    tables: Vec<SummaryTable>,
    /// The columns of lists that the text form shows as their lengths.
    counted: Vec<String>,
    /// Names of facts and tables, and what the text form calls them instead.
    captions: Vec<(String, String)>,
    notes: Vec<String>,
}

/// Rows of named cells. A cell that a row lacks is empty.
#[derive(Debug, Clone)]
struct SummaryTable {
    name: String,
    rows: Vec<Map<String, Value>>,
}

impl Summary {
    pub fn fact(&mut self, name: &str, value: impl Into<Value>) {
        self.facts.insert(name.into(), value.into());
    }

    /// A fact that is a list of phrases, of which the text form prints every one, on a line of its own.
    pub fn lines(&mut self, name: &str, phrases: Vec<String>) {
        self.fact(name, phrases);
        self.listed.push(name.into());
    }

    /// Adds a table whose rows are JSON objects. The first table is the one that CSV shows.
    pub fn table(&mut self, name: &str, rows: impl IntoIterator<Item = Value>) {
        let objects = rows.into_iter().filter_map(|row| if let Value::Object(row) = row { Some(row) } else { None });
        self.tables.push(SummaryTable { name: name.into(), rows: objects.collect() });
    }

    /// Has the text form show only how many items each list of this column has; JSON and CSV hold them all.
    pub fn count_in_text(&mut self, column: &str) {
        self.counted.push(column.into());
    }

    /// Has the text form call a fact or a table by other words than its name.
    pub fn caption(&mut self, name: &str, words: &str) {
        self.captions.push((name.into(), words.into()));
    }

    fn caption_of(&self, name: &str) -> String {
        let given = self.captions.iter().find(|caption| caption.0 == name);
        given.map_or_else(|| name.replace('_', " "), |caption| caption.1.clone())
    }

    /// A sentence that the reader must not miss.
    pub fn note(&mut self, sentence: impl Into<String>) {
        self.notes.push(sentence.into());
    }

    pub fn facts(&self) -> &Map<String, Value> {
        &self.facts
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn json(&self) -> Value {
        let mut all = self.facts.clone();
        all.extend(self.tables.iter().map(|table| (table.name.clone(), table.rows.clone().into())));
        all.insert("notes".into(), self.notes.clone().into());
        all.into()
    }

    /// The first table, or else the facts as one row.
    pub fn csv(&self) -> Result<Vec<u8>> {
        let facts = SummaryTable { name: String::new(), rows: vec![self.facts.clone()] };
        let cell = |_: &str, value: &Value| match value {
            Value::Null => String::new(),
            Value::Array(items) if items.is_empty() => String::new(),
            // A spreadsheet would run such text as a formula.
            Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in self.tables.first().unwrap_or(&facts).cells(cell) {
            writer.write_record(row).or_failed("cannot write CSV")?;
        }
        writer.into_inner().or_failed("cannot write CSV")
    }
}

impl SummaryTable {
    /// The header, then every row.
    fn cells(&self, cell: impl Fn(&str, &Value) -> String) -> Vec<Vec<String>> {
        let mut columns: Vec<String> = Vec::new();
        for name in self.rows.iter().flat_map(Map::keys) {
            if !columns.contains(name) {
                columns.push(name.clone());
            }
        }
        let row = |row: &Map<String, Value>| {
            columns.iter().map(|name| cell(name, row.get(name).unwrap_or(&Value::Null))).collect()
        };
        std::iter::once(columns.clone()).chain(self.rows.iter().map(row)).collect()
    }
}

fn readable(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => significant(number.as_f64().unwrap_or(f64::NAN), 5),
        Value::Number(number) => number.to_string(),
        Value::Array(items) => {
            let more = (items.len() > MOST_ITEMS).then(|| format!("… ({} in all)", items.len()));
            items.iter().take(MOST_ITEMS).map(readable).chain(more).collect::<Vec<_>>().join(", ")
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| format!("{} {}", name.replace('_', " "), readable(value)))
            .collect::<Vec<_>>()
            .join(", "),
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = self.facts.keys().map(|name| self.caption_of(name).len()).max().unwrap_or(0);
        for (name, value) in &self.facts {
            let text = match value.as_array().filter(|_| self.listed.contains(name)) {
                Some(lines) => lines.iter().map(readable).collect::<Vec<_>>().join(&format!("\n{:width$}  ", "")),
                None => readable(value),
            };
            writeln!(out, "{:width$}  {text}", self.caption_of(name))?;
        }
        for table in self.tables.iter().filter(|table| !table.rows.is_empty()) {
            writeln!(out, "\n{}:", self.caption_of(&table.name))?;
            let mut rows = table.cells(|column, value| match value {
                Value::Array(items) if self.counted.iter().any(|name| name == column) => items.len().to_string(),
                _ => readable(value),
            });
            rows.truncate(MOST_ROWS + 1);
            let widths: Vec<usize> = (0..rows[0].len())
                .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0))
                .collect();
            for row in &rows {
                let cells: Vec<String> =
                    row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
                writeln!(out, "  {}", cells.join("  ").trim_end())?;
            }
            if table.rows.len() > MOST_ROWS {
                writeln!(out, "  … {} rows in all; --json has every one", table.rows.len())?;
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "\nnote: {note}"))
    }
}
