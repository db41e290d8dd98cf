// Philox4x32-7 and the counter layout of src/random/mod.rs.
#pragma once
#include "common/types.cuh"

// The purposes that hand-written kernels draw for. Generated code gives others by number.
enum class Purpose : u32 {
    Index = 2,
    Coefficient = 3,
    Augmentation = 4,
};

struct Words {
    u32 at[4];
};

constexpr int PHILOX_ROUNDS = 7;
constexpr u32 PHILOX_MULTIPLIER_0 = 0xD2511F53u, PHILOX_MULTIPLIER_1 = 0xCD9E8D57u;
constexpr u32 PHILOX_INCREMENT_0 = 0x9E3779B9u, PHILOX_INCREMENT_1 = 0xBB67AE85u;

// The key of each of Philox's rounds, which a seed converts to. A hot loop takes them ready made from its kernel's
// argument, or the compiler may work them out again in every iteration.
struct PhiloxKeys {
    u32 at[PHILOX_ROUNDS][2];

    DEVICE PhiloxKeys(u64 seed) {
#pragma unroll
        for (u32 round = 0; round < PHILOX_ROUNDS; ++round)
            at[round][0] = u32(seed) + round * PHILOX_INCREMENT_0,
            at[round][1] = u32(seed >> 32) + round * PHILOX_INCREMENT_1;
    }
};

DEVICE Words philox(Words counter, const PhiloxKeys& keys) {
#pragma unroll
    for (int round = 0; round < PHILOX_ROUNDS; ++round) {
        const u32 first = counter.at[0], second = counter.at[2];
        // Written as 64-bit products, these come out with a needless addition each.
        counter = {
            {__umulhi(PHILOX_MULTIPLIER_1, second) ^ counter.at[1] ^ keys.at[round][0], PHILOX_MULTIPLIER_1 * second,
             __umulhi(PHILOX_MULTIPLIER_0, first) ^ counter.at[3] ^ keys.at[round][1], PHILOX_MULTIPLIER_0 * first}};
    }
    return counter;
}

DEVICE Words philox(Words counter, u32 key0, u32 key1) { return philox(counter, u64(key1) << 32 | key0); }

DEVICE Words random_words(const PhiloxKeys& keys, Purpose purpose, u64 owner, u64 block) {
    return philox({{u32(block), u32(block >> 32), u32(owner), u32(owner >> 32) | u32(purpose) << 24}}, keys);
}

DEVICE double unit_interval(u32 word) { return (double(word) + 0.5) * 0x1p-32; }

DEVICE double signed_interval(u32 word) { return (double(int(word)) + 0.5) * 0x1p-31; }

// Two standard normals from two words, as RandomStream::normals computes them.
DEVICE void normal_pair(u32 radius_word, u32 angle_word, double& first, double& second) {
    const double radius = sqrt(-2.0 * log(unit_interval(radius_word)));
    sincospi(signed_interval(angle_word), &second, &first);
    first *= radius;
    second *= radius;
}

DEVICE u32 index_below(u32 rows, u32 low, u32 high) { return u32((u64(high) * rows + __umulhi(low, rows)) >> 32); }
