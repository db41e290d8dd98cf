//! The product kernels of both families, and the ways to cover a pass with one. Their sources list the tiles, and tell
//! the host about them.

use super::selection::{Family, Kind, Pass};
use super::stage::{GROUP, Stage};
use crate::error::{Error, Result};
use crate::gpu::{Kernel, Launch, Stream};
use bytemuck::{Pod, Zeroable};
use std::fmt;
use std::sync::Arc;

const MOST_TILES: usize = 256;
/// Tensors and boxes count 8-byte elements along their first dimension: a channel of eight images or outputs is two.
pub(super) const ELEMENTS_PER_CHANNEL: usize = 2;
/// A split of fewer steps costs more than it saves.
const FEWEST_STEPS: usize = 2;
/// The largest cluster that every Hopper card can place.
const LARGEST_CLUSTER: usize = 8;

/// `Description` in `kernels/net/tile.cuh`.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Description {
    pass: u32,
    /// Channels, width, rows and images.
    pub shape: [u32; 4],
    stages: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    /// Blocks that fit on one of Hopper's SMs.
    pub resident: u32,
    /// 1 if it can join split sums in a cluster.
    pub can_cluster: u32,
    pub boxes: [[u32; 4]; 2],
}

/// One product kernel.
pub struct Tile {
    pub family: Family,
    pub pass: Pass,
    pub kind: Kind,
    /// Its name in the table.
    pub name: String,
    pub(super) description: Description,
    pub(super) kernel: Kernel,
}

impl Tile {
    /// Every tile of a family.
    pub fn all(stream: &Stream, family: Family) -> Result<Arc<Vec<Self>>> {
        let module = stream.gpu.module(if family == Family::Wgmma { "net/products_sm90a" } else { "net/products" })?;
        stream.gpu.shared(&format!("{family} tiles"), || {
            let descriptions = stream.zeros::<Description>(MOST_TILES)?;
            // SAFETY: no family has that many tiles, and the download waits for the kernel.
            unsafe { stream.launch(&module.kernel("describe_tiles")?, Launch::blocks(1, 1), &descriptions.pointer()) }?;
            let described = stream.download(&descriptions)?.into_iter().take_while(|tile| tile.threads > 0);
            let load = |description: Description| {
                let (pass, shape) =
                    (Pass::ALL[description.pass as usize], description.shape.map(|size| size.to_string()));
                let name = format!("{}_{}", shape.join("x"), description.stages);
                let kernel = module
                    .kernel(&format!("{family}_{pass}_{name}"))?
                    .with_shared_memory(description.shared_bytes)?
                    .preferring_shared_memory()?;
                Ok(Self { family, pass, kind: Kind::of(description.shape[2] == 1, pass), name, description, kernel })
            };
            described.map(load).collect()
        })
    }

    /// A tile must lie inside the map, but one that is two wide must cover it.
    pub fn serves(&self, stage: &Stage, pass: Pass) -> bool {
        let (width, side) = (self.description.shape[1] as usize, stage.output_side());
        (self.pass, self.kind) == (pass, Kind::of(stage.dense, pass))
            && if width == 2 { side <= 2 } else { side >= width }
    }

    /// The tile that the table means by `name`.
    pub fn named<'a>(tiles: &'a [Self], name: &str, stage: &Stage, pass: Pass) -> Result<&'a Self> {
        let fitting = || tiles.iter().filter(|tile| tile.serves(stage, pass));
        fitting().find(|tile| tile.name == name).ok_or_else(|| {
            let known: Vec<&str> = fitting().map(|tile| tile.name.as_str()).collect();
            Error::Input(format!(
                "the table of tiles names {name} for a map of side {}, where this build has {}",
                stage.side,
                known.join(", ")
            ))
        })
    }

    /// The tiles along each axis of a pass, and the steps along K of each.
    pub(super) fn cover(&self, stage: &Stage, images: usize) -> ([usize; 4], usize) {
        let [channels, width, rows, tile_images] = self.description.shape.map(|size| size as usize);
        let [a_channels, b_channels] = self.description.boxes.map(|sizes| sizes[0] as usize / ELEMENTS_PER_CHANNEL);
        let (side, inputs, outputs) = (stage.output_side(), stage.padded().tap_inputs(), stage.padded().outputs);
        let [across, down, along] =
            [side.div_ceil(width), side.div_ceil(rows), images.next_multiple_of(GROUP).div_ceil(tile_images)];
        match self.pass {
            Pass::Forward => ([outputs.div_ceil(channels), across, down, along], inputs.div_ceil(b_channels)),
            Pass::Backward => ([inputs.div_ceil(channels), across, down, along], outputs.div_ceil(b_channels)),
            Pass::Weights => ([inputs.div_ceil(channels), outputs.div_ceil(a_channels), 1, 1], across * down * along),
        }
    }

    /// This tile on a stage, with its sums split to make up to `blocks` blocks.
    pub fn split(&self, stage: &Stage, images: usize, blocks: usize) -> Choice<'_> {
        let (counts, steps) = self.cover(stage, images);
        let splits = (blocks / counts.iter().product::<usize>()).min(steps / FEWEST_STEPS).max(1);
        Choice { tile: self, splits, clustered: false, most_blocks: u32::MAX }
    }
}

/// The kernel's name in a profile.
impl fmt::Display for Tile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}_{}_{}", self.family, self.pass, self.name)
    }
}

/// How one pass of one stage is run.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    pub tile: &'a Tile,
    /// The parts into which each sum is cut along K.
    pub splits: usize,
    /// Whether those parts are joined in a cluster's shared memory. It needs [`can_cluster`](Self::can_cluster).
    pub clustered: bool,
    /// A cap on the grid of a `wgmma` kernel, whose blocks then take several shares each.
    pub most_blocks: u32,
}

impl Choice<'_> {
    pub fn can_cluster(&self) -> bool {
        self.tile.description.can_cluster == 1 && (2..=LARGEST_CLUSTER).contains(&self.splits)
    }

    /// Whether another tile of the family, with as many splits, adds up the same terms in the same order.
    pub fn sums_alike(&self, other: &Tile) -> bool {
        // In the first two passes K runs over channels, which every tile steps through alike. In a weight gradient it
        // runs over the tile's positions and images, unless these are only images and are never cut.
        let steps_alike = self.tile.description.shape[1..] == other.description.shape[1..];
        self.tile.pass != Pass::Weights || steps_alike || (self.tile.kind == Kind::DenseWeights && self.splits == 1)
    }
}
