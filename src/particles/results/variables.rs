//! The named parts of a large model's position.

use crate::store::stored;
use ndarray::Array1;
use std::ops::Range;

stored! {
    /// The variables, which lie one after another among the coordinates. A model that names none has one, `x`.
    pub struct Variables {
        /// Their names.
        #[stored(axes(&["variable"]))]
        pub variable: Vec<String>,
        /// Their shapes, as in `[32, 64]`.
        #[stored(axes(&["variable"]))]
        pub variable_shape: Vec<String>,
        /// How many coordinates each has.
        #[stored(axes(&["variable"]))]
        pub variable_size: Array1<u64>,
    }
}

impl Variables {
    pub(crate) fn new(shapes: &[(String, Vec<usize>)]) -> Self {
        Self {
            variable: shapes.iter().map(|(name, _)| name.clone()).collect(),
            variable_shape: shapes.iter().map(|(_, shape)| format!("{shape:?}")).collect(),
            variable_size: shapes.iter().map(|(_, shape)| shape.iter().product::<usize>() as u64).collect(),
        }
    }

    /// The coordinates of each, cut to the `dimension`.
    pub fn coordinates(&self, dimension: usize) -> Vec<Range<usize>> {
        let mut end = 0;
        let next = |&size: &u64| {
            let start = end;
            end = dimension.min(start + size as usize);
            start..end
        };
        self.variable_size.iter().map(next).collect()
    }
}
