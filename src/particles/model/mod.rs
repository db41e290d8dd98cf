//! Models: where they come from, their parameters and their tables.

mod evaluator;
mod load;
mod loaded;
mod npy;
mod settings;
pub mod starts;
pub mod table;

pub use evaluator::Evaluator;
pub use loaded::Model;
pub use settings::ModelSettings;
