//! The tamed Euler scheme of Hutzenthaler, Jentzen and Kloeden (2012).

use crate::dynamics::builder::{plus, scaled};
use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::Result;
use crate::formula::Op;

/// Euler with the drift f replaced by f/(1 + δ‖f‖), so that a drift which grows faster than linearly cannot overshoot.
pub struct Tamed;

impl Scheme for Tamed {
    fn name(&self) -> &'static str {
        "tamed"
    }

    fn step<'g>(&self, state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let x = &state.position;
        let drift = step.drift(x)?;
        let length = match step.builder.model.definition.file.dimension {
            1 => drift[0].map(Op::Abs),
            _ => x[0].graph.dot(&drift, &drift).sqrt(),
        };
        let drifted = plus(x, &scaled(&drift, length.constant(1.0) / (length + 1.0)));
        Ok(State { position: plus(&drifted, &step.diffusion(x)?), ..state })
    }
}
