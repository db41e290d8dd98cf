// Where a gradient goes: into the weights, or onto a sum.
#pragma once
#include "common/ampere.cuh"

// value += sign * (shrink * value + gradient).
struct UpdateTarget {
    float* values;
    // The bf16 copy of the values, in pairs. May be null.
    u32* rounded;
    float sign;
    float shrink;

    // 1 - shrink is never formed: f32 would lose a small weight decay in it.
    DEVICE float2 moved(float2 value, float2 gradient) const {
        return {fmaf(sign, fmaf(shrink, value.x, gradient.x), value.x),
                fmaf(sign, fmaf(shrink, value.y, gradient.y), value.y)};
    }

    DEVICE float2 load_pair(u64 pair) const { return reinterpret_cast<const float2*>(values)[pair]; }

    DEVICE void move_pair(u64 pair, float2 value, float2 gradient) const {
        value = moved(value, gradient);
        reinterpret_cast<float2*>(values)[pair] = value;
        if (rounded) {
            rounded[pair] = round_pair(value.x, value.y);
        }
    }
};
