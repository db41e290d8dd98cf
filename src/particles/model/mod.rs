//! Models: where they come from, their parameters and their tables.

mod evaluator;
mod load;
mod loaded;
mod settings;
pub mod table;

pub use evaluator::Evaluator;
pub use loaded::Model;
pub use settings::ModelSettings;
