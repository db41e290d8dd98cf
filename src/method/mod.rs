//! The SGD-like methods. Each is a way to draw the pairs (i, c) of one rule, w ← w − Σ c ∇Uᵢ(w).

mod definition;
mod plan;
mod settings;

pub use definition::{Method, MethodName};
pub use plan::{Group, MAX_GROUPS, MAX_SLOTS, Plan};
pub use settings::MethodSettings;
