//! The reflection coupling, which brings two chains together even across a barrier.

use super::linear::{cholesky, distance, least_eigenvalue, products};
use crate::dynamics::builder::{ProgramBuilder, Start, plus, scaled};
use crate::dynamics::chain::Dynamics;
use crate::dynamics::step::Increment;
use crate::error::{Result, require};
use crate::formula::{Extents, Graph, Input, Program, Test, Variate, Word, name};
use crate::random::{Law, Purpose};
use std::f64::consts::LN_2;

/// Two chains with Gaussian noise. Of M² = c²I + N², the scheme gives both the same N part; the c part is reflected
/// between them, or makes them meet as often as any coupling can. c is as large as both allow, up to `largest`.
pub fn reflection(dynamics: &Dynamics, starts: [&Start; 2], largest: Option<f64>) -> Result<Program> {
    require!(
        dynamics.scheme.variables(&[Extents::ONE], true).is_empty() && dynamics.model.boundaries.is_empty(),
        "--coupling reflection mirrors the noise of the position, so it takes --scheme euler or tamed, and no boundaries"
    );
    let graph = Graph::default();
    let model = dynamics.model.instance(&graph).with_noise_scale(dynamics.noise.scale);
    let mut builder = ProgramBuilder::new(&model);
    let [first, second] = dynamics.pair(&mut builder, starts);
    let x = &first.position;
    let y = &second.position;
    let interval = dynamics.schedule.interval(&mut builder)?;
    let covariances = [model.covariance(x, interval.time)?, model.covariance(y, interval.time)?];
    let mut share = least_eigenvalue(&covariances[0])?.min(least_eigenvalue(&covariances[1])?);
    if let Some(largest) = largest {
        share = share.min(graph.parameter((largest / dynamics.noise.scale).powi(2)));
    }

    let size = interval.size.sqrt() * graph.parameter(dynamics.noise.scale);
    let shared = builder.step.draw(Law::Gaussian, Purpose::Noise, size, dynamics.model.file.dimension);
    let mut centres = Vec::new();
    for (state, covariance) in [&first, &second].into_iter().zip(&covariances) {
        let kick = cholesky(covariance, share).iter().map(|row| products(row, &shared)).collect();
        let next = dynamics.step(&mut builder, state, interval, Increment::Kick(kick))?;
        builder.step.set(&state.values(), next.values());
        centres.push(next.position);
    }

    let kick = scaled(
        &builder.step.draw(Law::Gaussian, Purpose::Reflection, size, dynamics.model.file.dimension),
        share.sqrt(),
    );
    let surprisal = graph.input(Input::Random(Variate::Surprisal, Word { purpose: Purpose::Meeting as u32, index: 0 }));
    let threshold = builder.step.draw_with(Purpose::Meeting, 1, 1, move |_| vec![surprisal])[0];
    let threshold = threshold * share * (size * size * LN_2);
    let gap = plus(&centres[0], &scaled(&centres[1], graph.literal(-1.0)));
    let along = graph.dot(&gap, &kick);
    let square = graph.dot(&gap, &gap);
    let ahead = plus(&centres[0], &kick);
    let mirrored = plus(&kick, &scaled(&gap, along / square * -2.0));
    // They meet with the ratio of the second's density to the first's, at the first's new place.
    let meet = |(&ahead, apart)| (along + square * 0.5).choose(Test::AtMost, threshold, ahead, apart);
    builder.step.set(y, ahead.iter().zip(plus(&centres[1], &mirrored)).map(meet));
    builder.step.set(x, ahead);

    let distance = distance(x, y);
    builder.observe(name::DISTANCE, &[distance]);
    builder.observe(name::MET, &[distance.compare(Test::Equal, graph.literal(0.0))]);
    Ok(dynamics.schedule.set_clock(builder.finish("reflection")))
}
