//! Small dense linear algebra, as formulas.

use crate::error::{Result, require};
use crate::formula::{Expr, Fold};

/// A dense factorisation in every step is cubic in the dimension.
const LARGEST_DENSE_REFLECTION: usize = 32;

pub fn distance<'g>(x: &[Expr<'g>], y: &[Expr<'g>]) -> Expr<'g> {
    let gap: Vec<Expr> = x.iter().zip(y).map(|(&x, &y)| x - y).collect();
    x[0].graph.dot(&gap, &gap).sqrt()
}

/// A row of a matrix times a vector. A whole array in the row is a diagonal.
pub fn products<'g>(row: &[Expr<'g>], vector: &[Expr<'g>]) -> Expr<'g> {
    row[0].graph.sum(row.iter().zip(vector).map(|(&entry, &value)| entry * value))
}

/// 1/x, or 0 at 0: a pivot of a singular matrix has nothing below it.
fn reciprocal(x: Expr<'_>) -> Expr<'_> {
    x.select(x.constant(1.0) / x, x.constant(0.0))
}

/// The rows, up to the diagonal, of the L with LLᵀ = `matrix` − `shift`·I.
pub fn cholesky<'g>(matrix: &[Vec<Expr<'g>>], shift: Expr<'g>) -> Vec<Vec<Expr<'g>>> {
    let (graph, mut factor): (_, Vec<Vec<Expr>>) = (shift.graph, Vec::new());
    for (place, entries) in matrix.iter().enumerate() {
        let mut row = Vec::new();
        for (above, &entry) in factor.iter().zip(entries) {
            row.push((entry - graph.dot(&row, above)) * reciprocal(above[row.len()]));
        }
        row.push((entries[place] - shift - graph.dot(&row, &row)).max(graph.literal(0.0)).sqrt());
        factor.push(row);
    }
    factor
}

/// Exact for a diagonal matrix; otherwise the lower bound 1/tr(A⁻¹).
pub fn least_eigenvalue<'g>(matrix: &[Vec<Expr<'g>>]) -> Result<Expr<'g>> {
    let graph = matrix[0][0].graph;
    let size = matrix.len();
    if (0..size).all(|row| matrix[row][..row].iter().all(|entry| entry.is(0.0))) {
        return Ok((1..size).fold(matrix[0][0].folded(Fold::Min), |least, row| least.min(matrix[row][row])));
    }
    require!(
        size <= LARGEST_DENSE_REFLECTION,
        "--coupling reflection takes a full diffusion matrix in at most {LARGEST_DENSE_REFLECTION} dimensions"
    );
    let factor = cholesky(matrix, graph.literal(0.0));
    let trace = graph.sum((0..size).map(|column| {
        let mut solved = Vec::new();
        for (place, row) in factor.iter().enumerate() {
            solved.push((graph.literal(f64::from(place == column)) - graph.dot(row, &solved)) * reciprocal(row[place]));
        }
        graph.dot(&solved, &solved)
    }));
    let least_pivot = (1..size).fold(factor[0][0], |least, row| least.min(factor[row][row]));
    Ok(least_pivot.select(reciprocal(trace), graph.literal(0.0)))
}
