// Moves a layer's parameters between PyTorch's layout and the 8x8 matrices of the bf16 path.
#include "common/ampere.cuh"

struct LayoutArguments {
    // PyTorch's layout: (output, channel, position), then the biases.
    float* plain;
    // 8x8 matrices, in f32 and in bf16. The latter may be null.
    float* blocked;
    u16* rounded;
    u32 outputs, channels, positions;
    // With padding. A convolution's positions are taps; a dense layer's follow each other along its inputs.
    u32 padded_outputs, padded_inputs, taps;

    DEVICE u32 count() const { return outputs * (channels * positions + 1); }

    DEVICE u32 blocked_index(u32 index) const {
        const u32 weights = outputs * channels * positions;
        if (index >= weights) {
            return taps * padded_outputs * padded_inputs + index - weights;
        }
        const u32 position = index % positions, channel = index / positions % channels,
                  output = index / positions / channels;
        const u32 tap = taps > 1 ? position : 0,
                  input = channel + (taps > 1 ? 0 : position * (padded_inputs / positions));
        return ((tap * (padded_outputs / 8) + output / 8) * (padded_inputs / 8) + input / 8) * 64 + output % 8 * 8 +
               input % 8;
    }
};

extern "C" __global__ void block_parameters(const LayoutArguments args) {
    if (const u32 index = blockIdx.x * blockDim.x + threadIdx.x; index < args.count()) {
        const u32 to = args.blocked_index(index);
        args.blocked[to] = args.plain[index];
        if (args.rounded) {
            args.rounded[to] = u16(round_pair(args.plain[index], 0.0f));
        }
    }
}

extern "C" __global__ void unblock_parameters(const LayoutArguments args) {
    if (const u32 index = blockIdx.x * blockDim.x + threadIdx.x; index < args.count()) {
        args.plain[index] = args.blocked[args.blocked_index(index)];
    }
}
