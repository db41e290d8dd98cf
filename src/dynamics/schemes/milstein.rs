//! Milstein's scheme, for noise in which each coordinate's size depends on that coordinate alone.

use crate::dynamics::builder::plus;
use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::{Result, require};
use crate::formula::Expr;

/// Euler plus (δ/2) M M′ (θ² − 1), which raises the strong order from 1/2 to 1.
pub struct Milstein;

impl Scheme for Milstein {
    fn name(&self) -> &'static str {
        "milstein"
    }

    fn step<'g>(&self, state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let x = &state.position;
        let matrix = step.diffusion_matrix(x)?;
        let sizes = matrix.diagonal().filter(|_| matrix.has_own_coordinates());
        require!(
            sizes.is_some(),
            "--scheme milstein needs a diagonal diffusion whose entry i depends on x[i] alone; any other would take Lévy areas"
        );
        let drifted = plus(x, &step.drift(x)?);
        let variance = step.interval.size * step.noise_scale() * step.noise_scale();
        let kick = |(place, (size, increment)): (usize, (Expr<'g>, Expr<'g>))| {
            let slope = size.total().gradient(&matrix.point)[place];
            size * (increment + slope * (increment * increment - variance) * 0.5)
        };
        let kicks: Vec<_> = sizes.into_iter().flatten().zip(step.increment()?).enumerate().map(kick).collect();
        Ok(State { position: plus(&drifted, &kicks), ..state })
    }
}
