//! The engine's errors as exceptions.

use langevin::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};

pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Input(reason) => PyValueError::new_err(reason),
        Error::Failed(reason) => PyRuntimeError::new_err(reason),
        Error::Stopped => PyKeyboardInterrupt::new_err(()),
    }
}
