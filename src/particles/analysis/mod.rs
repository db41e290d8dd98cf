//! From what has been accumulated to a result. An analysis holds what that takes, so `merge` needs no model.

mod converge;
mod losses;
mod pooled;
mod sample;
mod tails;
mod wasserstein;

pub use converge::ConvergeAnalysis;
pub use sample::SampleAnalysis;
pub use tails::NoiseTail;
