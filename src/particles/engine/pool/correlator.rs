//! The autocovariances of a series at all of its time scales, as it streams past: a multiple-tau correlator.
//!
//! Level k sees the means of blocks of 2^k values, and has [`LAGS`] lags in units of such blocks. So the memory grows
//! with the logarithm of the length, and the work for a value not at all.

use crate::device::simd;
use bytemuck::{Pod, Zeroable};
use pulp::{Simd, WithSimd};

pub const LAGS: usize = 64;

/// What one level keeps of its values, which are offsets from the first of the series.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Level {
    total: f64,
    first: [f64; LAGS],
    /// The latest values, and the sums of their products with the newest. Both end with lag 0.
    latest: [f64; LAGS],
    products: [f64; LAGS],
}

/// The correlator for series of one length. The state of a series is its first value and its levels, and starts as zeros.
#[derive(Debug, Clone, Copy)]
pub struct Correlator {
    pub length: u64,
    pub levels: usize,
}

impl Correlator {
    pub fn new(length: u64) -> Self {
        Self { length, levels: 1 + (0..).take_while(|level| length >> level > LAGS as u64).count() }
    }

    pub fn state_length(self) -> usize {
        1 + self.levels * size_of::<Level>() / size_of::<f64>()
    }

    /// Takes the values that follow the first `seen`. How a series is cut changes no bit.
    pub fn extend(self, state: &mut [f64], mut seen: u64, values: impl Iterator<Item = f64>) {
        let (origin, levels) = state.split_first_mut().expect("a state has an origin");
        // A level's latest values, and then its new ones.
        let mut window: Vec<f64> = [0.0; LAGS].into_iter().chain(values).collect();
        if seen == 0 && window.len() > LAGS {
            *origin = window[LAGS];
        }
        window.iter_mut().for_each(|value| *value -= *origin);
        for level in bytemuck::cast_slice_mut::<_, Level>(levels) {
            let fresh = window.len() - LAGS;
            window[..LAGS].copy_from_slice(&level.latest);
            simd().dispatch(Multiplying { window: &window, products: &mut level.products });
            level.latest.copy_from_slice(&window[fresh..]);
            level.total = window[LAGS..].iter().fold(level.total, |total, value| total + value);
            level.first.iter_mut().skip(seen as usize).zip(&window[LAGS..]).for_each(|(slot, value)| *slot = *value);

            let unpaired = (seen % 2) as usize;
            let pairs = (unpaired + fresh) / 2;
            for pair in 0..pairs {
                let at = LAGS - unpaired + 2 * pair;
                window[LAGS + pair] = (window[at] + window[at + 1]) / 2.0;
            }
            window.truncate(LAGS + pairs);
            seen /= 2;
        }
    }

    /// Adds the autocovariances of a whole series, about its own mean and over its whole length, to [level][lag].
    pub fn add_to(self, state: &[f64], sums: &mut [f64]) {
        let levels = bytemuck::cast_slice::<_, Level>(&state[1..]);
        for (depth, (level, sums)) in levels.iter().zip(sums.chunks_mut(LAGS)).enumerate() {
            let count = self.length >> depth;
            let mean = level.total / count as f64;
            // The sum of both factors over the products of a lag.
            let mut factors = 2.0 * level.total;
            for (lag, sum) in sums.iter_mut().enumerate().take(count as usize) {
                let terms = (count - lag as u64) as f64;
                *sum += (level.products[LAGS - 1 - lag] - mean * (factors - terms * mean)) / count as f64;
                factors -= level.first[lag] + level.latest[LAGS - 1 - lag];
            }
        }
    }
}

/// Each lag has a sum of its own, so the order does not depend on the instruction set.
struct Multiplying<'a> {
    window: &'a [f64],
    products: &'a mut [f64; LAGS],
}

impl WithSimd for Multiplying<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let mut products = *self.products;
        for latest in self.window[1..].windows(LAGS) {
            for lag in 0..LAGS {
                products[lag] += latest[lag] * latest[LAGS - 1];
            }
        }
        *self.products = products;
    }
}
