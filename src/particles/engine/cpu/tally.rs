//! The sums and counts of a chunk of a column, in loops that become vector code.

use super::pack::LANES;
use crate::particles::engine::real::Real;
use crate::particles::engine::tally::{Axis, Outside, Sums};
use pulp::{Simd, WithSimd};

/// Values whose bins are found together, before they are counted one by one.
const BATCH: usize = 256;

/// Calls `visit` on packs of values, the last of them filled with NaN. Each lane then has sums of its own, so their
/// order does not depend on the instruction set.
#[inline(always)]
fn in_packs<T: Real>(values: &[T], mut visit: impl FnMut(&[T; LANES])) {
    let (packs, rest) = values.as_chunks();
    let mut last = [T::of(f64::NAN); LANES];
    last[..rest.len()].copy_from_slice(rest);
    for pack in packs {
        visit(pack);
    }
    if !rest.is_empty() {
        visit(&last);
    }
}

pub struct Summing<'a, T> {
    pub values: &'a [T],
    pub limits: [f64; 2],
}

impl<T: Real> WithSimd for Summing<'_, T> {
    type Output = Sums;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Sums {
        let Self { values, limits: [low, high] } = self;
        let up = T::of(f64::INFINITY);
        let down = T::of(f64::NEG_INFINITY);
        let mut least = [up; LANES];
        let mut most = [down; LANES];
        let mut count = [0u32; LANES];
        in_packs(
            values,
            #[inline(always)]
            |pack| {
                for (lane, &value) in pack.iter().enumerate() {
                    let (small, large) = if value.is_finite() { (value, value) } else { (up, down) };
                    least[lane] = if small < least[lane] { small } else { least[lane] };
                    most[lane] = if large > most[lane] { large } else { most[lane] };
                    count[lane] += u32::from(value.is_finite());
                }
            },
        );
        let least = least.into_iter().map(Into::into).fold(f64::INFINITY, f64::min);
        let most = most.into_iter().map(Into::into).fold(f64::NEG_INFINITY, f64::max);
        let shift = least / 2.0 + most / 2.0;
        let mut powers = [[0.0; LANES]; 3];
        in_packs(
            values,
            #[inline(always)]
            |pack| {
                for (lane, &value) in pack.iter().enumerate() {
                    let offset = if value.is_finite() { value.into() - shift } else { 0.0 };
                    powers[0][lane] += offset;
                    powers[1][lane] += offset * offset;
                    powers[2][lane] += offset * offset * offset;
                }
            },
        );
        let mut outside = Outside::default();
        if least < low || most > high {
            for value in values.iter().map(|&value| value.into()).filter(|value: &f64| value.is_finite()) {
                if value < low {
                    outside.below += 1.0;
                    outside.shortfall += low - value;
                } else if value > high {
                    outside.above += 1.0;
                    outside.excess += value - high;
                }
            }
        }
        let count = count.iter().sum::<u32>().into();
        Sums { count, shift, powers: powers.map(|lanes| lanes.iter().sum()), least, most, outside }
    }
}

/// Adds to a histogram. Values that it does not hold go to one more bin at its end.
pub struct Counting<'a, T> {
    pub columns: [&'a [T]; 2],
    pub axes: &'a [Axis; 2],
    pub counts: &'a mut [u32],
}

impl<T: Real> WithSimd for Counting<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { columns, axes, counts } = self;
        let spare = counts.len() as u32 - 1;
        for (first, second) in columns[0].chunks(BATCH).zip(columns[1].chunks(BATCH)) {
            let mut bins = [0; BATCH];
            refine(&mut bins, first, &axes[0], spare);
            if axes[1].bins > 1 {
                refine(&mut bins, second, &axes[1], spare);
            }
            for &bin in &bins[..first.len()] {
                counts[bin as usize] += 1;
            }
        }
    }
}

/// Splits each bin along one more axis.
#[inline(always)]
fn refine<T: Real>(bins: &mut [u32], values: &[T], axis: &Axis, spare: u32) {
    let [low, high, scale, first] = [T::of(axis.low), T::of(axis.high), T::of(axis.scale), T::of(axis.first)];
    for (bin, &value) in bins.iter_mut().zip(values) {
        let finer = *bin * axis.bins + ((value * scale).floor() - first).index().min(axis.bins - 1);
        *bin = if (low <= value) & (value <= high) { finer.min(spare) } else { spare };
    }
}
