//! What a scheme or an optimizer is: named state, and a rule that takes it through one step.

use super::step::Step;
use crate::error::Result;
use crate::formula::{Expr, Extents};
use std::collections::BTreeMap;

/// A chain's state. A vector is a node for each coordinate, or one for them all: arithmetic is the same on both.
#[derive(Clone)]
pub struct State<'g> {
    pub position: Vec<Expr<'g>>,
    /// Those that the scheme [names](Scheme::variables).
    pub variables: BTreeMap<&'static str, Vec<Expr<'g>>>,
}

impl<'g> State<'g> {
    /// The state whose every value is `combine` of this one's and the other's.
    pub fn combined(mut self, other: &Self, combine: impl Fn(Expr<'g>, Expr<'g>) -> Expr<'g>) -> Self {
        let own = self.position.iter_mut().chain(self.variables.values_mut().flatten());
        own.zip(other.values()).for_each(|(own, other)| *own = combine(*own, other));
        self
    }

    pub(super) fn values(&self) -> Vec<Expr<'g>> {
        self.position.iter().chain(self.variables.values().flatten()).copied().collect()
    }
}

/// A way to step. It is written once, as formulas, and then runs on both devices, in couplings and up to an escape.
pub trait Scheme: Sync {
    fn name(&self) -> &'static str;

    /// The vectors that it keeps beside the position, each with the extents of its nodes. They are checkpointed.
    fn variables(&self, _position: &[Extents], _has_exact_gradient: bool) -> Vec<(&'static str, Vec<Extents>)> {
        Vec::new()
    }

    /// The state before the first step, from one whose variables are 0. It refuses a model that it has no meaning for.
    fn start<'g>(&self, state: State<'g>, _first: &mut Step<'_, 'g>) -> Result<State<'g>> {
        Ok(state)
    }

    /// How many times as fast as the overdamped SDE it runs, which is also the factor on a minibatch's κ. `None` if its
    /// limit is another equation.
    fn speed(&self) -> Option<f64> {
        Some(1.0)
    }

    /// The checks of f32 take single steps from bare positions. If those say nothing of this scheme, Euler stands in,
    /// with this factor on its noise.
    fn stand_in_noise(&self, _step_size: f64) -> Option<f64> {
        None
    }

    /// The state after a step.
    fn step<'g>(&self, state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>>;
}
