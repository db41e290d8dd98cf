//! `bounds`: the constants of Assumptions A and B, given or estimated from a model, and what the theorems then need.

mod assess;
mod process;
mod result;
mod settings;

pub use result::Assessment;
pub use settings::BoundsSettings;
