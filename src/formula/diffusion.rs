//! A diffusion matrix at a point.

use super::shaped::AXES;
use super::{Expr, Extents, Fold};
use crate::error::{Result, refuse};

/// The M of ξ = Mθ.
pub(super) enum Diffusion<'g> {
    /// With its length, since one number may stand for all.
    Diagonal(Vec<Expr<'g>>, usize),
    /// A row for each coordinate, with an entry for each θ.
    Rows(Vec<Vec<Expr<'g>>>),
    /// The same as one node.
    Whole(Expr<'g>),
}

impl<'g> Diffusion<'g> {
    pub fn thetas(&self) -> usize {
        match self {
            Self::Diagonal(_, length) => *length,
            Self::Whole(matrix) => matrix.extents().0[AXES - 1] as usize,
            Self::Rows(rows) => rows[0].len(),
        }
    }

    pub fn times(&self, theta: &[Expr<'g>]) -> Vec<Expr<'g>> {
        match self {
            Self::Diagonal(diagonal, _) => diagonal.iter().zip(theta).map(|(&size, &theta)| size * theta).collect(),
            Self::Rows(rows) => rows.iter().map(|row| row[0].graph.dot(row, theta)).collect(),
            Self::Whole(matrix) => {
                let sums = (*matrix * theta[0]).reduced(Fold::Sum, 1 << (AXES - 1), matrix.extents());
                vec![sums.reshaped(Extents::vector(sums.extents().size()))]
            }
        }
    }

    /// Σⱼₖ Mⱼₖ ∂ⱼMᵢₖ for each i, at the [point](super::Graph::point) where M was built.
    pub fn stratonovich_term(&self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        let graph = x[0].graph;
        match self {
            Self::Whole(matrix) if !matrix.reads(x[0]) => return Ok(vec![graph.literal(0.0)]),
            Self::Diagonal(sizes, length) if sizes.len() < *length && sizes[0].is_elementwise_in(x[0]) => {
                return Ok(vec![sizes[0] * sizes[0].total().gradient(x)[0]]);
            }
            Self::Rows(_) => {}
            Self::Diagonal(sizes, length) if sizes.len() == *length => {}
            _ => refuse!("in a model of this size, a Stratonovich diffusion's entry i may depend on x[i] alone"),
        }
        let mut sums = vec![graph.literal(0.0); x.len()];
        for theta in 0..self.thetas() {
            let unit: Vec<_> = (0..self.thetas()).map(|other| graph.literal(f64::from(other == theta))).collect();
            let column = self.times(&unit);
            for (sum, entry) in sums.iter_mut().zip(&column) {
                *sum = *sum + graph.dot(&column, &entry.gradient(x));
            }
        }
        Ok(sums)
    }
}
