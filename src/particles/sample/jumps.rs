//! What a noise law with a heavy tail means for a run.

use crate::dynamics::{Dynamics, Start};
use crate::error::Result;
use crate::formula::{Boundary, Code, Graph, Input};
use crate::particles::analysis::NoiseTail;
use crate::random::LONGEST_JUMP;

/// The noise may vanish at the start, so it is also tried this far off, in place and in time.
const OFFSETS: [f64; 3] = [0.0, 0.7, -0.7];
/// A run is warned if it expects this many jumps to be cut.
const NOTABLE_CUTS: f64 = 0.01;

/// The law's tail, and the unbounded coordinates to which the last step adds a multiple of θ. They have no lighter tail.
pub(super) fn noise_tail(dynamics: &Dynamics, start: &Start, steps: u64) -> Result<Option<NoiseTail>> {
    let Dynamics { model, noise, schedule, .. } = *dynamics;
    let is_driven = model.noise_is_linear && noise.scale > 0.0 && steps > 0;
    let Some(index) = noise.law.tail_index().filter(|_| is_driven) else { return Ok(None) };
    let graph = Graph::default();
    let dimension = model.file.dimension;
    let (x, theta) = model.inputs(&graph);
    let code = Code::new(&model.instance(&graph).noise(&x, graph.input(Input::Step), &theta)?);
    let kicks = OFFSETS.map(|offset| {
        let read = |input| match (input, start) {
            (Input::State(coordinate), Start::Point(x) | Start::Normal { mean: x, .. }) => x[coordinate] + offset,
            (Input::State(_), Start::Given) => offset,
            // No row of whole numbers cancels these.
            (Input::Draw(draw), _) => libm::exp(draw as f64 / model.thetas as f64),
            _ => schedule.start_time + offset.abs(),
        };
        code.evaluate(read, &[])
    });
    let is_kicked = |&coordinate: &usize| kicks.iter().any(|kick| kick[coordinate].abs() > 0.0);
    let is_unbounded = |&coordinate: &usize| match model.boundaries.get(coordinate) {
        Some(Boundary::Walls { low, high } | Boundary::Period { low, high }) => (high - low).is_infinite(),
        Some(Boundary::Free) | None => true,
    };
    Ok(Some(NoiseTail { index, coordinates: (0..dimension).filter(is_kicked).filter(is_unbounded).collect() }))
}

/// A warning, if some jump is likely to be longer than a step can take.
pub(super) fn warning(dynamics: &Dynamics, particles: u64, steps: u64) -> Option<String> {
    let Dynamics { model, noise, schedule, .. } = *dynamics;
    let index = noise.law.tail_index().filter(|_| !noise.law.has_variance())?;
    // In a unit of time, about r^−α/2 jumps are longer than r.
    let share =
        steps as f64 * schedule.step_size * model.thetas as f64 * (LONGEST_JUMP / noise.scale).powf(-index) / 2.0;
    (share * particles as f64 > NOTABLE_CUTS).then(|| {
        format!(
            "jumps are cut at {LONGEST_JUMP:e}, which about {:.0e} of the particles meet; quantiles that far out, and a \
             tail index that rests on them, are not those of {}",
            share.min(1.0),
            noise.law
        )
    })
}
