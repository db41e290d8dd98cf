//! The summary and the figures of a sweep's folder.

mod against;
mod claims;
mod colours;
mod confounding;
mod ensembles;
mod families;
mod folder;
mod learning_curves;
mod outcomes;
mod paper;
mod planned;
mod rows;
mod trained;
mod warnings;

pub use against::SweepAxes;
pub(super) use against::figure as figure_against;
pub(super) use folder::{figure, summary};
pub use planned::{plan_summary, planned_runs};
