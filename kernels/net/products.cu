// The GEMM kernels of every card from sm_80 on: all threads fill a pipeline of shared-memory stages with cp.async, and
// multiply from it with ldmatrix and mma.sync. A block takes one work item.
#include "common/overlap.cuh"
#include "net/passes.cuh"

// Copies a box as TMA would, with zeros outside the tensor. A thread copies the same 16-byte chunk of each of its
// lines.
template <class Shape, int THREADS> DEVICE void load_box(u32 to, const TensorView& tensor, int4 corner) {
    constexpr int CHUNKS = Shape::LENGTH / 2, LINES = Shape::SECOND * Shape::THIRD * Shape::FOURTH;
    static_assert(THREADS % CHUNKS == 0, "the threads cover whole lines");
    const u32 chunk = threadIdx.x % CHUNKS, element = corner.x + 2 * chunk;
#pragma unroll 4
    for (u32 line = threadIdx.x / CHUNKS; line < LINES; line += THREADS / CHUNKS) {
        const u32 second = corner.y + line % Shape::SECOND, third = corner.z + line / Shape::SECOND % Shape::THIRD;
        const u32 fourth = corner.w + line / (Shape::SECOND * Shape::THIRD);
        const bool inside = element < tensor.sizes[0] && second < tensor.sizes[1] && third < tensor.sizes[2] &&
                            fourth < tensor.sizes[3];
        const u32 offset =
            element + second * tensor.strides[0] + third * tensor.strides[1] + fourth * tensor.strides[2];
        copy_async(to + (line * CHUNKS + chunk) * 16, tensor.base + (inside ? offset : 0), inside);
    }
}

// A warp takes SLICES of its warpgroup's four slices of 16 rows.
template <class PassType, int STAGES, int SLICES> struct mma_kernel {
    using Pass = PassType;
    using Arguments = typename Pass::Arguments;
    using A = typename Pass::A;
    using B = typename Pass::B;
    using Sums = float[SLICES][Pass::LINES][Pass::COLUMNS / 8][4];
    static constexpr int WARPS_PER_GROUP = 4 / SLICES, THREADS = 32 * WARPS_PER_GROUP * Pass::WARPGROUPS,
                         BOUND = THREADS;
    static constexpr int STAGE_BYTES = A::BYTES + B::BYTES, SHARED_BYTES = STAGES * STAGE_BYTES;
    static constexpr int RESIDENT = 2;
    static constexpr bool CAN_CLUSTER = false;
    static_assert(SHARED_BYTES <= 99 * 1024, "the most that a block has on sm_86 and sm_89");

    // `a` and `b` are the rows that this lane names to ldmatrix.
    template <class Lines> static DEVICE void multiply(Sums& sums, u32 a, u32 b, Lines is_active) {
        u32 left[SLICES][4];
#pragma unroll
        for (int slice = 0; slice < SLICES; ++slice) {
            load_matrices<A::TRANSPOSED>(left[slice], a + 2 * slice * A::MN_STRIDE);
        }
#pragma unroll
        for (int line = 0; line < Pass::LINES; ++line) {
            if (!is_active(line)) {
                continue;
            }
#pragma unroll
            for (int fragment = 0; fragment < Pass::COLUMNS / 8; fragment += 2) {
                u32 right[4];
                load_matrices<B::TRANSPOSED>(right, b + line * Pass::LINE_STRIDE + fragment * B::MN_STRIDE);
#pragma unroll
                for (int slice = 0; slice < SLICES; ++slice) {
                    warp_multiply(sums[slice][line][fragment], left[slice], right[0], right[1]);
                    warp_multiply(sums[slice][line][fragment + 1], left[slice], right[2], right[3]);
                }
            }
        }
    }

    // The main loop and the epilogue. It calls on_stage(stage) at every K step.
    template <class OnStage>
    static DEVICE void sum_tile(const Arguments& args, const WorkItem& work, OnStage on_stage) {
        extern __shared__ __align__(128) u8 stages[];
        const u32 warp = threadIdx.x / 32, warpgroup = warp / WARPS_PER_GROUP,
                  first_slice = warp % WARPS_PER_GROUP * SLICES;
        const u32 row = shared_address(stages) + lane_index() % 8 * 16, odd = lane_index() / 8 % 2,
                  late = lane_index() / 16;
        const u32 a = row + (2 * first_slice + odd) * A::MN_STRIDE + late * A::K_STRIDE;
        const u32 b = row + A::BYTES + late * B::MN_STRIDE + odd * B::K_STRIDE;
        const int steps = work.end_step - work.first_step;
        Sums sums = {};
#pragma unroll 1
        for (int done = 1 - STAGES; done < steps; ++done) {
            wait_for_copies<STAGES - 2>();
            __syncthreads();
            if (const u32 ahead = done + STAGES - 1; ahead < steps) {
                int4 a_corner, b_corner;
                Pass::corners(args, work, work.first_step + ahead, a_corner, b_corner);
                const u32 stage = shared_address(stages) + ahead % STAGES * STAGE_BYTES;
                load_box<A, THREADS>(stage, args.a, a_corner);
                load_box<B, THREADS>(stage + A::BYTES, args.b, b_corner);
            }
            commit_copies();
            if (done >= 0) {
                const u32 stage = u32(done) % STAGES * STAGE_BYTES;
                const Padding padding = Pass::padding(args, work, work.first_step + done, warpgroup);
                Pass::products(warpgroup, padding, [&](u32 in_a, u32 in_b, auto is_active) {
                    multiply(sums, a + stage + in_a, b + stage + in_b, is_active);
                });
                on_stage(stages + stage);
            }
        }
        if (args.tiling.launches_dependents) {
            let_next_kernel_start();
        }
#pragma unroll
        for (int slice = 0; slice < SLICES; ++slice) {
            typename Pass::Epilogue(args, work, warpgroup, first_slice + slice).finish(args, work, sums[slice]);
        }
    }

    static DEVICE void run(const Arguments& args) {
        const WorkItem work = args.tiling.work(blockIdx.x);
        wait_for_earlier_kernels();
        if constexpr (Pass::NAME == PassName::weights) {
            typename Pass::Bias bias(args, work, threadIdx.x);
            const bool sums_bias = threadIdx.x < bias.THREADS;
            sum_tile(args, work, [&](const u8* stage) {
                if (sums_bias) {
                    bias.add(stage, threadIdx.x);
                }
            });
            if (sums_bias) {
                bias.finish(args, work, threadIdx.x);
            }
        } else {
            sum_tile(args, work, [](const u8*) {});
        }
    }
};

// Channels, width, rows, images, stages, slices of a warp.
// clang-format off
#define TILES(TILE)                           \
    BOTH_WAYS(TILE, mma, 64, 8, 4,  8, 2, 2)  \
    BOTH_WAYS(TILE, mma, 64, 4, 4, 16, 2, 2)  \
    BOTH_WAYS(TILE, mma, 64, 2, 2, 32, 3, 1)  \
    BOTH_WAYS(TILE, mma, 64, 1, 1, 64, 4, 1)  \
    TILE(mma, weights,   32, 4, 4,  8, 2, 2)  \
    TILE(mma, weights,   16, 4, 4,  8, 3, 2)  \
    TILE(mma, weights,   32, 2, 2, 16, 4, 2)  \
    TILE(mma, weights,   64, 1, 1, 32, 4, 2)
// clang-format on

DEFINE_FAMILY(TILES)
