//! The CUDA backend for networks, kernel by kernel and whole steps.

#[path = "../common/mod.rs"]
mod common;
mod cuda_draws;
mod cuda_kernels;
mod cuda_runs;
mod cuda_steps;
mod cuda_stop;
mod cuda_variants;
mod problems;
