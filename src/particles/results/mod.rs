//! What `sample` and `converge` return. Each field is also an attribute or a dataset of the result's file.

mod converge;
mod either;
mod ensemble;
mod losses;
mod pooled;
mod sample;
mod tails;
mod variables;

pub use converge::{ConvergeResult, FinalMoments, Measure, Rates, Reflection, SharedPath, Wasserstein};
pub use either::EnsembleResult;
pub use ensemble::EnsembleInfo;
pub use losses::MeanLoss;
pub use pooled::{Pooled, PooledStatistics};
pub use sample::{Averages, Distances, Escape, SampleResult};
pub use tails::{Quantiles, Tails};
pub use variables::Variables;
