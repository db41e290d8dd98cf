// The f32 path, around cuBLAS's GEMMs.
#include "net/batch.cuh"
#include "net/f32_maps.cuh"

struct F32BatchArguments {
    Batch batch;
    float* values;
    float* gradient;
};

extern "C" __global__ void f32_gather(const __grid_constant__ F32BatchArguments args) {
    const Element at(IMAGE_SIDE >> args.batch.pools, args.batch.count);
    if (at.channel < IMAGE_CHANNELS) {
        const Draw draw = args.batch.draw(at.image);
        float value[1];
        args.batch.inputs(&draw, at.channel, at.y, at.x, value);
        args.values[at.index] = value[0];
    }
}

template <class Share> DEVICE void take_loss(const F32BatchArguments& args) {
    const u32 slot = (blockIdx.x * THREADS + threadIdx.x) / Share::LANES, count = args.batch.count;
    if (slot >= count) {
        return;
    }
    const Draw draw = args.batch.draw(slot);
    const Share gradient = args.batch.cross_entropy<Share>(slot, args.batch.labels[draw.index], draw.coefficient,
                                                           [&](u32 k) { return args.values[k * count + slot]; });
#pragma unroll
    for (int k = 0; k < Share::EACH; ++k) {
        if (args.batch.has_class<Share>(k)) {
            args.gradient[Share::class_of(k) * count + slot] = gradient.at[k];
        }
    }
}

extern "C" __global__ void f32_loss(const __grid_constant__ F32BatchArguments args) { take_loss<TenLogits>(args); }

extern "C" __global__ void f32_loss_any(const __grid_constant__ F32BatchArguments args) { take_loss<AnyLogits>(args); }

// im2col: channel c becomes channels 9c to 9c + 8, one for each tap.
extern "C" __global__ void f32_im2col(const F32MapArguments args) {
    const Element at(args.side, args.images);
    if (at.channel >= args.channels) {
        return;
    }
    for (int tap = 0; tap < 9; ++tap) {
        const u32 y = at.y + tap / 3 - 1, x = at.x + tap % 3 - 1;
        const bool inside = y < args.side && x < args.side;
        args.to[index_of(9 * at.channel + tap, at.y, at.x, at.image, args.side, args.images)] =
            inside ? args.from[index_of(at.channel, y, x, at.image, args.side, args.images)] : 0.0f;
    }
}

// The transpose of f32_im2col.
extern "C" __global__ void f32_col2im(const F32MapArguments args) {
    const Element at(args.side, args.images);
    if (at.channel >= args.channels) {
        return;
    }
    float sum = 0.0f;
    for (int tap = 0; tap < 9; ++tap) {
        const u32 y = at.y + 1 - tap / 3, x = at.x + 1 - tap % 3;
        if (y < args.side && x < args.side) {
            sum += args.from[index_of(9 * at.channel + tap, y, x, at.image, args.side, args.images)];
        }
    }
    args.to[at.index] = sum;
}

// Adds the bias `from`, and applies ReLU if `other` is given.
extern "C" __global__ void f32_activate(const F32MapArguments args) {
    const Element at(args.side, args.images);
    if (at.channel < args.channels) {
        const float value = args.to[at.index] + args.from[at.channel];
        args.to[at.index] = args.other ? max_or_nan(value, 0.0f) : value;
    }
}

// A block for each channel: stops the gradient `to` where the activations `from`, if given, are not positive, and adds
// what is left to the bias gradient `other`.
extern "C" __global__ void __launch_bounds__(1024) f32_relu_backward(const F32MapArguments args) {
    __shared__ float sums[32];
    const u32 length = args.side * args.side * args.images;
    float sum = 0.0f;
    for (u32 index = blockIdx.x * length + threadIdx.x; index < (blockIdx.x + 1) * length; index += blockDim.x) {
        const float gradient = !args.from || args.from[index] > 0.0f ? args.to[index] : 0.0f;
        args.to[index] = gradient;
        sum += gradient;
    }
    for (int distance = 1; distance < 32; distance *= 2) {
        sum += __shfl_xor_sync(~0u, sum, distance);
    }
    if (threadIdx.x % 32 == 0) {
        sums[threadIdx.x / 32] = sum;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        for (u32 warp = 1; warp < blockDim.x / 32; ++warp) {
            sum += sums[warp];
        }
        args.other[blockIdx.x] += sum;
    }
}

extern "C" __global__ void f32_pool(const F32MapArguments args) {
    const Element at(args.side, args.images);
    u32 indices[4];
    if (at.channel < args.channels) {
        args.to[at.index] = window(args, at, args.from, indices);
    }
}

extern "C" __global__ void f32_unpool(const F32MapArguments args) {
    const Element at(args.side, args.images);
    if (at.channel >= args.channels) {
        return;
    }
    u32 indices[4];
    const float top = window(args, at, args.other, indices);
    float gradient = args.from[at.index];
    for (int corner = 0; corner < 4; ++corner) {
        const bool chosen = args.other[indices[corner]] == top;
        args.to[indices[corner]] = chosen ? gradient : 0.0f;
        gradient = chosen ? 0.0f : gradient;
    }
}
