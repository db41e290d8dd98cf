// Adds up partial gradients in a fixed order and applies them; and digests the result.
#include "common/overlap.cuh"
#include "net/update.cuh"

constexpr int THREADS = 256;

struct UpdateArguments {
    UpdateTarget target;
    // (part, quad), where a quad is four consecutive values.
    const float4* parts;
    u32 part_count;
    u32 quads;
    // 2^log2_lanes lanes take one quad, and divide its parts among them.
    u32 log2_lanes;
};

template <int BUFFERS> DEVICE void add_and_update(const UpdateArguments& args) {
    const u32 lane = threadIdx.x % 32, warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32,
              quads_per_warp = 32 >> args.log2_lanes;
    const u32 quad = warp * quads_per_warp + (lane & (quads_per_warp - 1)), first_part = lane >> (5 - args.log2_lanes);
    const bool inside = quad < args.quads, writes = inside && first_part == 0;
    wait_for_earlier_kernels();
    let_next_kernel_start();
    const Update<BUFFERS, 4> update(args.target);
    const auto old = writes ? update.load(quad) : decltype(update.load(quad)){};
    const float4* const parts = args.parts + u64(first_part) * args.quads + quad;
    const u32 iterations = inside ? (args.part_count - first_part + (1 << args.log2_lanes) - 1) >> args.log2_lanes : 0;
    float4 sum = {};
#pragma unroll 4
    for (u32 iteration = 0; iteration < iterations; ++iteration) {
        const float4 term = parts[u64(iteration << args.log2_lanes) * args.quads];
        sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
    }
#pragma unroll 1
    for (u32 distance = quads_per_warp; distance < 32; distance *= 2) {
        const auto plus_other = [&](float own) { return own + __shfl_xor_sync(~0u, own, distance); };
        sum = {plus_other(sum.x), plus_other(sum.y), plus_other(sum.z), plus_other(sum.w)};
    }
    if (writes) {
        update.store(quad, old, {sum.x, sum.y, sum.z, sum.w});
    }
}

// A kernel for each number of buffers, so that none has the registers of another.
extern "C" __global__ void __launch_bounds__(THREADS) update(const __grid_constant__ UpdateArguments args) {
    add_and_update<0>(args);
}

extern "C" __global__ void __launch_bounds__(THREADS) update_momentum(const __grid_constant__ UpdateArguments args) {
    add_and_update<1>(args);
}

extern "C" __global__ void __launch_bounds__(THREADS) update_adam(const __grid_constant__ UpdateArguments args) {
    add_and_update<2>(args);
}

struct DigestArguments {
    const u32* words;
    u64* sum;
    u32 count;
};

// Adds up a hash of each word and its index, so that weights can be compared without being copied to the host.
extern "C" __global__ void __launch_bounds__(THREADS) digest(const DigestArguments args) {
    u64 sum = 0;
    for (u32 index = blockIdx.x * THREADS + threadIdx.x; index < args.count; index += gridDim.x * THREADS) {
        const u64 spread = (u64(index) << 32 | args.words[index]) * 0x9E3779B97F4A7C15ull;
        sum += (spread ^ spread >> 32) * 0x9E3779B97F4A7C15ull;
    }
    for (int distance = 1; distance < 32; distance *= 2) {
        sum += __shfl_xor_sync(~0u, sum, distance);
    }
    if (threadIdx.x % 32 == 0) {
        atomicAdd(args.sum, sum);
    }
}
