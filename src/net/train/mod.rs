//! `train`: one network, trained by one method.

mod clock;
mod design;
mod epochs;
mod record;
mod result;
mod settings;
mod sharpness;
mod start;
mod training;

pub use design::{SMALLEST_SAFE_STEP, TrainDesign};
pub use result::{Batches, Scores, Traces, TrainResult};
pub(super) use settings::DEFAULT_BATCH;
pub use settings::{Augment, Sampling, TrainSettings};
pub use sharpness::Sharpness;
pub use start::{train, train_on};
