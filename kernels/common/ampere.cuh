// PTX for the tensor cores and asynchronous copies of sm_80 and later. Shared addresses are 32-bit.
#pragma once
#include "common/types.cuh"

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Two bf16, rounded to nearest even, with the first in the low half.
DEVICE u32 round_pair(float low, float high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// As round_pair, with negative values made zero. NaN stays NaN.
DEVICE u32 round_rectified_pair(float low, float high) {
    u32 pair;
    asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE float low_half(u32 pair) { return __uint_as_float(pair << 16); }

DEVICE float high_half(u32 pair) { return __uint_as_float(pair & 0xFFFF0000u); }

// Unlike fmaxf, NaN if either is.
DEVICE float max_or_nan(float first, float second) {
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(first), "f"(second));
    return result;
}

// Fills each half of a word with the top bit of byte 0 and of byte 1.
DEVICE u32 spread_top_bits(u32 bytes) {
    u32 halves;
    asm("prmt.b32 %0, %1, 0, 0x9988;" : "=r"(halves) : "r"(bytes));
    return halves;
}

// Returns how many of `total` came before, and orders their earlier writes and ours around it. The last leaves zero.
DEVICE u32 count_arrival(u32* counter, u32 total) {
    u32 earlier;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(earlier)
                 : "l"(counter), "r"(total - 1)
                 : "memory");
    return earlier;
}

DEVICE void prefetch_to_l2(const void* line) { asm volatile("prefetch.global.L2 [%0];" ::"l"(line)); }

// Copies 16 bytes, or writes as many zeros.
DEVICE void copy_async(u32 to, const void* from, bool present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(present ? 16 : 0)
                 : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Four 8x8 matrices; lane 8i + j gives the address of row j of matrix i.
template <bool TRANSPOSED> DEVICE void load_matrices(u32 (&to)[4], u32 row) {
    if constexpr (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row));
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                     : "r"(row));
    }
}

DEVICE u32 transposed(u32 matrix) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
    return matrix;
}

// sums (16x8) += a (16x16) * b (16x8).
DEVICE void warp_multiply(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                 "{%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
