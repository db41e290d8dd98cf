//! Choosing a scheme or an optimizer.

use super::adam::Adam;
use super::baoab::Baoab;
use super::euler::Euler;
use super::leimkuhler_matthews::LeimkuhlerMatthews;
use super::mala::Mala;
use super::milstein::Milstein;
use super::momentum::Momentum;
use super::tamed::Tamed;
use crate::dynamics::scheme::Scheme;
use crate::error::{Result, require};
use crate::settings::{choices, settings};

const DEFAULT_FRICTION: f64 = 1.0;
const ADAM_FIRST_DECAY: f64 = 0.9;

choices! {
    /// How the SDE is discretised.
    pub enum SchemeName {
        /// Euler–Maruyama; on minibatches, SGD or SGLD
        Euler = "euler",
        /// Euler with the mean of two steps' noise: p* to second order, for a constant diffusion
        LeimkuhlerMatthews = "leimkuhler-matthews",
        /// Strong order 1, for a diagonal diffusion
        Milstein = "milstein",
        /// Euler with a bounded drift step, which does not diverge
        Tamed = "tamed",
        /// Euler with a Metropolis–Hastings correction: p* itself
        Mala = "mala",
        /// Underdamped Langevin dynamics; on minibatches, SGHMC
        Baoab = "baoab",
        /// BAOAB with a friction that adapts to the gradient's noise
        Badodab = "badodab",
    }
}

impl SchemeName {
    pub(crate) fn has_velocity(self) -> bool {
        matches!(self, Self::Baoab | Self::Badodab)
    }

    /// `friction` is [resolved](resolved_friction).
    pub(crate) fn scheme(self, friction: Option<f64>) -> Box<dyn Scheme> {
        match self {
            Self::Euler => Box::new(Euler),
            Self::LeimkuhlerMatthews => Box::new(LeimkuhlerMatthews),
            Self::Milstein => Box::new(Milstein),
            Self::Tamed => Box::new(Tamed),
            Self::Mala => Box::new(Mala),
            Self::Baoab | Self::Badodab => Box::new(Baoab {
                friction: friction.expect("a scheme with a velocity has a friction"),
                is_adaptive: self == Self::Badodab,
            }),
        }
    }
}

/// The friction, if any of these schemes has one.
pub fn resolved_friction(given: Option<f64>, schemes: &[SchemeName]) -> Result<Option<f64>> {
    let is_used = schemes.iter().any(|scheme| scheme.has_velocity());
    require!(is_used || given.is_none(), "--friction is for --scheme baoab and badodab");
    Ok(is_used.then(|| given.unwrap_or(DEFAULT_FRICTION)))
}

choices! {
    /// What takes the gradient estimate.
    pub enum Optimizer {
        /// A step against it, with any --momentum
        Sgd = "sgd",
        /// Adam, with β = (0.9, 0.999) and ε = 1e-8
        Adam = "adam",
    }
}

settings! {
    /// An optimizer, with the meanings and defaults that PyTorch has.
    pub struct OptimizerSettings {
        /// What takes the gradient estimate [default: sgd]
        pub optimizer: Option<Optimizer>,
        /// β, below 1; for adam it is β₁ [default: 0, or 0.9 for adam]
        #[setting(value("BETA"), non_negative)]
        pub momentum: Option<f64>,
        /// Nesterov's form of --momentum
        pub nesterov: bool,
    }
}

impl OptimizerSettings {
    /// These settings as a run's identity has them, which for plain SGD is without any.
    pub(crate) fn resolve(&self) -> Result<Self> {
        let is_adam = self.optimizer == Some(Optimizer::Adam);
        let beta = self.momentum.unwrap_or(if is_adam { ADAM_FIRST_DECAY } else { 0.0 });
        require!(beta < 1.0, "--momentum must be below 1, or the velocity never forgets a gradient");
        require!(!self.nesterov || (!is_adam && beta > 0.0), "--nesterov needs sgd with a --momentum above 0");
        let momentum = (is_adam || beta > 0.0).then_some(beta);
        Ok(Self { optimizer: self.optimizer.filter(|_| is_adam), momentum, nesterov: self.nesterov })
    }

    /// That of [resolved](Self::resolve) settings, unless they are plain SGD.
    pub(crate) fn scheme(&self) -> Option<Box<dyn Scheme>> {
        self.momentum.map(|beta| match self.optimizer {
            Some(Optimizer::Adam) => Box::new(Adam { first_decay: beta }) as Box<dyn Scheme>,
            _ => Box::new(Momentum { beta, is_nesterov: self.nesterov }),
        })
    }
}
