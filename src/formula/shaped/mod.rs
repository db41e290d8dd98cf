//! Nodes that are whole arrays, for models too large to be written out.
//!
//! The operations on numbers apply to these element by element, and broadcast. Here are the few that do more.

mod adjoint;
mod evaluate;
mod extents;
mod nodes;
mod op;

pub use extents::{AXES, Extents, INDEX_AXES, View};
pub use op::{ArrayOp, Fold};
