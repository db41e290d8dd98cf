//! The terms of the SDE over one step, from which a scheme makes its update.

use super::builder::ProgramBuilder;
use super::gradient::Gradient;
use super::noise::Noise;
use super::schedule::Interval;
use crate::error::Result;
use crate::formula::Expr;

/// Where a step's noise comes from. A coupling gives its two chains related increments.
pub enum Increment<'g> {
    /// The step draws it.
    Fresh(Noise),
    /// √δ θ is given, and the model makes ξ of it.
    Theta(Vec<Expr<'g>>),
    /// √δ ξ is given.
    Kick(Vec<Expr<'g>>),
}

/// One step, as a scheme sees it.
pub struct Step<'b, 'g> {
    /// For the scheme's own draws.
    pub builder: &'b mut ProgramBuilder<'g>,
    pub interval: Interval<'g>,
    pub(super) gradient: Gradient,
    pub(super) increment: Increment<'g>,
}

impl<'g> Step<'_, 'g> {
    /// −δ∇U(x), or its estimate.
    pub fn drift(&mut self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        self.gradient.displacement(self.builder, x, self.interval)
    }

    /// √δ ξ(x, θ). A step has one θ, so it may ask once.
    pub fn diffusion(&mut self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        match &self.increment {
            Increment::Fresh(noise) => noise.kick(self.builder, x, self.interval),
            Increment::Theta(theta) => self.builder.model.noise(x, self.interval.time, theta),
            Increment::Kick(kick) => Ok(kick.clone()),
        }
    }
}
