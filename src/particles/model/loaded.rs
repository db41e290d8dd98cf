//! A model that is ready to run.

use super::settings::ModelSettings;
use super::table::Table;
use crate::dynamics::{Gradient, Minibatch};
use crate::error::{Result, require};
use crate::formula::{Column, Definition, Formula, Graph, Input};
use crate::job::RunSpec;
use crate::method::Method;
use sha2::{Digest, Sha256};
use std::path::Path;

/// A longer parameter is known by its hash in a run's identity.
const MOST_SHOWN_VALUES: usize = 8;
/// From this many on, a summary names only the first and the last columns.
const MOST_SHOWN_COLUMNS: usize = 65;

/// A model whose formulas have been checked, with its parameters and any table.
#[derive(Debug, Clone)]
pub struct Model {
    #[doc(hidden)]
    pub definition: Definition,
    /// The rows of a finite sum.
    #[doc(hidden)]
    pub table: Option<Table>,
    /// The settings that give this model again, from any folder.
    pub(super) settings: ModelSettings,
}

impl Model {
    /// A built-in model's name, or a file's without its folder.
    pub fn name(&self) -> String {
        let name = Path::new(self.settings.model.as_deref().unwrap_or_default());
        name.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The number of coordinates.
    pub fn dimension(&self) -> usize {
        self.definition.file.dimension
    }

    /// How many rows and which columns of the table were read, such as "64 rows of dose, response".
    pub fn table_summary(&self) -> Option<String> {
        let table = self.table.as_ref()?;
        let mut columns: Vec<(usize, &Column)> = self.definition.used_columns.iter().enumerate().collect();
        columns.sort_by_key(|(_, column)| column.place);
        let describe = |&(cell, Column { place, label }): &(usize, &Column)| {
            let name = match self.definition.columns[*place].as_str() {
                "" => format!("row[{place}]"),
                name => name.into(),
            };
            let Some(label) = label else { return name };
            format!("{name} == '{label}' (in {})", (0..table.rows).map(|row| table.row(row)[cell]).sum::<f64>())
        };
        let rows = if table.rows == 1 { "row" } else { "rows" };
        let mut columns = columns.iter().map(describe).collect::<Vec<_>>();
        if let count @ MOST_SHOWN_COLUMNS.. = columns.len() {
            columns.splice(2..count - 2, [format!("{} more", count - 4)]);
        }
        Some(format!("{} {rows} of {}", table.rows, columns.join(", ")))
    }

    /// Whether the model or one of these formulas is computed in another form than it was written in, so as not to
    /// overflow. That rounds otherwise than release 0.1.0 did.
    #[doc(hidden)]
    pub fn is_stabilised<'t>(&self, observables: impl IntoIterator<Item = &'t str>) -> bool {
        let graph = Graph::default();
        let model = self.definition.instance(&graph);
        let (x, _) = self.definition.inputs(&graph);
        let build = |text| model.value(&Formula::parse("formula", text)?, &x, graph.input(Input::Step));
        self.definition.is_stabilised
            || observables.into_iter().any(|text| build(text).is_ok() && model.is_stabilised())
    }

    /// The gradient that a method estimates from the table, or else the exact one.
    pub(crate) fn gradient(&self, method: Option<Method>) -> Gradient<'static> {
        let minibatch = |(method, table): (Method, &Table)| {
            Gradient::Minibatch(Minibatch { method, rows: table.rows, control_variate: None })
        };
        method.zip(self.table.as_ref()).map_or(Gradient::Exact, minibatch)
    }

    /// For the commands that measure no test loss.
    pub(crate) fn refuse_test_data(&self, command: &str) -> Result<()> {
        require!(self.settings.test_data.is_none(), "--test-data is for `sample`; `{command}` measures no test loss");
        Ok(())
    }

    /// A hash of the formulas. Comments, layout and paths are no part of it.
    pub(crate) fn digest(&self) -> String {
        let mut formulas: Vec<_> =
            self.definition.file.formulas.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        formulas.sort();
        digest(formulas.concat().as_bytes())
    }

    /// Makes the model part of a run: its settings repeat it, and its contents identify it.
    pub(crate) fn describe(&self, spec: &mut RunSpec) {
        spec.add(&self.settings);
        spec.add_fact("model", self.digest());
        for parameter in &self.definition.file.parameters {
            let key = format!("parameter {}", parameter.name);
            match parameter.values.len() > MOST_SHOWN_VALUES {
                true => spec.add_fact(&key, digest(bytemuck::cast_slice(&parameter.values))),
                false => spec.add_fact(&key, (parameter.name.clone(), parameter.values.clone())),
            }
        }
        if let Some(table) = &self.table {
            spec.add_fact("data", table.digest());
            table.test_digest().into_iter().for_each(|digest| spec.add_fact("test_data", digest));
        }
    }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}
