//! The GEMM kernels of both families, and the ways to cover a pass with one. Their sources list the tiles, and tell
//! the host about them.

use super::layer::{GROUP, WeightedLayer};
use super::selection::{KernelFamily, Pass, TileKind};
use crate::error::{Error, Result};
use crate::gpu::{Kernel, Launch, Pointer, Stream, mirror};
use bytemuck::{Pod, Zeroable};
use std::fmt;
use std::sync::Arc;

const MAX_TILES: usize = 256;
/// Tensors and boxes count 8-byte elements along their first dimension: a channel of eight images or outputs is two.
pub(super) const ELEMENTS_PER_CHANNEL: usize = 2;
/// A split of fewer K steps costs more than it saves.
const MIN_STEPS: usize = 2;
/// The largest cluster that every Hopper card can place.
const LARGEST_CLUSTER: usize = 8;

/// What a kernel's source says of it.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct TileDescription {
    pass: u32,
    /// Channels, width, rows and images.
    pub shape: [u32; 4],
    /// Of its shared-memory pipeline.
    stages: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// Blocks that fit on one of Hopper's SMs.
    pub resident: u32,
    /// 1 if it can reduce split sums in a cluster.
    pub can_cluster: u32,
    /// The sizes of what one K step loads of each operand.
    pub boxes: [[u32; 4]; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct DescribeArguments {
    descriptions: Pointer,
}

mirror! {
    "net/tile.cuh";
    TileDescription { pass, shape, stages, threads, shared_bytes, resident, can_cluster, boxes }
    DescribeArguments { descriptions };
    "MATRIX_ELEMENTS / 8" = ELEMENTS_PER_CHANNEL,
    "MATRIX_BYTES / sizeof(u16) / 8" = GROUP,
    "u32(PassName::forward)" = Pass::Forward as u32,
    "u32(PassName::backward)" = Pass::Backward as u32,
    "u32(PassName::weights)" = Pass::Weights as u32,
}

/// One GEMM kernel.
pub struct Tile {
    pub family: KernelFamily,
    pub pass: Pass,
    pub kind: TileKind,
    /// Its name in the table.
    pub name: String,
    pub(super) description: TileDescription,
    pub(super) kernel: Kernel,
}

impl Tile {
    /// Every tile of a family.
    pub fn all(stream: &Stream, family: KernelFamily) -> Result<Arc<Vec<Self>>> {
        let module =
            stream.gpu.module(if family == KernelFamily::Wgmma { "net/products_sm90a" } else { "net/products" })?;
        stream.gpu.shared(&format!("{family} tiles"), || {
            let descriptions = stream.zeros::<TileDescription>(MAX_TILES)?;
            let arguments = DescribeArguments { descriptions: descriptions.pointer() };
            // SAFETY: no family has that many tiles, and the download waits for the kernel.
            unsafe { stream.launch(&module.kernel("describe_tiles")?, Launch::blocks(1, 1), &arguments) }?;
            let described = stream.download(&descriptions)?.into_iter().take_while(|tile| tile.threads > 0);
            let load = |description: TileDescription| {
                let pass = Pass::ALL[description.pass as usize];
                let shape = description.shape.map(|size| size.to_string());
                let name = format!("{}_{}", shape.join("x"), description.stages);
                let kernel = module
                    .kernel(&format!("{family}_{pass}_{name}"))?
                    .with_shared_memory(description.shared_bytes)?
                    .preferring_shared_memory()?;
                Ok(Self {
                    family,
                    pass,
                    kind: TileKind::of(description.shape[2] == 1, pass),
                    name,
                    description,
                    kernel,
                })
            };
            described.map(load).collect()
        })
    }

    /// A tile must lie inside the map, but one that is two wide must cover it.
    pub fn serves(&self, layer: &WeightedLayer, pass: Pass) -> bool {
        let width = self.description.shape[1] as usize;
        let side = layer.output_side();
        (self.pass, self.kind) == (pass, TileKind::of(layer.dense, pass))
            && if width == 2 { side <= 2 } else { side >= width }
    }

    /// The tile that the table means by `name`.
    pub fn named<'a>(tiles: &'a [Self], name: &str, layer: &WeightedLayer, pass: Pass) -> Result<&'a Self> {
        let fitting = || tiles.iter().filter(|tile| tile.serves(layer, pass));
        fitting().find(|tile| tile.name == name).ok_or_else(|| {
            let known: Vec<&str> = fitting().map(|tile| tile.name.as_str()).collect();
            Error::Input(format!(
                "the table of tiles names {name} for a map of side {}, where this build has {}",
                layer.side,
                known.join(", ")
            ))
        })
    }

    /// The tiles along each axis of a pass, and the steps along K of each.
    pub(super) fn cover(&self, layer: &WeightedLayer, images: usize) -> ([usize; 4], usize) {
        let [channels, width, rows, tile_images] = self.description.shape.map(|size| size as usize);
        let [a_channels, b_channels] = self.description.boxes.map(|sizes| sizes[0] as usize / ELEMENTS_PER_CHANNEL);
        let side = layer.output_side();
        let inputs = layer.padded().tap_inputs();
        let outputs = layer.padded().outputs;
        let [across, down, along] =
            [side.div_ceil(width), side.div_ceil(rows), images.next_multiple_of(GROUP).div_ceil(tile_images)];
        match self.pass {
            Pass::Forward => ([outputs.div_ceil(channels), across, down, along], inputs.div_ceil(b_channels)),
            Pass::Backward => ([inputs.div_ceil(channels), across, down, along], outputs.div_ceil(b_channels)),
            Pass::Weights => ([inputs.div_ceil(channels), outputs.div_ceil(a_channels), 1, 1], across * down * along),
        }
    }

    /// This tile on a layer, with its sums split to make up to `blocks` blocks.
    pub fn split(&self, layer: &WeightedLayer, images: usize, blocks: usize) -> TileChoice<'_> {
        let (counts, steps) = self.cover(layer, images);
        let splits = (blocks / counts.iter().product::<usize>()).min(steps / MIN_STEPS).max(1);
        TileChoice { tile: self, splits, clustered: false, max_blocks: u32::MAX }
    }
}

/// The kernel's name in a profile.
impl fmt::Display for Tile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}_{}_{}", self.family, self.pass, self.name)
    }
}

/// How one pass of one layer is run.
#[derive(Clone, Copy)]
pub struct TileChoice<'a> {
    pub tile: &'a Tile,
    /// The parts into which each sum is cut along K.
    pub splits: usize,
    /// Whether those parts are reduced in a cluster's shared memory. It needs [`can_cluster`](Self::can_cluster).
    pub clustered: bool,
    /// A cap on the grid of a `wgmma` kernel, whose blocks then take several work items each.
    pub max_blocks: u32,
}

impl TileChoice<'_> {
    pub fn can_cluster(&self) -> bool {
        self.tile.description.can_cluster == 1 && (2..=LARGEST_CLUSTER).contains(&self.splits)
    }

    /// Whether another tile of the family, with as many splits, adds up the same terms in the same order.
    pub fn sums_in_same_order(&self, other: &Tile) -> bool {
        // In the first two passes K runs over channels, which every tile steps through alike. In a weight gradient it
        // runs over the tile's positions and images, unless these are only images and are never cut.
        let steps_alike = self.tile.description.shape[1..] == other.description.shape[1..];
        self.tile.pass != Pass::Weights || steps_alike || (self.tile.kind == TileKind::DenseWeights && self.splits == 1)
    }
}
