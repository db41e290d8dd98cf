//! The check that the particle kernels must pass on a card before a run uses them.

use super::checks::self_test;
use crate::error::Result;
use crate::gpu::{self, Finding, Gpu};
use std::sync::Arc;

/// The GPU's fast logarithm and sine differ from the CPU's by about 1e-6 a step.
const TOLERANCE: f64 = 1e-3;

/// Compares the built-in kernels, or those that NVRTC has `compiled`, with the CPU.
pub fn prove(gpu: &Arc<Gpu>, _compiled: bool) -> Result<Vec<Finding>> {
    gpu::checking("the generator");
    let generator =
        Finding::new("the generator's known answers", f64::from(!gpu::generator_is_right(&gpu.queue()?)?), 0.0);
    gpu::checking("Figure 1");
    Ok(vec![generator, Finding::new("Figure 1 against the CPU", self_test(gpu)?, TOLERANCE)])
}
