//! Finds a `noise` formula whose mean is not 0.

use crate::error::Result;
use crate::formula::{Code, Graph, Input};
use crate::number::significant;
use crate::particles::engine::checks;
use crate::particles::model::Model;
use crate::random::Law;
use crate::regression::Estimate;

/// The most draws at each point, the fewest, and the instructions that they may take.
const MOST_DRAWS: usize = 2048;
const FEWEST_DRAWS: usize = 512;
const WORK: usize = 1 << 24;
/// Taking out what follows each θ needs more draws than there are θ.
const MOST_THETAS: usize = 256;
/// A mean of this many standard errors is no accident.
const CLEAR: f64 = 6.0;
/// The noise may vanish at the start, so it is also tried this far off, in place and in time.
const OFFSETS: [f64; 3] = [0.0, 0.7, -0.7];

/// A warning, if the noise clearly lacks mean 0 under this law, at or near the start.
pub fn warning(model: &Model, law: Law, start: &[f64], start_time: f64) -> Result<Option<String>> {
    let definition = &model.definition;
    let graph = Graph::default();
    if definition.noise_is_linear || definition.thetas == 0 {
        return Ok(None);
    }
    let (x, theta) = definition.inputs(&graph);
    let code = Code::new(&definition.instance(&graph).noise(&x, graph.input(Input::Step), &theta)?);
    let count = (WORK / (code.cost() + start.len() * definition.thetas)).clamp(FEWEST_DRAWS, MOST_DRAWS);
    if definition.thetas > MOST_THETAS {
        return Ok(Some(format!("with over {MOST_THETAS} values of theta, it is not checked that `noise` has mean 0")));
    }
    let draws = checks::draws(law, count * definition.thetas)?;
    let thetas: Vec<&[f64]> = draws.chunks(definition.thetas).collect();

    for offset in OFFSETS {
        let noise = |theta: &&[f64]| {
            let read = |input| match input {
                Input::State(coordinate) => start[coordinate] + offset,
                Input::Draw(draw) => theta[draw],
                _ => start_time + offset.abs(),
            };
            code.evaluate(read, &[])
        };
        let noises: Vec<Vec<f64>> = thetas.iter().map(noise).collect();
        for coordinate in 0..start.len() {
            let mean = mean_beside(noises.iter().map(|noise| noise[coordinate]).collect(), &thetas);
            // A rare value that the trial has missed leaves no spread to judge by.
            if mean.error > 1e-9 * mean.value.abs() && mean.value.abs() > CLEAR * mean.error {
                let mean = significant(mean.value, 2);
                let place = if offset == 0.0 { "at" } else { "close to" };
                return Ok(Some(format!(
                    "with {law} theta, `noise` has a mean near {mean} {place} the start, not 0, which acts as a drift \
                     of that over √δ"
                )));
            }
        }
    }
    Ok(None)
}

/// The mean of some values. Each θ has mean 0 and variance 1, so the part that follows it is taken out first, and a
/// small bias does not hide behind a large linear term.
fn mean_beside(mut values: Vec<f64>, thetas: &[&[f64]]) -> Estimate {
    let mean = Estimate::mean_of(&values).value;
    let slope = |draw: usize| {
        values.iter().zip(thetas).map(|(value, theta)| (value - mean) * theta[draw]).sum::<f64>() / values.len() as f64
    };
    let slopes: Vec<f64> = (0..thetas[0].len()).map(slope).collect();
    for (value, theta) in values.iter_mut().zip(thetas) {
        *value -= slopes.iter().zip(*theta).map(|(slope, theta)| slope * theta).sum::<f64>();
    }
    Estimate::mean_of(&values)
}
