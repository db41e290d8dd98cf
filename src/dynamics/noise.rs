//! The noise that a step draws for itself.

use super::builder::{ProgramBuilder, scaled};
use super::schedule::Interval;
use crate::error::{Result, require};
use crate::formula::Expr;
use crate::random::{Law, Purpose};

/// How θ is drawn.
#[derive(Debug, Clone, Copy)]
pub struct Noise {
    pub law: Law,
    /// A factor on ξ.
    pub scale: f64,
    /// The K for which a step takes the sum of K independent ξ over √K, or over K^(1/α) under a stable law.
    pub draws: u64,
}

impl Noise {
    pub const STANDARD: Self = Self { law: Law::Gaussian, scale: 1.0, draws: 1 };

    /// √δ ξ(x, θ), with a fresh θ. A stable law has δ^(1/α) for √δ.
    pub(super) fn kick<'g>(
        self,
        builder: &mut ProgramBuilder<'g>,
        x: &[Expr<'g>],
        interval: Interval<'g>,
    ) -> Result<Vec<Expr<'g>>> {
        let model = builder.model;
        require!(
            self.law.has_variance() || model.definition.noise_is_linear,
            "--noise {} needs noise that is linear in theta, as a `diffusion` is: a function of it has other tails, \
             which do not grow as δ^(1/α)",
            self.law
        );
        require!(
            self.law.has_variance() || !model.definition.has_stratonovich_term,
            "--noise {} has no variance, so the drift that a Stratonovich diffusion adds has no meaning",
            self.law
        );
        let one = builder.literal(1.0);
        let size = self.size(interval.size)?;
        // A law scales its values for free, which serves where ξ is linear in them.
        let (inside, outside) = if model.definition.noise_is_linear { (size, one) } else { (one, size) };
        let stage = if self.draws > 1 { &mut builder.substep } else { &mut builder.step };
        let theta = stage.draw(self.law, Purpose::Noise, inside, model.definition.thetas);
        let kick = scaled(&model.noise(x, interval.time, &theta)?, outside);
        if self.draws == 1 {
            return Ok(kick);
        }
        builder.substeps = self.draws;
        Ok(builder.sums(&kick))
    }

    /// The factor on each θ in a step of this size.
    fn size(self, step_size: Expr<'_>) -> Result<Expr<'_>> {
        let graph = step_size.graph;
        let draws = self.draws as f64;
        if self.law.has_variance() {
            return Ok(step_size.sqrt() * graph.parameter(self.scale / draws.sqrt()));
        }
        let growth = self.law.growth(step_size / graph.parameter(draws));
        require!(
            growth.known().is_none_or(f64::is_normal),
            "under --noise {}, δ^(1/α) is beyond the range of f64; take a larger α, or a step nearer to 1",
            self.law
        );
        Ok(growth * graph.parameter(self.scale))
    }
}
