// Activations in bf16, and the epilogues that write them.
//
// A feature map ("map") is (group of 8 images, row, column, 8 channels) of 8x8 matrices (channel, image). Such a matrix
// is both what tensor cores read from shared memory and what one register of a warp's accumulators holds, so results go
// straight from registers to whole 128-byte lines, and a shift by a tap moves whole matrices.
//
// The forward pass also writes masks, which say where the backward pass lets a gradient through the ReLU and its pool.
// A lane has 16 bits for each 2x2 window of 16 channels of a group: bit 8 * (image % 2) + 2 * corner + channel / 8.
#pragma once
#include "common/ampere.cuh"

DEVICE u32 lane_index() { return threadIdx.x % 32; }

// The first corner of the 16 channels that a warp holds.
struct Coordinates {
    u32 group, y, x, channel;
};

// A lane's element at a place in a map that has PER_SLICE of them for every 16 channels of a position.
template <class Element, int PER_SLICE> struct Cursor {
    Element* first;
    u32 x_step, y_step, group_step;

    DEVICE Cursor(Element* map, u32 side, u32 channels, const Coordinates& at)
        : x_step(channels / 16 * PER_SLICE), y_step(side * x_step), group_step(side * y_step) {
        first =
            map + (at.group * group_step + at.y * y_step + at.x * x_step + at.channel / 16 * PER_SLICE + lane_index());
    }

    DEVICE Element* at(u32 group, u32 y, u32 x) const {
        return first + u64(group) * group_step + u64(x) * x_step + u64(y) * y_step;
    }
};

using Pairs = Cursor<u32, 64>;
using Masks = Cursor<u16, 32>;

DEVICE void store_slice(u32* line, u32 first_eight, u32 second_eight) {
    line[0] = first_eight;
    line[32] = second_eight;
}

// Where a pass puts its result. The sizes are those of the GEMM's result: `pooled` halves or doubles the side of what
// is stored.
struct EpilogueOutput {
    // The map, as pairs of bf16.
    u32* pairs;
    u16* masks;
    const float* bias;
    u32 groups;
    u32 side;
    u32 channels;
    u32 pooled;

    DEVICE u32 windows() const { return (side + 1) / 2; }
};

DEVICE Coordinates window_of(const Coordinates& at) { return {at.group, at.y / 2, at.x / 2, at.channel}; }

// A warp's accumulators for ROWS x WIDTH positions of GROUPS groups: all the corners of a window are in one lane. It
// lies inside the map, but for its later groups and for a window on a map of one position.
template <int ROWS, int WIDTH, int GROUPS> struct Patch {
    using Sums = float[ROWS][WIDTH * GROUPS][4];
    static constexpr int CORNERS = ROWS * ROWS;
    static_assert(ROWS == 2 ? WIDTH % 2 == 0 : ROWS == 1 && WIDTH == 1, "a patch is whole windows, or one position");

    // Calls visit(group, x) for each window.
    template <class Visit>
    static DEVICE void for_windows(const EpilogueOutput& out, const Coordinates& at, Visit visit) {
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) {
            if (group == 0 || at.group + group < out.groups) {
#pragma unroll
                for (int x = 0; x < WIDTH; x += 2) {
                    visit(group, x);
                }
            }
        }
    }

    static DEVICE bool has_corner(const EpilogueOutput& out, int corner) {
        return corner == 0 || WIDTH > 2 || out.side > 1;
    }

    template <class Array> static DEVICE auto& corner_of(Array& array, int group, int x, int corner) {
        return array[corner / 2][(x + corner % 2) * GROUPS + group];
    }
};

// Bias, ReLU and an optional max pool. It is constructed before the main loop, which hides the latency of its loads.
template <int ROWS, int WIDTH, int GROUPS> struct ReluPool : Patch<ROWS, WIDTH, GROUPS> {
    using Base = Patch<ROWS, WIDTH, GROUPS>;
    Coordinates at;
    float bias[2] = {};

    DEVICE ReluPool(const EpilogueOutput& out, Coordinates place) : at(place) {
        if (out.bias) {
            bias[0] = out.bias[at.channel + lane_index() / 4];
            bias[1] = out.bias[at.channel + lane_index() / 4 + 8];
        }
    }

    DEVICE void finish(const EpilogueOutput& out, const typename Base::Sums& sums) const {
        if constexpr (ROWS == 2) {
            if (out.pooled) {
                return pool(out, sums);
            }
        }
        const Pairs pairs(out.pairs, out.side, out.channels, at);
        const Masks masks(out.masks, out.windows(), out.channels, window_of(at));
        Base::for_windows(out, at, [&](int group, int x) {
            // Adding 0x7FFF carries a positive bf16 into its top bit, from where the bits are shifted into place.
            u32 bits = 0;
#pragma unroll
            for (int corner = 0; corner < Base::CORNERS; ++corner) {
                const float (&sum)[4] = Base::corner_of(sums, group, x, corner);
                u32 halves[2];
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    halves[half] = round_rectified_pair(sum[2 * half] + bias[half], sum[2 * half + 1] + bias[half]);
                    bits = bits >> 1 | ((halves[half] + 0x7FFF7FFF) & 0x80008000);
                }
                if (Base::has_corner(out, corner)) {
                    store_slice(pairs.at(group, corner / 2, x + corner % 2), halves[0], halves[1]);
                }
            }
            *masks.at(group, 0, x / 2) = __byte_perm(bits >> (8 - 2 * Base::CORNERS), 0, 0x31);
        });
    }

    DEVICE void pool(const EpilogueOutput& out, const typename Base::Sums& sums) const {
        const Pairs pairs(out.pairs, out.windows(), out.channels, window_of(at));
        const Masks masks(out.masks, out.windows(), out.channels, window_of(at));
        Base::for_windows(out, at, [&](int group, int x) {
            float values[4];
            u32 bits = 0;
#pragma unroll
            for (int part = 0; part < 4; ++part) {
                const auto sum = [&](int corner) { return Base::corner_of(sums, group, x, corner)[part]; };
                const auto bit_of = [&](int corner) { return 1u << (8 * (part % 2) + 2 * corner + part / 2); };
                const float top = max_or_nan(max_or_nan(sum(0), sum(1)), max_or_nan(sum(2), sum(3)));
                // The first corner that reaches the top. A nested conditional would compile to divergent branches.
                u32 chosen = bit_of(3);
#pragma unroll
                for (int corner = 2; corner >= 0; --corner) {
                    const u32 own = bit_of(corner);
                    chosen = sum(corner) == top ? own : chosen;
                }
                values[part] = top + bias[part / 2];
                bits |= values[part] > 0.0f ? chosen : 0;
            }
            store_slice(pairs.at(group, 0, x / 2), round_rectified_pair(values[0], values[1]),
                        round_rectified_pair(values[2], values[3]));
            *masks.at(group, 0, x / 2) = bits;
        });
    }
};

// The backward pass of ReluPool. A single position may be any of a flattened map, which its channel then tells.
template <int ROWS, int WIDTH, int GROUPS> struct ReluPoolBackward : Patch<ROWS, WIDTH, GROUPS> {
    using Base = Patch<ROWS, WIDTH, GROUPS>;
    Coordinates at;
    // After a pool every position has masks; without one, only a window's first.
    u32 bits[ROWS][WIDTH * GROUPS] = {};

    DEVICE ReluPoolBackward(const EpilogueOutput& out, Coordinates place) : at(place) {
        if constexpr (ROWS == 1) {
            const u32 position = place.channel / out.channels;
            at = {place.group, position / out.side, position % out.side, place.channel % out.channels};
        }
        if (out.pooled) {
            const Masks masks(out.masks, out.side, out.channels, at);
            for_positions(out, [&](int group, int x, int corner) {
                Base::corner_of(bits, group, x, corner) = *masks.at(group, corner / 2, x + corner % 2);
            });
        } else {
            const Masks masks(out.masks, out.windows(), out.channels, window_of(at));
            Base::for_windows(
                out, at, [&](int group, int x) { Base::corner_of(bits, group, x, 0) = *masks.at(group, 0, x / 2); });
        }
    }

    template <class Visit> DEVICE void for_positions(const EpilogueOutput& out, Visit visit) const {
        Base::for_windows(out, at, [&](int group, int x) {
#pragma unroll
            for (int corner = 0; corner < Base::CORNERS; ++corner) {
                if (Base::has_corner(out, corner)) {
                    visit(group, x, corner);
                }
            }
        });
    }

    static DEVICE void store_masked(u32* line, const float (&sums)[4], u32 masks, u32 corner) {
        store_slice(line, round_pair(sums[0], sums[1]) & spread_top_bits(masks << (7 - 2 * corner)),
                    round_pair(sums[2], sums[3]) & spread_top_bits(masks << (6 - 2 * corner)));
    }

    DEVICE void finish(const EpilogueOutput& out, const typename Base::Sums& sums) const {
        if (out.pooled) {
            const Pairs pairs(out.pairs, 2 * out.side, out.channels, {at.group, 2 * at.y, 2 * at.x, at.channel});
            for_positions(out, [&](int group, int x, int corner) {
#pragma unroll
                for (int inner = 0; inner < 4; ++inner) {
                    store_masked(pairs.at(group, corner / 2 * 2 + inner / 2, 2 * (x + corner % 2) + inner % 2),
                                 Base::corner_of(sums, group, x, corner), Base::corner_of(bits, group, x, corner),
                                 inner);
                }
            });
        } else {
            const Pairs pairs(out.pairs, out.side, out.channels, at);
            for_positions(out, [&](int group, int x, int corner) {
                store_masked(pairs.at(group, corner / 2, x + corner % 2), Base::corner_of(sums, group, x, corner),
                             Base::corner_of(bits, group, x, 0), ROWS == 1 ? at.y % 2 * 2 + at.x % 2 : corner);
            });
        }
    }
};
