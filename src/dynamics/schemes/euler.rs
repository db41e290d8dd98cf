//! The Euler–Maruyama scheme.

use crate::dynamics::builder::plus;
use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::Result;

/// x ← x − δ∇U(x) + √δ ξ(x, θ): processes (1) and (2) of the paper. On a minibatch gradient it is SGD, or SGLD.
pub struct Euler;

impl Scheme for Euler {
    fn name(&self) -> &'static str {
        "euler"
    }

    fn step<'g>(&self, state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let x = &state.position;
        let drifted = plus(x, &step.drift(x)?);
        Ok(State { position: plus(&drifted, &step.diffusion(x)?), ..state })
    }
}
