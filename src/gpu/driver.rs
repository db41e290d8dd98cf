//! Finding the driver, and explaining its errors.

use super::TOOLKIT_VERSION;
use super::library::{self, driver_version};
use crate::error::{Error, Result};
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, DriverError};
use std::env;
use std::fs::File;

/// What the driver reports.
pub enum Census {
    Gpus(usize),
    /// This machine has no GPU for us, for this reason.
    None(&'static str),
}

/// Counts the visible GPUs. A broken driver, or a GPU that we cannot reach, is an error and never a reason to use the CPU.
pub fn census() -> Result<Census> {
    let cause = match library::driver().map(|_| CudaContext::device_count()) {
        None => "no NVIDIA driver (libcuda.so.1) was found, a toolkit's stub aside",
        Some(Ok(0) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE))) => {
            "the NVIDIA driver sees no GPU (is CUDA_VISIBLE_DEVICES empty, or did the job ask for none?)"
        }
        Some(Ok(count)) => return Ok(Census::Gpus(count as usize)),
        Some(Err(cause)) => {
            return Err(Error::Failed(format!(
                "the NVIDIA driver does not start ({:?}); check `nvidia-smi`, or use --device cpu",
                cause.0
            )));
        }
    };
    match sign_of_a_gpu() {
        None => Ok(Census::None(cause)),
        Some(sign) => Err(Error::Failed(format!(
            "{sign}, but {cause}; check `nvidia-smi` and LD_LIBRARY_PATH, give a container the driver \
             (`apptainer --nv`, `docker --gpus`), or use --device cpu"
        ))),
    }
}

/// What shows, without the driver's library, that this process is meant to have a GPU.
fn sign_of_a_gpu() -> Option<&'static str> {
    // `NoDevFiles` is how Slurm hides the cards from a job that asked for none.
    if env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|visible| matches!(&*visible, "" | "-1" | "NoDevFiles")) {
        return None;
    }
    let listed = |variable| env::var(variable).is_ok_and(|cards| !cards.is_empty());
    let counted = env::var("SLURM_GPUS_ON_NODE").is_ok_and(|count| count.parse().is_ok_and(|count: u32| count > 0));
    if counted || listed("SLURM_JOB_GPUS") || listed("SLURM_STEP_GPUS") {
        return Some("Slurm gave this job a GPU");
    }
    // A job without GPUs sees the files of its node's cards too, but may not open them.
    (0..16).any(|card| File::open(format!("/dev/nvidia{card}")).is_ok()).then_some("this machine has a GPU")
}

/// The driver's own version, such as `570.86.15`: that in its library's name, or else the kernel module's.
pub fn driver_release() -> Option<String> {
    let file = library::driver()?.canonicalize().ok()?;
    let in_name = file.file_name()?.to_str()?.strip_prefix("libcuda.so.");
    match in_name.filter(|release| release.split('.').next() != Some("1")) {
        Some(release) => Some(release.into()),
        None => std::fs::read_to_string("/sys/module/nvidia/version").ok().map(|release| release.trim().into()),
    }
}

/// Asks the driver for 32 hardware queues. With its default of 8, the streams of packed runs wait on each other.
///
/// # Safety
/// It sets an environment variable, so no other thread may be running.
pub unsafe fn widen_hardware_queues() {
    const SETTING: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
    if env::var_os(SETTING).is_none() {
        // SAFETY: the caller vouches that this is the only thread.
        unsafe { env::set_var(SETTING, "32") };
    }
}

/// Refuses a GPU that this build cannot drive.
pub(super) fn check_build() -> Result<()> {
    let Some((built, _)) = TOOLKIT_VERSION else {
        return Err(Error::Failed(
            "this machine has a GPU, but langevin was built without CUDA kernels because nvcc was not found; \
             rebuild it with `make`, or pass --device cpu"
                .into(),
        ));
    };
    match driver_version() {
        None => Err(Error::Failed("no NVIDIA driver (libcuda.so.1) was found".into())),
        Some((major @ ..12, minor)) => Err(Error::Failed(format!(
            "the NVIDIA driver is too old: it supports CUDA {major}.{minor}, and the kernels need 12.0 or later; update \
             the driver, or pass --device cpu"
        ))),
        Some((major, minor)) if major < built => Err(Error::Failed(format!(
            "the NVIDIA driver is too old: it supports CUDA {major}.{minor}, and the kernels were built with CUDA {built}; \
             rebuild with `make CUDA={major}`, update the driver, or pass --device cpu"
        ))),
        _ => Ok(()),
    }
}

impl From<DriverError> for Error {
    fn from(cause: DriverError) -> Self {
        let cure = match cause.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                "the GPU is out of memory; free it of other jobs, pack fewer runs (--pack), or choose another with --device cuda:N"
            }
            CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
                "this build has no code that the driver can load on this GPU; rebuild with a toolkit no newer than the driver"
            }
            _ => {
                "the GPU failed; checkpoints are intact, so the same command continues, and `langevin doctor` tests the card"
            }
        };
        Self::Failed(format!("{cure} ({:?})", cause.0))
    }
}
