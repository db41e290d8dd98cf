// Runs the generator on given counters and keys, for `doctor`.
#include "common/random.cuh"

struct KnownAnswerArguments {
    const Words* counters;
    const u32* keys;
    Words* answers;
};

extern "C" __global__ void philox_known_answers(const KnownAnswerArguments args) {
    const u32 index = threadIdx.x;
    args.answers[index] = philox(args.counters[index], args.keys[2 * index], args.keys[2 * index + 1]);
}
