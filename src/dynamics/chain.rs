//! Composes the parts of a step into a chain.

use super::boundary;
use super::builder::{ProgramBuilder, Start, extents_of};
use super::gradient::Gradient;
use super::noise::Noise;
use super::schedule::{Interval, Schedule};
use super::scheme::{Scheme, State};
use super::schemes::Euler;
use super::stage::StageBuilder;
use super::step::{Increment, Step};
use crate::error::Result;
use crate::formula::{Definition, Expr, Graph, Program, Provided, STEP_SIZE, name};

/// The variables of a scheme that are recorded, after all other channels.
const OBSERVED: [&str; 2] = [name::VELOCITY, name::REJECTIONS];

/// All that decides a step.
#[derive(Clone, Copy)]
pub struct Dynamics<'a> {
    pub model: &'a Definition,
    pub gradient: Gradient<'a>,
    pub noise: Noise,
    pub scheme: &'a dyn Scheme,
    pub schedule: Schedule<'a>,
}

/// A program of one chain, whose step is defined and whose position is observed.
pub struct Chain<'g> {
    pub builder: ProgramBuilder<'g>,
    pub position: Vec<Expr<'g>>,
    pub interval: Interval<'g>,
    /// That of a scheme which has one.
    pub(super) velocity: Option<Vec<Expr<'g>>>,
}

impl<'g> Chain<'g> {
    /// Has the formulas built from now on read `velocity` as its value after `stage`.
    pub(super) fn provide_velocity(&self, stage: &StageBuilder<'g>) {
        if let Some(velocity) = &self.velocity {
            self.builder.model.provide(name::VELOCITY, Provided::Vector(stage.next(velocity)));
        }
    }
}

impl<'a> Dynamics<'a> {
    /// Euler steps from time 0, with the exact gradient and standard normal θ.
    pub fn plain(model: &'a Definition, step_size: f64) -> Self {
        let schedule = Schedule::constant(step_size);
        Self { model, gradient: Gradient::Exact, noise: Noise::STANDARD, scheme: &Euler, schedule }
    }

    /// The κ of the minibatch noise, if there is any.
    pub fn covariance(&self) -> Option<f64> {
        self.gradient.method().map(|method| method.covariance(self.schedule.step_size))
    }

    /// Euler in place of a scheme that [asks for a stand-in](Scheme::stand_in_noise) in the checks of f32.
    pub fn stand_in(&self) -> Option<Self> {
        let factor = self.scheme.stand_in_noise(self.schedule.step_size)?;
        Some(Self { scheme: &Euler, noise: Noise { scale: self.noise.scale * factor, ..self.noise }, ..*self })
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
        let interval = self.schedule.interval(&mut builder)?;
        self.start(&mut builder, &state, interval, Increment::Fresh)?;
        let next = self.step(&mut builder, &state, interval, Increment::Fresh)?;
        builder.step.set(&state.values(), next.values());

        let velocity = state.variables.get(name::VELOCITY).cloned();
        let mut chain = Chain { builder, position: state.position, interval, velocity };
        chain.provide_velocity(&StageBuilder::default());
        extend(&mut chain)?;
        for (name, values) in state.variables.iter().filter(|(name, _)| OBSERVED.contains(name)) {
            chain.builder.observe(name, values);
        }
        let mut title = match self.gradient.method() {
            Some(method) => format!("{}_method", method.name()),
            None => self.noise.law.name().into(),
        };
        if self.scheme.name() != Euler.name() {
            title = format!("{}_{title}", self.scheme.name());
        }
        let program = self.schedule.set_clock(chain.builder.finish(&title));
        program.check_size()?;
        Ok(program)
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
        let variables = self.scheme.variables(&extents_of(&position), self.gradient.method().is_none());
        let allocate = |(name, parts): (_, Vec<_>)| (name, builder.shaped_variable(&format!("{prefix}{name}"), &parts));
        State { variables: variables.into_iter().map(allocate).collect(), position }
    }

    /// Has the scheme complete a start whose position is set.
    pub(super) fn start<'g>(
        &self,
        builder: &mut ProgramBuilder<'g>,
        state: &State<'g>,
        interval: Interval<'g>,
        increment: Increment<'g>,
    ) -> Result<()> {
        let zero = builder.literal(0.0);
        let bare =
            State { position: builder.start.next(&state.position), ..state.clone().combined(state, |_, _| zero) };
        let bare = boundary::confined(&self.model.boundaries, bare);
        let first = self.scheme.start(bare, &mut self.terms(builder, interval, increment))?;
        builder.start.set(&state.values(), first.values());
        Ok(())
    }

    /// What the scheme makes of a state, within the model's boundaries.
    pub(super) fn step<'g>(
        &self,
        builder: &mut ProgramBuilder<'g>,
        state: &State<'g>,
        interval: Interval<'g>,
        increment: Increment<'g>,
    ) -> Result<State<'g>> {
        let next = self.scheme.step(state.clone(), &mut self.terms(builder, interval, increment))?;
        Ok(boundary::confined(&self.model.boundaries, next))
    }

    fn terms<'b, 'g>(
        &'b self,
        builder: &'b mut ProgramBuilder<'g>,
        interval: Interval<'g>,
        increment: Increment<'g>,
    ) -> Step<'b, 'g> {
        builder.model.provide(STEP_SIZE, Provided::Scalar(interval.size));
        Step { builder, interval, noise: self.noise, scheme: self.scheme.name(), gradient: self.gradient, increment }
    }
}
