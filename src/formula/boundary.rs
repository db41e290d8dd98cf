//! Reflecting walls and periodic coordinates.

use super::Formula;
use super::symbols::Variable;
use crate::error::{Result, refuse, require, suggestion};
use std::ops::Range;
use toml::{Table, Value};

/// What keeps one coordinate in its interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Boundary {
    Free,
    /// Reflecting walls, of which one may be infinite.
    Walls {
        low: f64,
        high: f64,
    },
    Period {
        low: f64,
        high: f64,
    },
}

impl Boundary {
    /// The least and the greatest value of the coordinate.
    pub fn ends(self) -> [f64; 2] {
        match self {
            Self::Free => [f64::NEG_INFINITY, f64::INFINITY],
            Self::Walls { low, high } | Self::Period { low, high } => [low, high],
        }
    }
}

pub(super) const BOUNDARY_KEYS: [&str; 2] = ["walls", "periodic"];

/// An interval of one of the [`BOUNDARY_KEYS`], as it is written.
#[derive(Debug, Clone)]
pub(super) struct Enclosure {
    label: String,
    is_period: bool,
    coordinates: Range<usize>,
    ends: [Formula; 2],
}

impl Enclosure {
    /// Each key gives one interval for all coordinates, or one for each, or one for each variable that it names.
    pub fn parse_all(keys: &Table, dimension: usize, variables: &[Variable]) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for key in BOUNDARY_KEYS {
            let mut add = |label: String, coordinates, value: &Value| -> Result<()> {
                let ends = match value.as_array().map(Vec::as_slice) {
                    Some([]) => return Ok(()),
                    Some([low, high]) => [Formula::of_toml(&label, low)?, Formula::of_toml(&label, high)?],
                    _ => refuse!("`{label}` must be an interval such as [0, 1], or [] for none"),
                };
                all.push(Self { label, is_period: key == "periodic", coordinates, ends });
                Ok(())
            };
            match keys.get(key) {
                None => {}
                Some(Value::Array(items)) if items.iter().any(Value::is_array) => {
                    let count = items.len();
                    require!(count == dimension, "`{key}` has {count} entries, and the dimension is {dimension}");
                    for (place, item) in items.iter().enumerate() {
                        add(format!("{key}[{place}]"), place..place + 1, item)?;
                    }
                }
                Some(Value::Table(named)) => {
                    for (name, item) in named {
                        let Some(variable) = variables.iter().find(|variable| variable.name == *name) else {
                            let hint = suggestion(name, variables.iter().map(|variable| variable.name.as_str()));
                            refuse!("`{key}.{name}`: there is no `{name}` under [variables]{hint}");
                        };
                        add(format!("{key}.{name}"), variable.coordinates.clone(), item)?;
                    }
                }
                Some(both) => add(key.into(), 0..dimension, both)?,
            }
        }
        Ok(all)
    }

    /// A boundary for each coordinate, or none if all are free. `number` gives a formula's value.
    pub fn resolve_all(
        all: &[Self],
        dimension: usize,
        number: impl Fn(&Formula) -> Result<f64>,
    ) -> Result<Vec<Boundary>> {
        let end = |formula: &Formula| match formula.text().trim() {
            "inf" | "+inf" => Ok(f64::INFINITY),
            "-inf" => Ok(f64::NEG_INFINITY),
            _ => number(formula),
        };
        let mut boundaries = vec![Boundary::Free; dimension];
        for Self { label, is_period, coordinates, ends } in all {
            let low = end(&ends[0])?;
            let high = end(&ends[1])?;
            require!(
                low < high,
                "`{label}` runs from {low} to {high}; the lower end comes first, and they must differ"
            );
            let boundary = match is_period {
                true if (high - low).is_finite() => Boundary::Period { low, high },
                true => refuse!("`{label}` must have finite ends"),
                false if low.is_infinite() && high.is_infinite() => continue,
                false => Boundary::Walls { low, high },
            };
            for coordinate in coordinates.clone() {
                require!(boundaries[coordinate] == Boundary::Free, "x[{coordinate}] has walls and is periodic too");
                boundaries[coordinate] = boundary;
            }
        }
        let is_free = boundaries.iter().all(|boundary| *boundary == Boundary::Free);
        Ok(if is_free { Vec::new() } else { boundaries })
    }
}
