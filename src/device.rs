//! Choosing where to compute.

use crate::control::Control;
use crate::error::{Error, Result, require};
use crate::gpu::{self, Census, Gpu};
use crate::settings::items_as_text;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

/// Where to compute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// Every visible GPU, or the CPU on a machine that has none.
    #[default]
    Auto,
    /// Every core that the process may use.
    Cpu,
    /// Every visible GPU.
    Cuda,
    /// One of the visible GPUs.
    CudaAt(usize),
}

/// An open device.
#[derive(Clone)]
pub enum Device {
    Cpu,
    Cuda(Arc<Gpu>),
}

impl DeviceChoice {
    /// Every device that the choice covers: at least one.
    pub fn open_all(self, control: &Control) -> Result<Vec<Device>> {
        self.open_up_to(usize::MAX, control)
    }

    /// The first device that the choice covers, for work that uses only one.
    pub fn open(self, control: &Control) -> Result<Device> {
        Ok(self.open_up_to(1, control)?.remove(0))
    }

    /// The GPUs that the choice covers, by their places among the visible ones. It is empty for the CPU.
    pub fn ordinals(self) -> Result<Range<usize>> {
        if self == Self::Cpu {
            return Ok(0..0);
        }
        let count = match gpu::census()? {
            Census::Gpus(count) => count,
            Census::None(_) if self == Self::Auto => return Ok(0..0),
            Census::None(cause) => {
                return Err(Error::Failed(format!("{cause}; use a machine with a GPU, or --device cpu")));
            }
        };
        let Self::CudaAt(ordinal) = self else { return Ok(0..count) };
        require!(ordinal < count, "there is no cuda:{ordinal}: the visible GPUs are numbered 0 to {}", count - 1);
        Ok(ordinal..ordinal + 1)
    }

    fn open_up_to(self, most: usize, control: &Control) -> Result<Vec<Device>> {
        match self.ordinals()? {
            none if none.is_empty() => Ok(vec![Device::Cpu]),
            ordinals => ordinals.take(most).map(|ordinal| Gpu::open(ordinal, control).map(Device::Cuda)).collect(),
        }
    }
}

items_as_text!(DeviceChoice);

impl fmt::Display for DeviceChoice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Cpu => out.write_str("cpu"),
            Self::Cuda => out.write_str("cuda"),
            Self::CudaAt(ordinal) => write!(out, "cuda:{ordinal}"),
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda),
            _ => text
                .strip_prefix("cuda:")
                .and_then(|ordinal| ordinal.parse().ok())
                .map(Self::CudaAt)
                .ok_or_else(|| "expected auto, cpu, cuda or cuda:N".into()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => write!(out, "cpu ({}, {} threads)", simd_name(), rayon::current_num_threads()),
            Self::Cuda(gpu) => gpu.fmt(out),
        }
    }
}

/// The widest vector instructions that this CPU has, or those that `LANGEVIN_SIMD=avx2|scalar` limits it to.
pub fn simd() -> pulp::Arch {
    static CHOSEN: std::sync::LazyLock<pulp::Arch> =
        std::sync::LazyLock::new(|| match std::env::var("LANGEVIN_SIMD").as_deref() {
            Ok("scalar") => pulp::Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => pulp::x86::V3::try_new().map_or(pulp::Arch::Scalar, pulp::Arch::V3),
            _ => pulp::Arch::new(),
        });
    *CHOSEN
}

fn simd_name() -> &'static str {
    match simd() {
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V4(_) => "AVX-512",
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V3(_) => "AVX2",
        #[cfg(target_arch = "aarch64")]
        pulp::Arch::Neon(_) => "NEON",
        _ => "no SIMD",
    }
}
