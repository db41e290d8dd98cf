//! The scheme of Leimkuhler and Matthews (2013), whose invariant law is p* to second order at the cost of Euler.

use crate::dynamics::builder::{plus, scaled};
use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::Result;
use crate::formula::Extents;
use crate::random::Purpose;

/// The θ of the step before, times M.
const EARLIER: &str = "earlier_noise";

/// x ← x − δ∇U + √δ M (θₖ + θₖ₊₁)/2, for a constant M.
pub struct LeimkuhlerMatthews;

impl Scheme for LeimkuhlerMatthews {
    fn name(&self) -> &'static str {
        "leimkuhler-matthews"
    }

    fn variables(&self, position: &[Extents], _: bool) -> Vec<(&'static str, Vec<Extents>)> {
        vec![(EARLIER, position.into())]
    }

    fn start<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        step.require_own_noise()?;
        step.constant_diffusion()?;
        let model = step.builder.model;
        let scale = step.noise_scale();
        let theta = step.builder.start.draw(step.noise.law, Purpose::FirstNoise, scale, model.definition.thetas);
        state.variables.insert(EARLIER, model.noise(&state.position, step.interval.time, &theta)?);
        Ok(state)
    }

    fn step<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let x = &state.position;
        let root = step.interval.size.sqrt();
        let drifted = plus(x, &step.drift(x)?);
        let fresh = scaled(&step.diffusion(x)?, root.constant(1.0) / root);
        state.position = plus(&drifted, &scaled(&plus(&state.variables[EARLIER], &fresh), root * 0.5));
        state.variables.insert(EARLIER, fresh);
        Ok(state)
    }
}
