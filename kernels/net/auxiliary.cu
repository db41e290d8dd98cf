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
    // A map of 16 channels. Null for scoring alone.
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
extern "C" __global__ void __launch_bounds__(32 * HEAD_WARPS) head(const __grid_constant__ HeadArguments args) {
    __shared__ float2 parts[HEAD_WARPS][64];
    // (class, image): the logits, and then their gradient.
    __shared__ __align__(8) float table[16][8];
    const u32 warp = threadIdx.x / 32, lane = lane_index(), slot = blockIdx.x * 8 + threadIdx.x;
    const auto weights = [&](u32 half, u32 matrix) {
        return args.layer.weights[(half * (args.layer.inputs / 8) + matrix) * 32 + lane];
    };
    wait_for_earlier_kernels();
    let_next_kernel_start();
    const bool scores = threadIdx.x < 8 && slot < args.batch.count;
    const Draw draw = scores ? args.batch.draw(slot) : Draw{};
    const u32 label = args.batch.labels[draw.index];
    const float bias = args.layer.bias[threadIdx.x / 4 % 16];

    float sums[4] = {};
#pragma unroll 2
    for (u32 matrix = 2 * warp; matrix < args.layer.inputs / 8; matrix += 2 * HEAD_WARPS) {
        const u32* const input = args.layer.input + (blockIdx.x * (args.layer.inputs / 8) + matrix) * 32 + lane;
        const u32 left[4] = {weights(0, matrix), weights(1, matrix), weights(0, matrix + 1), weights(1, matrix + 1)};
        const u32 first = input[0], second = input[32];
        warp_multiply(sums, left, transposed(first), transposed(second));
    }
    parts[warp][lane] = {sums[0], sums[1]};
    parts[warp][lane + 32] = {sums[2], sums[3]};
    __syncthreads();
    float2* const pairs = reinterpret_cast<float2*>(table);
    if (threadIdx.x < 64) {
        float2 sum = {};
        for (int part = 0; part < HEAD_WARPS; ++part) {
            sum = {sum.x + parts[part][threadIdx.x].x, sum.y + parts[part][threadIdx.x].y};
        }
        pairs[threadIdx.x] = {sum.x + bias, sum.y + bias};
    }
    __syncthreads();
    if (threadIdx.x < 8) {
        float logits[CLASSES] = {};
        if (scores) {
            for (int k = 0; k < CLASSES; ++k) {
                logits[k] = table[k][threadIdx.x];
            }
            args.batch.cross_entropy(slot, label, draw.coefficient, logits);
        }
        for (int k = 0; k < 16; ++k) {
            table[k][threadIdx.x] = k < CLASSES ? logits[k] : 0.0f;
        }
    }
    if (!args.layer.logit_gradient) {
        return;
    }
    __syncthreads();

    const u32 first = round_pair(pairs[lane].x, pairs[lane].y),
              second = round_pair(pairs[lane + 32].x, pairs[lane + 32].y);
    if (warp < 2) {
        args.layer.logit_gradient[blockIdx.x * 64 + threadIdx.x] = warp == 0 ? first : second;
    }
    if (!args.layer.input_gradient.pairs) {
        return;
    }
    for (u32 matrix = 2 * warp; matrix < args.layer.inputs / 8; matrix += 2 * HEAD_WARPS) {
        const ReluPoolBackward<1, 1, 1> epilogue(args.layer.input_gradient, {blockIdx.x, 0, 0, 8 * matrix});
        const u32 stored[4] = {weights(0, matrix), weights(0, matrix + 1), weights(1, matrix), weights(1, matrix + 1)};
        const u32 left[4] = {transposed(stored[0]), transposed(stored[1]), transposed(stored[2]),
                             transposed(stored[3])};
        float gradient[1][1][4] = {};
        warp_multiply(gradient[0][0], left, transposed(first), transposed(second));
        epilogue.finish(args.layer.input_gradient, gradient);
    }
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
