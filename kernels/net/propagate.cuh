// The forward pass and the data gradient: channels on M, positions and images on N.
//
// A K step of a convolution loads 16 channels of the tile with its halo, once, and the weights of all nine taps; a tap
// is then an offset in shared memory. A warpgroup takes two rows of the tile, each as one line of sums. A tile two wide
// is a whole map, with no halo and a line for each position, so that no tap meets padding. A tile of one row is a dense
// layer's, whose warpgroups take 64 channels each. The data gradient reads the same weights transposed, and the taps in
// reverse.
#pragma once
#include "net/tile.cuh"

template <bool CONDITION, class IfTrue, class IfFalse> struct Conditional {
    using Type = IfTrue;
};

template <class IfTrue, class IfFalse> struct Conditional<false, IfTrue, IfFalse> {
    using Type = IfFalse;
};

struct PropagationOutput {
    EpilogueOutput output;
    // The channels along M, which for a dense layer's data gradient cover a whole flattened map.
    u32 channels;
    // For split-K: the partial sums as (warp of a tile, split, fragment, lane), and a count of those stored for each
    // warp.
    float4* parts;
    u32* arrivals;
    // Weights that the next GEMM will read, as cache lines for this one to prefetch.
    const u8* next_weights;
    u32 next_weight_lines;
};

// Replaces the sums by those of all splits, added in order. `fragment(split, index)` loads one.
template <int LINES, int FRAGMENTS, class Load>
DEVICE void add_splits(float (&sums)[LINES][FRAGMENTS][4], u32 splits, Load fragment) {
    constexpr int COUNT = LINES * FRAGMENTS;
#pragma unroll
    for (int index = 0; index < COUNT; ++index) {
        float (&sum)[4] = sums[index / FRAGMENTS][index % FRAGMENTS];
        sum[0] = sum[1] = sum[2] = sum[3] = 0.0f;
    }
#pragma unroll(COUNT < 16 ? 16 / COUNT : 1)
    for (u32 split = 0; split < splits; ++split) {
#pragma unroll
        for (int index = 0; index < COUNT; ++index) {
            float (&sum)[4] = sums[index / FRAGMENTS][index % FRAGMENTS];
            const float4 term = fragment(split, index);
            sum[0] += term.x, sum[1] += term.y, sum[2] += term.z, sum[3] += term.w;
        }
    }
}

// Leaves this split's sums in memory. The warp that comes last adds them all, in order, and returns true.
template <int LINES, int FRAGMENTS>
DEVICE bool reduce_splits(const PropagationOutput& result, u32 owner, u32 split, u32 splits,
                          float (&sums)[LINES][FRAGMENTS][4]) {
    constexpr int COUNT = LINES * FRAGMENTS;
    float4* const parts = result.parts + u64(owner) * splits * COUNT * 32 + lane_index();
#pragma unroll
    for (int index = 0; index < COUNT; ++index) {
        float (&sum)[4] = sums[index / FRAGMENTS][index % FRAGMENTS];
        __stcg(parts + (split * COUNT + index) * 32, {sum[0], sum[1], sum[2], sum[3]});
    }
    __syncwarp();
    const u32 earlier = lane_index() == 0 ? count_arrival(result.arrivals + owner, splits) : 0;
    __syncwarp();
    if (__shfl_sync(~0u, earlier, 0) != splits - 1) {
        return false;
    }
    add_splits(sums, splits, [&](u32 part, int index) { return __ldcg(parts + (part * COUNT + index) * 32); });
    return true;
}

// Tiles are counted along channels, columns, rows and groups.
template <bool BACKWARD, int CHANNELS, int WIDTH, int ROWS, int IMAGES> struct Propagate {
    using Arguments = GemmArguments<PropagationOutput>;
    static constexpr PassName NAME = BACKWARD ? PassName::backward : PassName::forward;
    static constexpr bool DENSE = ROWS == 1, WHOLE = WIDTH == 2;
    static constexpr int GROUPS = IMAGES / 8, HALO = DENSE || WHOLE ? 0 : 1, TAPS = DENSE ? 1 : 9;
    static constexpr int WARPGROUPS = DENSE ? CHANNELS / 64 : ROWS / 2, WARPGROUP_ROWS = DENSE ? 1 : 2;
    static constexpr int LINES = WHOLE ? 4 : WARPGROUP_ROWS, COLUMNS = WARPGROUP_ROWS * WIDTH * IMAGES / LINES;
    // Matrices of a step along K, and of the tile along M.
    static constexpr int DEPTH = DENSE ? 8 : 2, HEIGHT = CHANNELS / 8;
    static_assert(DENSE || CHANNELS == 64, "the warpgroups of a convolution item their channels");
    static_assert(ROWS <= WIDTH, "a tile lies inside every map that is as wide");

    // Weights are (tap, 8 outputs, 8 inputs) of matrices (output, input); a map is seen as (row, column, group, ...).
    using A = typename Conditional<BACKWARD, Box<HEIGHT, DEPTH, TAPS, 1, 1, HEIGHT, true>,
                                   Box<DEPTH, HEIGHT, TAPS, 1, DEPTH, 1, false>>::Type;
    using B = Box<DEPTH, GROUPS, WIDTH + 2 * HALO, ROWS + 2 * HALO, DEPTH, 1, true>;
    static constexpr int POSITION_BYTES = GROUPS * DEPTH * MATRIX_BYTES, ROW_BYTES = B::THIRD * POSITION_BYTES;
    static constexpr int LINE_STRIDE = WHOLE ? POSITION_BYTES : ROW_BYTES;

    static DEVICE void corners(const Arguments&, const WorkItem& work, u32 step, int4& a, int4& b) {
        const int m = work.at[0] * HEIGHT, k = step * DEPTH;
        a = BACKWARD ? int4{m * MATRIX_ELEMENTS, k, 0, 0} : int4{k * MATRIX_ELEMENTS, m, 0, 0};
        b = {k * MATRIX_ELEMENTS, int(work.at[3] * GROUPS), int(work.at[1] * WIDTH) - HALO,
             int(work.at[2] * ROWS) - HALO};
    }

    static DEVICE Padding padding(const Arguments& args, const WorkItem& work, u32, u32 warpgroup) {
        const u32 y = work.at[2] * ROWS + 2 * warpgroup;
        return {WHOLE || (!DENSE && y == 0), WHOLE || (!DENSE && y + 2 >= args.result.output.side)};
    }

    // Calls multiply(offset in A, offset in B for the first line, whether a line is active).
    template <class Multiply> static DEVICE void products(u32 warpgroup, Padding padding, Multiply multiply) {
        if constexpr (DENSE) {
#pragma unroll
            for (int k = 0; k < DEPTH; k += 2) {
                multiply(warpgroup * 8 * A::MN_STRIDE + k * A::K_STRIDE, k * B::K_STRIDE, EveryLine());
            }
        } else {
#pragma unroll
            for (int tap = 0; tap < TAPS; ++tap) {
                const int dy = tap / 3 - 1, dx = tap % 3 - 1;
                const auto is_active = [&](int line) {
                    const int y = (WHOLE ? line / 2 : line) + dy, x = line % 2 + dx;
                    return !(y < 0 && padding.above) && !(y > 1 && padding.below) && !(WHOLE && (x < 0 || x > 1));
                };
                multiply((BACKWARD ? 8 - tap : tap) * (A::BYTES / TAPS),
                         (2 * warpgroup + dy + HALO) * ROW_BYTES + (dx + HALO) * POSITION_BYTES, is_active);
            }
        }
    }

    // For the 16 channels of one of a warpgroup's four slices.
    struct Epilogue {
        using Writer = typename Conditional<BACKWARD, ReluPoolBackward<WARPGROUP_ROWS, WIDTH, GROUPS>,
                                            ReluPool<WARPGROUP_ROWS, WIDTH, GROUPS>>::Type;
        u32 channel, owner;
        Writer writer;

        // A slice past the last channel prepares as the first does, and writes nothing.
        DEVICE Epilogue(const Arguments& args, const WorkItem& work, u32 warpgroup, u32 slice)
            : channel(work.at[0] * CHANNELS + (DENSE ? 64 * warpgroup : 0) + 16 * slice),
              owner((work.tile * WARPGROUPS + warpgroup) * 4 + slice),
              writer(args.result.output, {work.at[3] * GROUPS, DENSE ? 0 : work.at[2] * ROWS + 2 * warpgroup,
                                          work.at[1] * WIDTH, channel < args.result.channels ? channel : 0}) {}

        DEVICE void finish(const Arguments& args, const WorkItem& work, float (&sums)[LINES][COLUMNS / 8][4]) const {
            const u32 splits = args.tiling.clustered ? 1 : args.tiling.splits;
            if (channel < args.result.channels &&
                (splits == 1 || reduce_splits(args.result, owner, work.split, splits, sums))) {
                writer.finish(args.result.output, reinterpret_cast<const typename Writer::Sums&>(sums));
            }
        }
    };
};

template <int... SHAPE> using forward_pass = Propagate<false, SHAPE...>;
template <int... SHAPE> using backward_pass = Propagate<true, SHAPE...>;
