//! Convolutional networks on CIFAR-10: architectures, data, the training loop and its two backends.
//!
//! ```
//! use langevin::device::DeviceChoice;
//! use langevin::job::JobOptions;
//! use langevin::net::{TrainOptions, train};
//! use langevin::store::Reader;
//!
//! let folder = tempfile::tempdir()?;
//! let outcome = train(&TrainOptions {
//!     net: Some("16 P 32 P".parse()?),
//!     data: Some("synthetic".into()),
//!     step_size: 0.05,
//!     epochs: Some(5),
//!     job: JobOptions { output: Some(folder.path().join("run.h5")), device: DeviceChoice::Cpu, ..Default::default() },
//!     ..Default::default()
//! })?;
//! let accuracy: Vec<f64> = Reader::open(&outcome.path)?.array("test_accuracy")?;
//! assert!(accuracy[4] > 0.3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod architecture;
pub mod backend;
pub mod cpu;
pub mod cuda;
pub mod data;
pub mod draws;
mod noise;
mod probe;
mod train;
mod weights;

pub use noise::{NoiseOptions, noise};
pub use train::{Augment, Outline, SMALLEST_SAFE_STEP, TrainOptions, train, train_on};

use crate::control::Control;
use crate::device::Device;
use crate::error::Result;
use crate::store::{Reader, Writer};
use backend::{NetBackend, Problem};
use clap::ValueEnum;
use data::{DataOrigin, Dataset};

/// A test accuracy up to this is no better than guessing.
pub const CHANCE: f64 = 0.12;

/// A network on a device, with all weights still to be set. On a GPU it has kernels that have passed their check there.
pub fn open(device: &Device, problem: Problem, control: &Control) -> Result<Box<dyn NetBackend>> {
    open_continuing(device, problem, None, &mut |change| control.note(change), control)
}

/// [`open`] for a job: with the kernels that its `checkpoint` began with, and with any other choice told to `record`.
fn open_continuing(
    device: &Device,
    problem: Problem,
    checkpoint: Option<&Reader>,
    record: &mut dyn FnMut(String),
    control: &Control,
) -> Result<Box<dyn NetBackend>> {
    match device {
        Device::Cpu => Ok(cpu::open(problem, control)),
        Device::Cuda(gpu) => cuda::open(gpu, problem, checkpoint, record, control),
    }
}

/// Writes what decides a backend's bits.
fn describe_kernels(file: &Writer, backend: &dyn NetBackend) -> Result<()> {
    backend.attributes()?.iter().try_for_each(|(name, value)| file.text(name, value))
}

/// A flag's value as it is typed.
fn name_of(choice: impl ValueEnum) -> String {
    choice.to_possible_value().map_or_else(String::new, |value| value.get_name().into())
}

/// The choice that a stored setting names.
fn stored_choice<T: ValueEnum>(settings: &toml::Table, key: &str) -> Option<T> {
    T::from_str(settings.get(key)?.as_str()?, false).ok()
}

/// The attributes that say which net and images a result is about.
fn describe(file: &Writer, net: &architecture::Architecture, origin: &DataOrigin, data: &Dataset) -> Result<()> {
    file.text("net", &net.to_string())?;
    file.text("layers", &net.description())?;
    file.text("data_kind", origin.kind())?;
    file.text("data_hash", &data.hash)?;
    file.attribute("data_size", data.train.count() as u64)?;
    file.attribute("test_size", data.test.count() as u64)
}
