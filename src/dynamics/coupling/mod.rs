//! The two couplings on which the theorems rest. A particle is a pair of chains, each of which the scheme steps, and a
//! coupling only decides what noise each is given.

mod linear;
mod reflection;
mod shared_path;

pub use reflection::reflection;
pub use shared_path::shared_path;
