//! The matrix M of a noise that is linear in θ, for schemes that depend on its form.

use crate::error::Result;
use crate::formula::{Code, Expr, Input, Instance};

pub struct DiffusionMatrix<'g> {
    /// The point at which it is taken, with respect to which it can be differentiated.
    pub point: Vec<Expr<'g>>,
    rows: Vec<Vec<Expr<'g>>>,
}

impl<'g> DiffusionMatrix<'g> {
    pub fn new(model: &Instance<'g>, x: &[Expr<'g>], time: Expr<'g>) -> Result<Self> {
        let point = model.graph.point(x);
        let theta: Vec<Expr> = (0..model.definition.thetas).map(|draw| model.graph.input(Input::Draw(draw))).collect();
        let rows = model.noise(&point, time, &theta)?.iter().map(|noise| noise.gradient(&theta)).collect();
        Ok(Self { point, rows })
    }

    /// Its diagonal, if it is square and has no other entries.
    pub fn diagonal(&self) -> Option<Vec<Expr<'g>>> {
        let entry = |(place, row): (usize, &Vec<Expr<'g>>)| {
            let is_alone = row.iter().enumerate().all(|(column, entry)| column == place || entry.is(0.0));
            (is_alone && row.len() == self.rows.len()).then(|| row[place])
        };
        self.rows.iter().enumerate().map(entry).collect()
    }

    /// Whether no entry depends on the position.
    pub fn is_constant(&self) -> bool {
        self.rows.iter().all(|row| self.point.iter().all(|x| !reads(row, *x)))
    }

    /// Whether no row depends on another coordinate than its own.
    pub fn has_own_coordinates(&self) -> bool {
        let others = |place: usize| self.point.iter().enumerate().filter(move |other| other.0 != place);
        self.rows.iter().enumerate().all(|(place, row)| others(place).all(|(_, x)| !reads(row, *x)))
    }
}

/// Whether some values depend on a field of the state. A derivative would not tell, since that of a jump is 0.
fn reads(values: &[Expr], field: Expr) -> bool {
    let field = Code::new(&[field]).inputs().next();
    Code::new(values).inputs().any(|input| Some(input) == field)
}
