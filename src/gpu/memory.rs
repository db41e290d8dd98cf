//! Device memory.

use super::{Mirrored, Stream};
use crate::error::Result;
use bytemuck::{Pod, Zeroable};
use cudarc::driver::{CudaSlice, DevicePtr};
use std::marker::PhantomData;

/// A device address, as a kernel's argument holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Pointer(pub u64);

impl Mirrored for Pointer {
    #[cfg(test)]
    fn cuda_type() -> String {
        "void*".into()
    }
}

impl Pointer {
    pub const NULL: Self = Self(0);
}

/// An array on the device, freed in the order of the stream that made it.
pub struct Buffer<T> {
    bytes: CudaSlice<u8>,
    length: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }
}

/// A kernel can be given only elements whose layout it shares.
impl<T: Mirrored> Buffer<T> {
    pub fn pointer(&self) -> Pointer {
        self.at(0)
    }

    /// The address of one element.
    pub fn at(&self, index: usize) -> Pointer {
        assert!(index <= self.length, "element {index} of {}", self.length);
        Pointer(self.bytes.device_ptr(self.bytes.stream()).0 + (index * size_of::<T>()) as u64)
    }
}

impl Stream {
    pub fn zeros<T: Pod>(&self, length: usize) -> Result<Buffer<T>> {
        let bytes = self.inner.alloc_zeros((length * size_of::<T>()).max(1))?;
        Ok(Buffer { bytes, length, element: PhantomData })
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.zeros(values.len())?;
        self.write(&mut buffer, values)?;
        Ok(buffer)
    }

    /// Overwrites the start of `buffer`, and waits for that.
    pub fn write<T: Pod>(&self, buffer: &mut Buffer<T>, values: &[T]) -> Result<()> {
        if !values.is_empty() {
            self.inner.memcpy_htod(bytemuck::cast_slice::<T, u8>(values), &mut buffer.bytes)?;
        }
        self.wait()
    }

    /// Fills `values` from the start of `buffer`, once the queued work is done.
    pub fn read<T: Pod>(&self, buffer: &Buffer<T>, values: &mut [T]) -> Result<()> {
        let bytes = bytemuck::cast_slice_mut::<T, u8>(values);
        if !bytes.is_empty() {
            self.inner.memcpy_dtoh(&buffer.bytes.slice(..bytes.len()), bytes)?;
        }
        self.wait()
    }

    pub fn download<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(buffer.length);
        self.read(buffer, &mut values)?;
        Ok(values)
    }

    /// Queues a copy between two buffers of one length.
    pub fn copy<T: Pod>(&self, from: &Buffer<T>, to: &mut Buffer<T>) -> Result<()> {
        Ok(self.inner.memcpy_dtod(&from.bytes, &mut to.bytes)?)
    }

    pub fn clear<T: Pod>(&self, buffer: &mut Buffer<T>) -> Result<()> {
        Ok(self.inner.memset_zeros(&mut buffer.bytes)?)
    }
}
