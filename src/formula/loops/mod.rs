//! Lowers a program with whole arrays to a few kinds of loop over a block of working memory. Both backends run these.
//!
//! Consecutive operations on elements become one loop, a view costs nothing until it is read, and a sum of products is
//! a product of matrices. All that depends on the row is computed for a tile of rows at a time.

mod allocate;
mod axes;
mod emit;
mod kinds;
mod order;
mod routines;

pub use allocate::LoopTiling;
pub use axes::StridedAxis;
pub use kinds::{EVERY_AXIS, FieldRange, LOOP_AXES, Loop, LoopShape, PARTICLE, ROW, Strided};
pub use routines::Routines;
