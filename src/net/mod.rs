//! Convolutional networks on 32×32 images: architectures, data, `train`, `noise` and their two backends.

pub mod architecture;
pub mod backend;
pub mod cpu;
pub mod cuda;
pub mod data;
pub mod draws;
pub mod hessian;
pub mod info;
pub mod noise;
mod open;
pub mod optimizer;
mod probe;
mod reliability;
mod shuffle;
pub mod train;
mod weights;

pub use open::{open, open_hessian};
