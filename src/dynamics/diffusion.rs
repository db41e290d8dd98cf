//! The matrix M of a noise that is linear in θ, for schemes that depend on its form.

use crate::error::Result;
use crate::formula::{Expr, Instance};

pub struct DiffusionMatrix<'g> {
    /// The point at which it is taken, with respect to which it can be differentiated.
    pub point: Vec<Expr<'g>>,
    /// See [`Instance::noise_slopes`].
    rows: Option<Vec<Vec<Expr<'g>>>>,
    noise: Vec<Expr<'g>>,
}

impl<'g> DiffusionMatrix<'g> {
    pub fn new(model: &Instance<'g>, x: &[Expr<'g>], time: Expr<'g>) -> Result<Self> {
        let point = model.graph.point(x);
        let rows = model.noise_slopes(&point, time)?;
        let noise = model.noise(&point, time, &model.definition.inputs(model.graph).1)?;
        Ok(Self { point, rows, noise })
    }

    /// Its diagonal, if it is square and has no other entries.
    pub fn diagonal(&self) -> Option<Vec<Expr<'g>>> {
        let rows = self.rows.as_ref()?;
        let entry = |(place, row): (usize, &Vec<Expr<'g>>)| {
            let is_alone = row.iter().enumerate().all(|(column, entry)| column == place || entry.is(0.0));
            (is_alone && row.len() == rows.len()).then(|| row[place])
        };
        rows.iter().enumerate().map(entry).collect()
    }

    /// Whether no entry depends on the position.
    pub fn is_constant(&self) -> bool {
        self.noise.iter().all(|noise| self.point.iter().all(|&x| !noise.reads(x)))
    }

    /// Whether no row depends on another coordinate than its own.
    pub fn has_own_coordinates(&self) -> bool {
        let is_own = |(row, noise): (usize, &Expr)| {
            let mut coordinates = self.point.iter().enumerate();
            coordinates.all(|(place, &x)| if place == row { noise.is_elementwise_in(x) } else { !noise.reads(x) })
        };
        self.noise.iter().enumerate().all(is_own)
    }
}
