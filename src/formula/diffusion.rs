//! A diffusion matrix at a point.

use super::Expr;

/// The M of ξ = Mθ.
pub(super) enum Diffusion<'g> {
    Diagonal(Vec<Expr<'g>>),
    /// A row for each coordinate, with an entry for each θ.
    Rows(Vec<Vec<Expr<'g>>>),
}

impl<'g> Diffusion<'g> {
    pub fn thetas(&self) -> usize {
        match self {
            Self::Diagonal(diagonal) => diagonal.len(),
            Self::Rows(rows) => rows[0].len(),
        }
    }

    pub fn times(&self, theta: &[Expr<'g>]) -> Vec<Expr<'g>> {
        match self {
            Self::Diagonal(diagonal) => diagonal.iter().zip(theta).map(|(&size, &theta)| size * theta).collect(),
            Self::Rows(rows) => rows.iter().map(|row| row[0].graph.dot(row, theta)).collect(),
        }
    }

    /// Σⱼₖ Mⱼₖ ∂ⱼMᵢₖ for each i, at the [point](super::Graph::point) where M was built.
    pub fn stratonovich_term(&self, x: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let graph = x[0].graph;
        let mut sums = vec![graph.literal(0.0); x.len()];
        for theta in 0..self.thetas() {
            let unit: Vec<_> = (0..self.thetas()).map(|other| graph.literal(f64::from(other == theta))).collect();
            let column = self.times(&unit);
            for (sum, entry) in sums.iter_mut().zip(&column) {
                *sum = *sum + graph.dot(&column, &entry.gradient(x));
            }
        }
        sums
    }
}
