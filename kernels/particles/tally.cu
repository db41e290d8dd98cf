// Reduces observed columns to sums, in a fixed order, and to integer histograms. A block takes one chunk of one
// column. The Rust structs of the same names say what the fields mean.
#include "common/types.cuh"

constexpr u32 THREADS = 256;
constexpr u32 CHUNK = 32768;
constexpr u32 SHARED_BINS = 8192;
// The values that a thread loads together.
constexpr u32 BATCH = 8;

struct Outside {
    double below, above, shortfall, excess;
};

struct Sums {
    double count, shift, powers[3], least, most;
    Outside outside;
};

struct Axis {
    double low, high, scale, first;
    u32 column, bins;
};

struct Frame {
    Axis axes[2];
    u64 offset;
};

template <class T> struct DeviceColumns {
    const T* values; // [column][particle]
    u32 particles, chunks;

    // The part of a column that this block takes.
    DEVICE const T* chunk(u32 column) const { return values + u64(column) * particles + blockIdx.x % chunks * CHUNK; }
    DEVICE u32 length() const { return min(CHUNK, particles - blockIdx.x % chunks * CHUNK); }
};

// Loading these from one address, before any is used, hides the latency and saves most of the address arithmetic.
template <class T> struct Batch {
    T values[BATCH];

    DEVICE explicit Batch(const T* first) {
#pragma unroll
        for (u32 item = 0; item < BATCH; ++item)
            values[item] = first[item * THREADS];
    }
};

// Calls `visit` for each of this thread's particles in their order, with its value in each of the columns.
template <class Visit, class... T> DEVICE void each_value(u32 length, Visit visit, const T*... columns) {
    u32 index = threadIdx.x;
    for (; index + (BATCH - 1) * THREADS < length; index += BATCH * THREADS) {
        const auto visit_batches = [&](const auto... batches) {
#pragma unroll
            for (u32 item = 0; item < BATCH; ++item)
                visit(batches.values[item]...);
        };
        visit_batches(Batch<T>(columns + index)...);
    }
#pragma unroll 1
    for (; index < length; index += THREADS)
        visit(columns[index]...);
}

// A block-wide reduction, whose result every thread gets.
template <class Combine> DEVICE double block_reduce(double value, Combine combine) {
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
    return block_reduce(value, [](double a, double b) { return a + b; });
}

template <class T> struct SumArguments {
    DeviceColumns<T> columns;
    const double* limits; // [channel][2]
    Sums* sums;           // [column][chunk]
    u64 channels;
};

template <class T> DEVICE void sum_chunk(const SumArguments<T>& args) {
    const u32 column = blockIdx.x / args.columns.chunks, length = args.columns.length();
    const T* values = args.columns.chunk(column);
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
    sums.least = block_reduce(least, [](double a, double b) { return min(a, b); });
    sums.most = block_reduce(most, [](double a, double b) { return max(a, b); });
    sums.shift = sums.least / 2 + sums.most / 2;

    each_finite([&](double value) {
        const double offset = value - sums.shift, square = offset * offset;
        sums.powers[0] += offset, sums.powers[1] += square, sums.powers[2] += square * offset;
    });
    sums.powers[0] = total(sums.powers[0]), sums.powers[1] = total(sums.powers[1]),
    sums.powers[2] = total(sums.powers[2]);

    const double low = args.limits[column % args.channels * 2], high = args.limits[column % args.channels * 2 + 1];
    if (sums.least < low || sums.most > high) {
        each_finite([&](double value) {
            sums.outside.below += value < low, sums.outside.shortfall += max(low - value, 0.0);
            sums.outside.above += value > high, sums.outside.excess += max(value - high, 0.0);
        });
        sums.outside.below = total(sums.outside.below), sums.outside.shortfall = total(sums.outside.shortfall);
        sums.outside.above = total(sums.outside.above), sums.outside.excess = total(sums.outside.excess);
    }
    if (threadIdx.x == 0)
        args.sums[blockIdx.x] = sums;
}

template <class T> struct CountArguments {
    DeviceColumns<T> columns;
    const Frame* frames;
    u32* counts;
};

template <class T> struct Binner {
    const T* values;
    T low, high, scale, first;
    u32 last;

    DEVICE Binner(const DeviceColumns<T>& columns, const Axis& axis)
        : values(columns.chunk(axis.column)), low(axis.low), high(axis.high), scale(axis.scale), first(axis.first),
          last(axis.bins - 1) {}

    DEVICE bool holds(T value) const { return (low <= value) & (value <= high); }
    DEVICE u32 bin(T value) const { return min(u32(floor(value * scale) - first), last); }
};

template <class T> DEVICE void count_chunk(const CountArguments<T>& args) {
    // What is not counted here goes to a spare bin at the end, which costs less than a branch.
    __shared__ u32 shared_counts[SHARED_BINS + 1];
    const Frame frame = args.frames[blockIdx.x / args.columns.chunks];
    const Binner<T> along(args.columns, frame.axes[0]), across(args.columns, frame.axes[1]);
    const u32 width = frame.axes[1].bins, bins = frame.axes[0].bins * width, length = args.columns.length();
    u32* counts = args.counts + frame.offset;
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
        shared_counts[slot] = 0;
    __syncthreads();
    if (bins <= SHARED_BINS) {
        each_bin(length, [&](u32 bin) { atomicAdd(shared_counts + bin, 1u); });
        __syncthreads();
        for (u32 bin = threadIdx.x; bin < bins; bin += THREADS)
            if (shared_counts[bin] > 0)
                atomicAdd(counts + bin, shared_counts[bin]);
        return;
    }

    // A larger histogram is counted in global memory, where additions to one bin wait for each other. A crowded bin
    // is all but sure to hold one of the first particles, so their bins get slots in shared memory.
    constexpr u32 SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS;
    static_assert(2 * SLOTS <= SHARED_BINS);
    u32* slot_bins = shared_counts + SLOTS; // the bin of each slot
    const auto slot_of = [](u32 bin) { return bin * 0x9E3779B9u >> (32 - SLOT_BITS); };
    each_bin(min(length, THREADS), [&](u32 bin) { atomicMax(slot_bins + slot_of(bin), bin); });
    __syncthreads();
    each_bin(length, [&](u32 bin) {
        const u32 slot = slot_of(bin);
        const bool has_slot = slot_bins[slot] == bin;
        atomicAdd(shared_counts + (has_slot ? slot : SHARED_BINS), 1u);
        if (!has_slot && bin < bins)
            atomicAdd(counts + bin, 1u);
    });
    __syncthreads();
    for (u32 slot = threadIdx.x; slot < SLOTS; slot += THREADS)
        if (shared_counts[slot] > 0 && slot_bins[slot] < bins)
            atomicAdd(counts + slot_bins[slot], shared_counts[slot]);
}

// The first `taken` particles of each column, packed for one copy to the host.
template <class T> struct PackArguments {
    DeviceColumns<T> columns;
    T* heads;
    u64 taken, total;
};

template <class T> DEVICE void pack_heads(const PackArguments<T>& args) {
    const u32 index = blockIdx.x * THREADS + threadIdx.x;
    if (index < args.total)
        args.heads[index] = args.columns.values[u64(index / args.taken) * args.columns.particles + index % args.taken];
}

#define KERNELS(T, suffix)                                                                                             \
    extern "C" __global__ void __launch_bounds__(THREADS) tally_sums_##suffix(const SumArguments<T> args) {            \
        sum_chunk(args);                                                                                               \
    }                                                                                                                  \
    extern "C" __global__ void __launch_bounds__(THREADS) tally_counts_##suffix(const CountArguments<T> args) {        \
        count_chunk(args);                                                                                             \
    }                                                                                                                  \
    extern "C" __global__ void pack_heads_##suffix(const PackArguments<T> args) { pack_heads(args); }

KERNELS(float, f32)
KERNELS(double, f64)
