//! `noise`: the covariance H of the examples' gradients at a run's weights, and the noise of each method there.

mod design;
mod estimates;
mod measurement;
mod result;
mod samples;
mod settings;

pub use measurement::noise;
pub use result::{Measured, MethodNoise, NoiseResult};
pub use settings::NoiseSettings;
