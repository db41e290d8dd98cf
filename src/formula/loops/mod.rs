//! Lowers a program with whole arrays to a few kinds of loop over a block of working memory. Both backends run these.
//!
//! Consecutive operations on elements become one loop, a view costs nothing until it is read, and a sum of products is
//! a product of matrices. All that depends on the row is computed for a tile of rows at a time.

mod allocate;
mod emit;
mod kinds;
mod order;
mod routines;
mod runs;

pub use allocate::Tiling;
pub use kinds::{Domain, EVERY_AXIS, LOOP_AXES, Loop, PARTICLE, ROW, Stretch, Strided};
pub use routines::Routines;
pub use runs::Run;
