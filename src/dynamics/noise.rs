//! The noise that a step draws for itself.

use super::builder::{ProgramBuilder, scaled};
use super::schedule::Interval;
use crate::error::Result;
use crate::formula::Expr;
use crate::random::{Law, Purpose};

/// How θ is drawn.
#[derive(Debug, Clone, Copy)]
pub struct Noise {
    pub law: Law,
    /// A factor on ξ.
    pub scale: f64,
    /// The K for which a step takes the sum of K independent ξ over √K.
    pub draws: u64,
}

impl Noise {
    pub const STANDARD: Self = Self { law: Law::Gaussian, scale: 1.0, draws: 1 };

    /// √δ ξ(x, θ), with a fresh θ.
    pub(super) fn kick<'g>(
        self,
        builder: &mut ProgramBuilder<'g>,
        x: &[Expr<'g>],
        interval: Interval<'g>,
    ) -> Result<Vec<Expr<'g>>> {
        let model = builder.model;
        let one = builder.literal(1.0);
        let size = interval.size.sqrt() * model.graph.parameter(self.scale / (self.draws as f64).sqrt());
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
}
