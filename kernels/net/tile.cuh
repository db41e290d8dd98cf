// What the two families of GEMM kernels (mma and wgmma) and the three passes have in common.
//
// A pass (forward, data gradient or weight gradient) is a type that says which two boxes of 8x8 matrices each K step of
// a tile loads, which 64 x COLUMNS x 16 products each warpgroup takes from them, and what the epilogue does with the
// accumulators. A family moves the boxes to shared memory and multiplies. A warpgroup owns 64 rows of the result, in
// four slices of 16; the mma family gives that work to two or four ordinary warps.
#pragma once
#include "net/maps.cuh"

constexpr int MATRIX_BYTES = 128;
// The first dimension of a tensor counts 8-byte elements, so that a box can be 16 matrices long.
constexpr int MATRIX_ELEMENTS = MATRIX_BYTES / 8;

// A four-dimensional tensor. For TMA the same 128 bytes hold a CUtensorMap instead.
struct alignas(64) TensorView {
    const u64* base;
    u32 sizes[4];
    u32 strides[3];
    u8 unused[92];
};

// A box of matrices in shared memory, and how a product walks it: the strides between matrices along M or N and along
// K. It is transposed if the rows of a matrix run along M or N.
template <int MATRICES, int SIZE1, int SIZE2, int SIZE3, int MN_STEP, int K_STEP, bool IS_TRANSPOSED> struct Box {
    static constexpr int LENGTH = MATRICES * MATRIX_ELEMENTS, SECOND = SIZE1, THIRD = SIZE2, FOURTH = SIZE3;
    static constexpr int BYTES = MATRICES * SIZE1 * SIZE2 * SIZE3 * MATRIX_BYTES;
    static constexpr int MN_STRIDE = MN_STEP * MATRIX_BYTES, K_STRIDE = K_STEP * MATRIX_BYTES;
    static constexpr bool TRANSPOSED = IS_TRANSPOSED;
    static_assert(LENGTH <= 256, "TMA's limit");
};

// A unit of work for one block: a tile, and a range of its steps along K.
struct WorkItem {
    u32 tile, split, first_step, end_step;
    u32 at[4];
};

// Whether the first and the last row of input that a warpgroup would read are padding, and can be left out.
struct Padding {
    bool above, below;
};

struct EveryLine {
    DEVICE bool operator()(int) const { return true; }
};

struct Tiling {
    // Tiles along each of the pass's axes, the fastest first.
    u32 counts[3];
    // Iterations along K, and the ranges into which split-K cuts them.
    u32 steps;
    u32 splits;
    // Tiles times splits.
    u32 work_items;
    // Whether the next kernel may start before all of this one's blocks have exited.
    u32 launches_dependents;
    // Whether the splits of a tile are the blocks of one cluster, which reduce their sums in shared memory.
    u32 clustered;

    DEVICE WorkItem work(u32 item) const {
        WorkItem work;
        work.tile = item / splits;
        work.split = item % splits;
        work.first_step = work.split * steps / splits;
        work.end_step = (work.split + 1) * steps / splits;
        u32 rest = work.tile;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            work.at[axis] = rest % counts[axis];
            rest /= counts[axis];
        }
        work.at[3] = rest;
        return work;
    }
};

template <class Result> struct GemmArguments {
    TensorView a, b;
    Tiling tiling;
    Result result;
};

enum class PassName : u32 { forward, backward, weights };

// What the host must know to launch a kernel.
struct TileDescription {
    u32 pass;
    u32 shape[4];
    u32 stages, threads, shared_bytes, resident, can_cluster;
    u32 boxes[2][4];
};

struct DescribeArguments {
    TileDescription* descriptions;
};

template <class Kernel> DEVICE TileDescription describe(u32 channels, u32 width, u32 rows, u32 images, u32 stages) {
    using A = typename Kernel::Pass::A;
    using B = typename Kernel::Pass::B;
    return {u32(Kernel::Pass::NAME),
            {channels, width, rows, images},
            stages,
            Kernel::THREADS,
            Kernel::SHARED_BYTES,
            Kernel::RESIDENT,
            Kernel::CAN_CLUSTER,
            {{A::LENGTH, A::SECOND, A::THIRD, A::FOURTH}, {B::LENGTH, B::SECOND, B::THIRD, B::FOURTH}}};
}

// A family lists its tiles as TILE(family, pass, channels, width, rows, images, stages, a parameter of its own).
#define KERNEL_OF(family, pass, c, w, r, i, s, own) family##_kernel<pass##_pass<c, w, r, i>, s, own>

#define DEFINE_KERNEL(family, pass, c, w, r, i, s, own)                                                                \
    extern "C" __global__ void __launch_bounds__((KERNEL_OF(family, pass, c, w, r, i, s, own)::BOUND), 1)              \
        family##_##pass##_##c##x##w##x##r##x##i##_##s(                                                                 \
            const __grid_constant__ pass##_pass<c, w, r, i>::Arguments args) {                                         \
        KERNEL_OF(family, pass, c, w, r, i, s, own)::run(args);                                                        \
    }

#define DESCRIBE_KERNEL(family, pass, c, w, r, i, s, own)                                                              \
    *next++ = describe<KERNEL_OF(family, pass, c, w, r, i, s, own)>(c, w, r, i, s);

// The forward pass and the data gradient use the same tiles.
#define BOTH_WAYS(TILE, family, ...) TILE(family, forward, __VA_ARGS__) TILE(family, backward, __VA_ARGS__)

#define DEFINE_FAMILY(TILES)                                                                                           \
    TILES(DEFINE_KERNEL)                                                                                               \
    extern "C" __global__ void describe_tiles(const DescribeArguments args) {                                          \
        TileDescription* next = args.descriptions;                                                                     \
        TILES(DESCRIBE_KERNEL)                                                                                         \
    }
