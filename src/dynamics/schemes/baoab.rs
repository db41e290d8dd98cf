//! Underdamped Langevin dynamics, dx = v dt and dv = −∇U dt − γv dt + √γ M dB, by the splitting BAOAB (Leimkuhler and
//! Matthews, 2013), and its adaptive form BADODAB (Leimkuhler and Shang, 2016).

use crate::dynamics::boundary;
use crate::dynamics::builder::{plus, scaled};
use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::Result;
use crate::formula::{Expr, Extents, Op, name};

/// With an exact gradient, −∇U at the position, which serves the end of one step and the start of the next.
const FORCE: &str = "force";
/// With a minibatch, the length of the half kick that the step before has left to this one. A batch is drawn at the
/// start of a step, so the velocity between steps lacks that kick.
const OWED: &str = "owed_kick";
/// The friction ζ of BADODAB.
const FRICTION: &str = "friction";

/// A half kick, a half drift, friction and noise, a half drift and a half kick. On minibatches it is SGHMC.
pub struct Baoab {
    /// γ.
    pub friction: f64,
    /// Whether the friction follows the kinetic energy, so that it takes up whatever noise the gradient adds.
    pub is_adaptive: bool,
}

impl Scheme for Baoab {
    fn name(&self) -> &'static str {
        if self.is_adaptive { "badodab" } else { "baoab" }
    }

    fn variables(&self, position: &[Extents], has_exact_gradient: bool) -> Vec<(&'static str, Vec<Extents>)> {
        let kicks = if has_exact_gradient { (FORCE, position.into()) } else { (OWED, vec![Extents::ONE]) };
        [(name::VELOCITY, position.into()), kicks]
            .into_iter()
            .chain(self.is_adaptive.then_some((FRICTION, vec![Extents::ONE])))
            .collect()
    }

    /// A step moves a particle by about δ√T, where Euler's moves it by √(2δT).
    fn stand_in_noise(&self, step_size: f64) -> Option<f64> {
        Some((step_size / 2.0).sqrt())
    }

    fn speed(&self) -> Option<f64> {
        None
    }

    fn start<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        step.constant_diffusion()?;
        if step.has_exact_gradient() {
            state.variables.insert(FORCE, step.force(&state.position)?);
        }
        if self.is_adaptive {
            state.variables.insert(FRICTION, vec![state.position[0].graph.parameter(self.friction)]);
        }
        Ok(state)
    }

    fn step<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let half = step.interval.size * 0.5;
        let x = state.position.clone();
        let kick = match state.variables.get_mut(OWED) {
            Some(owed) => scaled(&step.force(&x)?, std::mem::replace(&mut owed[0], half) + half),
            None => scaled(&state.variables[FORCE], half),
        };
        let before = plus(&state.variables[name::VELOCITY], &kick);
        let after = self.thermostat(&before, &mut state, step)?;
        state.position = plus(&x, &scaled(&plus(&before, &after), half));
        state.variables.insert(name::VELOCITY, after);
        if step.has_exact_gradient() {
            state = boundary::confined(&step.builder.model.definition.boundaries, state);
            let force = step.force_at_end(&state.position)?;
            let velocity = plus(&state.variables[name::VELOCITY], &scaled(&force, half));
            state.variables.extend([(name::VELOCITY, velocity), (FORCE, force)]);
        }
        Ok(state)
    }
}

impl Baoab {
    /// The velocity after a step of friction and noise.
    fn thermostat<'g>(&self, v: &[Expr<'g>], state: &mut State<'g>, step: &mut Step<'_, 'g>) -> Result<Vec<Expr<'g>>> {
        let graph = v[0].graph;
        let size = step.interval.size;
        let gamma = graph.parameter(self.friction);
        let kick = step.diffusion(&state.position)?;
        if !self.is_adaptive {
            return Ok(ornstein_uhlenbeck(v, gamma, gamma, size, &kick));
        }
        let target = step.temperature()? * step.builder.model.definition.file.dimension as f64;
        let adapted = |friction: Expr<'g>, v: &[Expr<'g>]| friction + (graph.dot(v, v) - target) * (size * 0.5);
        let friction = adapted(state.variables[FRICTION][0], v);
        let after = ornstein_uhlenbeck(v, friction, gamma, size, &kick);
        state.variables.insert(FRICTION, vec![adapted(friction, &after)]);
        Ok(after)
    }
}

/// The exact step of dv = −ζv dt + √γ M dB, from `kick` = √δ Mθ.
fn ornstein_uhlenbeck<'g>(
    v: &[Expr<'g>],
    zeta: Expr<'g>,
    gamma: Expr<'g>,
    size: Expr<'g>,
    kick: &[Expr<'g>],
) -> Vec<Expr<'g>> {
    // In terms of h = tanh(ζδ/2), 1 − exp(−ζδ) = 2h/(1 + h), which loses no digits to a small step.
    let half_decay = zeta * size * 0.5;
    let h = half_decay.map(Op::Tanh);
    let shared = h.constant(1.0) / (h + 1.0);
    let spread = (gamma * half_decay.select(h / half_decay, h.constant(1.0))).sqrt() * shared;
    plus(&plus(v, &scaled(v, h * shared * -2.0)), &scaled(kick, spread))
}
