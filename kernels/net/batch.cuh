// A microbatch of images, and its loss: what the f32 and bf16 paths share at both ends of a network.
#pragma once
#include "common/ampere.cuh"

constexpr int IMAGE_SIDE = 32;
constexpr int IMAGE_CHANNELS = 3;
constexpr int MAX_CLASSES = 128;
constexpr int PADDING = 4;

// One image of a step: which, its weight in the loss, and its augmentation.
struct Draw {
    u32 index;
    float coefficient;
    u8 crop_row;
    u8 crop_column;
    u8 flip;
    u8 unused;
};

// How threads share an image's logits: LANES neighbours hold EACH apiece, and class c is with lane c % LANES.
template <int LANES_, int EACH_> struct Logits {
    static constexpr int LANES = LANES_, EACH = EACH_;
    float at[EACH];

    static DEVICE u32 class_of(int place) { return place * LANES + threadIdx.x % LANES; }

    // The same value in every lane.
    template <class Value, class Combine> static DEVICE Value across_lanes(Value value, Combine combine) {
#pragma unroll
        for (int distance = 1; distance < LANES; distance *= 2) {
            value = combine(value, __shfl_xor_sync(~0u, value, distance));
        }
        return value;
    }
};

// Ten classes have kernels of their own, in which a thread takes a whole image.
using TenLogits = Logits<1, 10>;
using AnyLogits = Logits<32, MAX_CLASSES / 32>;

struct Batch {
    const u8* pixels;
    const u8* labels;
    // Null for the first `count` images as they are stored.
    const Draw* draws;
    // Each image's loss, and 1 if it is classified correctly. May be null.
    float2* scores;
    // Set when a loss is not finite. May be null.
    u32* diverged;
    u32 count;
    u32 classes;
    // The pools that come before any weights.
    u32 pools;
    float mean[IMAGE_CHANNELS];
    float standard_deviation[IMAGE_CHANNELS];

    DEVICE Draw draw(u32 slot) const { return draws ? draws[slot] : Draw{slot, 0.0f, PADDING, PADDING, 0, 0}; }

    // A pixel of the cropped and flipped image.
    DEVICE u32 pixel(const Draw& draw, u32 channel, u32 y, u32 x) const {
        const u32 row = y + draw.crop_row - PADDING;
        const u32 column = (draw.flip ? IMAGE_SIDE - 1 - x : x) + draw.crop_column - PADDING;
        const u64 plane = u64(draw.index) * IMAGE_CHANNELS + channel;
        return row < IMAGE_SIDE && column < IMAGE_SIDE ? pixels[(plane * IMAGE_SIDE + row) * IMAGE_SIDE + column] : 0;
    }

    // What the first weighted layer sees at one position of COUNT images. Normalising is monotonic, so it follows the
    // max pools.
    template <int COUNT>
    DEVICE void inputs(const Draw* drawn, u32 channel, u32 y, u32 x, float (&values)[COUNT]) const {
        u32 brightest[COUNT] = {};
#pragma unroll 1
        for (u32 place = 0; place < 1u << 2 * pools; ++place) {
            const u32 row = (y << pools) + (place >> pools), column = (x << pools) + (place & ((1 << pools) - 1));
#pragma unroll
            for (int image = 0; image < COUNT; ++image) {
                brightest[image] = max(brightest[image], pixel(drawn[image], channel, row, column));
            }
        }
#pragma unroll
        for (int image = 0; image < COUNT; ++image) {
            values[image] = (float(brightest[image]) - mean[channel]) / standard_deviation[channel];
        }
    }

    template <class Share> DEVICE bool has_class(int place) const {
        return Share::LANES == 1 || Share::class_of(place) < classes;
    }

    // Scores a slot, and turns its logits into the gradient of its weighted loss. `logit` gives that of a class.
    template <class Share, class Load>
    DEVICE Share cross_entropy(u32 slot, u32 label, float coefficient, Load logit) const {
        Share logits;
        float top = -INFINITY;
#pragma unroll
        for (int k = 0; k < Share::EACH; ++k) {
            logits.at[k] = has_class<Share>(k) ? logit(Share::class_of(k)) : -INFINITY;
            top = max_or_nan(top, logits.at[k]);
        }
        top = Share::across_lanes(top, max_or_nan);
        // The true class has p - 1 = -(the others' sum), which does not cancel as p nears 1.
        float others = 0.0f, true_logit = -INFINITY;
        u32 prediction = MAX_CLASSES;
#pragma unroll
        for (int k = 0; k < Share::EACH; ++k) {
            prediction = logits.at[k] == top ? min(prediction, Share::class_of(k)) : prediction;
            true_logit = Share::class_of(k) == label ? logits.at[k] : true_logit;
            logits.at[k] = expf(logits.at[k] - top);
            others += Share::class_of(k) == label ? 0.0f : logits.at[k];
        }
        prediction = Share::across_lanes(prediction, [](u32 own, u32 other) { return min(own, other); });
        true_logit = Share::across_lanes(true_logit, max_or_nan);
        others = Share::across_lanes(others, [](float own, float other) { return own + other; });
        const float total = others + expf(true_logit - top), scale = coefficient / total;
#pragma unroll
        for (int k = 0; k < Share::EACH; ++k) {
            logits.at[k] = has_class<Share>(k) ? scale * (Share::class_of(k) == label ? -others : logits.at[k]) : 0.0f;
        }
        const float loss =
            true_logit == top ? log1pf(total == total ? others : total) : logf(total) + (top - true_logit);
        if (scores && Share::class_of(0) == 0) {
            scores[slot] = {loss, prediction == label ? 1.0f : 0.0f};
        }
        if (diverged && !isfinite(loss)) {
            *diverged = 1;
        }
        return logits;
    }
};
