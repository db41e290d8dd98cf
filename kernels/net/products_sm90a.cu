// Hopper's GEMM kernels, warp-specialised and persistent. One producer thread fills a ring of shared-memory stages by
// TMA, and the consumer warpgroups multiply from it with wgmma. A block takes every gridDim.x-th work item, so the next
// item's loads overlap this one's epilogue.
#include "common/hopper.cuh"
#include "common/overlap.cuh"
#include "net/passes.cuh"

// Every thread starts with REGISTERS, and the producer warpgroup then gives most of its own to the consumers.
template <class PassType, int STAGES, int REGISTERS> struct wgmma_kernel {
    using Pass = PassType;
    using Arguments = typename Pass::Arguments;
    using A = typename Pass::A;
    using B = typename Pass::B;
    using Sums = float[Pass::LINES][Pass::COLUMNS / 8][4];
    static constexpr int WARPGROUPS = Pass::WARPGROUPS, THREADS = 128 * (WARPGROUPS + 1);
    static constexpr int STAGE_BYTES = A::BYTES + B::BYTES, SHARED_BYTES = STAGES * (STAGE_BYTES + 16);
    static constexpr bool SUMS_BIAS = Pass::NAME == PassName::weights;
    // Warpgroups that start a step apart stay so, and then one multiplies while the other writes its tile.
    static constexpr bool STAGGERED = !SUMS_BIAS && WARPGROUPS == 2;
    // The widest tiles have no registers to spare for it, and their maps have enough tiles without splitting.
    static constexpr bool CAN_CLUSTER = !SUMS_BIAS && B::THIRD < 16;
    static constexpr int STAGGER_BARRIER = 1, RING_IDLE_BARRIER = 2;
    static constexpr int PRODUCER_REGISTERS = 40,
                         CONSUMER_REGISTERS = (REGISTERS * (WARPGROUPS + 1) - PRODUCER_REGISTERS) / WARPGROUPS / 8 * 8;
    // Launch bounds are the only way to cap a kernel's registers that every CUDA 12 has.
    static constexpr int BOUND = 65536 / REGISTERS / 128 * 128;
    static constexpr int RESIDENT = 2 * THREADS <= BOUND && 2 * (SHARED_BYTES + 1024) <= 228 * 1024 ? 2 : 1;
    static_assert(65536 / BOUND / 8 * 8 == REGISTERS && THREADS <= BOUND, "the cap must be one that a bound gives");
    static_assert(SHARED_BYTES <= 227 * 1024, "the most that a block has");

    // The producer's or a consumer's position in the ring. Each stage has a barrier for being full and one for being
    // free again.
    struct Ring {
        u32 base, stage = 0, parity = 0;

        DEVICE u32 offset() const { return stage * STAGE_BYTES; }
        DEVICE u32 full() const { return base + STAGES * STAGE_BYTES + 16 * stage; }
        DEVICE u32 free() const { return full() + 8; }

        DEVICE void advance() {
            if (++stage == STAGES) {
                stage = 0;
                parity ^= 1;
            }
        }
    };

    static DEVICE void release(u32 barrier) {
        __syncwarp();
        if (lane_index() == 0) {
            arrive(barrier);
        }
    }

    static DEVICE void produce(const Arguments& args, Ring ring) {
        for (u32 item = blockIdx.x; item < args.tiling.work_items; item += gridDim.x) {
            const WorkItem work = args.tiling.work(item);
            // Only now, so that the first work item's divisions overlap the kernel before.
            wait_for_earlier_kernels();
#pragma unroll 1
            for (u32 step = work.first_step; step < work.end_step; ++step, ring.advance()) {
                int4 a, b;
                Pass::corners(args, work, step, a, b);
                wait_for_phase(ring.free(), ring.parity ^ 1);
                arrive_expecting(ring.full(), STAGE_BYTES);
                copy_box(ring.base + ring.offset(), &args.a, a, ring.full());
                copy_box(ring.base + ring.offset() + A::BYTES, &args.b, b, ring.full());
            }
        }
        // No sooner: blocks that only wait would keep other streams' work off their SMs.
        if (args.tiling.launches_dependents) {
            let_next_kernel_start();
        }
    }

    static DEVICE void sum_bias(const Arguments& args, Ring ring, const u8* stages, u32 thread) {
        for (u32 item = blockIdx.x; item < args.tiling.work_items; item += gridDim.x) {
            const WorkItem work = args.tiling.work(item);
            typename Pass::Bias bias(args, work, thread);
#pragma unroll 1
            for (u32 step = work.first_step; step < work.end_step; ++step, ring.advance()) {
                wait_for_phase(ring.full(), ring.parity);
                bias.add(stages + ring.offset(), thread);
                fence_async_proxy();
                release(ring.free());
            }
            bias.finish(args, work, thread);
        }
    }

    static DEVICE void issue(Sums& sums, u32 stage, u32 warpgroup, Padding padding) {
        const u64 a = matrix_descriptor(stage, A::K_STRIDE, A::MN_STRIDE);
        const u64 b = matrix_descriptor(stage + A::BYTES, B::K_STRIDE, B::MN_STRIDE);
        wgmma_fence();
        Pass::products(warpgroup, padding, [&](u32 in_a, u32 in_b, auto is_active) {
#pragma unroll
            for (int line = 0; line < Pass::LINES; ++line) {
                if (is_active(line)) {
                    warpgroup_multiply<A::TRANSPOSED, B::TRANSPOSED>(sums[line], advanced(a, in_a),
                                                                     advanced(b, in_b + line * Pass::LINE_STRIDE));
                }
            }
        });
        wgmma_commit();
    }

    // Publishes a warp's sums to the cluster, in the idle ring, and returns whether this is the block that adds them
    // up. The block has one work item, and must not exit before a last `wait_for_cluster`.
    static DEVICE bool reduce_in_cluster(Sums& sums, u8* stages, u32 warp, u32 split, u32 splits) {
        constexpr int FRAGMENTS = Pass::COLUMNS / 8, COUNT = Pass::LINES * FRAGMENTS;
        static_assert(4 * WARPGROUPS * sizeof(Sums) * 32 <= STAGES * STAGE_BYTES, "the ring holds a tile's sums");
        float4* const own = reinterpret_cast<float4*>(stages) + warp * COUNT * 32 + lane_index();
        wait_at_named_barrier<RING_IDLE_BARRIER, 128 * WARPGROUPS>();
#pragma unroll
        for (int index = 0; index < COUNT; ++index) {
            const float (&sum)[4] = sums[index / FRAGMENTS][index % FRAGMENTS];
            own[index * 32] = {sum[0], sum[1], sum[2], sum[3]};
        }
        arrive_in_cluster();
        wait_for_cluster();
        const bool adds = warp % splits == split;
        if (adds) {
            add_splits(sums, splits, [&](u32 rank, int index) {
                return load_from_block(rank, shared_address(own), index * 32 * sizeof(float4));
            });
        }
        arrive_in_cluster();
        return adds;
    }

    static DEVICE void multiply(const Arguments& args, Ring ring, u8* stages, u32 warpgroup, u32 slice) {
        bool leads = STAGGERED && warpgroup == 0;
        if (STAGGERED && warpgroup == 1) {
            wait_at_named_barrier<STAGGER_BARRIER, 256>();
        }
        for (u32 item = blockIdx.x; item < args.tiling.work_items; item += gridDim.x) {
            const WorkItem work = args.tiling.work(item);
            const typename Pass::Epilogue epilogue(args, work, warpgroup, slice);
            Sums sums = {};
            pin_all(sums);
            u32 in_use = 0;
#pragma unroll 1
            for (u32 step = work.first_step; step < work.end_step; ++step, ring.advance()) {
                const Padding padding = Pass::padding(args, work, step, warpgroup);
                wait_for_phase(ring.full(), ring.parity);
                // ptxas keeps products back to back only if no branch comes between them.
                const u32 stage = ring.base + ring.offset();
                if (padding.above) {
                    padding.below ? issue(sums, stage, warpgroup, {true, true})
                                  : issue(sums, stage, warpgroup, {true, false});
                } else {
                    padding.below ? issue(sums, stage, warpgroup, {false, true})
                                  : issue(sums, stage, warpgroup, {false, false});
                }
                if (leads) {
                    arrive_at_named_barrier<STAGGER_BARRIER, 256>();
                    leads = false;
                }
                wgmma_wait<1>();
                if (step > work.first_step) {
                    release(in_use);
                }
                in_use = ring.free();
            }
            wgmma_wait<0>();
            pin_all(sums);
            release(in_use);
            if constexpr (CAN_CLUSTER) {
                if (args.tiling.clustered &&
                    !reduce_in_cluster(sums, stages, 4 * warpgroup + slice, work.split, args.tiling.splits)) {
                    break;
                }
            }
            epilogue.finish(args, work, sums);
        }
    }

    static DEVICE void prefetch_next_weights(const PropagationOutput& result) {
#pragma unroll 1
        for (u32 line = blockIdx.x * 32 + lane_index(); line < result.next_weight_lines; line += gridDim.x * 32) {
            prefetch_to_l2(result.next_weights + u64(line) * MATRIX_BYTES);
        }
    }

    static DEVICE void pin_all(Sums& sums) {
#pragma unroll
        for (int index = 0; index < Pass::LINES * Pass::COLUMNS / 2; ++index) {
            pin(sums[index / (Pass::COLUMNS / 2)][index / 4 % (Pass::COLUMNS / 8)][index % 4]);
        }
    }

    static DEVICE void run(const Arguments& args) {
        extern __shared__ __align__(128) u8 stages[];
        const Ring ring = {shared_address(stages)};
        // The shuffle tells the compiler that all lanes agree, which keeps the descriptors in uniform registers.
        const u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
        if (threadIdx.x == 0) {
            prefetch_tensor_map(&args.a);
            prefetch_tensor_map(&args.b);
            for (Ring each = ring; each.parity == 0; each.advance()) {
                init_barrier(each.full(), 1);
                init_barrier(each.free(), 4 * WARPGROUPS + (SUMS_BIAS ? 2 : 0));
            }
            publish_barriers();
        }
        __syncthreads();
        if (warp < 4) {
            shrink_registers<PRODUCER_REGISTERS>();
            if (threadIdx.x == 0) {
                produce(args, ring);
            }
            if constexpr (SUMS_BIAS) {
                if (warp >= 2) {
                    wait_for_earlier_kernels();
                    sum_bias(args, ring, stages, threadIdx.x - 64);
                }
            } else {
                if (warp == 1) {
                    prefetch_next_weights(args.result);
                }
                // Every thread of a cluster takes part in its barriers.
                if (CAN_CLUSTER && args.tiling.clustered) {
                    __syncwarp();
                    arrive_in_cluster();
                    wait_for_cluster();
                    arrive_in_cluster();
                }
            }
        } else {
            grow_registers<CONSUMER_REGISTERS>();
            wait_for_earlier_kernels();
            multiply(args, ring, stages, warp / 4 - 1, warp % 4);
        }
        if (CAN_CLUSTER && args.tiling.clustered) {
            wait_for_cluster();
        }
    }
};

// Channels, width, rows, images, stages, registers. With under 113 KB, a tile leaves half an SM to another block.
// clang-format off
#define TILES(TILE)                                 \
    BOTH_WAYS(TILE, wgmma,  64, 16, 4,   8, 5, 168) \
    BOTH_WAYS(TILE, wgmma,  64,  8, 4,  16, 4, 168) \
    BOTH_WAYS(TILE, wgmma,  64,  4, 4,  32, 4, 168) \
    BOTH_WAYS(TILE, wgmma,  64, 16, 2,   8, 6, 128) \
    BOTH_WAYS(TILE, wgmma,  64,  8, 2,  16, 5, 128) \
    BOTH_WAYS(TILE, wgmma,  64,  4, 2,  32, 5, 128) \
    BOTH_WAYS(TILE, wgmma,  64,  2, 2,  64, 8, 128) \
    BOTH_WAYS(TILE, wgmma,  64, 16, 2,   8, 3, 128) \
    BOTH_WAYS(TILE, wgmma,  64,  8, 2,   8, 4,  96) \
    BOTH_WAYS(TILE, wgmma,  64,  4, 2,  16, 3,  96) \
    BOTH_WAYS(TILE, wgmma,  64,  2, 2,  32, 5,  96) \
    BOTH_WAYS(TILE, wgmma, 128,  1, 1, 128, 6, 128) \
    BOTH_WAYS(TILE, wgmma,  64,  1, 1,  64, 6,  96) \
    BOTH_WAYS(TILE, wgmma,  64,  1, 1,  32, 8,  96) \
    TILE(wgmma, weights,    64,  4, 4,   8, 4, 128) \
    TILE(wgmma, weights,    32,  4, 4,   8, 6, 128) \
    TILE(wgmma, weights,    32,  2, 2,  32, 6, 128) \
    TILE(wgmma, weights,    32,  4, 4,   8, 3,  80) \
    TILE(wgmma, weights,    16,  4, 4,   8, 4,  64) \
    TILE(wgmma, weights,    32,  2, 2,  16, 6,  80) \
    TILE(wgmma, weights,   128,  1, 1,  64, 6, 128) \
    TILE(wgmma, weights,    64,  1, 1,  32, 6,  80)
// clang-format on

DEFINE_FAMILY(TILES)
