// The draws of several steps, as `Sampler::draws` in src/net/draws.rs makes them.
#include "common/plan.cuh"
#include "common/random.cuh"
#include "net/batch.cuh"
#include "net/update.cuh"

constexpr int THREADS = 256;
constexpr int MAX_STEPS = 16;
constexpr Purpose SHUFFLE = Purpose(20);
constexpr u32 SHUFFLE_ROUNDS = 48;

struct DrawArguments {
    // Each step's own, since a schedule changes them.
    Plan plans[MAX_STEPS];
    UpdateRule rules[MAX_STEPS];
    u64 seed;
    u64 first_step;
    // (step, slot).
    Draw* draws;
    // (step, group): the mean of the group's normals.
    double* means;
    // Where the rules go, for the kernels of a graph to read. May be null.
    UpdateRule* stored_rules;
    u32 slots;
    u32 augment;
    u32 shuffle;
};

DEVICE double coefficient_normal(const DrawArguments& args, u32 slot, u64 step) {
    const Words words = random_words(args.seed, Purpose::Coefficient, slot, step);
    double first, second;
    normal_pair(words.at[0], words.at[1], first, second);
    return first;
}

// As in src/net/shuffle.rs.
DEVICE u32 shuffled(const PhiloxKeys& keys, u64 epoch, u32 rows, u32 place) {
#pragma unroll 1
    for (u64 round = 0; round < SHUFFLE_ROUNDS; ++round) {
        const Words words = random_words(keys, SHUFFLE, round << 32 | ~0u, epoch);
        const u32 sum = index_below(rows, words.at[0], words.at[1]);
        const u32 partner = sum >= place ? sum - place : rows - (place - sum);
        place = random_words(keys, SHUFFLE, round << 32 | max(place, partner), epoch).at[0] & 1 ? partner : place;
    }
    return place;
}

// A block for each group and step.
extern "C" __global__ void __launch_bounds__(THREADS) average_normals(const __grid_constant__ DrawArguments args) {
    __shared__ double sums[THREADS];
    const Plan& plan = args.plans[blockIdx.y];
    u32 first = 0;
    for (u32 group = 0; group < blockIdx.x; ++group) {
        first += plan.groups[group].count;
    }
    const u32 count = plan.groups[blockIdx.x].count;
    double sum = 0.0;
    for (u32 member = threadIdx.x; member < count; member += THREADS) {
        sum += coefficient_normal(args, first + member, args.first_step + blockIdx.y);
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (u32 thread = 1; thread < THREADS; ++thread) {
            sum += sums[thread];
        }
        args.means[blockIdx.y * MAX_GROUPS + blockIdx.x] = sum / count;
    }
}

// A thread for each slot and step.
extern "C" __global__ void __launch_bounds__(THREADS) draw_slots(const __grid_constant__ DrawArguments args) {
    const u32 slot = blockIdx.x * THREADS + threadIdx.x;
    if (slot >= args.slots) {
        return;
    }
    if (slot == 0 && args.stored_rules) {
        args.stored_rules[blockIdx.y] = args.rules[blockIdx.y];
    }
    const Plan& plan = args.plans[blockIdx.y];
    const u64 step = args.first_step + blockIdx.y;
    u32 member = slot, group_index = 0;
    while (member >= plan.groups[group_index].count) {
        member -= plan.groups[group_index++].count;
    }
    const Group& group = plan.groups[group_index];
    Draw draw = {member, float(group.base), PADDING, PADDING, 0, 0};
    if (args.shuffle && group_index == 0) {
        const u32 steps_per_epoch = plan.rows / group.count;
        draw.index =
            shuffled(args.seed, step / steps_per_epoch, plan.rows, step % steps_per_epoch * group.count + slot);
    } else if (!group.in_order) {
        const Words words = random_words(args.seed, Purpose::Index, slot, step);
        draw.index = index_below(plan.rows, words.at[0], words.at[1]);
    }
    if (group.jitter != 0.0) {
        const double centred = coefficient_normal(args, slot, step) - args.means[blockIdx.y * MAX_GROUPS + group_index];
        draw.coefficient = float(group.base + __dmul_rn(group.jitter, centred));
    }
    if (args.augment) {
        const u32 word = random_words(args.seed, Purpose::Augmentation, slot, step).at[0];
        draw.crop_row = word & 7;
        draw.crop_column = word >> 3 & 7;
        draw.flip = word >> 6 & 1;
    }
    args.draws[u64(blockIdx.y) * args.slots + slot] = draw;
}
