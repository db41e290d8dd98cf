//! What a scheme or an optimizer is: named state, and a rule that takes it through one step.

use super::step::Step;
use crate::error::Result;
use crate::formula::Expr;
use std::collections::BTreeMap;

/// A chain's state.
#[derive(Clone)]
pub struct State<'g> {
    pub position: Vec<Expr<'g>>,
    /// Those that the scheme [names](Scheme::variables).
    pub variables: BTreeMap<&'static str, Vec<Expr<'g>>>,
}

impl<'g> State<'g> {
    pub(super) fn values(&self) -> Vec<Expr<'g>> {
        self.position.iter().chain(self.variables.values().flatten()).copied().collect()
    }
}

/// A way to step. It is written once, as formulas, and then runs on both devices, in couplings and up to an escape.
pub trait Scheme: Sync {
    /// The vectors that it keeps beside the position, each with its length. They start at 0, and are checkpointed.
    fn variables(&self, _dimension: usize) -> Vec<(&'static str, usize)> {
        Vec::new()
    }

    /// The state after a step.
    fn step<'g>(&self, state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>>;
}
