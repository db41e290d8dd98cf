//! What one step of a particle is, as formulas.
//!
//! A step is composed of a [`Gradient`] estimate, a [`Noise`], a [`Schedule`] and a [`Scheme`], which [`Dynamics`] holds
//! and turns into a [`Program`](crate::formula::Program). Nothing here does I/O or knows a device, so `build.rs` includes
//! this module to compile the built-in models.

mod boundary;
mod builder;
mod chain;
pub mod clock;
pub mod coupling;
mod diffusion;
mod escape;
mod factor;
mod gradient;
mod noise;
mod running_sums;
mod schedule;
mod scheme;
mod schemes;
mod stage;
mod step;

pub use builder::{DIVERGENCE, ProgramBuilder, Start, plus, scaled};
pub use chain::{Chain, Dynamics};
pub use factor::{Factor, Factors, ScheduleSettings};
pub use gradient::{ControlVariate, Gradient, Minibatch};
pub use noise::Noise;
pub use running_sums::RunningSums;
pub use schedule::{Schedule, steps_in};
pub use scheme::{Scheme, State};
pub use schemes::{
    ADAM_EPSILON, ADAM_SECOND_DECAY, Euler, Optimizer, OptimizerSettings, SchemeName, resolved_friction,
};
pub use step::Step;
