//! The largest eigenvalues of a symmetric operator, by Lanczos's method with full reorthogonalisation and thick
//! restarts (Wu and Simon, 2000). The caller supplies the products, so it can save the search between any two.

use super::jacobi::eigenpairs;
use crate::error::Result;
use crate::net::probe::{dot, normalise, random_signs};
use crate::random::RandomStream;
use crate::store::{Reader, Writer};
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

/// A residual of this share of an eigenvalue ends its search. The values would be exact enough far sooner, but one that
/// the start has little of may not have shown itself by then.
const TOLERANCE: f64 = 1e-4;
/// What f32 leaves uncertain in every eigenvalue, as a share of the largest in size.
const ROUNDING: f64 = 1e-5;
/// The fewest vectors that a basis holds beyond the wanted ones.
const LEAST_SPARE: usize = 16;
/// Coordinates of all the vectors that stay in cache together.
const STRETCH: usize = 2048;

/// Largest first. An operator that is not finite has NaN.
#[derive(Debug, Clone)]
pub struct Eigenvalues {
    pub values: Array1<f64>,
    /// The operator has an eigenvalue within this distance of each.
    pub errors: Array1<f64>,
}

pub struct Lanczos {
    wanted: usize,
    /// For new vectors, when the basis holds all that the start leads to.
    stream: RandomStream,
    /// Orthonormal rows: those that have been multiplied, then the next one. At the end, the eigenvectors.
    basis: Array2<f32>,
    /// The operator within the rows that have been multiplied.
    projected: Array2<f64>,
    pub products: u64,
    pub found: Option<Eigenvalues>,
}

impl Lanczos {
    /// The vectors that a search holds in memory.
    pub fn vectors(wanted: usize, dimension: usize) -> usize {
        (wanted + wanted.max(LEAST_SPARE)).min(dimension) + 1
    }

    /// About as many products as a search takes.
    pub fn usual_products(wanted: usize) -> u64 {
        3 * wanted as u64 + 8
    }

    pub fn new(wanted: usize, mut start: Vec<f32>, stream: RandomStream) -> Self {
        normalise(&mut start);
        let mut search = Self::empty(wanted, start.len(), stream);
        search.set_next(&start);
        search
    }

    fn empty(wanted: usize, dimension: usize, stream: RandomStream) -> Self {
        let basis = Array2::zeros((Self::vectors(wanted, dimension), dimension));
        Self { wanted, stream, basis, projected: Array2::zeros((0, 0)), products: 0, found: None }
    }

    fn size(&self) -> usize {
        self.projected.nrows()
    }

    /// A row of the basis. Once the eigenvalues are found, the eigenvector of this rank.
    pub fn vector(&self, row: usize) -> &[f32] {
        self.basis.row(row).to_slice().expect("rows are contiguous")
    }

    /// The vector whose product [`extend`](Self::extend) takes.
    pub fn next(&self) -> &[f32] {
        self.vector(self.size())
    }

    fn set_next(&mut self, vector: &[f32]) {
        let row = self.size();
        self.basis.row_mut(row).assign(&ndarray::aview1(vector));
    }

    pub fn extend(&mut self, mut product: Vec<f32>) {
        self.products += 1;
        let size = self.size() + 1;
        let column = self.orthogonalise(&mut product, size);
        let length = normalise(&mut product);
        let mut projected = Array2::zeros((size, size));
        projected.slice_mut(s![..-1, ..-1]).assign(&self.projected);
        projected.row_mut(size - 1).assign(&column);
        projected.column_mut(size - 1).assign(&column);
        self.projected = projected;
        if !length.is_finite() {
            let unknown = Array1::from_elem(self.wanted, f64::NAN);
            self.found = Some(Eigenvalues { values: unknown.clone(), errors: unknown });
            return;
        }

        let (values, rotation) = eigenpairs(self.projected.clone());
        let rounding = ROUNDING * values[0].max(-values[size - 1]);
        let residuals = rotation.column(size - 1).mapv(|part| length * part.abs());
        let tolerance = |rank: usize| TOLERANCE * values[rank].abs();
        let is_close = |rank: usize| residuals[rank] <= tolerance(rank) + rounding;
        // A start leads to one eigenvector of a repeated eigenvalue. Each other one takes about two more products.
        let is_thorough = size >= self.wanted && self.products >= 2 * self.wanted as u64 + 4;
        let is_hopeless = self.products >= 30 * Self::usual_products(self.wanted);
        if size == self.basis.ncols() || is_hopeless || is_thorough && (0..self.wanted).all(is_close) {
            self.keep(self.wanted, &values, &rotation);
            let errors = (0..self.wanted).map(|rank| residuals[rank].max(tolerance(rank)) + rounding).collect();
            self.found = Some(Eigenvalues { values: self.projected.diag().to_owned(), errors });
            return;
        }
        if length <= rounding / 10.0 {
            product = random_signs(self.stream, self.products, product.len());
            self.orthogonalise(&mut product, size);
            normalise(&mut product);
        }
        if size + 1 == self.basis.nrows() {
            self.keep((self.wanted + size) / 2, &values, &rotation);
        }
        self.set_next(&product);
    }

    /// Takes the first `rows` of the basis out of a vector, and returns how much there was of each.
    fn orthogonalise(&self, vector: &mut [f32], rows: usize) -> Array1<f64> {
        let mut column = Array1::zeros(rows);
        // Only the last two rows have large parts, except after a restart. Without those, one pass is usually exact.
        for (pass, first) in [rows.saturating_sub(2), 0, 0].into_iter().enumerate() {
            let parts: Array1<f64> = (first..rows).map(|row| dot(self.vector(row), vector)).collect();
            vector.par_chunks_mut(STRETCH).enumerate().for_each(|(place, stretch)| {
                for (row, &part) in (first..).zip(&parts) {
                    let pairs = stretch.iter_mut().zip(&self.vector(row)[place * STRETCH..]);
                    pairs.for_each(|(value, along)| *value -= part as f32 * along);
                }
            });
            column.slice_mut(s![first..]).scaled_add(1.0, &parts);
            if pass == 1 && parts.iter().map(|part| part * part).sum::<f64>() < dot(vector, vector) {
                break;
            }
        }
        column
    }

    /// Replaces the basis by the first `count` approximate eigenvectors.
    fn keep(&mut self, count: usize, values: &Array1<f64>, rotation: &Array2<f64>) {
        let stretches: Vec<_> = self.basis.axis_chunks_iter_mut(Axis(1), STRETCH).collect();
        stretches.into_par_iter().for_each(|stretch| recombine(stretch, rotation.slice(s![..count, ..])));
        self.projected = Array2::from_diag(&values.slice(s![..count]));
    }

    pub fn write(&self, file: &Writer) -> Result<()> {
        let size = self.size();
        let dimension = self.basis.ncols();
        let rows = &self.basis.as_slice().expect("the basis is contiguous")[..(size + 1) * dimension];
        file.array("lanczos/basis", &[("vector", size + 1), ("parameter", dimension)], rows)?;
        let entries: Vec<f64> = self.projected.iter().copied().collect();
        file.array("lanczos/projected", &[("row", size), ("column", size)], &entries)?;
        file.array("lanczos/products", &[], &[self.products])?;
        self.found.iter().try_for_each(|Eigenvalues { values, errors }| {
            file.series("lanczos/values", "rank", &values.to_vec())?;
            file.series("lanczos/errors", "rank", &errors.to_vec())
        })
    }

    /// The search that a file holds, if it holds one.
    pub fn read(file: &Reader, wanted: usize, dimension: usize, stream: RandomStream) -> Result<Option<Self>> {
        if !file.has("lanczos") {
            return Ok(None);
        }
        let mut search = Self::empty(wanted, dimension, stream);
        let size = file.shape("lanczos/projected")?.first().copied().unwrap_or(0);
        if size >= search.basis.nrows() {
            return Err(file.damaged("`lanczos/projected` is too large"));
        }
        let rows = file.array_of::<f32>("lanczos/basis", (size + 1) * dimension)?;
        search.basis.iter_mut().zip(rows).for_each(|(place, value)| *place = value);
        let entries = file.array_of("lanczos/projected", size * size)?;
        search.projected = Array2::from_shape_vec((size, size), entries).expect("the length was checked");
        search.products = file.array_of("lanczos/products", 1)?[0];
        if file.has("lanczos/values") {
            let read = |path| file.array_of(path, wanted).map(Array1::from_vec);
            search.found = Some(Eigenvalues { values: read("lanczos/values")?, errors: read("lanczos/errors")? });
        }
        Ok(Some(search))
    }
}

/// Sets the first rows to the combinations of the rows that `rotation` lists.
fn recombine(mut rows: ArrayViewMut2<f32>, rotation: ArrayView2<f64>) {
    let mut combined = Array2::zeros((rotation.nrows(), rows.ncols()));
    for ((new, old), &factor) in rotation.indexed_iter() {
        combined.row_mut(new).scaled_add(factor as f32, &rows.row(old));
    }
    rows.slice_mut(s![..rotation.nrows(), ..]).assign(&combined);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Purpose;

    /// Searches a diagonal operator, and checks the values and the vectors against its sorted entries.
    fn products_for(diagonal: &[f32], wanted: usize) -> u64 {
        let times = |vector: &[f32]| vector.iter().zip(diagonal).map(|(a, b)| a * b).collect::<Vec<f32>>();
        let stream = RandomStream::new(0, Purpose::Lanczos);
        let start = stream.normal_sequence(0).take(diagonal.len()).map(|normal| normal as f32).collect();
        let mut search = Lanczos::new(wanted, start, stream);
        while search.found.is_none() {
            search.extend(times(search.next()));
        }
        let mut exact = diagonal.to_vec();
        exact.sort_by(|a, b| b.total_cmp(a));
        let Eigenvalues { values, errors } = search.found.as_ref().unwrap();
        for (rank, (value, &error)) in values.iter().zip(errors).enumerate() {
            assert!((value - f64::from(exact[rank])).abs() <= error, "{values} ± {errors}");
            assert!(error <= 2e-4 * value.abs() + 1e-3, "{errors}");
            let vector = search.vector(rank);
            let residual = crate::net::probe::sum_over(&times(vector), vector, |a, b| (a - value * b).powi(2));
            assert!(residual.sqrt() <= error && (dot(vector, vector) - 1.0).abs() < 1e-5, "vector {rank}");
        }
        search.products
    }

    #[test]
    fn the_largest_are_found_across_restarts_and_beside_larger_negative_ones() {
        let diagonal: Vec<f32> =
            (1..3000).map(|place| [10.0, -20.0][place % 2] / (1.0 + place as f32 / 40.0)).collect();
        assert!(products_for(&diagonal, 8) > 2 * Lanczos::vectors(8, diagonal.len()) as u64);
    }

    #[test]
    fn repeated_eigenvalues_of_a_low_rank_operator_all_count() {
        for (spread, wanted) in [(0.0, 2), (0.0, 9), (0.0, 12), (1e-6, 5), (1e-4, 3), (1e-4, 9)] {
            let entry = |place| if place < 9 { 0.1 + spread * 0.01 * place as f32 } else { 0.0 };
            products_for(&(0..500).map(entry).collect::<Vec<_>>(), wanted);
        }
        products_for(&[0.0; 50], 3);
    }

    #[test]
    fn a_small_space_is_searched_whole() {
        assert_eq!(products_for(&[1.0, -2.0, 1.0, 3.0, 0.0], 5), 5);
    }

    #[test]
    fn a_product_that_is_not_finite_ends_the_search() {
        let mut search = Lanczos::new(2, vec![1.0; 30], RandomStream::new(0, Purpose::Lanczos));
        search.extend(vec![f32::INFINITY; 30]);
        assert!(search.found.unwrap().values.iter().all(|value| value.is_nan()));
    }
}
