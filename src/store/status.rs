//! How far a run came.

use crate::settings::choices;

choices! {
    /// How far a run came.
    pub enum Status {
        /// It took every step.
        Complete = "complete",
        /// It was cancelled, or this is a checkpoint. The same settings and output continue it.
        Interrupted = "interrupted",
        /// Some particles, or the loss, ceased to be finite.
        Diverged = "diverged",
    }
}
