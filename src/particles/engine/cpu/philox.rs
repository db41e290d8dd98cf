//! Philox blocks for a tile of particles.
//!
//! x86 multiplies 32 by 32 bits into 64-bit lanes. So even and odd particles each have such lanes to themselves, with
//! garbage in the upper halves, and are interleaved only at the end.

use super::pack::{Cursor, LANES};
use crate::random;

/// Writes the four words of each pack of particles. Their counters are `counter` with their number as the word at `PLACE`.
#[inline]
pub fn fill<const PLACE: usize>(
    simd: pulp::Arch,
    counter: [u32; 4],
    seed: u64,
    numbers: &[[u32; LANES]],
    mut targets: [Cursor; 4],
) {
    let key = [seed as u32, (seed >> 32) as u32];
    match simd {
        // SAFETY: pulp has found these instructions.
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V4(_) => unsafe { avx512::<PLACE>(counter, key, numbers, targets) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V3(_) => unsafe { avx2::<PLACE>(counter, key, numbers, targets) },
        _ => {
            for pack in numbers {
                let blocks = pack.map(|owner| random::philox(with(counter, PLACE, owner), key));
                targets.iter_mut().enumerate().for_each(|(word, target)| target.store(blocks.map(|block| block[word])));
            }
        }
    }
}

#[inline(always)]
fn with<W>(mut words: [W; 4], place: usize, word: W) -> [W; 4] {
    words[place] = word;
    words
}

macro_rules! vectorised {
    ($name:ident, $features:literal, $vector:ident, $splat:ident, $xor:ident, $multiply:ident, $shift:ident, $interleave:expr) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = $features)]
        fn $name<const PLACE: usize>(
            counter: [u32; 4],
            key: [u32; 2],
            numbers: &[[u32; LANES]],
            mut targets: [Cursor; 4],
        ) {
            use crate::random::{KEY_INCREMENTS, MULTIPLIERS, ROUNDS};
            use std::{arch::x86_64::*, mem::transmute};
            const PARTS: usize = LANES * size_of::<u32>() / size_of::<$vector>();
            let splat = |word: u32| $splat(word as i32);
            // Seeing the constants, LLVM would choose a slower multiplication.
            let multipliers = std::hint::black_box(MULTIPLIERS);
            for &pack in numbers {
                // SAFETY: both types are plain integers, here and below.
                let lanes = unsafe { transmute::<[u32; LANES], [$vector; PARTS]>(pack) };
                let mut results = [lanes; 4];
                for (part, owners) in lanes.into_iter().enumerate() {
                    let shared = [splat(counter[0]), splat(counter[1]), splat(counter[2]), splat(counter[3])];
                    let mut halves = [with(shared, PLACE, owners), with(shared, PLACE, $shift::<32>(owners))];
                    let mut key = key;
                    for _ in 0..ROUNDS {
                        for words in &mut halves {
                            let first = $multiply(words[0], splat(multipliers[0]));
                            let second = $multiply(words[2], splat(multipliers[1]));
                            *words = [
                                $xor($shift::<32>(second), $xor(words[1], splat(key[0]))),
                                second,
                                $xor($shift::<32>(first), $xor(words[3], splat(key[1]))),
                                first,
                            ];
                        }
                        key = [key[0].wrapping_add(KEY_INCREMENTS[0]), key[1].wrapping_add(KEY_INCREMENTS[1])];
                    }
                    for word in 0..4 {
                        results[word][part] = $interleave(halves[0][word], halves[1][word]);
                    }
                }
                for (target, result) in targets.iter_mut().zip(results) {
                    target.store(unsafe { transmute::<[$vector; PARTS], [u32; LANES]>(result) });
                }
            }
        }
    };
}

#[rustfmt::skip]
vectorised!(avx512, "avx512f", __m512i, _mm512_set1_epi32, _mm512_xor_si512, _mm512_mul_epu32,
    _mm512_srli_epi64, |even, odd| _mm512_mask_shuffle_epi32::<0xA0>(even, 0xAAAA, odd));
#[rustfmt::skip]
vectorised!(avx2, "avx2", __m256i, _mm256_set1_epi32, _mm256_xor_si256, _mm256_mul_epu32,
    _mm256_srli_epi64, |even, odd| _mm256_blend_epi32::<0xAA>(even, _mm256_slli_epi64::<32>(odd)));
