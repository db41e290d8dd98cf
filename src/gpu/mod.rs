//! The CUDA driver, cuBLAS, NVRTC and NVTX, with errors that name cause and cure.

mod blas;
mod cache;
mod card;
mod chain;
mod check;
mod checker;
mod context;
mod driver;
mod event;
mod images;
mod known_answers;
mod launch;
pub mod library;
mod memory;
pub mod nvrtc;
mod profile;
mod tensor_map;
pub mod tuner;

pub use blas::Blas;
pub use card::Card;
pub use chain::Chain;
pub use check::{Check, Finding, Verdict};
pub use checker::checking;
pub(crate) use checker::serve_if_asked;
pub use context::{Gpu, Module};
pub use driver::{Census, census, driver_release, driver_version, widen_hardware_queues};
pub use event::Event;
pub use images::{IMAGES, TOOLKIT_VERSION};
pub use known_answers::generator_is_right;
pub use launch::{Graph, Kernel, Launch, Stream};
pub use memory::{Buffer, Pointer};
pub use profile::{Capture, range};
