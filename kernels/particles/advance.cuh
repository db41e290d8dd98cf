// The stepping kernel of every particle study: the state stays in registers for a whole launch.
//
// src/formula/cuda defines `real` and a program's constants, includes this, and then prints its stages. A stage
// has `draw`, which makes the random variates of one round of PERIOD iterations from whole Philox blocks, and `update`,
// which takes one iteration. A thread advances WIDTH particles.
#pragma once
#include "particles/arguments.cuh"
#include "particles/math.cuh"

using Arguments = AdvanceArguments<real>;

DEVICE real cell(const Arguments& run, real row, u32 column) {
    return __ldg(run.table + u32(row) * run.columns + column);
}

// One row of the table. Every thread reads the same one, so a load is a broadcast.
struct Cells {
    const real* first;
    DEVICE real operator[](u32 column) const { return __ldg(first + column); }
};

// A pass as src/formula/pass.rs describes it, in the order of src/formula/mean.rs. `state` begins with SUMS places,
// which are left holding the means.
template <int SUMS, u32 FIRST, u32 COUNT, u32 BLOCK, class Body>
DEVICE void take_means(const Arguments& run, real* state, Body add_row) {
    double totals[SUMS] = {};
    Cells cells{run.table + u64(FIRST) * run.columns};
#pragma unroll 1
    for (u32 done = 0; done < COUNT; done += BLOCK) {
#pragma unroll
        for (int sum = 0; sum < SUMS; ++sum)
            state[sum] = 0;
#pragma unroll 1
        for (u32 left = min(BLOCK, COUNT - done); left > 0; --left, cells.first += run.columns)
            add_row(state, cells, state);
#pragma unroll
        for (int sum = 0; sum < SUMS; ++sum)
            totals[sum] = op::add(totals[sum], double(state[sum]));
    }
#pragma unroll
    for (int sum = 0; sum < SUMS; ++sum)
        state[sum] = real(op::mul(totals[sum], 1.0 / COUNT));
}

// A step with a single substep as one stage, which needs no inner loop. Both parts have the step's number as their
// round.
template <class Substep, class Step> struct Joined {
    static_assert(Substep::PERIOD == 1 && Step::PERIOD == 1);
    static constexpr int PERIOD = 1, DRAWS = Substep::DRAWS + Step::DRAWS, UNROLL = 1;
    static constexpr bool ENDS_STEP = true;

    static DEVICE void draw(const Arguments& run, u64 particle, u64 round, real* out) {
        Substep::draw(run, particle, round, out);
        Step::draw(run, particle, round, out + Substep::DRAWS);
    }

    static DEVICE void update(const Arguments& run, const real* state, const real* draws, real step, real, real* out) {
        Substep::update(run, state, draws, step, 0, out);
        Step::update(run, out, draws + Substep::DRAWS, step, 0, out);
    }
};

// The draws of one round of a stage, for one particle.
template <class Stage> using Draws = real[Stage::DRAWS > 0 ? Stage::PERIOD * Stage::DRAWS : 1];

// The sums over steps of the products of every two factors, which follow the other fields in a particle's state. A few
// stay in registers. Many stay in local memory, where a loop reaches them: spilling them would be slow to compile and
// to run.
constexpr int PRODUCTS = FACTORS * (FACTORS - 1) / 2;
constexpr int PRODUCTS_UNROLLED = FACTORS <= 12 ? PRODUCTS + 1 : 1;
using Products = real[PRODUCTS > 0 ? PRODUCTS : 1];

DEVICE void add_products(const real* factors, Products& sums) {
    // Indexing a copy leaves the state in registers.
    real rows[FACTORS + 1];
#pragma unroll
    for (int row = 0; row < FACTORS; ++row)
        rows[row] = factors[row];
#pragma unroll PRODUCTS_UNROLLED
    for (int row = 1, first = 0; row < FACTORS; first += row++)
#pragma unroll
        for (int column = 0; column < FACTORS - 1; ++column)
            if (column < row)
                sums[first + column] = op::muladd(rows[row], factors[column], sums[first + column]);
}

// The particles of one thread.
template <int WIDTH> struct Particles {
    const Arguments& run;
    Products (&products)[WIDTH]; // apart, since indexing a member would send all of them to local memory
    u32 places[WIDTH];           // in a column; past its end for a particle that does not exist
    real state[WIDTH][FIELDS] = {};

    DEVICE Particles(const Arguments& run, Products (&products)[WIDTH]) : run(run), products(products) {
#pragma unroll
        for (int which = 0; which < WIDTH; ++which) {
            const u32 index = (blockIdx.x * WIDTH + which) * THREADS + threadIdx.x;
            places[which] = RUNNING >= 0 && run.order && index < run.particles ? run.order[index] : index;
        }
    }

    // A launch never crosses a multiple of 2^32, so the high word is uniform and Philox's first rounds are shared.
    DEVICE u64 number(int which) const {
        return run.first_particle >> 32 << 32 | (u32(run.first_particle) + places[which]);
    }

    // Calls `visit` with each particle that exists and its place in a column.
    template <class Visit> DEVICE void each(Visit visit) {
#pragma unroll
        for (int which = 0; which < WIDTH; ++which)
            if (places[which] < run.particles)
                visit(state[which], u64(places[which]));
    }

    // Calls `visit` with each of their sums of products and its place in a state.
    template <class Visit> DEVICE void each_product(Visit visit) {
#pragma unroll
        for (int which = 0; which < WIDTH; ++which)
#pragma unroll PRODUCTS_UNROLLED
            for (int pair = 0; pair < PRODUCTS; ++pair)
                if (places[which] < run.particles)
                    visit(products[which][pair], places[which] + u64(FIELDS + pair) * run.particles);
    }

    // One iteration of one particle. `clock` gives an iteration's step and slot.
    template <class Stage, class Clock>
    DEVICE void update(int which, const Draws<Stage>& draws, u64 round, int phase, Clock clock) {
        real step, slot;
        clock(round * Stage::PERIOD + phase, step, slot);
        Stage::update(run, state[which], draws + phase * Stage::DRAWS, step, slot, state[which]);
        if constexpr (PRODUCTS > 0 && Stage::ENDS_STEP)
            add_products(state[which] + FIRST_FACTOR, products[which]);
    }

    template <class Stage, class Clock> DEVICE void whole_round(u64 round, Clock clock) {
#pragma unroll
        for (int which = 0; which < WIDTH; ++which) {
            Draws<Stage> draws;
            Stage::draw(run, number(which), round, draws);
#pragma unroll Stage::UNROLL
            for (int phase = 0; phase < Stage::PERIOD; ++phase)
                update<Stage>(which, draws, round, phase, clock);
        }
    }

    // The iterations from `first` to before `last`. If they end inside a round, its draws are left in `open`, so that a
    // record does not make them twice; `is_open` says that an earlier call has done so. `open` lives in local memory,
    // and takes no register from the steady loop.
    template <class Stage, class Clock>
    DEVICE void iterate(u64 first, u64 last, Clock clock, Draws<Stage> (&open)[WIDTH], bool is_open) {
        constexpr u32 PERIOD = Stage::PERIOD;
        const u64 last_round = last / PERIOD;
        while (first < last) {
            const u64 round = first / PERIOD;
            if (u32 phase = first % PERIOD; PERIOD > 1 && (phase != 0 || round == last_round)) {
                if (phase == 0 || !is_open)
#pragma unroll
                    for (int which = 0; which < WIDTH; ++which)
                        Stage::draw(run, number(which), round, open[which]);
                const u32 end = round == last_round ? last % PERIOD : PERIOD;
#pragma unroll 1
                do
#pragma unroll
                    for (int which = 0; which < WIDTH; ++which)
                        update<Stage>(which, open[which], round, phase, clock);
                while (++phase < end);
                first = round * PERIOD + end;
                continue;
            }
            // The steady loop counts in 32 bits, and leaves when the counter's high word would change.
            const u64 high = round >> 32 << 32, end = min(last_round, high + (1ull << 32));
            u32 low = round;
#pragma unroll 1
            do
                whole_round<Stage>(high | low, clock);
            while (++low != u32(end));
            first = end * PERIOD;
        }
    }
};

template <class Start, class Substep, class Step, class Observe, int WIDTH> DEVICE void advance(const Arguments& run) {
    Products products[WIDTH] = {};
    Particles<WIDTH> particles(run, products);
    if (particles.places[0] >= run.particles)
        return;
    const Span& span = run.span;
    const auto by_step = [](u64 iteration, real& step, real& slot) { step = iteration, slot = 0; };
    if (run.earlier)
        particles.each([&](real* state, u64 place) {
#pragma unroll
            for (int field = 0; field < FIELDS; ++field)
                state[field] = run.earlier[place + u64(field) * run.particles];
        });
    if (run.earlier)
        particles.each_product([&](real& sum, u64 at) { sum = run.earlier[at]; });
    if (span.starts)
        particles.template whole_round<Start>(0, by_step);

    real* observed = run.observed;
    alignas(16) Draws<Step> open_steps[WIDTH];
    for (u64 step = span.from_step, slot = span.from_slot, record = span.next_record;;) {
        if (step == record) {
            particles.each([&](const real* state, u64 place) {
                real channels[CHANNELS];
                Observe::channels(run, state, real(step), channels);
#pragma unroll
                for (int channel = 0; channel < CHANNELS; ++channel)
                    observed[place + u64(channel) * run.particles] = channels[channel];
            });
            observed += u64(CHANNELS) * run.particles;
            record = min(record + span.stride, span.last_step);
        }
        u64 pause = min(record, span.to_step);
        if constexpr (RUNNING >= 0) {
            bool any = false;
            particles.each([&](const real* state, u64) { any |= state[RUNNING] != 0; });
            // A warp decides as one, so that its counters stay uniform.
            if (!__any_sync(~0u, any) && step < span.to_step) {
                step = pause, slot = 0;
                continue;
            }
            pause = min(pause, step - step % STEPS_BETWEEN_LOOKS + STEPS_BETWEEN_LOOKS);
        }
        if constexpr (SUBSTEPS) {
            const u64 origin = step * run.padded_substeps, end = step < span.to_step ? run.substeps : span.to_slot;
            const auto by_slot = [&](u64 iteration, real& clock, real& substep) {
                clock = step, substep = u32(iteration - origin);
            };
            alignas(16) Draws<Substep> open_substeps[WIDTH];
            particles.template iterate<Substep>(origin + slot, origin + end, by_slot, open_substeps, false);
            slot = 0;
        }
        if (step == span.to_step)
            break;
        if constexpr (SUBSTEPS) {
            particles.template whole_round<Step>(step++, by_step);
        } else {
            particles.template iterate<Step>(step, pause, by_step, open_steps, step != span.from_step);
            step = pause;
        }
    }

    particles.each([&](const real* state, u64 place) {
#pragma unroll
        for (int field = 0; field < FIELDS; ++field)
            run.state[place + u64(field) * run.particles] = state[field];
    });
    particles.each_product([&](real sum, u64 at) { run.state[at] = sum; });
}
