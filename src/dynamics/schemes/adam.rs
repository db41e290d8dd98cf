//! Adam (Kingma and Ba, 2015), with PyTorch's constants.

use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::Result;
use crate::formula::{Expr, Extents};

/// β₂.
pub const ADAM_SECOND_DECAY: f64 = 0.999;
pub const ADAM_EPSILON: f64 = 1e-8;
/// Running means of g and of g². Each ends with the running mean of 1, which is its bias correction 1 − βᵏ.
const MOMENTS: [&str; 2] = ["first_moment", "second_moment"];

/// w ← w − s·m̂/(√v̂ + ε).
pub struct Adam {
    /// β₁.
    pub first_decay: f64,
}

impl Scheme for Adam {
    fn name(&self) -> &'static str {
        "adam"
    }

    fn variables(&self, position: &[Extents], _: bool) -> Vec<(&'static str, Vec<Extents>)> {
        MOMENTS.map(|name| (name, [position, &[Extents::ONE]].concat())).into()
    }

    fn speed(&self) -> Option<f64> {
        None
    }

    fn step<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let gradient = step.gradient(&state.position)?;
        let graph = gradient[0].graph;
        let one = graph.literal(1.0);
        // Updates a running mean, and gives it without its bias.
        let mut average = |name, decay: f64, values: Vec<Expr<'g>>| -> Vec<Expr<'g>> {
            let rate = graph.parameter(1.0 - decay);
            let means = state.variables.get_mut(name).expect("it is one of the variables");
            means
                .iter_mut()
                .zip(values.into_iter().chain([one]))
                .for_each(|(mean, new)| *mean = *mean + (new - *mean) * rate);
            let (weight, means) = means.split_last().expect("it ends with its weight");
            means.iter().map(|&mean| mean * (one / *weight)).collect()
        };
        let squares = gradient.iter().map(|&slope| slope * slope).collect();
        let first = average(MOMENTS[0], self.first_decay, gradient);
        let second = average(MOMENTS[1], ADAM_SECOND_DECAY, squares);
        for ((x, first), second) in state.position.iter_mut().zip(first).zip(second) {
            *x = *x - step.interval.size * (first / (second.sqrt() + ADAM_EPSILON));
        }
        Ok(state)
    }
}
