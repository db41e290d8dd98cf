//! Activations and gradients in bf16, laid out as `kernels/net/maps.cuh` says.

use super::stage::{GROUP, padded};
use crate::error::Result;
use crate::gpu::{Buffer, Pointer, Stream};
use half::bf16;

/// The sizes of a map.
#[derive(Debug, Clone, Copy)]
pub(super) struct Extent {
    pub groups: usize,
    pub side: usize,
    /// With padding.
    pub channels: usize,
}

impl Extent {
    pub fn new(images: usize, side: usize, channels: usize) -> Self {
        Self { groups: images.div_ceil(GROUP), side, channels: padded(channels) }
    }

    pub fn len(self) -> usize {
        self.groups * GROUP * self.side * self.side * self.channels
    }

    /// A position for each 2×2 window.
    pub fn windows(self) -> Self {
        Self { side: self.side.div_ceil(2), ..self }
    }
}

pub(super) struct Map {
    pub extent: Extent,
    pub values: Buffer<bf16>,
}

impl Map {
    pub fn new(stream: &Stream, extent: Extent) -> Result<Self> {
        Ok(Self { extent, values: stream.zeros(extent.len())? })
    }
}

/// `Output` in `kernels/net/maps.cuh`.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(super) struct Output {
    pairs: Pointer,
    gates: Pointer,
    bias: Pointer,
    sizes: [u32; 3],
    pooled: u32,
}

impl Output {
    pub const NONE: Self =
        Self { pairs: Pointer::NULL, gates: Pointer::NULL, bias: Pointer::NULL, sizes: [0; 3], pooled: 0 };

    fn new(sums: Extent, to: &Map, gates: &Buffer<u16>, bias: Pointer) -> Self {
        Self {
            pairs: to.values.pointer(),
            gates: gates.pointer(),
            bias,
            sizes: [sums.groups, sums.side, sums.channels].map(|size| size as u32),
            pooled: (sums.side != to.extent.side).into(),
        }
    }
}

/// A ReLU with or without a pool: what it gave, and what it lets through on the way back.
pub(super) struct Activation {
    /// Of what it is given.
    pub extent: Extent,
    pub result: Map,
    pub gates: Buffer<u16>,
}

impl Activation {
    pub fn new(stream: &Stream, extent: Extent, pooled: bool) -> Result<Self> {
        let result = Map::new(stream, if pooled { extent.windows() } else { extent })?;
        Ok(Self { extent, result, gates: stream.zeros(extent.windows().len() / 4)? })
    }

    /// For the kernel that computes its input.
    pub fn forward(&self, bias: Pointer) -> Output {
        Output::new(self.extent, &self.result, &self.gates, bias)
    }

    /// For the kernel that computes the gradient of its result, and so that of its input.
    pub fn backward(&self, input_gradient: &Map) -> Output {
        Output::new(self.result.extent, input_gradient, &self.gates, Pointer::NULL)
    }
}
