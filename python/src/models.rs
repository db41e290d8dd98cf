//! What tracing needs to know of a model and of its table.

use crate::errors::exception;
use crate::values::table_of;
use langevin::ModelSettings;
use langevin::internal::formula::ModelFile;
use langevin::internal::particles::model;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::path::PathBuf;

type Shapes = Vec<(String, Vec<usize>)>;

/// Refuses the text of a wrong model. The names in a finite sum are checked only if its columns are given.
#[pyfunction]
pub fn check_model(source: &str, columns: Option<Vec<String>>) -> PyResult<()> {
    let file = ModelFile::parse(source).map_err(exception)?;
    match columns {
        None if file.is_finite_sum() => Ok(()),
        _ => file.resolve(columns.unwrap_or_default()).map(drop).map_err(exception),
    }
}

/// The dimension, the variables and the parameters of a model with this text, or else of this name or path.
#[pyfunction]
pub fn model_shapes(source: Option<&str>, name: Option<String>) -> PyResult<(usize, Shapes, Shapes)> {
    let load = || Ok(ModelSettings { model: name, ..ModelSettings::default() }.load()?.definition.file);
    let file = source.map_or_else(load, ModelFile::parse).map_err(exception)?;
    let variables = file.variables.iter().map(|variable| (variable.name.clone(), variable.shape.clone()));
    let parameters = file.parameters.iter().map(|parameter| (parameter.name.clone(), parameter.shape.clone()));
    Ok((file.dimension, variables.collect(), parameters.collect()))
}

/// The name of each column of a table's file, empty where it has none.
#[pyfunction]
pub fn table_header(path: PathBuf, keys: &Bound<PyDict>) -> PyResult<Vec<String>> {
    let dialect = table_of(keys)?;
    keys.py().detach(|| model::table_header(&path, dialect)).map_err(exception)
}
