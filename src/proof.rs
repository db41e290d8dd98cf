//! Which code answers each check of a GPU, and the hook by which any program with this library in it does so.

use crate::error::Result;
use crate::gpu::{self, Check, Finding, Gpu};
use crate::{net, particles};
use std::sync::Arc;

/// The loader calls this before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn constructor() {
        gpu::serve_if_asked(prove);
    }
    constructor
};

fn prove(gpu: &Arc<Gpu>, check: Check) -> Result<Vec<Finding>> {
    match check {
        Check::Particles => particles::prove(gpu, false),
        Check::Formulas => particles::prove(gpu, true),
        Check::Cublas | Check::Mma | Check::MmaOverlap | Check::WgmmaOverlap | Check::WgmmaClusters => Ok(Vec::new()),
        _ => {
            Ok(net::cuda::self_test(gpu)?.iter().map(|one| Finding::new(&one.name, one.error, one.tolerance)).collect())
        }
    }
}
