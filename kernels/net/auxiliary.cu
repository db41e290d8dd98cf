// The bf16 path's kernels other than its GEMMs: the input, the last layer with the loss, and pools that follow a
// pool.
#include "common/overlap.cuh"
#include "net/batch.cuh"
#include "net/maps.cuh"

constexpr int THREADS = 256;
constexpr int GATHER_POSITIONS = THREADS / 4;

struct GatherArguments {
    Batch batch;
    uint4* rows;
};

// Crops, flips and normalises the batch. The grid is (positions, groups of 8 images).
// Only four of the 16 channels are written: the others stay zero.
extern "C" __global__ void __launch_bounds__(THREADS) gather(const __grid_constant__ GatherArguments args) {
    __shared__ Draw drawn[8];
    const u32 side = IMAGE_SIDE >> args.batch.pools, position = blockIdx.x * GATHER_POSITIONS + threadIdx.x / 4,
              channel = threadIdx.x % 4;
    wait_for_earlier_kernels();
    let_next_kernel_start();
    if (threadIdx.x < 8) {
        // The last image also fills the rest of its group, where it gets no gradient.
        drawn[threadIdx.x] = args.batch.draw(min(blockIdx.y * 8 + threadIdx.x, args.batch.count - 1));
    }
    __syncthreads();
    if (position >= side * side) {
        return;
    }
    float values[8] = {};
    if (channel < IMAGE_CHANNELS) {
        args.batch.inputs(drawn, channel, position / side, position % side, values);
    }
    args.rows[(blockIdx.y * side * side + position) * 16 + channel] = {
        round_pair(values[0], values[1]), round_pair(values[2], values[3]), round_pair(values[4], values[5]),
        round_pair(values[6], values[7])};
}

struct LastLayer {
    const u32* input;
    const u32* weights;
    const float* bias;
    // A map of the classes, padded like any channels. Null for scoring alone.
    u32* logit_gradient;
    // Its `pairs` is null if no layer before this one has weights.
    EpilogueOutput input_gradient;
    u32 inputs;
};

struct HeadArguments {
    Batch batch;
    LastLayer layer;
};

constexpr int HEAD_WARPS = 16;

// A block for each group: logits, loss, and the gradients of the logits and of the layer's input.
template <class Share> DEVICE void take_head(const HeadArguments& args) {
    // A slice is 16 classes.
    constexpr int SLICES = (Share::LANES * Share::EACH + 15) / 16;
    __shared__ float2 parts[HEAD_WARPS][64];
    // (class, image): the logits, and then their gradient.
    __shared__ __align__(8) float table[16 * SLICES][8];
    const u32 warp = threadIdx.x / 32, lane = lane_index(), image = threadIdx.x / Share::LANES;
    const u32 slot = blockIdx.x * 8 + image, slices = SLICES == 1 ? 1 : (args.batch.classes + 15) / 16;
    const auto for_slices = [&](auto visit) {
#pragma unroll
        for (int slice = 0; slice < SLICES; ++slice) {
            if (slice < slices) {
                visit(slice);
            }
        }
    };
    const auto weights = [&](u32 slice, u32 half, u32 matrix) {
        return args.layer.weights[((2 * slice + half) * (args.layer.inputs / 8) + matrix) * 32 + lane];
    };
    wait_for_earlier_kernels();
    let_next_kernel_start();
    const bool scores = image < 8 && slot < args.batch.count;
    const Draw draw = scores ? args.batch.draw(slot) : Draw{};
    const u32 label = args.batch.labels[draw.index];
    float biases[SLICES] = {};
    for_slices([&](int slice) { biases[slice] = args.layer.bias[16 * slice + threadIdx.x / 4 % 16]; });

    float sums[SLICES][4] = {};
#pragma unroll 2
    for (u32 matrix = 2 * warp; matrix < args.layer.inputs / 8; matrix += 2 * HEAD_WARPS) {
        const u32* const input = args.layer.input + (blockIdx.x * (args.layer.inputs / 8) + matrix) * 32 + lane;
        u32 left[SLICES][4] = {};
        for_slices([&](int slice) {
#pragma unroll
            for (int part = 0; part < 4; ++part) {
                left[slice][part] = weights(slice, part % 2, matrix + part / 2);
            }
        });
        const u32 first = transposed(input[0]), second = transposed(input[32]);
        for_slices([&](int slice) { warp_multiply(sums[slice], left[slice], first, second); });
    }
    float2* const pairs = reinterpret_cast<float2*>(table);
    for_slices([&](int slice) {
        parts[warp][lane] = {sums[slice][0], sums[slice][1]};
        parts[warp][lane + 32] = {sums[slice][2], sums[slice][3]};
        __syncthreads();
        if (threadIdx.x < 64) {
            float2 sum = {};
            for (int part = 0; part < HEAD_WARPS; ++part) {
                sum = {sum.x + parts[part][threadIdx.x].x, sum.y + parts[part][threadIdx.x].y};
            }
            pairs[64 * slice + threadIdx.x] = {sum.x + biases[slice], sum.y + biases[slice]};
        }
        __syncthreads();
    });
    if (image < 8) {
        const auto logit = [&](u32 k) { return table[k][image]; };
        const Share gradient = scores ? args.batch.cross_entropy<Share>(slot, label, draw.coefficient, logit) : Share{};
#pragma unroll
        for (int k = 0; k < 16 * SLICES / Share::LANES; ++k) {
            table[Share::class_of(k)][image] = k < Share::EACH ? gradient.at[k] : 0.0f;
        }
    }
    if (!args.layer.logit_gradient) {
        return;
    }
    __syncthreads();

    const auto rounded = [&](u32 pair) { return round_pair(pairs[pair].x, pairs[pair].y); };
    if (threadIdx.x < 64 * slices) {
        args.layer.logit_gradient[blockIdx.x * 64 * slices + threadIdx.x] = rounded(threadIdx.x);
    }
    if (!args.layer.input_gradient.pairs) {
        return;
    }
    u32 right[SLICES][2] = {};
    for_slices([&](int slice) {
        right[slice][0] = transposed(rounded(64 * slice + lane));
        right[slice][1] = transposed(rounded(64 * slice + 32 + lane));
    });
    for (u32 matrix = 2 * warp; matrix < args.layer.inputs / 8; matrix += 2 * HEAD_WARPS) {
        const ReluPoolBackward<1, 1, 1> epilogue(args.layer.input_gradient, {blockIdx.x, 0, 0, 8 * matrix});
        u32 stored[SLICES][4] = {};
        for_slices([&](int slice) {
#pragma unroll
            for (int part = 0; part < 4; ++part) {
                stored[slice][part] = weights(slice, part / 2, matrix + part % 2);
            }
        });
        float gradient[1][1][4] = {};
        for_slices([&](int slice) {
            const u32(&own)[4] = stored[slice];
            const u32 left[4] = {transposed(own[0]), transposed(own[1]), transposed(own[2]), transposed(own[3])};
            warp_multiply(gradient[0][0], left, right[slice][0], right[slice][1]);
        });
        epilogue.finish(args.layer.input_gradient, gradient);
    }
}

extern "C" __global__ void __launch_bounds__(32 * HEAD_WARPS) head(const __grid_constant__ HeadArguments args) {
    take_head<TenLogits>(args);
}

extern "C" __global__ void __launch_bounds__(32 * HEAD_WARPS) head_any(const __grid_constant__ HeadArguments args) {
    take_head<AnyLogits>(args);
}

struct PoolArguments {
    const u32* from;
    EpilogueOutput to;

    static DEVICE void load(const u32* line, float (&values)[4]) {
        const u32 first = line[0], second = line[32];
        values[0] = low_half(first), values[1] = high_half(first);
        values[2] = low_half(second), values[3] = high_half(second);
    }
};

// A warp for each 16 channels of a window. Its input is past a ReLU, so another one changes nothing.
extern "C" __global__ void __launch_bounds__(THREADS) pool(const PoolArguments args) {
    const u32 warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, slices = args.to.channels / 16,
              side = args.to.side / 2;
    const u32 window = warp / slices;
    const Coordinates at = {window / side / side, window / side % side * 2, window % side * 2, warp % slices * 16};
    wait_for_earlier_kernels();
    if (at.group < args.to.groups) {
        float values[2][2][4];
        const Cursor<const u32, 64> from(args.from, args.to.side, args.to.channels, at);
        for (int corner = 0; corner < 4; ++corner) {
            args.load(from.at(0, corner / 2, corner % 2), values[corner / 2][corner % 2]);
        }
        ReluPool<2, 2, 1>(args.to, at).pool(args.to, values);
    }
}

// A warp for each 16 channels of a position.
extern "C" __global__ void __launch_bounds__(THREADS) unpool(const PoolArguments args) {
    const u32 warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32,
              slices = args.to.side * args.to.side * args.to.channels / 16;
    wait_for_earlier_kernels();
    if (warp / slices < args.to.groups) {
        float values[1][1][4];
        args.load(args.from + (warp * 64 + lane_index()), values[0][0]);
        ReluPoolBackward<1, 1, 1>(args.to, {warp / slices, 0, 0, warp % slices * 16}).finish(args.to, values);
    }
}
