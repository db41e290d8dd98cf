// What the two families of product kernels and the three passes agree on.
//
// A pass is a type that says which two boxes of 8x8 matrices each step of a tile loads, which 64 x COLUMNS x 16
// products each team of warps takes from them, and what becomes of the sums. A family moves the boxes and multiplies.
#pragma once
#include "net/maps.cuh"

constexpr int MATRIX_BYTES = 128;
// The first dimension of a tensor counts 8-byte elements, so that a box can be 16 matrices long.
constexpr int MATRIX_ELEMENTS = MATRIX_BYTES / 8;

// A four-dimensional tensor. For the copy engine the same bytes hold a tensor map instead.
struct alignas(64) Tensor {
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
    static_assert(LENGTH <= 256, "the copy engine's limit");
};

// One block's share of a product: a tile, and a range of its steps along K.
struct Work {
    u32 tile, split, first_step, end_step;
    u32 at[4];
};

// Whether the first and the last row of input that a team would read are padding, and can be left out.
struct Padding {
    bool above, below;
};

struct EveryLine {
    DEVICE bool operator()(int) const { return true; }
};

struct Tiling {
    // Tiles along each of the pass's axes, the fastest first.
    u32 counts[3];
    u32 steps;
    u32 splits;
    // Tiles times splits.
    u32 shares;
    // Whether the next kernel may be placed before this one's blocks have all left.
    u32 hands_over;
    // Whether the splits of a tile are the blocks of one cluster, which join their sums in shared memory.
    u32 clustered;

    DEVICE Work work(u32 share) const {
        Work work;
        work.tile = share / splits;
        work.split = share % splits;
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

// A product kernel's argument.
template <class Result> struct Product {
    Tensor a, b;
    Tiling tiling;
    Result result;
};

enum class PassName : u32 { forward, backward, weights };

// What the host must know of a kernel: `Description` in src/net/cuda/products.rs.
struct Description {
    PassName pass;
    u32 shape[4];
    u32 stages, threads, shared_bytes, resident, can_cluster;
    struct {
        u32 sizes[4];
    } boxes[2];
};

template <class Kernel> DEVICE Description describe(u32 channels, u32 width, u32 rows, u32 images, u32 stages) {
    using A = typename Kernel::Pass::A;
    using B = typename Kernel::Pass::B;
    const u32 threads = Kernel::THREADS, bytes = Kernel::SHARED_BYTES, resident = Kernel::RESIDENT;
    Description description = {Kernel::Pass::NAME, {channels, width, rows, images}, stages, threads, bytes, resident};
    description.can_cluster = Kernel::CAN_CLUSTER;
    description.boxes[0] = {A::LENGTH, A::SECOND, A::THIRD, A::FOURTH};
    description.boxes[1] = {B::LENGTH, B::SECOND, B::THIRD, B::FOURTH};
    return description;
}

// A family lists its tiles as TILE(family, pass, channels, width, rows, images, stages, a parameter of its own).
#define KERNEL_OF(family, pass, c, w, r, i, s, own) family##_kernel<pass##_pass<c, w, r, i>, s, own>

#define DEFINE_KERNEL(family, pass, c, w, r, i, s, own)                                                                \
    extern "C" __global__ void __launch_bounds__((KERNEL_OF(family, pass, c, w, r, i, s, own)::BOUND), 1)              \
        family##_##pass##_##c##x##w##x##r##x##i##_##s(const __grid_constant__ pass##_pass<c, w, r, i>::Job job) {      \
        KERNEL_OF(family, pass, c, w, r, i, s, own)::run(job);                                                         \
    }

#define DESCRIBE_KERNEL(family, pass, c, w, r, i, s, own)                                                              \
    *next++ = describe<KERNEL_OF(family, pass, c, w, r, i, s, own)>(c, w, r, i, s);

#define BOTH_WAYS(TILE, family, ...) TILE(family, forward, __VA_ARGS__) TILE(family, backward, __VA_ARGS__)

#define DEFINE_FAMILY(TILES)                                                                                           \
    TILES(DEFINE_KERNEL)                                                                                               \
    extern "C" __global__ void describe_tiles(Description* next) { TILES(DESCRIBE_KERNEL) }
