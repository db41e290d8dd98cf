//! The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie, 1996).

use crate::dynamics::boundary;
use crate::dynamics::builder::{plus, scaled};
use crate::dynamics::scheme::{Scheme, State};
use crate::dynamics::step::Step;
use crate::error::{Result, require};
use crate::formula::{Expr, Extents, Fold, Input, Op, Test, Variate, Word, name};
use crate::random::{Law, Purpose};
use std::f64::consts::LN_2;

/// U and −∇U at the position, so that a step computes them only at its proposal.
const ENERGY: &str = "energy";
const FORCE: &str = "force";

/// Euler as the proposal, accepted by the rule of Metropolis and Hastings. Its invariant law is p* at any step size.
pub struct Mala;

fn energy<'g>(step: &Step<'_, 'g>, x: &[Expr<'g>]) -> Result<Expr<'g>> {
    step.builder.model.objective(x, step.interval.time).expect("the model has a potential")
}

impl Scheme for Mala {
    fn name(&self) -> &'static str {
        "mala"
    }

    fn variables(&self, position: &[Extents], _: bool) -> Vec<(&'static str, Vec<Extents>)> {
        vec![(ENERGY, vec![Extents::ONE]), (FORCE, position.into()), (name::REJECTIONS, vec![Extents::ONE])]
    }

    fn stand_in_noise(&self, _: f64) -> Option<f64> {
        Some(1.0)
    }

    fn start<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let model = step.builder.model.definition;
        step.require_own_noise()?;
        require!(model.has_potential, "--scheme mala compares values of U, so it needs a potential, not only a drift");
        require!(step.has_exact_gradient(), "--scheme mala needs the exact gradient; on a table, give --batch all");
        require!(step.noise.law == Law::Gaussian, "--scheme mala needs gaussian noise, whose density it knows");
        require!(
            !model.depends_on_time && !model.depends_on_step_size,
            "--scheme mala needs one fixed target, so the model can use neither `t` nor `step_size`"
        );
        step.temperature()?;

        // Every proposal from where U or its gradient has no value would be rejected, for ever and without a sign.
        let energy = energy(step, &state.position)?;
        let force = step.force(&state.position)?;
        let largest =
            force.iter().fold(energy.map(Op::Abs), |most, entry| most.max(entry.map(Op::Abs).folded(Fold::Max)));
        let [infinity, missing] = [f64::INFINITY, f64::NAN].map(|value| energy.constant(value));
        state.position.iter_mut().for_each(|x| *x = largest.choose(Test::Less, infinity, *x, missing));
        state.variables.extend([(ENERGY, vec![energy]), (FORCE, force)]);
        Ok(state)
    }

    fn step<'g>(&self, state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let x = &state.position;
        let graph = x[0].graph;
        let size = step.interval.size;
        let boundaries = &step.builder.model.definition.boundaries;
        let kick = step.diffusion(x)?;
        let proposal = boundary::wrapped(boundaries, &plus(&plus(x, &scaled(&state.variables[FORCE], size)), &kick));
        let energy = energy(step, &proposal)?;
        let force = step.force(&proposal)?;

        // T times minus the logarithm of the acceptance ratio, in a form that subtracts no two large squares.
        let both = plus(&state.variables[FORCE], &force);
        let asymmetry = graph.dot(&both, &plus(&kick, &scaled(&both, size * 0.5))) * 0.5;
        let excess =
            boundary::unless_beyond_walls(boundaries, &proposal, energy - state.variables[ENERGY][0] + asymmetry);
        let surprisal =
            move |index| Input::Random(Variate::Surprisal, Word { purpose: Purpose::Acceptance as u32, index });
        let draws = move |count: usize| (0..count as u32).map(|index| graph.input(surprisal(index))).collect();
        let threshold = step.builder.step.draw_with(Purpose::Acceptance, 4, 1, draws)[0] * (step.temperature()? * LN_2);

        let rejections = state.variables[name::REJECTIONS][0];
        let accepted = [(ENERGY, vec![energy]), (FORCE, force), (name::REJECTIONS, vec![rejections])];
        let accepted = State { position: proposal, variables: accepted.into() };
        let mut rejected = state;
        rejected.variables.insert(name::REJECTIONS, vec![rejections + 1.0]);
        Ok(accepted.combined(&rejected, |accepted, rejected| excess.choose(Test::Less, threshold, accepted, rejected)))
    }
}
