// Where a gradient goes: into the weights and an optimizer's buffers, or onto a sum.
#pragma once
#include "common/ampere.cuh"

// The numbers of one step. src/net/optimizer.rs has their formulas.
struct UpdateRule {
    float scale, decay, size, keep, take, direct, carried, second_rate, correction, epsilon;
};

// Without a rule, value += sign * (shrink * value + gradient).
struct UpdateTarget {
    float* values;
    // The bf16 copy of the values, in pairs. May be null.
    u32* rounded;
    // The optimizer's, in the layout of the values. Those that it lacks are null.
    float* buffers[2];
    // It lies in memory so that one graph serves every step. May be null if there are no buffers.
    const UpdateRule* rule;
    float sign;
    float shrink;
};

// Consecutive floats that are loaded and stored together.
template <int COUNT> struct alignas(4 * COUNT) Floats {
    float at[COUNT];
};

// The update of a target with so many buffers, of COUNT consecutive parameters at a time.
template <int BUFFERS, int COUNT> struct Update {
    // The values, and then each buffer.
    struct State {
        Floats<COUNT> arrays[1 + BUFFERS];
    };

    const UpdateTarget& target;
    UpdateRule rule;

    DEVICE Update(const UpdateTarget& target) : target(target) {
        if constexpr (BUFFERS == 0) {
            rule.decay = target.rule ? target.rule->decay : target.shrink;
        } else {
            rule = *target.rule;
        }
    }

    DEVICE Floats<COUNT>& place(int array, u64 index) const {
        return reinterpret_cast<Floats<COUNT>*>(array == 0 ? target.values : target.buffers[array - 1])[index];
    }

    DEVICE State load(u64 index) const {
        State state;
#pragma unroll
        for (int array = 0; array <= BUFFERS; ++array) {
            state.arrays[array] = place(array, index);
        }
        return state;
    }

    DEVICE void store(u64 index, State state, Floats<COUNT> sums) const {
        Floats<COUNT / 2> rounded;
#pragma unroll
        for (int member = 0; member < COUNT; ++member) {
            move(state, member, sums.at[member]);
        }
#pragma unroll
        for (int array = 0; array <= BUFFERS; ++array) {
            place(array, index) = state.arrays[array];
        }
        if (target.rounded) {
#pragma unroll
            for (int pair = 0; pair < COUNT / 2; ++pair) {
                const float* const values = state.arrays[0].at + 2 * pair;
                rounded.at[pair] = __uint_as_float(round_pair(values[0], values[1]));
            }
            reinterpret_cast<Floats<COUNT / 2>*>(target.rounded)[index] = rounded;
        }
    }

    // Every rounding is spelt out, so that all tiles give the same bits.
    DEVICE void move(State& state, int member, float sum) const {
        float& value = state.arrays[0].at[member];
        if constexpr (BUFFERS == 0) {
            // 1 - decay is never formed: f32 would lose a small weight decay in it.
            value = fmaf(target.sign, fmaf(rule.decay, value, sum), value);
        } else {
            const float gradient = fmaf(rule.decay, value, __fmul_rn(rule.scale, sum));
            float& first = state.arrays[1].at[member];
            first = fmaf(rule.keep, first, __fmul_rn(rule.take, gradient));
            if constexpr (BUFFERS == 1) {
                value = fmaf(-rule.size, fmaf(rule.direct, gradient, __fmul_rn(rule.carried, first)), value);
            } else {
                float& second = state.arrays[2].at[member];
                second = fmaf(rule.second_rate, fmaf(gradient, gradient, -second), second);
                // The exact root and quotient are subroutines, which a GEMM's epilogue has no registers for. These are
                // within two units of the last place.
                float root;
                asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(second));
                value = fmaf(-rule.size, __fdividef(first, fmaf(rule.correction, root, rule.epsilon)), value);
            }
        }
    }
};

// Calls use(update) with the target's update of pairs. Every thread of a launch takes the same branch.
template <class Use> DEVICE void with_update(const UpdateTarget& target, Use use) {
    if (!target.buffers[0]) {
        use(Update<0, 2>(target));
    } else if (!target.buffers[1]) {
        use(Update<1, 2>(target));
    } else {
        use(Update<2, 2>(target));
    }
}
