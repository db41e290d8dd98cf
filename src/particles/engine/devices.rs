//! The backend of each kind of device.

use super::backend::{ParticleBackend, Task};
use super::cpu::CpuParticles;
use super::cuda::CudaParticles;
use super::memory;
use super::real::Real;
use crate::control::Control;
use crate::device::Device;
use crate::error::Result;

pub fn open<'a, T: Real>(
    device: &Device,
    task: Task<'a>,
    control: &Control,
) -> Result<Box<dyn ParticleBackend<T> + 'a>> {
    Ok(match device {
        Device::Cpu => {
            let cpu = CpuParticles::new(task);
            memory::check_model_fits(cpu.bytes())?;
            Box::new(cpu)
        }
        Device::Cuda(gpu) => Box::new(CudaParticles::new(gpu, task, control)?),
    })
}
