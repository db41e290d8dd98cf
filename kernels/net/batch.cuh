// A microbatch of images, and its loss: what the f32 and bf16 paths share at both ends of a network.
#pragma once
#include "common/ampere.cuh"

constexpr int IMAGE_SIDE = 32;
constexpr int IMAGE_CHANNELS = 3;
constexpr int CLASSES = 10;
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

    // Scores a slot, and turns its logits into the gradient of its weighted loss.
    DEVICE void cross_entropy(u32 slot, u32 label, float coefficient, float (&logits)[CLASSES]) const {
        float top = logits[0], true_logit = logits[0];
        u32 prediction = 0;
#pragma unroll
        for (int k = 1; k < CLASSES; ++k) {
            prediction = logits[k] > top ? k : prediction;
            top = max_or_nan(top, logits[k]);
            true_logit = k == label ? logits[k] : true_logit;
        }
        // The true class has p - 1 = -(the others' sum), which does not cancel as p nears 1.
        float others = 0.0f;
#pragma unroll
        for (int k = 0; k < CLASSES; ++k) {
            logits[k] = expf(logits[k] - top);
            others += k == label ? 0.0f : logits[k];
        }
        const float total = others + expf(true_logit - top), scale = coefficient / total;
#pragma unroll
        for (int k = 0; k < CLASSES; ++k) {
            logits[k] = scale * (k == label ? -others : logits[k]);
        }
        const float loss =
            true_logit == top ? log1pf(total == total ? others : total) : logf(total) + (top - true_logit);
        if (scores) {
            scores[slot] = {loss, prediction == label && top == top ? 1.0f : 0.0f};
        }
        if (diverged && !isfinite(loss)) {
            *diverged = 1;
        }
    }
};
