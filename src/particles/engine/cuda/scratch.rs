//! Device memory that grows to the largest size asked of it, and keeps nothing when it does.

use crate::error::Result;
use crate::gpu::{Buffer, Mirrored, Pointer, Stream};
use bytemuck::Pod;

pub struct Scratch<T> {
    stream: Stream,
    pub buffer: Buffer<T>,
}

impl<T: Pod + Mirrored> Scratch<T> {
    /// It is made, written and freed in the order of this stream.
    pub fn new(stream: &Stream) -> Result<Self> {
        Ok(Self { stream: stream.clone(), buffer: stream.zeros(0)? })
    }

    pub fn reserve(&mut self, length: usize) -> Result<Pointer> {
        if self.buffer.len() < length {
            // Freed first, or both would have to fit.
            self.buffer = self.stream.zeros(0)?;
            self.buffer = self.stream.zeros(length)?;
        }
        Ok(self.buffer.pointer())
    }

    pub fn zeros(&mut self, length: usize) -> Result<Pointer> {
        self.stream.clear(&mut self.buffer)?;
        self.reserve(length)
    }

    pub fn fill(&mut self, values: &[T]) -> Result<Pointer> {
        let pointer = self.reserve(values.len())?;
        self.stream.write(&mut self.buffer, values).map(|()| pointer)
    }

    /// Waits for `stream` alone, so whatever another stream writes here must be done.
    pub fn read(&self, stream: &Stream, length: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(length);
        stream.read(&self.buffer, &mut values).map(|()| values)
    }
}
