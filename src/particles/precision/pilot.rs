//! A short trial before a run. It spares most runs that need f64 a false start, and lets their shards agree.

use super::replay::{LARGEST_COUNT, Replay, given_state, probes, run, span};
use crate::error::Result;
use crate::formula::Program;
use crate::particles::engine::backend::Array;
use crate::particles::model::Model;
use crate::regression::Estimate;

const PILOT_STEPS: u64 = 2048;
/// The instructions that one pilot may take.
const PILOT_WORK: f64 = 1e6;
const LOOKS: u64 = 4;
/// The largest harmless rounding error, as a share of the step that is rounded.
const TOLERANCE: f64 = 1e-3;
/// f32 adds up this many terms without harm.
const MOST_TERMS: u64 = 1 << 14;

/// Why f32 would not do for so many steps of a program, if it would not. `quiet` is the same without its diffusion, and
/// `given` holds the positions from which they start, if they take any.
pub fn f32_failure(
    model: &Model,
    program: &Program,
    quiet: &Program,
    given: &[f64],
    steps: u64,
) -> Result<Option<String>> {
    if program.substeps > MOST_TERMS {
        return Ok(Some(format!("a step adds up {} terms", program.substeps)));
    }
    if program.reads_clock() && steps > LARGEST_COUNT {
        return Ok(Some("the time would lose whole steps".into()));
    }
    let mut replays = [program, quiet].map(|program| Replay::new(program, model.table.as_ref()));
    let dimension = model.dimension();

    let stride = (steps.min(PILOT_STEPS).min((PILOT_WORK / program.cost()) as u64) / LOOKS).max(1);
    let mut state = given_state(program, given, dimension, 0);
    let mut looks: Vec<(u64, Vec<f64>)> = Vec::new();
    for step in (1..=LOOKS).map(|look| look * stride) {
        let span = span(program, looks.last().map(|look| look.0), step);
        state = run(&mut replays[0].exact, 0, &state, &span, Array::State, program.fields)?;
        looks.push((step, state.clone()));
    }
    // Where the pilots are still travelling, look along their way.
    let piloted = LOOKS * stride;
    let earlier = looks[LOOKS as usize / 2 - 1].1.clone();
    for ahead in (0..).map(|quartering| steps >> (2 * quartering)).take_while(|&ahead| ahead > piloted) {
        let mut further = state.clone();
        for (now, before) in
            further.chunks_mut(probes(dimension)).zip(earlier.chunks(probes(dimension))).take(dimension)
        {
            let moved =
                Estimate::mean_of(&now.iter().zip(before).map(|(now, before)| now - before).collect::<Vec<_>>());
            if moved.value.abs() > 4.0 * moved.error {
                now.iter_mut().for_each(|x| *x += moved.value * (ahead - piloted) as f64 / (piloted / 2) as f64);
            }
        }
        looks.push((ahead, further));
    }

    for (step, state) in &looks {
        for (replay, what) in replays.iter_mut().zip(["step", "drift"]) {
            let moved = replay.step(state, *step)?;
            let typical = moved.typical(|coordinate| moved.taken(state, coordinate));
            let failure =
                (0..dimension).find_map(|coordinate| moved.lost_move(state, coordinate, typical, TOLERANCE, what));
            if failure.is_some() {
                return Ok(failure);
            }
        }
    }
    Ok(None)
}
