//! The terms of the SDE over one step, from which a scheme makes its update.

use super::builder::{ProgramBuilder, scaled};
use super::diffusion::DiffusionMatrix;
use super::gradient::Gradient;
use super::noise::Noise;
use super::schedule::Interval;
use crate::error::{Result, refuse, require};
use crate::formula::{Expr, name};
use crate::random::Purpose;

/// Where a step's noise comes from. A coupling gives its two chains related increments.
pub enum Increment<'g> {
    /// The step draws it.
    Fresh,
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
    pub noise: Noise,
    pub(super) scheme: &'static str,
    pub(super) gradient: Gradient<'b>,
    pub(super) increment: Increment<'g>,
}

impl<'g> Step<'_, 'g> {
    /// −δ∇U(x), or its estimate.
    pub fn drift(&mut self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        self.gradient.displacement(self.builder, x, self.interval)
    }

    /// −∇U(x), or its estimate.
    pub fn force(&mut self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        self.gradient.force(self.builder, x, self.interval)
    }

    /// The same at the end of the step. Only an exact gradient can be taken after the step's noise.
    pub fn force_at_end(&mut self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        assert!(self.has_exact_gradient(), "a batch is drawn at the start of a step");
        self.gradient.force(self.builder, x, Interval { time: self.interval.end(), ..self.interval })
    }

    /// ∇U(x), or its estimate g.
    pub fn gradient(&mut self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        Ok(scaled(&self.force(x)?, self.builder.literal(-1.0)))
    }

    pub fn has_exact_gradient(&self) -> bool {
        matches!(self.gradient, Gradient::Exact)
    }

    /// √δ ξ(x, θ). A step has one θ, so it may ask once, for this or for the [`increment`](Self::increment).
    pub fn diffusion(&mut self, x: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        match &self.increment {
            Increment::Fresh => self.noise.kick(self.builder, x, self.interval),
            Increment::Theta(theta) => self.builder.model.noise(x, self.interval.time, theta),
            Increment::Kick(kick) => Ok(kick.clone()),
        }
    }

    /// √δ θ, times the scale of the noise.
    pub fn increment(&mut self) -> Result<Vec<Expr<'g>>> {
        if let Increment::Theta(theta) = &self.increment {
            return Ok(theta.clone());
        }
        self.require_own_noise()?;
        let size = self.interval.size.sqrt() * self.noise_scale();
        Ok(self.builder.step.draw(self.noise.law, Purpose::Noise, size, self.builder.model.definition.thetas))
    }

    pub fn noise_scale(&self) -> Expr<'g> {
        self.builder.model.graph.parameter(self.noise.scale)
    }

    /// Refuses a coupling, and a θ that is a sum of draws.
    pub fn require_own_noise(&self) -> Result<()> {
        let scheme = self.scheme;
        require!(
            matches!(self.increment, Increment::Fresh),
            "--scheme {scheme} does not follow the noise that this --coupling gives a step"
        );
        require!(self.noise.draws == 1, "--scheme {scheme} takes one draw in a step, so --draws does not apply");
        Ok(())
    }

    /// M at the state's own position, without the scale of the noise.
    pub fn diffusion_matrix(&self, x: &[Expr<'g>]) -> Result<DiffusionMatrix<'g>> {
        let model = self.builder.model;
        let scheme = self.scheme;
        require!(
            model.definition.noise_is_linear,
            "--scheme {scheme} needs a `diffusion`, or noise that is linear in theta"
        );
        require!(
            self.noise.law.has_variance(),
            "--scheme {scheme} is built on Brownian motion, and --noise {} has jumps; euler and tamed take it",
            self.noise.law
        );
        DiffusionMatrix::new(model, x, self.interval.time)
    }

    /// M, which must not depend on the position.
    pub fn constant_diffusion(&self) -> Result<DiffusionMatrix<'g>> {
        let matrix = self.diffusion_matrix(&self.builder.named(name::POSITION).expect("it comes first"))?;
        require!(
            matrix.is_constant(),
            "--scheme {} needs a diffusion that does not depend on x, or it would not aim at p*; euler, tamed and milstein \
             take such noise",
            self.scheme
        );
        Ok(matrix)
    }

    /// T = M²/2, for a diffusion that is one number above 0.
    pub fn temperature(&self) -> Result<Expr<'g>> {
        let sizes = self.constant_diffusion()?.diagonal().unwrap_or_default();
        let sizes: Vec<Expr> = sizes.into_iter().map_while(Expr::only_value).collect();
        let is_first =
            |size: &Expr| *size == sizes[0] || size.known().is_some_and(|size| Some(size) == sizes[0].known());
        let size = sizes.first().filter(|_| sizes.iter().all(is_first)).map(|&size| size * self.noise_scale());
        let Some(size) = size.filter(|size| size.known() != Some(0.0)) else {
            refuse!("--scheme {} needs a temperature: one diffusion above 0 for every coordinate", self.scheme)
        };
        Ok(size * size * 0.5)
    }
}
