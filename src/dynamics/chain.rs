//! Composes the parts of a step into a chain.

use super::builder::{ProgramBuilder, Start};
use super::euler::Euler;
use super::gradient::Gradient;
use super::noise::Noise;
use super::schedule::{Interval, Schedule};
use super::scheme::{Scheme, State};
use super::step::{Increment, Step};
use crate::error::Result;
use crate::formula::{Definition, Expr, Graph, Program, name};

/// All that decides a step.
#[derive(Clone, Copy)]
pub struct Dynamics<'a> {
    pub model: &'a Definition,
    pub gradient: Gradient,
    pub noise: Noise,
    pub scheme: &'a dyn Scheme,
    pub schedule: Schedule,
}

/// A program of one chain, whose step is defined and whose position is observed.
pub struct Chain<'g> {
    pub builder: ProgramBuilder<'g>,
    pub position: Vec<Expr<'g>>,
    pub interval: Interval<'g>,
}

impl<'a> Dynamics<'a> {
    /// Euler steps from time 0, with the exact gradient and standard normal θ.
    pub fn plain(model: &'a Definition, step_size: f64) -> Self {
        let schedule = Schedule { step_size, start_time: 0.0 };
        Self { model, gradient: Gradient::Exact, noise: Noise::STANDARD, scheme: &Euler, schedule }
    }

    /// The κ of the minibatch noise, if there is any.
    pub fn covariance(&self) -> Option<f64> {
        self.gradient.method().map(|method| method.covariance(self.schedule.step_size))
    }

    pub fn without_diffusion(&self) -> Self {
        Self { noise: Noise { scale: 0.0, ..self.noise }, ..*self }
    }

    /// The program of one chain that observes only its position.
    pub fn program(&self, start: &Start) -> Result<Program> {
        self.program_with(start, |_| Ok(()))
    }

    /// The same with whatever `extend` adds.
    pub fn program_with(&self, start: &Start, extend: impl FnOnce(&mut Chain) -> Result<()>) -> Result<Program> {
        let graph = Graph::default();
        let model = self.model.instance(&graph).with_noise_scale(self.noise.scale);
        let mut builder = ProgramBuilder::new(&model);
        let position = builder.position(name::POSITION, start);
        builder.observe(name::POSITION, &position);
        let state = self.state_at(&mut builder, position, "");
        let interval = self.schedule.interval(&graph);
        let next = self.step(&mut builder, &state, interval, Increment::Fresh(self.noise))?;
        builder.step.set(&state.values(), next.values());

        let mut chain = Chain { builder, position: state.position, interval };
        extend(&mut chain)?;
        let title = match self.gradient.method() {
            Some(method) => format!("{}_method", method.name()),
            None => self.noise.law.name().into(),
        };
        Ok(self.schedule.set_clock(chain.builder.finish(&title)))
    }

    /// The states of two chains, whose positions are observed.
    pub(super) fn pair<'g>(&self, builder: &mut ProgramBuilder<'g>, starts: [&Start; 2]) -> [State<'g>; 2] {
        let first = builder.position(name::POSITION, starts[0]);
        let second = builder.position(name::SECOND_POSITION, starts[1]);
        builder.observe(name::POSITION, &first);
        builder.observe(name::SECOND_POSITION, &second);
        [self.state_at(builder, first, ""), self.state_at(builder, second, "second_")]
    }

    fn state_at<'g>(&self, builder: &mut ProgramBuilder<'g>, position: Vec<Expr<'g>>, prefix: &str) -> State<'g> {
        let allocate = |(name, length)| (name, builder.variable(&format!("{prefix}{name}"), length));
        State { variables: self.scheme.variables(position.len()).into_iter().map(allocate).collect(), position }
    }

    /// What the scheme makes of a state.
    pub(super) fn step<'g>(
        &self,
        builder: &mut ProgramBuilder<'g>,
        state: &State<'g>,
        interval: Interval<'g>,
        increment: Increment<'g>,
    ) -> Result<State<'g>> {
        self.scheme.step(state.clone(), &mut Step { builder, interval, gradient: self.gradient, increment })
    }
}
