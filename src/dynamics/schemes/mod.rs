//! The schemes and the optimizers, a file for each. With a constant scalar M, write T = M²/2: every scheme then aims at
//! p* ∝ exp(−U/T).

mod adam;
mod baoab;
mod euler;
mod leimkuhler_matthews;
mod mala;
mod milstein;
mod momentum;
mod settings;
mod tamed;

pub use adam::{ADAM_EPSILON, ADAM_SECOND_DECAY};
pub use euler::Euler;
pub use settings::{Optimizer, OptimizerSettings, SchemeName, resolved_friction};
