//! The summary and the figures of a sweep's folder.

mod claims;
mod ensembles;
mod folder;
mod paper;
mod planned;
mod rows;
mod trained;
mod warnings;

pub(super) use folder::{figure, summary};
pub use planned::{plan_summary, planned_runs};
