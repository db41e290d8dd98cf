//! `converge`: a grid of step sizes and noises, each run to one time.

mod prepare;
mod rows;
mod schemes;
mod settings;

pub use settings::{ConvergeSettings, Coupling, MethodChoice, Reference};
