//! What the driver says of a GPU before any context is made on it.

use crate::error::{Error, Result};
use cudarc::driver::result;
use cudarc::driver::sys::{CUcomputemode, CUdevice_attribute};
use std::fmt;

#[derive(Debug, Clone)]
pub struct Card {
    /// Its place among the visible GPUs.
    pub ordinal: usize,
    pub name: String,
    pub capability: (i32, i32),
    /// For sizing grids. Nothing that decides a result's bits may depend on it.
    pub multiprocessors: u32,
    /// The most shared memory that a block may ask for. The same holds of it.
    pub shared_bytes: u32,
    pub(super) uuid: String,
    /// Whether only one process at a time may have a context on it.
    pub(super) is_exclusive: bool,
}

impl Card {
    /// Refuses a card that this build cannot drive.
    pub fn at(ordinal: usize) -> Result<Self> {
        use CUdevice_attribute::*;
        super::driver::check_build()?;
        result::init()?;
        let device = result::device::get(ordinal as i32)?;
        // SAFETY: the driver has just given us this device.
        let attribute = |which| unsafe { result::device::get_attribute(device, which) };
        let name = result::device::get_name(device)?;
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < 8 {
            return Err(Error::Failed(format!(
                "{name} has compute capability {major}.{minor}, and the kernels need 8.0 (Ampere) or later; pass --device cpu"
            )));
        }
        let mode = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?;
        Ok(Self {
            ordinal,
            name,
            capability: (major, minor),
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
            shared_bytes: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as u32,
            uuid: hex::encode(result::device::get_uuid(device)?.bytes.map(|byte| byte.to_ne_bytes()[0])),
            is_exclusive: mode == CUcomputemode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS as i32,
        })
    }

    pub fn is_hopper(&self) -> bool {
        self.capability == (9, 0)
    }

    /// Whether kernels may overlap. Drivers before CUDA 12.3 cannot capture a programmatic dependent launch in a graph.
    pub fn can_overlap(&self) -> bool {
        super::driver_version() >= Some((12, 3))
    }
}

impl fmt::Display for Card {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "cuda:{} ({}, sm_{}{})", self.ordinal, self.name, self.capability.0, self.capability.1)
    }
}
