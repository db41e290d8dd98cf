// The weight gradient: outputs on M, taps and inputs on N, positions and images on K.
//
// A K step of a convolution loads a square of the output gradient and the same square of the input with its halo. Each
// of three warpgroups takes a row of taps, as one product: the next tap's inputs follow in shared memory. A square two
// wide is a whole map, whose halo rows no warpgroup reads. A square of one position is a dense layer's, whose two
// warpgroups take 64 outputs each.
#pragma once
#include "net/tile.cuh"
#include "net/update.cuh"

struct WeightGradientOutput {
    // The layer's weights, then its biases.
    UpdateTarget target;
    // For split-K, the partial sums that the update kernel then adds: (split, pair of parameters).
    float2* parts;
    u32 pairs;
    u32 inputs;
    u32 outputs;
    u32 side;

    DEVICE float2& part(u32 split, u64 pair) const { return parts[u64(split) * pairs + pair]; }
};

// Tiles are counted along inputs and outputs, and steps along columns, rows and groups.
template <int INPUTS, int WIDTH, int ROWS, int IMAGES> struct weights_pass {
    using Arguments = GemmArguments<WeightGradientOutput>;
    static constexpr PassName NAME = PassName::weights;
    static constexpr bool DENSE = ROWS == 1, WHOLE = WIDTH == 2;
    static constexpr int GROUPS = IMAGES / 8, HALO = DENSE ? 0 : 1, HALO_ROWS = WHOLE ? 0 : HALO;
    static constexpr int OUTPUTS = DENSE ? 128 : 64, SPAN = INPUTS / 8;
    static constexpr int WARPGROUPS = DENSE ? 2 : 3, LINES = 1, LINE_STRIDE = 0, COLUMNS = DENSE ? INPUTS : 3 * INPUTS;
    static_assert(WIDTH == ROWS && (DENSE ? GROUPS : WIDTH) % 2 == 0, "a product takes two positions or groups");

    using A = Box<OUTPUTS / 8, WIDTH, ROWS, GROUPS, 1, OUTPUTS / 8, false>;
    using B = Box<SPAN, WIDTH + 2 * HALO, ROWS + 2 * HALO_ROWS, GROUPS, 1, SPAN, false>;

    static DEVICE Coordinates place(const Arguments& args, u32 step) {
        const u32 shift = 31 - __clz(max(args.result.side / WIDTH, 1u)), mask = (1 << shift) - 1;
        return {(step >> 2 * shift) * GROUPS, (step >> shift & mask) * ROWS, (step & mask) * WIDTH, 0};
    }

    static DEVICE void corners(const Arguments& args, const WorkItem& work, u32 step, int4& a, int4& b) {
        const Coordinates at = place(args, step);
        a = {int(work.at[1] * A::LENGTH), int(at.x), int(at.y), int(at.group)};
        b = {int(work.at[0] * B::LENGTH), a.y - HALO, a.z - HALO_ROWS, a.w};
    }

    static DEVICE Padding padding(const Arguments& args, const WorkItem&, u32 step, u32 warpgroup) {
        const u32 y = (WHOLE ? 0 : place(args, step).y) + warpgroup;
        return {!DENSE && y == 0, !DENSE && (WHOLE ? warpgroup == 2 : y + ROWS - 2 >= args.result.side)};
    }

    // Calls multiply(offset in A, offset in B, whether a line is active).
    template <class Multiply> static DEVICE void products(u32 warpgroup, Padding padding, Multiply multiply) {
        if constexpr (DENSE) {
#pragma unroll
            for (int group = 0; group < GROUPS; group += 2) {
                multiply(warpgroup * 8 * A::MN_STRIDE + group * A::K_STRIDE, group * B::K_STRIDE, EveryLine());
            }
        } else {
#pragma unroll
            for (int y = 0; y < ROWS; ++y) {
                if (!(y == 0 && padding.above) && !(y == ROWS - 1 && padding.below)) {
#pragma unroll
                    for (int pair = 0; pair < GROUPS * WIDTH / 2; ++pair) {
                        const int group = 2 * pair / WIDTH, x = 2 * pair % WIDTH;
                        multiply(((group * ROWS + y) * WIDTH + x) * A::K_STRIDE,
                                 ((group * B::THIRD + y + warpgroup + HALO_ROWS - 1) * B::SECOND + x) * B::K_STRIDE,
                                 EveryLine());
                    }
                }
            }
        }
    }

    // For the 16 outputs of one of a warpgroup's four slices.
    struct Epilogue {
        // In pairs of parameters: the slice's first matrix, and from there to the next eight outputs and the next tap.
        u32 first, half_step, tap_step;
        // The matrices along the inputs that the layer has here: none if it lacks these outputs.
        u32 span;

        DEVICE Epilogue(const Arguments& args, const WorkItem& work, u32 warpgroup, u32 slice)
            : half_step(args.result.inputs * 4), tap_step(args.result.outputs / 8 * half_step) {
            const u32 output = work.at[1] * OUTPUTS + (DENSE ? 64 * warpgroup : 0) + 16 * slice;
            first = (DENSE ? 0 : 3 * warpgroup) * tap_step + output / 8 * half_step + work.at[0] * SPAN * 32;
            span = output < args.result.outputs ? args.result.inputs / 8 - work.at[0] * SPAN : 0;
            if (args.result.parts) {
                return;
            }
            // The old weights and buffers come from memory while the sums are made. A matrix is two cache lines.
#pragma unroll 1
            for (u32 line = lane_index(); line < COLUMNS / 2; line += 32) {
                if (line / 4 % SPAN < span) {
                    const u64 index = 2 * pair_of(line / 4, line / 2 % 2, line % 2 * 16);
                    prefetch_to_l2(args.result.target.values + index);
#pragma unroll
                    for (const float* const buffer : args.result.target.buffers) {
                        if (buffer) {
                            prefetch_to_l2(buffer + index);
                        }
                    }
                }
            }
        }

        // In the matrix with a fragment's first or second eight outputs.
        DEVICE u64 pair_of(u32 fragment, u32 half, u32 lane) const {
            return u64(first + lane + fragment / SPAN * tap_step + half * half_step) + fragment % SPAN * 32;
        }

        DEVICE void finish(const Arguments& args, const WorkItem& work,
                           const float (&sums)[LINES][COLUMNS / 8][4]) const {
            const WeightGradientOutput& result = args.result;
            if (span == 0) {
                return;
            }
            // Calls visit(index, pair of parameters, gradient) for the two fragments of 16 inputs of a tap.
            const auto for_sixteen = [&](int sixteen, auto visit) {
                if (2 * sixteen % SPAN < span) {
#pragma unroll
                    for (int index = 0; index < 4; ++index) {
                        const int fragment = 2 * sixteen + index % 2, half = index / 2;
                        const float (&sum)[4] = sums[0][fragment];
                        visit(index, pair_of(fragment, half, lane_index()), float2{sum[2 * half], sum[2 * half + 1]});
                    }
                }
            };
            constexpr int SIXTEENS = COLUMNS / 16;
            if (result.parts) {
#pragma unroll
                for (int now = 0; now < SIXTEENS; ++now) {
                    for_sixteen(now, [&](int, u64 pair, float2 sum) { result.part(work.split, pair) = sum; });
                }
                return;
            }
            with_update(result.target, [&](auto update) {
                using State = typename decltype(update)::State;
                // The compiler cannot tell that no store hits a later load, so the loads are written ahead: as far as
                // 24 registers reach.
                constexpr int AHEAD = 24 / sizeof(State) - 1;
                State old[SIXTEENS][4] = {};
#pragma unroll
                for (int now = -AHEAD; now < SIXTEENS; ++now) {
                    if (const int later = now + AHEAD; later < SIXTEENS) {
                        for_sixteen(later, [&](int index, u64 pair, float2) { old[later][index] = update.load(pair); });
                    }
                    if (now >= 0) {
                        for_sixteen(now, [&](int index, u64 pair, float2 sum) {
                            update.store(pair, old[now][index], {sum.x, sum.y});
                        });
                    }
                }
            });
        }
    };

    // The bias gradient, which 64 threads add up from the boxes of the output gradient as they pass.
    struct Bias {
        static constexpr int THREADS = 64;
        float sums[OUTPUTS / THREADS] = {};

        // The tiles along the inputs all see these outputs, and divide them up eight at a time.
        bool wanted;

        DEVICE Bias(const Arguments& args, const WorkItem& work, u32 thread)
            : wanted(thread / 8 % args.tiling.counts[0] == work.at[0]) {}

        DEVICE void add(const u8* box, u32 thread) {
            if (!wanted) {
                return;
            }
#pragma unroll 4
            for (int row = 0; row < A::BYTES / 16; row += OUTPUTS) {
#pragma unroll
                for (int part = 0; part < OUTPUTS / THREADS; ++part) {
                    const uint4 images = reinterpret_cast<const uint4*>(box)[row + part * THREADS + thread];
                    const auto both = [](u32 pair) { return low_half(pair) + high_half(pair); };
                    sums[part] += (both(images.x) + both(images.y)) + (both(images.z) + both(images.w));
                }
            }
        }

        DEVICE void finish(const Arguments& args, const WorkItem& work, u32 thread) const {
            const WeightGradientOutput& result = args.result;
#pragma unroll
            for (int part = 0; part < OUTPUTS / THREADS; ++part) {
                const u32 output = work.at[1] * OUTPUTS + part * THREADS + thread;
                const u32 pair = result.pairs - result.outputs / 2 + output / 2;
                const float2 sum = {sums[part], __shfl_down_sync(~0u, sums[part], 1)};
                if (!wanted || thread % 2 == 1 || output >= result.outputs) {
                    continue;
                }
                if (result.parts) {
                    result.part(work.split, pair) = sum;
                } else {
                    with_update(result.target,
                                [&](auto update) { update.store(pair, update.load(pair), {sum.x, sum.y}); });
                }
            }
        }
    };
};
