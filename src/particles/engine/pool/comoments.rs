//! Means and covariances that merge in any order.

use rayon::prelude::*;

/// The means of some quantities, and for some pairs of them the sums of the products of their deviations.
#[derive(Debug, Clone)]
pub struct CoMoments {
    pub count: f64,
    pub means: Vec<f64>,
    pub pairs: Vec<[usize; 2]>,
    pub products: Vec<f64>,
}

impl CoMoments {
    pub fn new(quantities: usize, pairs: Vec<[usize; 2]>) -> Self {
        Self { count: 0.0, means: vec![0.0; quantities], products: vec![0.0; pairs.len()], pairs }
    }

    /// Adds points that count `weight` times each. They are given as a column for each quantity.
    pub fn add_points(&mut self, columns: &[&[f64]], weight: f64) {
        let points = columns[0].len() as f64;
        // Offsets from the first value leave the mean of equal values exact.
        let mean = |column: &&[f64]| column[0] + column.iter().map(|value| value - column[0]).sum::<f64>() / points;
        let means: Vec<f64> = columns.par_iter().map(mean).collect();
        let product = |&[i, j]: &[usize; 2]| {
            weight * columns[i].iter().zip(columns[j]).map(|(a, b)| (a - means[i]) * (b - means[j])).sum::<f64>()
        };
        let products: Vec<f64> = self.pairs.par_iter().map(product).collect();
        self.add(weight * points, &means, &products);
    }

    pub fn merge(&mut self, other: &Self) {
        self.add(other.count, &other.means, &other.products);
    }

    /// By the formulas of Chan, Golub and LeVeque.
    fn add(&mut self, count: f64, means: &[f64], products: &[f64]) {
        if count == 0.0 {
            return;
        }
        let share = count / (self.count + count);
        let gaps: Vec<f64> = means.iter().zip(&self.means).map(|(theirs, ours)| theirs - ours).collect();
        for ((ours, theirs), &[i, j]) in self.products.iter_mut().zip(products).zip(&self.pairs) {
            *ours += theirs + self.count * share * gaps[i] * gaps[j];
        }
        self.means.iter_mut().zip(gaps).for_each(|(mean, gap)| *mean += gap * share);
        self.count += count;
    }

    /// Every number that changes, in the order in which it is stored.
    pub fn numbers(&self) -> impl Iterator<Item = &f64> {
        std::iter::once(&self.count).chain(&self.means).chain(&self.products)
    }

    pub fn numbers_mut(&mut self) -> impl Iterator<Item = &mut f64> {
        std::iter::once(&mut self.count).chain(&mut self.means).chain(&mut self.products)
    }
}
