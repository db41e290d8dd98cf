// Adds up partial gradients in a fixed order and applies them; and digests the result.
#include "common/overlap.cuh"
#include "net/update.cuh"

struct Update {
    Target target;
    // (part, quad).
    const float4* parts;
    u32 part_count;
    u32 quads;
    // 2^sharing lanes take one quad of values, and share its parts out.
    u32 sharing;
};

extern "C" __global__ void __launch_bounds__(256) update(const Update job) {
    const u32 lane = threadIdx.x % 32, warp = blockIdx.x * 8 + threadIdx.x / 32, quads_per_warp = 32 >> job.sharing;
    const u32 quad = warp * quads_per_warp + (lane & (quads_per_warp - 1)), first_part = lane >> (5 - job.sharing);
    const bool inside = quad < job.quads, writes = inside && first_part == 0;
    float4* const values = reinterpret_cast<float4*>(job.target.values);
    wait_for_earlier_kernels();
    let_next_kernel_start();
    const float4 old = writes ? values[quad] : float4{};
    const float4* const parts = job.parts + u64(first_part) * job.quads + quad;
    const u32 turns = inside ? (job.part_count - first_part + (1 << job.sharing) - 1) >> job.sharing : 0;
    float4 sum = {};
#pragma unroll 4
    for (u32 turn = 0; turn < turns; ++turn) {
        const float4 term = parts[u64(turn << job.sharing) * job.quads];
        sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
    }
#pragma unroll 1
    for (u32 distance = quads_per_warp; distance < 32; distance *= 2) {
        const auto plus_other = [&](float own) { return own + __shfl_xor_sync(~0u, own, distance); };
        sum = {plus_other(sum.x), plus_other(sum.y), plus_other(sum.z), plus_other(sum.w)};
    }
    if (writes) {
        const float2 low = job.target.moved({old.x, old.y}, {sum.x, sum.y}),
                     high = job.target.moved({old.z, old.w}, {sum.z, sum.w});
        values[quad] = {low.x, low.y, high.x, high.y};
        if (job.target.rounded) {
            reinterpret_cast<uint2*>(job.target.rounded)[quad] = {round_pair(low.x, low.y), round_pair(high.x, high.y)};
        }
    }
}

struct Digest {
    const u32* words;
    u64* sum;
    u32 count;
};

// Adds up a hash of each word and its place, so that weights can be compared without being copied to the host.
extern "C" __global__ void __launch_bounds__(256) digest(const Digest job) {
    u64 sum = 0;
    for (u32 place = blockIdx.x * 256 + threadIdx.x; place < job.count; place += gridDim.x * 256) {
        const u64 spread = (u64(place) << 32 | job.words[place]) * 0x9E3779B97F4A7C15ull;
        sum += (spread ^ spread >> 32) * 0x9E3779B97F4A7C15ull;
    }
    for (int distance = 1; distance < 32; distance *= 2) {
        sum += __shfl_xor_sync(~0u, sum, distance);
    }
    if (threadIdx.x % 32 == 0) {
        atomicAdd(job.sum, sum);
    }
}
