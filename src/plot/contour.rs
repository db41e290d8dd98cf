//! Contours of values on a grid, by marching squares.

use ndarray::Array2;

/// The ends, two by two, of the pieces along which `heights` cross a level. `nodes` are the grid's x and y.
pub fn contour(nodes: &[Vec<f64>; 2], heights: &Array2<f64>, level: f64) -> Vec<(f64, f64)> {
    let crossing = |from: (usize, usize), to: (usize, usize)| {
        let share = (level - heights[from]) / (heights[to] - heights[from]);
        let between =
            |side: usize, from: usize, to: usize| nodes[side][from] + share * (nodes[side][to] - nodes[side][from]);
        ((heights[from] < level) != (heights[to] < level)).then(|| (between(0, from.0, to.0), between(1, from.1, to.1)))
    };
    let mut ends = Vec::new();
    for ((x, y), _) in heights.indexed_iter().filter(|&((x, y), _)| x > 0 && y > 0) {
        let corners = [(x - 1, y - 1), (x, y - 1), (x, y), (x - 1, y)];
        if corners.iter().all(|&corner| heights[corner].is_finite()) {
            ends.extend((0..4).filter_map(|edge| crossing(corners[edge], corners[(edge + 1) % 4])));
        }
    }
    ends
}
