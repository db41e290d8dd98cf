//! A chain beside a finer one on the same Brownian path.

use super::linear::distance;
use crate::dynamics::builder::{ProgramBuilder, Start};
use crate::dynamics::chain::Dynamics;
use crate::dynamics::step::Increment;
use crate::error::{Result, require};
use crate::formula::{Boundary, Graph, Program, name};
use crate::random::Purpose;

/// The fine chain takes `parts` steps, each in a substep, to one of the coarse chain, which is driven by their summed θ.
pub fn shared_path(dynamics: &Dynamics, start: &Start, parts: u64) -> Result<Program> {
    require!(
        !dynamics.model.boundaries.iter().any(|boundary| matches!(boundary, Boundary::Period { .. })),
        "--coupling shared-path takes no periodic coordinate, where close chains can seem a period apart"
    );
    let graph = Graph::default();
    let model = dynamics.model.instance(&graph).with_noise_scale(dynamics.noise.scale);
    let mut builder = ProgramBuilder::new(&model);
    let [coarse, fine] = dynamics.pair(&mut builder, [start, &Start::Given]);
    builder.start.set(&fine.position, builder.start.next(&coarse.position));
    builder.substeps = parts;

    let whole = dynamics.schedule.interval(&mut builder)?;
    for state in [&coarse, &fine] {
        dynamics.start(&mut builder, state, whole, Increment::Theta(Vec::new()))?;
    }
    let part = whole.part(builder.slot(), parts);
    let size = part.size.sqrt() * graph.parameter(dynamics.noise.scale);
    let theta = builder.substep.draw(dynamics.noise.law, Purpose::Noise, size, dynamics.model.thetas);
    let next = dynamics.step(&mut builder, &fine, part, Increment::Theta(theta.clone()))?;
    builder.substep.set(&fine.values(), next.values());
    let theta = builder.sums(&theta);
    let next = dynamics.step(&mut builder, &coarse, whole, Increment::Theta(theta))?;
    builder.step.set(&coarse.values(), next.values());

    builder.observe(name::DISTANCE, &[distance(&coarse.position, &fine.position)]);
    Ok(dynamics.schedule.set_clock(builder.finish("shared_path")))
}
