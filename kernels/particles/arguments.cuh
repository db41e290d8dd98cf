// The launch of the stepping kernel in advance.cuh, as far as it is the same for every program.
#pragma once
#include "common/random.cuh"

constexpr int THREADS = 128;
constexpr int MAX_UNIFORMS = 128;

// The part of a run that one launch covers. It may begin and end inside a step, at one of the step's minibatch slots.
struct Span {
    u64 from_step, from_slot, to_step, to_slot;
    u64 next_record, stride, last_step;
    u64 starts; // 1 if the particles must first be given their initial state
};

template <class Real> struct AdvanceArguments {
    Span span;
    const Real* earlier; // the state before the span, or null for zeros
    Real* state;         // [field][particle]
    Real* observed;      // [record][channel][particle]
    const u32* order;    // the particles with the running ones first, or null to take them as they come
    u64 first_particle;
    u32 particles;
    const Real* table; // a finite sum's data: [row][column]
    PhiloxKeys keys;
    u64 substeps, padded_substeps;
    u32 rows, columns;
    Real uniforms[MAX_UNIFORMS]; // the model's parameters, which can then change without recompiling
};

// The same for the kernel in arrays.cuh.
template <class Real> struct ArrayArguments {
    AdvanceArguments<Real> run;
    const Real* constants;
    Real* spill; // for each block, the working memory that is not on its chip
};
