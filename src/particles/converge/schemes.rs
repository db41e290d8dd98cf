//! The schemes of a grid.

use super::settings::ConvergeSettings;
use crate::dynamics::{Dynamics, Euler, Scheme, SchemeName, resolved_friction};
use crate::error::{Result, require};

/// A row's label, and its chain at each step size.
pub type GridRow<'a> = (String, Vec<Dynamics<'a>>);

pub struct Schemes {
    /// As the run's identity has them: none stands for Euler alone.
    pub names: Vec<SchemeName>,
    pub friction: Option<f64>,
    schemes: Vec<Box<dyn Scheme>>,
    /// BAOAB, if the schemes have a velocity.
    underdamped: Option<Box<dyn Scheme>>,
}

impl Schemes {
    pub fn new(settings: &ConvergeSettings) -> Result<Self> {
        let names = if settings.scheme == [SchemeName::Euler] { Vec::new() } else { settings.scheme.clone() };
        for (place, name) in names.iter().enumerate() {
            require!(!names[..place].contains(name), "`{name}` is in the grid twice");
        }
        let friction = resolved_friction(settings.friction, &names)?;
        let schemes = names.iter().map(|name| name.scheme(friction)).collect();
        Ok(Self { names, friction, schemes, underdamped: friction.map(|_| SchemeName::Baoab.scheme(friction)) })
    }

    /// Each of Euler's rows under each scheme.
    pub fn rows<'a>(&'a self, plain: Vec<GridRow<'a>>) -> Result<Vec<GridRow<'a>>> {
        if self.schemes.is_empty() {
            return Ok(plain);
        }
        require!(
            self.friction.is_none() || plain.iter().all(|row| row.1[0].covariance().is_none_or(|kappa| kappa == 0.0)),
            "baoab and badodab on minibatches have another limit than the grid's; give --batch all, or use `sample`"
        );
        let row = |scheme: &'a dyn Scheme, (label, cells): &GridRow<'a>| {
            let label = if plain.len() == 1 { scheme.name().into() } else { format!("{} {label}", scheme.name()) };
            (label, cells.iter().map(|&cell| Dynamics { scheme, ..cell }).collect())
        };
        Ok(self.schemes.iter().flat_map(|scheme| plain.iter().map(|one| row(scheme.as_ref(), one))).collect())
    }

    /// That of a fine run, which must solve the same equation as every row, since it is compared at a finite time.
    pub fn of_fine_run(&self) -> Result<&dyn Scheme> {
        require!(
            self.friction.is_none() || self.names == [SchemeName::Baoab],
            "a fine run solves one equation, and baoab and badodab each have their own; compare baoab alone with one, or \
             use --reference exact or --coupling shared-path"
        );
        Ok(self.underdamped.as_deref().unwrap_or(&Euler))
    }
}
