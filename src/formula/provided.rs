//! The built-in names whose values come from a run, not from the model.

use super::Expr;

pub const STEP_SIZE: &str = "step_size";

/// The names that only observables may use: whether each is a vector, and what a run needs in order to have it.
pub(super) const OBSERVED: [(&str, bool, &str); 4] = [
    ("loss", false, "a model with a `loss`, a `potential` or a log density"),
    ("test_loss", false, "--test-data"),
    ("gradient", true, "a model with a `loss`, a `potential` or a log density"),
    ("velocity", true, "--scheme baoab or badodab, or --momentum"),
];

/// The value that [`Instance::provide`](super::Instance::provide) gives a name.
#[derive(Clone)]
pub enum Provided<'g> {
    Scalar(Expr<'g>),
    /// Read like `x`.
    Vector(Vec<Expr<'g>>),
}

pub(super) fn is_provided(name: &str) -> bool {
    name == STEP_SIZE || OBSERVED.iter().any(|observed| observed.0 == name)
}
