// Lists particles with the running ones first, so that those fill whole warps of the stepping kernel.
#include "common/types.cuh"

constexpr u32 THREADS = 256;
constexpr u32 PARTICLES_PER_THREAD = 8;

template <class T> struct CompactArguments {
    const T* flags; // 0 for a particle that has stopped
    u32* order;
    u32* totals; // the running and the stopped particles listed so far
    u64 particles;
};

// Running particles fill the list from its front, and stopped ones from its back. A warp's particles stay together and
// in order. The warps come in any order, which changes no result, since a particle's path depends on its number alone.
template <class T> DEVICE void compact(const CompactArguments<T>& args) {
    const u32 lane = threadIdx.x % 32, particles = args.particles;
    const u32 first = (blockIdx.x * THREADS + threadIdx.x - lane) * PARTICLES_PER_THREAD;
    if (first >= particles)
        return;
    u32 running_lanes[PARTICLES_PER_THREAD], running = 0;
#pragma unroll
    for (u32 item = 0; item < PARTICLES_PER_THREAD; ++item) {
        const u32 index = first + item * 32 + lane;
        running_lanes[item] = __ballot_sync(~0u, index < particles && args.flags[index] != 0);
        running += __popc(running_lanes[item]);
    }

    const u32 stopped = min(32 * PARTICLES_PER_THREAD, particles - first) - running;
    const u32 listed = lane < 2 ? atomicAdd(args.totals + lane, lane == 0 ? running : stopped) : 0;
    u32 front = __shfl_sync(~0u, listed, 0), back = particles - __shfl_sync(~0u, listed, 1) - stopped;
#pragma unroll
    for (u32 item = 0; item < PARTICLES_PER_THREAD; ++item) {
        const u32 index = first + item * 32 + lane, lanes = running_lanes[item];
        const u32 running_before = __popc(lanes & ((1u << lane) - 1));
        if (index < particles)
            args.order[lanes >> lane & 1 ? front + running_before : back + lane - running_before] = index;
        front += __popc(lanes);
        back += 32 - __popc(lanes);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) compact_f32(const CompactArguments<float> args) { compact(args); }
extern "C" __global__ void __launch_bounds__(THREADS) compact_f64(const CompactArguments<double> args) {
    compact(args);
}
