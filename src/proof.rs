//! Which code answers each check of a GPU, and the hook by which any program with this library in it does so.

use crate::error::Result;
use crate::gpu::{self, Check, Finding, Gpu};
use crate::net::cuda::proof;
use crate::net::cuda::selection::Family;
use crate::particles;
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
        Check::Cublas => proof::of_cublas(gpu),
        Check::Mma => proof::of_family(gpu, Family::Mma),
        Check::Wgmma => proof::of_family(gpu, Family::Wgmma),
        Check::MmaOverlap => proof::of_overlap(gpu, Family::Mma),
        Check::WgmmaOverlap => proof::of_overlap(gpu, Family::Wgmma),
        Check::WgmmaClusters => proof::of_clusters(gpu),
    }
}
