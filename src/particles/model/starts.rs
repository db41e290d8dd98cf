//! Starting positions from an array of (particle, dimension), in a `.npy` file or a table.

use super::table::{Dialect, Sheet};
use crate::dynamics::DIVERGENCE;
use crate::error::{Context, Error, Result, refuse, require};
use crate::formula::Column;
use crate::store::npy;
use ndarray::ArrayD;
use std::convert::identity;
use std::path::Path;

const TABLE_ENDINGS: [&str; 4] = ["csv", "tsv", "txt", "dat"];
const OTHER_ENDINGS: [&str; 5] = ["npy", "npz", "pkl", "pickle", "pt"];

fn ends_in(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// Whether a file is named as an array is, and so is no result.
pub fn is_array(path: &Path) -> bool {
    ends_in(path, &TABLE_ENDINGS) || ends_in(path, &OTHER_ENDINGS)
}

/// The positions as [particle][coordinate].
pub fn read(path: &Path, dimension: usize) -> Result<Vec<f64>> {
    let read = || {
        let bytes = std::fs::read(path).map_err(|cause| Error::Input(cause.to_string()))?;
        let array = match bytes[..] {
            _ if bytes.starts_with(npy::MAGIC) => npy::parse(&bytes, identity)?,
            [0x80, ..] => refuse!("it is a pickle, which is not read; write the array with `numpy.save`"),
            [b'P', b'K', 3, 4, ..] => refuse!("it is a zip archive, such as .npz; write one array with `numpy.save`"),
            _ if ends_in(path, &TABLE_ENDINGS) => table(&String::from_utf8_lossy(&bytes)).map_err(with_own_cure)?,
            _ => npy::parse(&bytes, identity)?,
        };
        positions(&array, dimension)
    };
    read().or_input(format_args!("--init {}", path.display()))
}

fn table(text: &str) -> Result<ArrayD<f64>> {
    // A start may happen to be the sum of the others.
    let sheet = Sheet::open(text, Dialect { footer: Some(0), ..Dialect::default() }, &[])?;
    let columns: Vec<Column> = (0..sheet.header.len()).map(|place| Column { place, label: None }).collect();
    let table = sheet.read(&columns, true)?;
    Ok(ArrayD::from_shape_vec(vec![table.rows as usize, table.columns], table.values).expect("whole rows"))
}

/// The keys that settle a doubt belong to a model's table, and do nothing here.
fn with_own_cure(error: Error) -> Error {
    let message = error.to_string();
    let Some((doubt, _)) = message.split_once(';').filter(|(_, cure)| cure.contains("`table.")) else { return error };
    Error::Input(format!(
        "{doubt}; give it a first line of names such as `x0,x1` and then only the positions, or save it as .npy"
    ))
}

fn positions(array: &ArrayD<f64>, dimension: usize) -> Result<Vec<f64>> {
    let shape = array.shape();
    let fits = matches!(*shape, [_] if dimension == 1) || matches!(*shape, [_, columns] if columns == dimension);
    require!(
        fits,
        "its shape is ({}), and this model takes (particles, {dimension}): a row for each particle",
        shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")
    );
    require!(!array.is_empty(), "it holds no positions");
    if let Some((place, value)) = array.iter().enumerate().find(|(_, x)| x.is_nan() || x.abs() >= DIVERGENCE) {
        refuse!(
            "coordinate {} of particle {} is {value:?}, and a start must be a number below {DIVERGENCE:e}",
            place % dimension,
            place / dimension
        );
    }
    Ok(array.iter().copied().collect())
}
