//! A random order of the images for each epoch, in which any one place can be looked up without the others.
//!
//! It is the swap-or-not shuffle of Hoang, Morris and Rogaway (2012). `kernels/net/draws.cu` has the same on the device.

use crate::random::{Purpose, RandomStream, index_below};

/// Each round halves the chance that two places have moved together so far.
pub const SHUFFLE_ROUNDS: u32 = 48;

/// The image at a place of an epoch's order.
pub fn shuffled(seed: u64, epoch: u64, rows: u32, place: u32) -> u32 {
    let stream = RandomStream::new(seed, Purpose::Shuffle);
    (0..SHUFFLE_ROUNDS).fold(place, |place, round| {
        let words = |of: u32| stream.words(u64::from(round) << 32 | u64::from(of), epoch);
        // A round pairs the places that add up to a random number, and swaps each pair on the toss of a coin.
        let [low, high, ..] = words(u32::MAX);
        let sum = index_below(rows, low, high);
        let partner = if sum >= place { sum - place } else { rows - (place - sum) };
        if words(place.max(partner))[0] & 1 == 1 { partner } else { place }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    fn order(epoch: u64, rows: u32) -> Vec<u32> {
        (0..rows).map(|place| shuffled(7, epoch, rows, place)).collect()
    }

    #[test]
    fn an_order_has_every_image_once() {
        for rows in [1, 2, 3, 64, 1000] {
            let mut found = order(1 << 33, rows);
            found.sort_unstable();
            assert!(found.into_iter().eq(0..rows), "{rows}");
        }
    }

    #[test]
    fn all_orders_are_equally_likely() {
        let mut counts = HashMap::<_, f64>::new();
        (0..12_000).for_each(|epoch| *counts.entry(order(epoch, 5)).or_default() += 1.0);
        let chi_square: f64 = counts.values().map(|count| (count - 100.0).powi(2) / 100.0).sum();
        // It has 119 degrees of freedom, and so a deviation of 15.4.
        assert!(counts.len() == 120 && (chi_square - 119.0).abs() < 50.0, "{chi_square}");
    }
}
