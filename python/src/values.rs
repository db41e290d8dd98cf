//! Python's plain values as TOML, and back.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList};
use toml::{Table, Value};

/// The text of a TOML file with these keys.
#[pyfunction]
pub fn to_toml(keys: &Bound<PyDict>) -> PyResult<String> {
    table_of(keys).map(|table| table.to_string())
}

/// The keys of a TOML file.
#[pyfunction]
pub fn from_toml(py: Python, text: &str) -> PyResult<Py<PyAny>> {
    let table: Table = text.parse().map_err(|cause| PyValueError::new_err(format!("it is not valid TOML: {cause}")))?;
    object_of(py, table.into())
}

pub fn table_of(keys: &Bound<PyDict>) -> PyResult<Table> {
    keys.iter().map(|(key, value)| Ok((key.str()?.to_string(), value_of(&value)?))).collect()
}

fn value_of(object: &Bound<PyAny>) -> PyResult<Value> {
    if let Ok(keys) = object.cast::<PyDict>() {
        table_of(keys).map(Value::Table)
    } else if let Ok(items) = object.cast::<PyList>() {
        items.iter().map(|item| value_of(&item)).collect::<PyResult<_>>().map(Value::Array)
    } else if object.is_instance_of::<PyBool>() {
        object.extract().map(Value::Boolean)
    } else if object.is_instance_of::<PyInt>() {
        // TOML's integers are signed, so the largest seeds are text.
        Ok(object.extract().map_or_else(|_| object.to_string().into(), Value::Integer))
    } else if object.is_instance_of::<PyFloat>() {
        object.extract().map(Value::Float)
    } else {
        let refusal = |_| PyValueError::new_err(format!("{object:?} is not a number, a string, a list or a dict"));
        object.extract().map(Value::String).map_err(refusal)
    }
}

fn object_of(py: Python, value: Value) -> PyResult<Py<PyAny>> {
    match value {
        Value::String(text) => text.into_py_any(py),
        Value::Integer(number) => number.into_py_any(py),
        Value::Float(number) => number.into_py_any(py),
        Value::Boolean(yes) => yes.into_py_any(py),
        Value::Datetime(time) => time.to_string().into_py_any(py),
        Value::Array(items) => {
            items.into_iter().map(|item| object_of(py, item)).collect::<PyResult<Vec<_>>>()?.into_py_any(py)
        }
        Value::Table(keys) => {
            let dict = PyDict::new(py);
            keys.into_iter().try_for_each(|(key, value)| dict.set_item(key, object_of(py, value)?))?;
            dict.into_py_any(py)
        }
    }
}
