//! The part of a sample's result that pools its steps.

use crate::store::stored;
use ndarray::{Array1, Array2};

stored! {
    /// Statistics over every step after the burn-in, of every chain. All are NaN if any chain has diverged.
    pub struct Pooled {
        /// The steps that are left out.
        pub burn_in: u64,
        /// Those of the coordinates.
        #[stored(prefix("pooled/"), axes(&["dimension"]))]
        pub position: PooledStatistics,
        /// Between the coordinates, if there are at most 64.
        #[stored(prefix("pooled/"), axes(&["dimension", "second_dimension"]))]
        pub covariance: Option<Array2<f64>>,
        /// Those of the formulas of `average`.
        #[stored(prefix("pooled/average_"), axes(&["observable"]))]
        pub averages: Option<PooledStatistics>,
    }
}

stored! {
    /// The pooled statistics of some quantities.
    pub struct PooledStatistics {
        /// What each is called.
        pub name: Vec<String>,
        /// The mean over the pooled steps.
        pub mean: Array1<f64>,
        /// Their second central moment.
        pub variance: Array1<f64>,
        /// Split R-hat, which is near 1 if the halves of all the chains agree.
        pub r_hat: Array1<f64>,
        /// The effective sample size of the mean.
        pub ess: Array1<f64>,
        /// The mean's Monte Carlo standard error, √(variance/ESS).
        pub mean_error: Array1<f64>,
    }
}

impl Pooled {
    /// An R-hat above this, or an ESS below the next, is warned of. Vehtari et al. (2021) advise both.
    pub const LARGEST_R_HAT: f64 = 1.01;
    /// See [`LARGEST_R_HAT`](Self::LARGEST_R_HAT).
    pub const LEAST_ESS: f64 = 400.0;

    /// The names of the coordinates, and then those of the formulas.
    pub(crate) fn names(&self) -> Vec<&str> {
        self.parts().flat_map(|part| &part.name).map(String::as_str).collect()
    }

    /// One statistic of them all.
    pub(crate) fn column(&self, statistic: fn(&PooledStatistics) -> &Array1<f64>) -> Vec<f64> {
        self.parts().flat_map(statistic).copied().collect()
    }

    fn parts(&self) -> impl Iterator<Item = &PooledStatistics> {
        std::iter::once(&self.position).chain(&self.averages)
    }
}
