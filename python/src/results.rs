//! Results of any kind, as NumPy arrays with named axes.

use crate::errors::exception;
use langevin::Control;
use langevin::internal::net::data::{MEAN, STD};
use langevin::internal::store::{Contents, NamedArray, Output, Reader, StoredValues, read_steadily};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::path::PathBuf;

type Axes = Vec<(String, usize)>;
/// A vector of numbers, or a list of strings.
type Flat<'py> = Bound<'py, PyAny>;
/// The attributes, the axes in the root, and the arrays.
type Parts<'py> = (Vec<(String, Flat<'py>)>, Axes, Vec<(String, Axes, Flat<'py>)>);

macro_rules! conversions {
    ($($variant:ident($number:ty)),*) => {
        /// Numbers are handed over, and not copied.
        fn flat(py: Python<'_>, values: StoredValues) -> PyResult<Flat<'_>> {
            match values {
                $(StoredValues::$variant(numbers) => Ok(numbers.into_pyarray(py).into_any()),)*
                StoredValues::Text(texts) => texts.into_pyobject(py),
            }
        }

        fn values_of(name: &str, flat: &Flat) -> PyResult<StoredValues> {
            $(if let Ok(numbers) = flat.extract::<PyReadonlyArray1<$number>>() {
                return Ok(StoredValues::$variant(numbers.as_array().to_vec()));
            })*
            let refusal = |_| PyValueError::new_err(format!("`{name}` is neither numbers nor text, so a result cannot hold it"));
            flat.extract().map(StoredValues::Text).map_err(refusal)
        }
    };
}

langevin::with_number_types!(conversions);

pub fn to_python(py: Python<'_>, Contents { attributes, root_axes, arrays }: Contents) -> PyResult<Parts<'_>> {
    let attributes = attributes.into_iter().map(|(name, value)| Ok((name, flat(py, value)?)));
    let arrays = arrays.into_iter().map(|NamedArray { path, axes, values }| Ok((path, axes, flat(py, values)?)));
    Ok((attributes.collect::<PyResult<_>>()?, root_axes, arrays.collect::<PyResult<_>>()?))
}

/// Reads all of a result's file.
#[pyfunction]
pub fn read(py: Python<'_>, path: PathBuf) -> PyResult<Parts<'_>> {
    let contents = py.detach(|| read_steadily(&path, || Contents::read(&Reader::open(&path)?)));
    to_python(py, contents.map_err(exception)?)
}

/// Writes a result's file, whole or not at all.
#[pyfunction]
pub fn write(py: Python, path: PathBuf, parts: Parts) -> PyResult<()> {
    let (attributes, root_axes, arrays) = parts;
    let attributes = attributes.into_iter().map(|(name, value)| values_of(&name, &value).map(|value| (name, value)));
    let array =
        |(path, axes, flat): (String, _, _)| values_of(&path, &flat).map(|values| NamedArray { path, axes, values });
    let contents = Contents {
        attributes: attributes.collect::<PyResult<_>>()?,
        root_axes,
        arrays: arrays.into_iter().map(array).collect::<PyResult<_>>()?,
    };
    py.detach(|| Output::claim(&path, &Control::default())?.publish(|file| contents.write(file))).map_err(exception)
}

/// The mean and the deviation by which a net standardises each channel of its pixels.
#[pyfunction]
pub fn pixel_statistics() -> (Vec<f32>, Vec<f32>) {
    (MEAN.into(), STD.into())
}
