//! SGD with momentum, as PyTorch has it.

use crate::dynamics::builder::{plus, scaled};
use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::Result;
use crate::formula::{Extents, name};

/// v ← βv + g and w ← w − s·v (Polyak, 1964), or w ← w − s·(g + βv) (Nesterov's form of Sutskever et al., 2013).
pub struct Momentum {
    pub beta: f64,
    pub is_nesterov: bool,
}

impl Scheme for Momentum {
    fn name(&self) -> &'static str {
        if self.is_nesterov { "nesterov" } else { "momentum" }
    }

    fn variables(&self, position: &[Extents], _: bool) -> Vec<(&'static str, Vec<Extents>)> {
        vec![(name::VELOCITY, position.into())]
    }

    fn speed(&self) -> Option<f64> {
        Some(1.0 / (1.0 - self.beta))
    }

    fn step<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let gradient = step.gradient(&state.position)?;
        let beta = gradient[0].graph.parameter(self.beta);
        let velocity = plus(&scaled(&state.variables[name::VELOCITY], beta), &gradient);
        let direction = if self.is_nesterov { plus(&gradient, &scaled(&velocity, beta)) } else { velocity.clone() };
        state.position = plus(&state.position, &scaled(&direction, -step.interval.size));
        state.variables.insert(name::VELOCITY, velocity);
        Ok(state)
    }
}
