//! Combines many values into one, in an order that no instruction set changes.

use crate::formula::Fold;
use crate::particles::engine::cpu::math;
use crate::particles::engine::cpu::pack::LANES;
use crate::particles::engine::real::Real;
use std::hint::black_box;

/// The terms that are combined in the run's precision. Those results are combined in f64.
const BLOCK: usize = 1024;

#[inline(always)]
fn combined<T: Real>(fold: Fold, a: T, b: T) -> T {
    match fold {
        Fold::Sum => a + b,
        Fold::Product => a * b,
        Fold::Min => math::min(a, b),
        Fold::Max => math::max(a, b),
    }
}

/// Of `count` consecutive values, each times its factor if `MULTIPLIES`. Each lane takes its own, and then they are halved.
///
/// # Safety
/// Whole packs are read.
#[inline(always)]
pub unsafe fn along<T: Real, const MULTIPLIES: bool>(
    fold: Fold,
    values: *const T,
    factors: *const T,
    count: usize,
) -> T {
    let identity = T::of(fold.identity());
    let mut total = fold.identity();
    let mut done = 0;
    while done < count {
        let end = count.min(done + BLOCK);
        let mut lanes = [identity; LANES];
        macro_rules! take {
            ($lane:ident => $counts:expr) => {
                // SAFETY: the caller vouches for the packs.
                let values = unsafe { values.add(done).cast::<[T; LANES]>().read() };
                // SAFETY: as above.
                let factors = unsafe { factors.add(done).cast::<[T; LANES]>().read() };
                for $lane in 0..LANES {
                    let so_far = lanes[$lane];
                    let next = match MULTIPLIES {
                        true => values[$lane].mul_add(factors[$lane], so_far),
                        false => combined(fold, so_far, values[$lane]),
                    };
                    lanes[$lane] = if $counts { next } else { so_far };
                }
            };
        }
        while done + LANES <= end {
            take!(lane => true);
            done += LANES;
        }
        if done < end {
            let left = (end - done) as u32;
            take!(lane => (lane as u32) < left);
            done = end;
        }
        // Seeing where these end, LLVM would add them up in vectors of two.
        let finished = lanes;
        let lanes: [T; 16] = halved(fold, black_box(&finished));
        let lanes: [T; 8] = halved(fold, black_box(&lanes));
        let lanes: [T; 4] = halved(fold, black_box(&lanes));
        let lanes: [T; 2] = halved(fold, &lanes);
        let block = combined(fold, lanes[0], lanes[1]);
        if count <= BLOCK {
            return block;
        }
        total = combined(fold, total, block.into());
    }
    T::of(total)
}

#[inline(always)]
fn halved<T: Real, const WHOLE: usize, const HALF: usize>(fold: Fold, lanes: &[T; WHOLE]) -> [T; HALF] {
    let mut half = [lanes[0]; HALF];
    for lane in 0..HALF {
        half[lane] = combined(fold, lanes[lane], lanes[HALF + lane]);
    }
    half
}

/// For each element of `result`, of `count` values that are `pitch` apart.
///
/// # Safety
/// Whole packs are read.
#[inline(always)]
pub unsafe fn across<T: Real>(fold: Fold, values: *const T, pitch: isize, count: usize, result: &mut [T]) {
    for (pack, result) in result.chunks_mut(LANES).enumerate() {
        let mut totals = [T::of(fold.identity()); LANES];
        for done in (0..count).step_by(BLOCK) {
            let mut lanes = [T::of(fold.identity()); LANES];
            for row in done..count.min(done + BLOCK) {
                // SAFETY: the caller vouches for the packs.
                let next = unsafe { values.offset(row as isize * pitch).cast::<[T; LANES]>().add(pack).read() };
                for lane in 0..LANES {
                    lanes[lane] = combined(fold, lanes[lane], next[lane]);
                }
            }
            for lane in 0..LANES {
                totals[lane] = combined(fold, totals[lane], lanes[lane]);
            }
        }
        match <&mut [T; LANES]>::try_from(&mut *result) {
            Ok(whole) => *whole = totals,
            Err(_) => result.copy_from_slice(&totals[..result.len()]),
        }
    }
}
