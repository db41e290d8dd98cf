//! Summaries and figures of `sample` and `converge`.

pub mod converge;
mod histogram;
mod landscape;
pub(super) mod losses;
mod pooled;
mod posterior;
mod sample;
pub mod sample_figure;
mod summary;
mod tail_figure;
mod tails;
mod title;
mod variables;

pub use summary::summarise;
