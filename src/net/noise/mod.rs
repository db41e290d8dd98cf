//! `noise`: the covariance H of the examples' gradients at a run's weights, each method's noise, and the curvature there.

mod design;
mod estimates;
mod measurement;
mod result;
mod samples;
mod settings;

pub use measurement::noise;
pub use result::{Curvature, Measured, MethodNoise, NoiseResult};
pub use settings::NoiseSettings;
