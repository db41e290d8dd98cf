//! The CUDA backend for networks. `docs/kernels.md` describes its design.

mod batch;
mod case;
mod draws;
mod ends;
mod layout;
mod maps;
mod mixed;
mod network;
mod open;
mod probe;
mod products;
mod program;
pub(crate) mod proof;
pub mod reference;
pub mod selection;
pub mod specimen;
mod splits;
mod stage;
mod strict;
mod tile;
mod update;
mod variant;

pub use case::Case;
pub use draws::Drawer;
pub(super) use open::open;
pub use open::{open_unchecked, passing_selection};
pub use probe::Probe;
pub use splits::fastest_table;
pub use stage::Stage;
pub use tile::{Choice, Tile};
pub use variant::{Space, Switch, Variant};
