//! The loss curve of a finite sum.

use crate::store::stored;
use ndarray::Array1;

stored! {
    /// The mean of a loss over all the rows of a table, and over the first particles.
    pub struct MeanLoss {
        /// At each record; NaN where it was not taken, or some particle has no value.
        #[stored(axes(&["time"]))]
        pub loss: Array1<f64>,
        /// Its standard error; NaN where that is withheld.
        #[stored(axes(&["time"]))]
        pub loss_error: Array1<f64>,
        /// The particles in that mean, which are 0 where it was not taken.
        #[stored(axes(&["time"]))]
        pub loss_count: Array1<u64>,
    }
}

impl MeanLoss {
    /// The records at which it was taken.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.loss.len()).filter(|&row| self.loss_count[row] > 0)
    }
}
