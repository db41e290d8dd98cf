//! The eigenvalues and eigenvectors of a small symmetric matrix, by Jacobi's rotations.

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, Zip, s};

/// Convergence is quadratic, and takes about ten.
const MOST_SWEEPS: usize = 50;

/// The eigenvalues, largest first, and a row for each one's unit vector.
pub fn eigenpairs(mut matrix: Array2<f64>) -> (Array1<f64>, Array2<f64>) {
    let size = matrix.nrows();
    let negligible = f64::EPSILON * matrix.fold(0.0, |largest, entry| entry.abs().max(largest));
    let mut vectors = Array2::eye(size);
    for _ in 0..MOST_SWEEPS {
        let mut is_diagonal = true;
        for (p, q) in (0..size).flat_map(|p| (p + 1..size).map(move |q| (p, q))) {
            if matrix[(p, q)].abs() > negligible {
                let cotangent = (matrix[(q, q)] - matrix[(p, p)]) / (2.0 * matrix[(p, q)]);
                let tangent = cotangent.signum() / (cotangent.abs() + (cotangent * cotangent + 1.0).sqrt());
                rotate(matrix.view_mut(), p, q, tangent);
                rotate(matrix.view_mut().reversed_axes(), p, q, tangent);
                rotate(vectors.view_mut(), p, q, tangent);
                (matrix[(p, q)], matrix[(q, p)]) = (0.0, 0.0);
                is_diagonal = false;
            }
        }
        if is_diagonal {
            break;
        }
    }
    let values = matrix.diag();
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    (values.select(Axis(0), &order), vectors.select(Axis(0), &order))
}

/// Turns rows `p` and `q` by the angle of this tangent.
fn rotate(mut matrix: ArrayViewMut2<f64>, p: usize, q: usize, tangent: f64) {
    let cosine = (tangent * tangent + 1.0).sqrt().recip();
    let sine = tangent * cosine;
    let (first, second) = matrix.multi_slice_mut((s![p, ..], s![q, ..]));
    Zip::from(first).and(second).for_each(|a, b| (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b));
}
