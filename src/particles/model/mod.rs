//! Models: where they come from, their parameters and their tables.

mod evaluator;
mod load;
mod loaded;
mod settings;
pub mod starts;
pub mod table;
mod table_file;

pub use evaluator::Evaluator;
pub use load::table_header;
pub use loaded::Model;
pub use settings::ModelSettings;
