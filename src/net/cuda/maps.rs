//! Activations and gradients in bf16, laid out as `kernels/net/maps.cuh` says.

use super::layer::{GROUP, padded};
use crate::error::Result;
use crate::gpu::{Buffer, Pointer, Stream, mirror};
use half::bf16;

/// The sizes of a square feature map.
#[derive(Debug, Clone, Copy)]
pub(super) struct MapShape {
    /// Of [`GROUP`] images each.
    pub groups: usize,
    pub side: usize,
    /// With padding.
    pub channels: usize,
}

impl MapShape {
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

pub(super) struct FeatureMap {
    pub shape: MapShape,
    pub values: Buffer<bf16>,
}

impl FeatureMap {
    pub fn new(stream: &Stream, shape: MapShape) -> Result<Self> {
        Ok(Self { shape, values: stream.zeros(shape.len())? })
    }
}

/// Where a kernel's epilogue writes. The sizes are those of the GEMM's result, before any pool or unpooling.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(super) struct EpilogueOutput {
    pairs: Pointer,
    masks: Pointer,
    bias: Pointer,
    groups: u32,
    side: u32,
    channels: u32,
    pooled: u32,
}

mirror! {
    "net/maps.cuh";
    EpilogueOutput { pairs, masks, bias, groups, side, channels, pooled }
}

impl EpilogueOutput {
    pub const NONE: Self = Self {
        pairs: Pointer::NULL,
        masks: Pointer::NULL,
        bias: Pointer::NULL,
        groups: 0,
        side: 0,
        channels: 0,
        pooled: 0,
    };

    fn new(sums: MapShape, to: &FeatureMap, masks: &Buffer<u16>, bias: Pointer) -> Self {
        Self {
            pairs: to.values.pointer(),
            masks: masks.pointer(),
            bias,
            groups: sums.groups as u32,
            side: sums.side as u32,
            channels: sums.channels as u32,
            pooled: (sums.side != to.shape.side).into(),
        }
    }
}

/// A ReLU with or without a pool: its result, and the masks that say where the backward pass lets a gradient through.
pub(super) struct Activation {
    /// Of its input.
    pub shape: MapShape,
    pub result: FeatureMap,
    pub masks: Buffer<u16>,
}

impl Activation {
    pub fn new(stream: &Stream, shape: MapShape, pooled: bool) -> Result<Self> {
        let result = FeatureMap::new(stream, if pooled { shape.windows() } else { shape })?;
        Ok(Self { shape, result, masks: stream.zeros(shape.windows().len() / 4)? })
    }

    /// For the kernel that computes its input.
    pub fn forward(&self, bias: Pointer) -> EpilogueOutput {
        EpilogueOutput::new(self.shape, &self.result, &self.masks, bias)
    }

    /// For the kernel that computes the gradient of its result, and so that of its input.
    pub fn backward(&self, input_gradient: &FeatureMap) -> EpilogueOutput {
        EpilogueOutput::new(self.result.shape, input_gradient, &self.masks, Pointer::NULL)
    }
}
