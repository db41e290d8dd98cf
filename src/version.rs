//! Which build this is.

/// The version, and a digest of the kernels and their compiler.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("LANGEVIN_KERNELS"));
