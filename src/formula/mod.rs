//! A small compiler: formulas become one expression graph, which is differentiated, simplified and lowered to
//! straight-line [`Code`] that the CPU interprets over SIMD blocks and that [`cuda`] prints as device functions.
//!
//! `build.rs` includes this module to compile the built-in models, so it does no I/O.

mod array;
mod boundary;
mod code;
mod cost;
pub mod cuda;
mod derivative;
mod diffusion;
mod fields;
mod file;
mod functions;
mod graph;
mod lookup;
pub mod loops;
mod mean;
mod model;
mod op;
mod parse;
mod parts;
mod pass;
mod program;
mod provided;
pub mod rewrite;
mod row_range;
mod scope;
mod shaped;
mod stable;
mod symbols;
mod whole;

pub use boundary::Boundary;
pub use code::{Code, Line};
pub use fields::{Fields, name};
pub use file::{MAX_DIMENSION, ModelFile, SMALL_DIMENSION};
pub use graph::{Expr, Graph};
pub use model::{Definition, Instance};
pub use op::{Input, Op, Test, Variate, Word};
pub use parse::Formula;
pub use pass::{RowPass, Turn};
pub use program::{Program, Stage, mixed_pairs};
pub use provided::{Provided, STEP_SIZE};
pub use row_range::RowRange;
pub use shaped::{ArrayOp, Extents, Fold, View};
pub use symbols::{Column, Parameter, Variable};

/// The value of a formula over named numbers.
pub fn constant(text: &str, names: &[(String, f64)]) -> crate::error::Result<f64> {
    let formula = Formula::parse("formula", text)?;
    Definition::of_numbers(names)?.constant(&formula)
}
