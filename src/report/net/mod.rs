//! Summaries and figures of `train` and `noise`.

mod curvature;
mod distribution;
mod network;
pub mod noise;
pub mod train;
