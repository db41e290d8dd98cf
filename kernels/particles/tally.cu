// Reduces observed columns to sums, in a fixed order, and to integer histograms. The types are
// src/particles/tally.rs's.
#include "common/types.cuh"

constexpr u32 THREADS = 256;
constexpr u32 PIECE = 32768;
constexpr u32 SHARED_BINS = 8192;
// The values that a thread loads together.
constexpr u32 BATCH = 8;

struct Sums {
    double count, shift, first, second, third, least, most, below, above, shortfall, excess;
};

struct Axis {
    double low, high, scale, first;
    u32 column, bins;
};

struct Frame {
    Axis axes[2];
    u64 offset;
};

template <class T> struct Columns {
    const T* values; // [column][particle]
    u32 particles, pieces;

    // The part of a column that this block takes.
    DEVICE const T* piece(u32 column) const { return values + u64(column) * particles + blockIdx.x % pieces * PIECE; }
    DEVICE u32 length() const { return min(PIECE, particles - blockIdx.x % pieces * PIECE); }
};

// Loading these from one address, before any is used, hides the latency and saves most of the address arithmetic.
template <class T> struct Batch {
    T values[BATCH];

    DEVICE explicit Batch(const T* first) {
#pragma unroll
        for (u32 turn = 0; turn < BATCH; ++turn)
            values[turn] = first[turn * THREADS];
    }
};

// Calls `visit` for each of this thread's particles in their order, with its value in each of the columns.
template <class Visit, class... T> DEVICE void each_value(u32 length, Visit visit, const T*... columns) {
    u32 place = threadIdx.x;
    for (; place + (BATCH - 1) * THREADS < length; place += BATCH * THREADS) {
        const auto visit_batches = [&](const auto... batches) {
#pragma unroll
            for (u32 turn = 0; turn < BATCH; ++turn)
                visit(batches.values[turn]...);
        };
        visit_batches(Batch<T>(columns + place)...);
    }
#pragma unroll 1
    for (; place < length; place += THREADS)
        visit(columns[place]...);
}

// Every thread gets the result.
template <class Combine> DEVICE double across_block(double value, Combine combine) {
    __shared__ double of_warp[THREADS / 32];
    for (int distance = 16; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    __syncthreads();
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (u32 warp = 1; warp < THREADS / 32; ++warp)
        value = combine(value, of_warp[warp]);
    return value;
}

DEVICE double total(double value) {
    return across_block(value, [](double a, double b) { return a + b; });
}

template <class T> struct SumJob {
    Columns<T> columns;
    const double* limits; // [channel][2]
    Sums* sums;           // [column][piece]
    u64 channels;
};

template <class T> DEVICE void sum_piece(const SumJob<T>& job) {
    const u32 column = blockIdx.x / job.columns.pieces, length = job.columns.length();
    const T* values = job.columns.piece(column);
    const auto each_finite = [&](auto visit) {
        const auto if_finite = [&](T value) {
            if (isfinite(value))
                visit(value);
        };
        each_value(length, if_finite, values);
    };

    T least = INFINITY, most = -INFINITY;
    u32 count = 0;
    each_finite([&](T value) { least = min(least, value), most = max(most, value), ++count; });
    Sums sums{total(count)};
    sums.least = across_block(least, [](double a, double b) { return min(a, b); });
    sums.most = across_block(most, [](double a, double b) { return max(a, b); });
    sums.shift = sums.least / 2 + sums.most / 2;

    each_finite([&](double value) {
        const double offset = value - sums.shift, square = offset * offset;
        sums.first += offset, sums.second += square, sums.third += square * offset;
    });
    sums.first = total(sums.first), sums.second = total(sums.second), sums.third = total(sums.third);

    const double low = job.limits[column % job.channels * 2], high = job.limits[column % job.channels * 2 + 1];
    if (sums.least < low || sums.most > high) {
        each_finite([&](double value) {
            sums.below += value < low, sums.shortfall += max(low - value, 0.0);
            sums.above += value > high, sums.excess += max(value - high, 0.0);
        });
        sums.below = total(sums.below), sums.shortfall = total(sums.shortfall);
        sums.above = total(sums.above), sums.excess = total(sums.excess);
    }
    if (threadIdx.x == 0)
        job.sums[blockIdx.x] = sums;
}

template <class T> struct CountJob {
    Columns<T> columns;
    const Frame* frames;
    u32* counts;
};

template <class T> struct Binner {
    const T* values;
    T low, high, scale, first;
    u32 last;

    DEVICE Binner(const Columns<T>& columns, const Axis& axis)
        : values(columns.piece(axis.column)), low(axis.low), high(axis.high), scale(axis.scale), first(axis.first),
          last(axis.bins - 1) {}

    DEVICE bool holds(T value) const { return (low <= value) & (value <= high); }
    DEVICE u32 bin(T value) const { return min(u32(floor(value * scale) - first), last); }
};

template <class T> DEVICE void count_piece(const CountJob<T>& job) {
    // What is not counted here goes to a spare place at the end, which costs less than a branch.
    __shared__ u32 nearby[SHARED_BINS + 1];
    const Frame frame = job.frames[blockIdx.x / job.columns.pieces];
    const Binner<T> along(job.columns, frame.axes[0]), across(job.columns, frame.axes[1]);
    const u32 width = frame.axes[1].bins, bins = frame.axes[0].bins * width, length = job.columns.length();
    u32* counts = job.counts + frame.offset;
    // Calls `visit` with the bin of each of this thread's particles among the first so many, or `bins` if it has none.
    const auto each_bin = [&](u32 particles, auto visit) {
        const auto single = [&](T value) {
            const u32 bin = along.bin(value);
            visit(along.holds(value) ? bin : bins);
        };
        const auto joint = [&](T first, T second) {
            const u32 bin = along.bin(first) * width + across.bin(second);
            visit(along.holds(first) & across.holds(second) ? bin : bins);
        };
        if (width == 1)
            each_value(particles, single, along.values);
        else
            each_value(particles, joint, along.values, across.values);
    };

    for (u32 slot = threadIdx.x; slot <= min(bins, SHARED_BINS); slot += THREADS)
        nearby[slot] = 0;
    __syncthreads();
    if (bins <= SHARED_BINS) {
        each_bin(length, [&](u32 bin) { atomicAdd(nearby + bin, 1u); });
        __syncthreads();
        for (u32 bin = threadIdx.x; bin < bins; bin += THREADS)
            if (nearby[bin] > 0)
                atomicAdd(counts + bin, nearby[bin]);
        return;
    }

    // A larger histogram is counted in global memory, where additions to one bin wait for each other. A crowded bin
    // is all but sure to hold one of the first particles, so their bins get slots in shared memory.
    constexpr u32 SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS;
    static_assert(2 * SLOTS <= SHARED_BINS);
    u32* owners = nearby + SLOTS; // the bin of each slot
    const auto slot_of = [](u32 bin) { return bin * 0x9E3779B9u >> (32 - SLOT_BITS); };
    each_bin(min(length, THREADS), [&](u32 bin) { atomicMax(owners + slot_of(bin), bin); });
    __syncthreads();
    each_bin(length, [&](u32 bin) {
        const u32 slot = slot_of(bin);
        const bool has_slot = owners[slot] == bin;
        atomicAdd(nearby + (has_slot ? slot : SHARED_BINS), 1u);
        if (!has_slot && bin < bins)
            atomicAdd(counts + bin, 1u);
    });
    __syncthreads();
    for (u32 slot = threadIdx.x; slot < SLOTS; slot += THREADS)
        if (nearby[slot] > 0 && owners[slot] < bins)
            atomicAdd(counts + owners[slot], nearby[slot]);
}

// The first `taken` particles of each column, packed for one copy to the host.
template <class T> struct HeadJob {
    Columns<T> columns;
    T* heads;
    u64 taken, total;
};

template <class T> DEVICE void pack_heads(const HeadJob<T>& job) {
    const u32 place = blockIdx.x * THREADS + threadIdx.x;
    if (place < job.total)
        job.heads[place] = job.columns.values[u64(place / job.taken) * job.columns.particles + place % job.taken];
}

#define KERNELS(T, suffix)                                                                                             \
    extern "C" __global__ void __launch_bounds__(THREADS) tally_sums_##suffix(const SumJob<T> job) { sum_piece(job); } \
    extern "C" __global__ void __launch_bounds__(THREADS) tally_counts_##suffix(const CountJob<T> job) {               \
        count_piece(job);                                                                                              \
    }                                                                                                                  \
    extern "C" __global__ void pack_heads_##suffix(const HeadJob<T> job) { pack_heads(job); }

KERNELS(float, f32)
KERNELS(double, f64)
