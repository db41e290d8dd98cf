//! Watches a run in f32 at its records: at the first few particles as they pass, and at the end at the extremes
//! that any particle reached. Those are the same however the run is sliced, and their cost is the same for any ensemble.

use super::replay::{Comparison, Replay, given_state, percentage, probes, run, span};
use crate::dynamics::DIVERGENCE;
use crate::error::Result;
use crate::formula::rewrite::{rewritten, with_codes};
use crate::formula::{Code, Extents, Line, Op, Program, name};
use crate::number::significant;
use crate::particles::engine::accumulator::Accumulator;
use crate::particles::engine::backend::{Array, Task};
use crate::particles::engine::cpu::CpuParticles;
use crate::particles::engine::ensemble::{Ensemble, Shape};
use crate::particles::engine::real::Real;
use crate::particles::engine::tally::{Moments, Record};
use crate::random::{Purpose, RandomStream};
use std::ops::Range;

/// The most records that are looked at, and the instructions that a step at each of them may add up to.
const MOST_LOOKS: usize = 16;
const LOOKING_WORK: f64 = 1e6;
/// The most instructions that a particle may take again, to see whether it also diverges in f64.
const RERUN_WORK: f64 = 1e9;
/// The largest harmless rounding error, as a share of what is rounded. The first is above the pilot's, so that a run
/// at the limit does not start twice; the second is for the few particles at the ends of the range.
const TOLERANCE: f64 = 3e-3;
const OUTLYING_TOLERANCE: f64 = 3e-2;
/// The largest harmless shift of all the particles, as a share of their spread.
const SHIFT_TOLERANCE: f64 = 3e-3;
/// Particles that agree in a value have no spread to judge by, so this share of the value stands in.
const LEAST_SPREAD: f64 = 1e-2;
/// A mean of this many standard errors is no accident.
const CLEAR: f64 = 5.0;
const MOST_COMPARISONS: usize = 64;

/// The programs that a watch replays.
pub struct WatchedPrograms {
    noisy: Program,
    /// Its channels are followed by the two sides of each comparison in them.
    quiet: Program,
    /// The channels that are not such sides.
    values: usize,
    /// Whether the noise has no variance. A particle that has jumped far loses its small steps, to no effect on the law.
    has_jumps: bool,
}

impl WatchedPrograms {
    /// `quiet` is the program without its diffusion. Its channels are the positions, then every formula of them that
    /// the run records or tests.
    pub fn new(program: &Program, quiet: Program, has_jumps: bool) -> Self {
        let values = quiet.channels();
        let mut quiet = with_codes(quiet, with_strict_roots);
        let reads_row = quiet.observe.reads_row();
        let extents = quiet.observe.extents();
        let Code { lines, outputs, .. } = &mut quiet.observe;
        // The channels themselves only test for divergence.
        let is_inner = |place: usize| !outputs.contains(&place) && !reads_row[place] && extents[place] == Extents::ONE;
        let inner = lines.iter().enumerate().filter(|(place, _)| is_inner(*place));
        let sides = |(_, line): (usize, &Line)| match *line {
            Line::Apply(Op::Choose(_), [left, right, ..]) => Some([left, right]),
            _ => None,
        };
        let sides: Vec<usize> = inner.filter_map(sides).take(MOST_COMPARISONS).flatten().collect();
        quiet.channel_names.push("side", sides.len());
        outputs.extend(sides);
        Self { noisy: with_codes(program.clone(), with_strict_roots), quiet, values, has_jumps }
    }
}

/// A GPU's root of a subnormal f32 is 0. Scaling down and up again spoils such a number in f32, and no number in f64.
fn with_strict_roots(code: &Code) -> Code {
    rewritten(code, |lines, _, line| match line {
        Line::Apply(Op::Sqrt, [mut square, ..]) => {
            for factor in [2f64.powi(-20), 2f64.powi(20)] {
                let factor = lines.push(Line::Literal(factor));
                square = lines.apply(Op::Mul, &[factor, square]);
            }
            lines.apply(Op::Sqrt, &[square])
        }
        _ => lines.push(line),
    })
}

pub struct Watch<'a> {
    ensemble: &'a Ensemble<'a>,
    noisy: Replay<'a>,
    quiet: Replay<'a>,
    values: usize,
    has_jumps: bool,
    /// The coordinates of a particle, which are those of two chains in a coupling.
    coordinates: usize,
    probes: usize,
    /// Every so many rows are looked at, and the last.
    spacing: usize,
    /// The rows that the first particles had passed at the latest check.
    passed: usize,
}

impl<'a> Watch<'a> {
    /// The shape under which a runner keeps the paths that a watch reads.
    pub fn shape(shape: &Shape, first_particle: u64) -> Shape {
        Shape { paths: shape.paths.max(first_particle + probes(shape.dimension) as u64), ..shape.clone() }
    }

    /// Whatever the accumulator holds already was checked before it was stored.
    pub fn new<T>(ensemble: &'a Ensemble<'a>, programs: &'a WatchedPrograms, accumulator: &Accumulator<T>) -> Self {
        let looks = ((LOOKING_WORK / ensemble.program.cost()) as usize).clamp(1, MOST_LOOKS);
        Self {
            ensemble,
            noisy: Replay::new(&programs.noisy, ensemble.table),
            quiet: Replay::new(&programs.quiet, ensemble.table),
            values: programs.values,
            has_jumps: programs.has_jumps,
            coordinates: programs.quiet.coordinates(),
            probes: probes(ensemble.shape.dimension),
            spacing: (ensemble.shape.records.rows() - 1).div_ceil(looks).max(1),
            passed: rows_reached(accumulator),
        }
    }

    /// Why f32 fails the run, if what has been added to the accumulator since the last check shows that.
    pub fn check<T: Real>(&mut self, accumulator: &Accumulator<T>) -> Result<Option<String>> {
        let fresh = self.passed..rows_reached(accumulator);
        let is_finished = accumulator.done == self.ensemble.count();
        self.passed = fresh.end;
        if fresh.is_empty() && !is_finished {
            return Ok(None);
        }
        // Inside the pool, the many small replays do not each wait for a thread to wake.
        rayon::scope(|_| self.look(accumulator, fresh, is_finished))
    }

    fn look<T: Real>(
        &mut self,
        accumulator: &Accumulator<T>,
        fresh: Range<usize>,
        is_finished: bool,
    ) -> Result<Option<String>> {
        let rows = accumulator.tallies.rows();
        let spacing = self.spacing;
        let records = self.ensemble.shape.records;
        let is_looked_at = |row: &usize| row.is_multiple_of(spacing) || row + 1 == rows;
        for row in fresh.clone().filter(is_looked_at) {
            let mut positions = self.first_particles(accumulator, row);
            if self.has_jumps {
                positions.chunks_mut(self.probes).for_each(pull_into_bulk);
            }
            let step = records.step_of(row);
            if let Some(failure) = self.look_at_particles(&positions, accumulator.tallies.row(row), step)? {
                return Ok(Some(format!("at step {step} {failure}")));
            }
        }
        if fresh.contains(&(rows - 1)) && self.only_f32_diverges(accumulator)? {
            return Ok(Some("particles overflow that do not in f64".into()));
        }
        for row in (1..rows).filter(|row| is_finished && is_looked_at(row)) {
            let step = records.step_of(row);
            if let Some(failure) = self.look_at_extremes(accumulator.tallies.row(row), step)? {
                return Ok(Some(format!("at step {step} {failure}")));
            }
        }
        Ok(None)
    }

    /// Their positions at a row, as columns. If there are too few, they are repeated.
    fn first_particles<T: Real>(&self, accumulator: &Accumulator<T>, row: usize) -> Vec<f64> {
        let dimension = self.ensemble.shape.dimension;
        let paths = accumulator.paths[0]
            .chunks(accumulator.tallies.rows() * dimension)
            .take(self.probes)
            .cycle()
            .take(self.probes);
        let column = |coordinate| paths.clone().map(move |path: &[T]| path[row * dimension + coordinate % dimension]);
        (0..self.coordinates).flat_map(column).map(Into::into).collect()
    }

    fn only_f32_diverges<T: Real>(&self, accumulator: &Accumulator<T>) -> Result<bool> {
        let Ensemble { program, table, seed, shape, starts, .. } = *self.ensemble;
        let first = self.ensemble.particles.start;
        let steps = shape.records.steps;
        let is_affordable = steps as f64 * program.cost() <= RERUN_WORK;
        let share_high_word = first >> 32 == (first + self.probes as u64) >> 32;
        let last = self.first_particles(accumulator, accumulator.tallies.rows() - 1);
        if !is_affordable || !share_high_word || !last.iter().any(|x| x.is_nan()) {
            return Ok(false);
        }
        let mut cpu = CpuParticles::<f64>::new(Task { program, table, seed });
        let state = given_state(program, starts, shape.dimension, first);
        let exact = run(&mut cpu, first, &state, &span(program, None, steps), Array::State, self.coordinates)?;
        Ok(exact.iter().all(|x| x.abs() < DIVERGENCE))
    }

    fn look_at_particles(&mut self, positions: &[f64], record: Record, step: u64) -> Result<Option<String>> {
        // One step scatters particles that share a place, which may be a zero of the drift or of a formula.
        let before = state(self.noisy.program, positions);
        let span = span(self.noisy.program, Some(step), step + 1);
        let positions = run(&mut self.noisy.rounded, 0, &before, &span, Array::State, self.coordinates)?;
        if self.quiet.program.channels() > self.coordinates {
            let seen = self.quiet.observe(&state(self.quiet.program, &positions), step)?;
            if let Some(failure) = self.overflow(&seen).or_else(|| self.lost_value(&seen, record)) {
                return Ok(Some(failure));
            }
        }
        if step == 0 { Ok(None) } else { self.lost_step(&positions, step, false) }
    }

    fn look_at_extremes(&mut self, record: Record, step: u64) -> Result<Option<String>> {
        if record.diverged() > 0 {
            return Ok(None);
        }
        let positions = corners(&record.moments[..self.coordinates], self.probes);
        if self.recorded(record).iter().any(|formula| formula.count < record.particles as f64) {
            let seen = self.quiet.observe(&state(self.quiet.program, &positions), step)?;
            if let Some(failure) = self.overflow(&seen) {
                return Ok(Some(failure));
            }
        }
        if self.has_jumps { Ok(None) } else { self.lost_step(&positions, step, true) }
    }

    /// The moments of the formulas that are recorded, which leaves out a passage time and a scheme's variables.
    fn recorded<'r>(&self, record: Record<'r>) -> &'r [Moments] {
        let later = [name::PASSAGE_STEPS, name::VELOCITY, name::REJECTIONS];
        let end =
            later.iter().filter_map(|name| self.ensemble.shape.channels.find(name)).map(|places| places.start).min();
        &record.moments[self.coordinates..end.unwrap_or(record.moments.len())]
    }

    /// Words for it, if f32 spoils a step from these positions, which the run came to in `steps`.
    fn lost_step(&mut self, positions: &[f64], steps: u64, is_outlying: bool) -> Result<Option<String>> {
        let tolerance = if is_outlying { OUTLYING_TOLERANCE } else { TOLERANCE };
        let moved = self.noisy.step(&state(self.noisy.program, positions), steps + 1)?;
        let drifted = self.quiet.step(&state(self.quiet.program, positions), steps + 1)?;
        let spread = |coordinate| drifted.deviation(coordinate, |at| positions[at]);
        let size = |coordinate| drifted.mean(coordinate, |at| positions[at].abs());
        let typical_spread = drifted.typical(|coordinate| spread(coordinate).max(LEAST_SPREAD * size(coordinate)));
        let [step, pull] = [&moved, &drifted].map(|one| one.typical(|coordinate| one.taken(positions, coordinate)));
        Ok((0..self.coordinates).find_map(|coordinate| {
            let spread = spread(coordinate).max(typical_spread);
            let spread = if spread > 0.0 { spread } else { LEAST_SPREAD * positions[coordinate * self.probes].abs() };
            // A drift that is all but 0 may be lost whole, and to no effect.
            let matters = drifted.lost(coordinate) * steps as f64 > tolerance * spread;
            let drift = drifted.lost_move(positions, coordinate, pull, tolerance, "drift").filter(|_| matters);
            let shift = shift(&moved, positions, coordinate, spread, steps).filter(|_| !is_outlying);
            moved.lost_move(positions, coordinate, step, tolerance, "step").or(drift).or(shift)
        }))
    }

    fn overflow(&self, seen: &Comparison) -> Option<String> {
        let overflows = |at: usize| seen.exact[at].is_finite() && !seen.rounded[at].is_finite();
        (self.coordinates * self.probes..self.values * self.probes)
            .any(overflows)
            .then(|| "a recorded formula overflows".into())
    }

    /// Words for it, if f32 spoils a formula of the position, or a comparison in one.
    fn lost_value(&self, seen: &Comparison, record: Record) -> Option<String> {
        for channel in self.coordinates..self.values {
            // A formula may be negligible at these few particles, and not at others.
            let recorded = self.recorded(record).get(channel - self.coordinates).map_or(0.0, Moments::variance);
            let spread = seen.deviation(channel, |at| seen.exact[at]).max(recorded.sqrt());
            let size = seen.mean(channel, |at| seen.exact[at].abs());
            let spread = if spread > 1e-12 * size { spread } else { LEAST_SPREAD * size };
            if seen.lost(channel) > TOLERANCE * spread {
                let share = percentage(seen.lost(channel) / spread);
                return Some(format!("rounding is {share} of the spread of a recorded formula"));
            }
        }
        // Few particles are so near a condition's edge that its answer changes, but the error shows at all of them.
        (self.values..self.quiet.program.channels()).step_by(2).find_map(|left| {
            let gap = |values: &[f64], at: usize| values[at] - values[at + self.probes];
            let lost = seen.mean(left, |at| (gap(&seen.rounded, at) - gap(&seen.exact, at)).abs());
            let distance = seen.mean(left, |at| gap(&seen.exact, at).abs());
            (lost > TOLERANCE * distance).then(|| {
                format!("rounding is {} of the gap between the two sides of a condition", percentage(lost / distance))
            })
        })
    }
}

fn rows_reached<T>(accumulator: &Accumulator<T>) -> usize {
    accumulator.tallies.particles.partition_point(|&particles| particles > 0)
}

/// The state of running particles at these positions.
fn state(program: &Program, positions: &[f64]) -> Vec<f64> {
    let probes = positions.len() / program.coordinates();
    let mut state = positions.to_vec();
    state.resize(program.fields * probes, 0.0);
    program.running.into_iter().for_each(|field| state[field * probes..][..probes].fill(1.0));
    state
}

/// Moves the values beyond the quartiles to those.
fn pull_into_bulk(values: &mut [f64]) {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let [low, high] = [1, 3].map(|quarters| sorted[quarters * sorted.len() / 4]);
    values.iter_mut().for_each(|value| *value = value.max(low).min(high));
}

/// Positions that have each coordinate at one of its extremes.
fn corners(coordinates: &[Moments], probes: usize) -> Vec<f64> {
    let column = |(coordinate, &Moments { least, most, .. }): (usize, &Moments)| {
        let sides = RandomStream::new(0, Purpose::Probe).words(coordinate as u64, 0)[0];
        (0..probes).map(move |probe| if sides >> probe & 1 == 1 { most } else { least })
    };
    coordinates.iter().enumerate().flat_map(column).collect()
}

/// Words for it, if every particle is rounded the same way, as a steady drift is, and that adds up to much.
fn shift(moved: &Comparison, before: &[f64], coordinate: usize, spread: f64, step: u64) -> Option<String> {
    let error = |at: usize| moved.rounded[at] - moved.exact[at];
    let bias = moved.mean(coordinate, error).abs();
    let is_clear = bias * (moved.probes as f64).sqrt() > CLEAR * moved.deviation(coordinate, error);
    // A chain remembers an error for about as many steps as its noise takes to make up its spread.
    let noise = moved.deviation(coordinate, |at| moved.exact[at] - before[at]);
    let shift = bias * (step as f64).min(2.0 * (spread / noise).powi(2));
    (is_clear && shift > SHIFT_TOLERANCE * spread)
        .then(|| format!("rounding has shifted x[{coordinate}] by about {}", significant(shift, 1)))
}
