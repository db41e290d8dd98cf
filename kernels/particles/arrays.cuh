// The stepping kernel of a model that keeps its arrays. A block takes a group of particles through a whole launch, with
// their state and all that is computed from it in shared memory, as far as that fits.
//
// src/formula/cuda/arrays.rs defines `real`, includes this, and then prints a program's routines as calls of the loops.
#pragma once
#include "particles/arguments.cuh"
#include "particles/loops.cuh"

using Arguments = ArrayArguments<real>;

// What a routine works on.
struct Workspace {
    const AdvanceArguments<real>& run;
    real* chip;
    real* spill; // the buffers that do not fit on the chip
    const real* constants;
    u64 first; // the number of the group's first particle
};

// Calls `visit` with each value of some consecutive fields or channels, its number, and its particle's place in the
// group.
template <u32 BLOCK, u32 GROUP, u32 FIRST, u32 LENGTH, u32 PITCH, class Visit>
DEVICE void each_of_stretch(real* values, Visit visit) {
    each<BLOCK, GROUP * LENGTH>([&](u32 index) {
        const u32 member = index % GROUP, element = index / GROUP;
        visit(values[member * PITCH + element], u64(FIRST + element), member);
    });
}

template <class Routines> DEVICE void advance_group(const Workspace& space, u32 first_place) {
    const auto& run = space.run;
    const Span& span = run.span;
    // The last group is filled up with copies that are never stored.
    const u32 members = min(Routines::GROUP, run.particles - first_place);
    const auto store_in = [&](real* array) {
        return [=, &run](real value, u64 column, u32 member) {
            if (member < members)
                array[column * run.particles + first_place + member] = value;
        };
    };
    Routines::each_field(space, [&](real& value, u64 field, u32 member) {
        value = run.earlier ? run.earlier[field * run.particles + first_place + min(member, members - 1)] : 0;
    });
    if (span.starts)
        Routines::start(space, 0, 0, 0);

    real* observed = run.observed;
#pragma unroll 1
    for (u64 step = span.from_step, slot = span.from_slot, record = span.next_record;; ++step, slot = 0) {
        if (step == record) {
            Routines::observe(space, 0, real(step), 0);
            Routines::each_channel(space, store_in(observed));
            observed += u64(Routines::CHANNELS) * run.particles;
            record = min(record + span.stride, span.last_step);
        }
        if constexpr (Routines::STOPS)
            if (!__syncthreads_or(threadIdx.x < members && Routines::running(space, threadIdx.x) != 0) &&
                step < span.to_step) {
                step = min(record, span.to_step) - 1;
                continue;
            }
        if constexpr (Routines::SUBSTEPS)
#pragma unroll 1
            for (const u64 end = step < span.to_step ? run.substeps : span.to_slot; slot < end; ++slot)
                Routines::substep(space, step * run.substeps + slot, real(step), real(slot));
        if (step == span.to_step)
            break;
        Routines::step(space, step, real(step), 0);
    }
    Routines::each_field(space, store_in(run.state));
}

template <class Routines> DEVICE void advance_groups(const Arguments& arguments) {
    extern __shared__ double shared[];
    const auto& run = arguments.run;
    real* const spill = arguments.spill + u64(blockIdx.x) * Routines::SPILL;
#pragma unroll 1
    for (u32 place = blockIdx.x * Routines::GROUP; place < run.particles; place += gridDim.x * Routines::GROUP)
        advance_group<Routines>(
            {run, reinterpret_cast<real*>(shared), spill, arguments.constants, run.first_particle + place}, place);
}
