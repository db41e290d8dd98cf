//! Device memory that grows to the largest size asked of it, and keeps nothing when it does.

use crate::error::Result;
use crate::gpu::{Buffer, Pointer, Queue};
use bytemuck::Pod;

pub struct Scratch<T> {
    queue: Queue,
    pub buffer: Buffer<T>,
}

impl<T: Pod> Scratch<T> {
    /// It is made, written and freed in the order of this queue.
    pub fn new(queue: &Queue) -> Result<Self> {
        Ok(Self { queue: queue.clone(), buffer: queue.zeros(0)? })
    }

    pub fn reserve(&mut self, length: usize) -> Result<Pointer> {
        if self.buffer.len() < length {
            // Freed first, or both would have to fit.
            self.buffer = self.queue.zeros(0)?;
            self.buffer = self.queue.zeros(length)?;
        }
        Ok(self.buffer.pointer())
    }

    pub fn zeros(&mut self, length: usize) -> Result<Pointer> {
        self.queue.clear(&mut self.buffer)?;
        self.reserve(length)
    }

    pub fn fill(&mut self, values: &[T]) -> Result<Pointer> {
        let pointer = self.reserve(values.len())?;
        self.queue.write(&mut self.buffer, values).map(|()| pointer)
    }

    /// Waits for `queue` alone, so whatever another queue writes here must be done.
    pub fn read(&self, queue: &Queue, length: usize) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(length);
        queue.read(&self.buffer, &mut values).map(|()| values)
    }
}
