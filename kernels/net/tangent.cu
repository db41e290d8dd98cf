// The f32 path's derivatives along a direction of the weights. Every ReLU and pool keeps the choice that it made.
#include "net/batch.cuh"
#include "net/f32_maps.cuh"

// Adds the bias `from`, if given, and stops the result where the activations `other`, if given, are not positive.
extern "C" __global__ void tangent_activate(const F32MapArguments args) {
    const Element at(args.side, args.images);
    if (at.channel < args.channels) {
        const float value = args.to[at.index] + (args.from ? args.from[at.channel] : 0.0f);
        args.to[at.index] = !args.other || args.other[at.index] > 0.0f ? value : 0.0f;
    }
}

// Takes `from` where `other` has the first largest value of its window.
extern "C" __global__ void tangent_pool(const F32MapArguments args) {
    const Element at(args.side, args.images);
    if (at.channel >= args.channels) {
        return;
    }
    u32 indices[4];
    const float top = window(args, at, args.other, indices);
    u32 chosen = indices[3];
    for (int corner = 2; corner >= 0; --corner) {
        chosen = args.other[indices[corner]] == top ? indices[corner] : chosen;
    }
    args.to[at.index] = args.from[chosen];
}

// All but `forms` are (class, image).
struct SoftmaxTangentArguments {
    Batch batch;
    // Of each image's own loss: the probabilities p, but at the label.
    const float* gradient;
    // The tangent t of the logits.
    const float* logits;
    // (diag p - p p^T) t, and its product with t.
    float* to;
    float* forms;
    u32 classes;
};

// Measuring t from the label's leaves that class's p out, which would cancel near 1.
extern "C" __global__ void tangent_softmax(const __grid_constant__ SoftmaxTangentArguments args) {
    const u32 slot = blockIdx.x * THREADS + threadIdx.x, count = args.batch.count;
    if (slot >= count) {
        return;
    }
    const u32 at_label = args.batch.labels[args.batch.draw(slot).index] * count + slot;
    const float origin = args.logits[at_label];
    float mean = 0.0f, others = 0.0f, form = 0.0f;
    for (u32 index = slot; index < args.classes * count; index += count) {
        mean += args.gradient[index] * (args.logits[index] - origin);
    }
    for (u32 index = slot; index < args.classes * count; index += count) {
        const float offset = args.logits[index] - origin;
        const float tangent = index == at_label ? 0.0f : args.gradient[index] * (offset - mean);
        args.to[index] = tangent;
        others += tangent;
        form += tangent * offset;
    }
    args.to[at_label] = -others;
    args.forms[slot] = form;
}
