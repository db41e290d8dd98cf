// The maps of the f32 path. They are (channel, row, column, image), so that flattening moves nothing.
#pragma once
#include "common/ampere.cuh"

constexpr int THREADS = 256;

struct F32MapArguments {
    float* to;
    const float* from;
    // A bias, or the activations that decide where a gradient goes.
    float* other;
    u32 channels;
    u32 side;
    u32 images;
};

// The element of a map that this thread takes.
struct Element {
    u32 index, image, x, y, channel;

    DEVICE Element(u32 side, u32 images) : index(blockIdx.x * THREADS + threadIdx.x) {
        const u32 position = index / images;
        image = index % images;
        x = position % side;
        y = position / side % side;
        channel = position / side / side;
    }
};

DEVICE u32 index_of(u32 channel, u32 y, u32 x, u32 image, u32 side, u32 images) {
    return ((channel * side + y) * side + x) * images + image;
}

// The indices of the window under a pooled element, and their largest value. `side` is the pooled one.
DEVICE float window(const F32MapArguments& args, const Element& at, const float* values, u32 (&indices)[4]) {
    float top = -INFINITY;
    for (int corner = 0; corner < 4; ++corner) {
        indices[corner] =
            index_of(at.channel, 2 * at.y + corner / 2, 2 * at.x + corner % 2, at.image, 2 * args.side, args.images);
        top = max_or_nan(top, values[indices[corner]]);
    }
    return top;
}
