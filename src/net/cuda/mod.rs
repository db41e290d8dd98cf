//! The CUDA backend for networks. `docs/kernels.md` describes its design.

mod auxiliary;
mod batch;
mod bf16_passes;
pub(crate) mod checks;
mod draws;
mod f32_passes;
mod hessian;
mod launch_plan;
mod layer;
mod layer_case;
mod layer_runner;
mod layout;
mod maps;
mod network;
mod open;
mod products;
pub mod reference;
mod resources;
pub mod selection;
mod splits;
pub mod test_problems;
mod tile;
mod update;
mod variant;

pub use draws::DeviceSampler;
pub(super) use hessian::CudaHessian;
pub use layer::WeightedLayer;
pub use layer_case::LayerCase;
pub use layer_runner::LayerRunner;
pub(super) use open::open;
pub use open::{open_unchecked, passing_selection};
pub use splits::fastest_table;
pub use tile::{Tile, TileChoice};
pub use variant::{StepVariant, Switch, VariantSpace};
