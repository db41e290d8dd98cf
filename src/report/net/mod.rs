//! Summaries and figures of `train` and `noise`.

mod network;
pub mod noise;
pub mod train;
