//! The backend of each kind of device.

use super::backend::{NetBackend, NetPrecision, Problem};
use super::hessian::products::HessianProducts;
use super::{cpu, cuda};
use crate::control::Control;
use crate::device::Device;
use crate::error::Result;
use crate::store::Reader;

/// A network on a device, with all weights still to be set. On a GPU it has kernels that have passed their check there.
pub fn open(device: &Device, problem: Problem, control: &Control) -> Result<Box<dyn NetBackend>> {
    open_continuing(device, problem, None, &mut |change| control.note(change), control)
}

/// [`open`] for a job: with the kernels that its `checkpoint` began with, and with any other choice told to `record`.
pub(super) fn open_continuing(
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

/// The Hessian of a problem's net at these weights. It is in f32, whatever the problem's precision.
pub fn open_hessian(
    device: &Device,
    problem: &Problem,
    weights: &[f32],
    control: &Control,
) -> Result<Box<dyn HessianProducts>> {
    let problem = Problem { precision: NetPrecision::F32, optimizer: Default::default(), ..problem.clone() };
    Ok(match device {
        Device::Cpu => Box::new(cpu::CpuHessian::new(problem, weights, control)?),
        Device::Cuda(gpu) => Box::new(cuda::CudaHessian::new(gpu, &problem, weights, control)?),
    })
}
