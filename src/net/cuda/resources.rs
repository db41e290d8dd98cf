//! What all of a bf16 network's launch plans share: its streams, kernels and parameters.

use super::auxiliary::AuxiliaryKernels;
use super::layout::ParameterLayout;
use super::products::Propagation;
use super::selection::{KernelSelection, Pass};
use super::tile::{Tile, TileChoice};
use super::update::Parameters;
use super::variant::{LayerPass, StepVariant, Switch};
use crate::error::Result;
use crate::gpu::Stream;
use crate::net::optimizer::NetOptimizer;
use std::sync::Arc;

/// The streams that take weight gradients in turn, beside the chain of data gradients.
pub(super) const SIDE_STREAMS: usize = 2;

pub(super) struct Bf16Resources {
    pub stream: Stream,
    /// Those of the weight gradients, and then one that may gather the next batch.
    pub side_streams: [Stream; SIDE_STREAMS + 1],
    pub auxiliary: AuxiliaryKernels,
    pub tiles: Arc<Vec<Tile>>,
    pub selection: KernelSelection,
    /// Plans follow the variant that it had when they were made.
    pub variant: StepVariant,
    pub layout: ParameterLayout,
    pub parameters: Parameters,
}

impl Bf16Resources {
    pub fn new(
        stream: &Stream,
        layout: ParameterLayout,
        optimizer: &NetOptimizer,
        selection: KernelSelection,
        variant: StepVariant,
    ) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            side_streams: [stream.gpu.stream()?, stream.gpu.stream()?, stream.gpu.stream()?],
            auxiliary: AuxiliaryKernels::new(stream)?,
            tiles: Tile::all(stream, selection.family)?,
            parameters: layout.allocate(optimizer)?,
            layout,
            selection,
            variant,
        })
    }

    /// The tile and splits of one pass of a layer, under the current variant.
    pub fn choose(&self, index: usize, pass: Pass, images: usize) -> Result<TileChoice<'_>> {
        let work = LayerPass::new(self.layout.layers[index], pass, images);
        let mut choice = work.by_table(&self.selection, &self.tiles)?;
        if let Some(name) = self.variant.tiles.get(&work) {
            choice.tile = Tile::named(&self.tiles, name, &work.layer, pass)?;
        }
        choice.clustered = self.variant.has(Switch::Clusters) && choice.can_cluster();
        if self.variant.has(Switch::NarrowSides) && pass == Pass::Weights && Self::side_stream_of(index).is_some() {
            choice.max_blocks = self.stream.gpu.multiprocessors;
        }
        Ok(choice)
    }

    /// Tells a GEMM of the one that is launched after it, which is that of the layer at `index`.
    pub fn link(&self, gemm: &mut Propagation, next: &Propagation, index: usize) {
        gemm.precede(next.can_crowd && !self.variant.has(Switch::EagerStarts));
        if self.variant.has(Switch::Prefetch) {
            gemm.prefetch(&self.layout.layers[index], self.layout.operands(&self.parameters, index).0);
        }
    }

    /// The side stream of a layer's weight gradient. The first layer's ends the main chain instead.
    pub fn side_stream_of(index: usize) -> Option<usize> {
        (index > 0).then_some(index % SIDE_STREAMS)
    }
}
