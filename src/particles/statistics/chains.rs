//! Split R-hat and the effective sample size of a mean, as Vehtari et al. (2021) define them before ranking.

use crate::particles::engine::pool::{Correlator, LAGS, Pool};

/// A half chain needs this many steps to have a variance.
const SHORTEST_HALF: u64 = 2;

/// One quantity in all the half chains.
pub struct SplitChains<'a> {
    halves: f64,
    correlator: Correlator,
    /// The mean of their variances, and the variance of their means.
    within: f64,
    between: f64,
    /// [level][lag], up to a factor.
    autocovariances: &'a [f64],
}

impl<'a> SplitChains<'a> {
    /// `None` if the chains are too short to split.
    pub fn of(pool: &'a Pool, quantity: usize) -> Option<Self> {
        let correlator = pool.pooling.correlator();
        let halves = pool.between.count;
        let lags = correlator.levels * LAGS;
        (correlator.length >= SHORTEST_HALF).then(|| Self {
            halves,
            correlator,
            within: pool.within[quantity].abs() / halves / (correlator.length - 1) as f64,
            between: pool.between.products[quantity] / (halves - 1.0),
            autocovariances: pool.autocovariances.chunks(lags).nth(quantity).unwrap_or_default(),
        })
    }

    /// The autocovariance at lag 0.
    fn spread(&self) -> f64 {
        self.within * (1.0 - 1.0 / self.correlator.length as f64)
    }

    pub fn r_hat(&self) -> f64 {
        ((self.spread() + self.between) / self.within).sqrt()
    }

    /// NaN if the quantity is constant, or varies in none of the traced chains though it does in others.
    pub fn ess(&self) -> f64 {
        let draws = self.halves * self.correlator.length as f64;
        let time = if self.autocovariances.is_empty() { f64::NAN } else { self.autocorrelation_time() };
        // Chains that alternate can make the estimate of the time 0 or less.
        if time.is_nan() { f64::NAN } else { draws / time.max(1.0 / draws.log10()) }
    }

    /// Between values so many blocks of a level apart.
    fn correlation(&self, level: usize, lag: usize) -> f64 {
        // The traced chains give the shape, and all the chains the size.
        let shape = self.autocovariances[level * LAGS + lag] / self.autocovariances[0];
        let covariance = if self.within == 0.0 { 0.0 } else { self.spread() * shape };
        let loss = if lag == 0 { 0.0 } else { self.within - covariance };
        1.0 - loss / (self.spread() + self.between)
    }

    /// Geyer's initial monotone sequence: pairs of lags count until one is negative, each for no more than the last.
    fn autocorrelation_time(&self) -> f64 {
        let Correlator { length, levels } = self.correlator;
        // The last lags have too few products to count.
        let last = (length as f64 - 3.0).max(2.0);
        let mut time = -1.0;
        let mut least = f64::INFINITY;
        let mut covered = 0.0;
        for level in 0..levels {
            let lags = if level == 0 { 0 } else { LAGS / 2 }..(length >> level).min(LAGS as u64) as usize - 1;
            for lag in lags.step_by(2) {
                let even = self.correlation(level, lag);
                let pair = even + self.correlation(level, lag + 1);
                if pair.is_nan() {
                    return f64::NAN;
                }
                if pair <= 0.0 {
                    return time + even.max(0.0);
                }
                // A lag between blocks stands for the lags of steps within half a block of it.
                let reach = ((lag as f64 + 1.5) * (1u64 << level) as f64 + 0.5).min(last);
                least = least.min(pair);
                time += least * (reach - covered);
                covered = reach;
            }
        }
        time + least * (last - covered)
    }
}
