//! The Hessian of the training loss: its largest eigenvalues and its trace, from exact products with vectors.

mod jacobi;
mod lanczos;
pub mod products;
mod spectrum;

pub use lanczos::Eigenvalues;
pub use spectrum::{MOST_EIGENVALUES, Spectrum, SpectrumRequest};
