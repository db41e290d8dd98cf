//! The particle half, through the binary and the library. Statistical tests are seeded and allow four standard errors.

#[path = "../common/mod.rs"]
mod common;

/// Makes a function of a [`Lab`] into a test on the CPU and one on CUDA.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn cpu() {
                super::$name(&crate::Lab::cpu());
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                let gpu = crate::common::gpu();
                super::$name(&crate::Lab::cuda(gpu));
            }
        }
    )*};
}

mod arrays;
mod clock;
mod compaction;
mod composition;
mod converge;
mod cuda;
mod figures;
mod formulas;
mod functions;
mod laws;
mod losses;
mod models;
mod optimizers;
mod passes;
mod paths;
mod pitfalls;
mod pooled;
mod posteriors;
mod precision;
mod refusals;
mod reports;
mod resume;
mod sample;
mod schemes;
mod stable_forms;
mod starts;
mod sums;
mod table_properties;
mod tables;
mod tails;
mod trust;
mod tuning;
mod whole_arrays;

use common::{Scratch, assert_near};
use langevin::internal::device::Device;
use langevin::internal::gpu::Gpu;
use langevin::internal::store::Reader;
use langevin::{Model, ModelSettings};
use std::sync::Arc;

/// A scratch folder and a device.
struct Lab {
    scratch: Scratch,
    device: Device,
}

impl Lab {
    fn cpu() -> Self {
        Self { scratch: Scratch::new(), device: Device::Cpu }
    }

    fn cuda(gpu: Arc<Gpu>) -> Self {
        Self { scratch: Scratch::new(), device: Device::Cuda(gpu) }
    }

    /// The second where the GPU may be simulated.
    fn size<T>(&self, cpu: T, cuda: T) -> T {
        if let Device::Cpu = self.device { cpu } else { cuda }
    }

    /// A command's arguments, with the device and an output.
    fn line(&self, arguments: &str, output: &str) -> String {
        format!("{arguments} --device {} -o {output}", self.size("cpu", "cuda"))
    }

    #[track_caller]
    fn run_to(&self, arguments: &str, output: &str) -> Reader {
        self.scratch.succeed(&self.line(arguments, output));
        self.scratch.open(output)
    }

    #[track_caller]
    fn run(&self, arguments: &str) -> Reader {
        self.run_to(&format!("{arguments} --force"), "run.h5")
    }

    /// What `show` says of the latest run.
    fn summary(&self) -> serde_json::Value {
        serde_json::from_str(&self.scratch.succeed("show run.h5 --json").stdout).unwrap()
    }
}

/// The flag that gives a model by its text.
fn source(model: &str) -> String {
    format!("--model-source {}", shlex::try_quote(model).unwrap())
}

fn load(source: &str) -> langevin::Result<Model> {
    ModelSettings { model_source: Some(source.into()), ..Default::default() }.load()
}

#[track_caller]
fn values(file: &Reader, name: &str) -> Vec<f64> {
    file.array(name).unwrap()
}

#[track_caller]
fn last(file: &Reader, name: &str) -> f64 {
    *values(file, name).last().unwrap()
}

/// Checks the mean of some values against its expectation.
#[track_caller]
fn assert_mean(samples: impl IntoIterator<Item = f64>, expected: f64, what: &str) {
    let mean = langevin::internal::regression::Estimate::mean_of(&samples.into_iter().collect::<Vec<_>>());
    assert_near(mean.value, expected, 4.0 * mean.error, what);
}

/// Checks that arrays of two results agree to a tolerance that is relative above 1; 0 asks for the same bits.
#[track_caller]
fn assert_agree(first: &Reader, second: &Reader, names: &[&str], tolerance: f64) {
    for name in names {
        assert_eq!(first.shape(name).unwrap(), second.shape(name).unwrap(), "{name}");
        for (place, (a, b)) in values(first, name).into_iter().zip(values(second, name)).enumerate() {
            if a.to_bits() != b.to_bits() {
                assert_near(a, b, tolerance * b.abs().max(1.0), &format!("{name}[{place}]"));
            }
        }
    }
}
