//! The summary and the figure of each kind of result.

mod bounds;
mod file;
mod net;
mod particles;
mod path;
mod summary;
mod sweep;

pub use bounds::summarise_bounds;
pub use path::{figure, figure_against, summary, verify};
pub use summary::Summary;
pub use sweep::{SweepAxes, plan_summary, planned_runs};
