//! Which code answers each check of a GPU, and the hook by which any program with this library in it does so.

use crate::error::Result;
use crate::gpu::{self, Check, Finding, Gpu};
use crate::net::cuda::checks;
use crate::net::cuda::selection::KernelFamily;
use crate::particles::engine::proof as particles;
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
        Check::Arrays => particles::prove_arrays(gpu, ""),
        Check::Cublas => checks::of_cublas(gpu),
        Check::Mma => checks::of_family(gpu, KernelFamily::Mma),
        Check::Wgmma => checks::of_family(gpu, KernelFamily::Wgmma),
        Check::MmaOverlap => checks::of_overlap(gpu, KernelFamily::Mma),
        Check::WgmmaOverlap => checks::of_overlap(gpu, KernelFamily::Wgmma),
        Check::WgmmaClusters => checks::of_clusters(gpu),
    }
}
