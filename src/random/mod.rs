//! Randomness as a pure function of (seed, purpose, owner, block), from Philox4x32-7.
//!
//! The seed is Philox's key and the rest is its counter, so no two purposes can share a counter.
//! `kernels/common/random.cuh` is the same function on the device.

mod law;
mod stable;
mod truncated;

pub use law::Law;
pub use stable::LONGEST_JUMP;

pub(crate) const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
pub(crate) const KEY_INCREMENTS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
/// The fewest rounds for which Salmon et al. (2011) report a BigCrush pass.
pub(crate) const ROUNDS: usize = 7;

/// The Philox4x32-7 block function.
#[inline(always)]
pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..ROUNDS {
        let first = u64::from(MULTIPLIERS[0]) * u64::from(counter[0]);
        let second = u64::from(MULTIPLIERS[1]) * u64::from(counter[2]);
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(KEY_INCREMENTS[0]), key[1].wrapping_add(KEY_INCREMENTS[1])];
    }
    counter
}

/// Counter, key and output from the known-answer file of Random123, the generator's reference implementation.
pub const KNOWN_ANSWERS: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x5f6fb709, 0x0d893f64, 0x4f121f81, 0x4f730a48]),
    ([u32::MAX; 4], [u32::MAX; 2], [0x5207ddc2, 0x45165e59, 0x4d8ee751, 0x8c52f662]),
    (
        [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
        [0xa4093822, 0x299f31d0],
        [0x4dfccaba, 0x190a87f0, 0xc47362ba, 0xb6b5242a],
    ),
];

/// What a random word is for. The numbers are part of every stored result's meaning: never reuse or change one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The θ of a particle's step.
    Noise = 0,
    /// A particle's random start.
    Start = 1,
    /// The index of a minibatch slot.
    Index = 2,
    /// The normal draw in a slot's coefficient.
    Coefficient = 3,
    /// The crop and flip of a slot's image.
    Augmentation = 4,
    /// A network's first weights.
    Weights = 5,
    /// The pixels of synthetic images.
    Synthetic = 6,
    /// Fixed directions, and the points at which a model is probed.
    Probe = 7,
    /// The reflected noise of a coupling.
    Reflection = 8,
    /// The accept-or-reflect draw of a maximal coupling.
    Meeting = 9,
    /// The θ before the first step, of a scheme that uses two.
    FirstNoise = 10,
    /// The accept-or-reject draw of a Metropolis rule.
    Acceptance = 11,
    /// The order of the images in an epoch.
    Shuffle = 20,
    /// Which training labels are wrong, and what they become.
    LabelNoise = 21,
    /// The vectors that a search for eigenvalues starts from.
    Lanczos = 24,
    /// The images of a batch whose Hessian is taken.
    HessianIndex = 25,
    /// The directions along which a Hessian's trace is sampled.
    HessianTrace = 26,
}

impl Purpose {
    /// Whether its draws decide how many steps share a Philox block. Those of any later purpose follow them, so adding
    /// one to a step shifts no other draw.
    pub fn sets_period(self) -> bool {
        matches!(self, Self::Noise | Self::Start | Self::Index | Self::Coefficient | Self::Reflection | Self::Meeting)
    }
}

/// All the random words of one seed and purpose.
#[derive(Debug, Clone, Copy)]
pub struct RandomStream {
    pub seed: u64,
    pub purpose: Purpose,
}

impl RandomStream {
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self { seed, purpose }
    }

    pub(crate) fn key(self) -> [u32; 2] {
        [self.seed as u32, (self.seed >> 32) as u32]
    }

    /// `owner` is a particle or a slot, below 2^56.
    #[inline(always)]
    pub(crate) fn counter(self, owner: u64, block: u64) -> [u32; 4] {
        counter(self.purpose as u32, owner, block)
    }

    /// Four random words.
    #[inline(always)]
    pub fn words(self, owner: u64, block: u64) -> [u32; 4] {
        philox(self.counter(owner, block), self.key())
    }

    /// Four standard normals, computed in f64 by the same arithmetic on every machine.
    pub fn normals(self, owner: u64, block: u64) -> [f64; 4] {
        let words = self.words(owner, block);
        let pair = |radius: u32, angle: u32| {
            let radius = (-2.0 * libm::log(unit_interval(radius))).sqrt();
            let (sine, cosine) = libm::sincos(std::f64::consts::PI * signed_interval(angle));
            [radius * cosine, radius * sine]
        };
        let [a, b] = pair(words[0], words[1]);
        let [c, d] = pair(words[2], words[3]);
        [a, b, c, d]
    }

    /// An endless run of an owner's standard normals.
    pub fn normal_sequence(self, owner: u64) -> impl Iterator<Item = f64> {
        (0..).flat_map(move |block| self.normals(owner, block))
    }
}

#[inline(always)]
pub(crate) fn counter(purpose: u32, owner: u64, block: u64) -> [u32; 4] {
    [block as u32, (block >> 32) as u32, owner as u32, (owner >> 32) as u32 | purpose << 24]
}

/// A word as a point strictly inside (0, 1).
pub fn unit_interval(word: u32) -> f64 {
    (f64::from(word) + 0.5) / 4_294_967_296.0
}

/// A word as a point strictly inside (−1, 1).
pub fn signed_interval(word: u32) -> f64 {
    (f64::from(word as i32) + 0.5) / 2_147_483_648.0
}

/// A uniform index below `rows`. Two words bring the bias to rows/2^64; one would leave 2e-4 at a million rows.
#[inline(always)]
pub fn index_below(rows: u32, low: u32, high: u32) -> u32 {
    let carry = (u64::from(low) * u64::from(rows)) >> 32;
    ((u64::from(high) * u64::from(rows) + carry) >> 32) as u32
}

/// The seed of a run that continues from stored state, so that it does not replay the noise that made that state.
pub fn derived_seed(seed: u64, digest: &[u8]) -> u64 {
    digest.iter().take(8).enumerate().fold(seed, |seed, (place, &byte)| seed ^ u64::from(byte) << (8 * place))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn philox_gives_the_published_answers() {
        for (counter, key, expected) in KNOWN_ANSWERS {
            assert_eq!(philox(counter, key), expected);
        }
    }

    #[test]
    fn no_counter_serves_two_purposes_particles_or_steps() {
        let edges = [0, 1, u64::from(u32::MAX), 1 << 32, (1 << 32) + 1, 1 << 53];
        let mut seen = HashSet::new();
        for purpose in [Purpose::Noise, Purpose::Start, Purpose::Index, Purpose::Meeting] {
            for (owner, block) in edges.iter().flat_map(|&owner| edges.map(|block| (owner, block))) {
                assert!(seen.insert(RandomStream::new(0, purpose).counter(owner, block)));
            }
        }
    }

    #[test]
    fn no_counter_serves_two_blocks_of_a_round_or_two_rounds() {
        use crate::formula::Word;
        let mut seen = HashSet::new();
        for block in 0..1 << 20 {
            let last = Word::most_rounds(block) - 1;
            let bits = Word::counter_bits(block);
            assert_eq!(bits & last, 0, "block {block}");
            // Even the last round of an early block is below the bit that marks the later ones.
            assert_eq!(bits >> 55 & 1, u64::from(block >= 256));
            assert!(seen.insert(bits));
        }
    }

    #[test]
    fn neighbouring_seeds_and_far_counters_are_uncorrelated() {
        let count = 100_000;
        let draws = |seed, owner, first: u64| -> Vec<f64> {
            (0..count / 4)
                .flat_map(|block| RandomStream::new(seed, Purpose::Noise).normals(owner, first + block))
                .collect()
        };
        let base = draws(7, 3, 0);
        for other in [draws(8, 3, 0), draws(7, 4, 0), draws(7, 3 + (1 << 32), 0), draws(7, 3, 1 << 32)] {
            let correlation = base.iter().zip(&other).map(|(a, b)| a * b).sum::<f64>() / count as f64;
            assert!(correlation.abs() < 4.0 / (count as f64).sqrt(), "{correlation}");
        }
    }

    #[test]
    fn an_index_is_the_exact_scaling_of_64_bits() {
        for block in 0..10_000 {
            let [low, high, ..] = RandomStream::new(1, Purpose::Index).words(0, block);
            let exact = ((u128::from(high) << 32 | u128::from(low)) * 1_000_000) >> 64;
            assert_eq!(u128::from(index_below(1_000_000, low, high)), exact);
        }
        assert_eq!(index_below(1_000_000, u32::MAX, u32::MAX), 999_999);
    }
}
