// The loops of src/formula/loops/kinds.rs, as a block of BLOCK threads runs them. Each ends with a barrier.
#pragma once
#include "particles/math.cuh"

constexpr u32 WARP = 32, WHOLE_WARP = ~0u;

template <u32 BLOCK, u32 COUNT, class Visit> DEVICE void each(Visit visit) {
#pragma unroll 2
    for (u32 index = threadIdx.x; index < COUNT; index += BLOCK)
        visit(index);
    __syncthreads();
}

// The results of a reduction are OUTER matrices of HEIGHT by WIDTH. A thread keeps HIGH by WIDE of them in registers,
// and shares their depth with SPLIT - 1 others. The order of a sum depends on SPLIT and IS_LONG alone.
template <u32 OUTER_, u32 HEIGHT_, u32 WIDTH_, u32 HIGH_, u32 WIDE_, u32 SPLIT_, bool IS_LONG_> struct Blocking {
    static constexpr u32 OUTER = OUTER_, HEIGHT = HEIGHT_, WIDTH = WIDTH_, HIGH = HIGH_, WIDE = WIDE_, SPLIT = SPLIT_;
    static constexpr bool IS_LONG = IS_LONG_;
    static constexpr u32 DOWN = (HEIGHT + HIGH - 1) / HIGH, ACROSS = (WIDTH + WIDE - 1) / WIDE;
    static constexpr u32 SHARES = OUTER * DOWN * ACROSS * SPLIT;
};

// The terms of a long sum that are added in the run's precision. Those sums are added in f64.
constexpr u32 SHORT_SUM = 128;

// The ways to combine two values, in either precision.
#define FOLD(name, operation)                                                                                          \
    struct name {                                                                                                      \
        template <class Value> static DEVICE Value of(Value a, Value b) { return op::operation(a, b); }                \
    }
FOLD(Sum, add);
FOLD(Product, mul);
FOLD(Min, min);
FOLD(Max, max);

template <class B, class Visit> DEVICE void each_sum(Visit visit) {
#pragma unroll
    for (u32 row = 0; row < B::HIGH; ++row)
#pragma unroll
        for (u32 column = 0; column < B::WIDE; ++column)
            visit(row, column);
}

// Gives the first of SPLIT neighbouring threads what they have together.
template <u32 BLOCK, u32 SPLIT, class Value, class Fold> DEVICE Value joined(Value value, Fold) {
#pragma unroll
    for (u32 apart = 1; apart < SPLIT && apart < WARP; apart *= 2)
        value = Fold::of(value, __shfl_xor_sync(WHOLE_WARP, value, apart));
    if constexpr (SPLIT > WARP) {
        __shared__ Value of_warps[BLOCK / WARP];
        if (threadIdx.x % WARP == 0)
            of_warps[threadIdx.x / WARP] = value;
        __syncthreads();
        if (threadIdx.x % SPLIT == 0)
            for (u32 warp = 1; warp < SPLIT / WARP; ++warp)
                value = Fold::of(value, of_warps[threadIdx.x / WARP + warp]);
        __syncthreads();
    }
    return value;
}

// Result (outer, row, column) takes in left(outer, row, k) and right(outer, column, k) for each k below `depth`.
template <u32 BLOCK, class B, class Left, class Right, class Take, class Fold, class Store>
DEVICE void reduce(u32 depth, real identity, Left left, Right right, Take take, Fold fold, Store store) {
#pragma unroll 1
    for (u32 first = 0; first < B::SHARES; first += BLOCK) {
        // Threads without a share still meet the others in shuffles and barriers.
        const bool has_share = first + threadIdx.x < B::SHARES;
        const u32 item = (first + threadIdx.x) / B::SPLIT, part = threadIdx.x % B::SPLIT, end = has_share ? depth : 0;
        const u32 outer = item / (B::DOWN * B::ACROSS), top = item / B::ACROSS % B::DOWN * B::HIGH;
        const u32 near = item % B::ACROSS;
        const auto column_of = [&](u32 which) { return near + which * B::ACROSS; };
        real sums[B::HIGH][B::WIDE];
        double totals[B::HIGH][B::WIDE] = {};
        u32 k = part;
        do {
            each_sum<B>([&](u32 row, u32 column) { sums[row][column] = identity; });
            const u32 pause = B::IS_LONG ? min(end, k + SHORT_SUM * B::SPLIT) : end;
#pragma unroll 4
            for (; k < pause; k += B::SPLIT) {
                real lefts[B::HIGH], rights[B::WIDE];
#pragma unroll
                for (u32 row = 0; row < B::HIGH; ++row)
                    lefts[row] = left(outer, B::HEIGHT % B::HIGH ? min(top + row, B::HEIGHT - 1) : top + row, k);
#pragma unroll
                for (u32 column = 0; column < B::WIDE; ++column)
                    rights[column] =
                        right(outer, B::WIDTH % B::WIDE ? min(column_of(column), B::WIDTH - 1) : column_of(column), k);
                each_sum<B>([&](u32 row, u32 column) {
                    sums[row][column] = take(sums[row][column], lefts[row], rights[column]);
                });
            }
            if constexpr (B::IS_LONG)
                each_sum<B>([&](u32 row, u32 column) {
                    totals[row][column] = op::add(totals[row][column], double(sums[row][column]));
                });
        } while (B::IS_LONG && k < end);
        each_sum<B>([&](u32 row, u32 column) {
            real result;
            if constexpr (B::IS_LONG)
                result = real(joined<BLOCK, B::SPLIT>(totals[row][column], fold));
            else
                result = joined<BLOCK, B::SPLIT>(sums[row][column], fold);
            if (has_share && part == 0 && top + row < B::HEIGHT && column_of(column) < B::WIDTH)
                store(outer, top + row, column_of(column), result);
        });
    }
    __syncthreads();
}

// Adds each of `count` terms to the total of its number, in their order and without atomics: a total belongs to one
// warp, and lanes that meet at it take turns.
template <u32 BLOCK, class Number, class Term>
DEVICE void scatter(u32 count, double* totals, Number number, Term term) {
    const u32 lane = threadIdx.x % WARP;
#pragma unroll 1
    for (u32 first = 0; first < count; first += WARP) {
        const u32 index = min(first + lane, count - 1), target = number(index);
        const bool is_own = first + lane < count && target % (BLOCK / WARP) == threadIdx.x / WARP;
        u32 ahead = __popc(__match_any_sync(WHOLE_WARP, is_own ? target : ~0u) & ((1u << lane) - 1));
        for (bool waits = is_own; __any_sync(WHOLE_WARP, waits); __syncwarp())
            if (waits && ahead-- == 0) {
                totals[target] = op::add(totals[target], double(term(index)));
                waits = false;
            }
    }
    __syncthreads();
}
