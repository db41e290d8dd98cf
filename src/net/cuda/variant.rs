//! Ways to run the bf16 path that all give the same bits. Only a timing on the card can choose among them.

use super::layer::{GROUP, WeightedLayer};
use super::selection::{KernelFamily, KernelSelection, Pass};
use super::tile::{Tile, TileChoice};
use crate::error::Result;
use crate::gpu::tuner::Knobs;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;

/// Something that a variant does or does not do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Switch {
    /// Weight gradients run beside the main chain, whose kernels start before their predecessors end.
    Overlap,
    /// The main chain gets free SMs before the weight gradients do.
    Priority,
    /// Split sums are reduced in a cluster's shared memory, and not through global memory.
    Clusters,
    /// A GEMM starts early even where its blocks could then crowd onto a few SMs.
    EagerStarts,
    /// A weight gradient beside the main chain has at most one block for each SM.
    NarrowSides,
    /// A GEMM fetches the next one's weights into the L2 cache.
    Prefetch,
    /// A split weight gradient starts beside its layer's data gradient, and not after it.
    EarlyWeightGradients,
    /// The next batch is gathered beside the first layer's update.
    SideGather,
}

impl Switch {
    /// Those that make a difference to a family, with or without overlap, the most promising first.
    pub fn all(family: KernelFamily, overlap: bool) -> Vec<Self> {
        use Switch::*;
        let applies = |switch: &Self| match switch {
            Overlap | Priority | EarlyWeightGradients | SideGather => overlap,
            EagerStarts | NarrowSides => overlap && family == KernelFamily::Wgmma,
            Clusters | Prefetch => family == KernelFamily::Wgmma,
        };
        let all = [Priority, Clusters, EagerStarts, NarrowSides, Prefetch, EarlyWeightGradients, SideGather, Overlap];
        all.into_iter().filter(applies).collect()
    }
}

/// One pass of one layer on a batch. Equal layers of a net are one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LayerPass {
    pub layer: WeightedLayer,
    pass: Pass,
    /// With padding.
    images: usize,
}

impl LayerPass {
    pub fn new(layer: WeightedLayer, pass: Pass, images: usize) -> Self {
        Self { layer, pass, images: images.next_multiple_of(GROUP) }
    }

    /// The distinct GEMMs of a step.
    pub fn of_step(layers: &[WeightedLayer], images: usize) -> Vec<Self> {
        let mut all = Vec::new();
        for (index, &layer) in layers.iter().enumerate() {
            for work in Pass::of_layer(index, layers.len()).into_iter().map(|pass| Self::new(layer, pass, images)) {
                if !all.contains(&work) {
                    all.push(work);
                }
            }
        }
        all
    }

    /// The index of its rule in the selection's table.
    pub fn rule(&self, selection: &KernelSelection) -> Result<usize> {
        selection.table.find(selection.family, &self.layer, self.pass, self.images)
    }

    pub fn by_table<'a>(&self, selection: &KernelSelection, tiles: &'a [Tile]) -> Result<TileChoice<'a>> {
        let rule = &selection.table.0[self.rule(selection)?];
        Ok(Tile::named(tiles, &rule.tile, &self.layer, self.pass)?.split(&self.layer, self.images, rule.blocks))
    }
}

impl fmt::Display for LayerPass {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.pass, self.layer)
    }
}

/// The default is the plainest: one kernel at a time, on the table's tiles.
#[derive(Debug, Clone, Default)]
pub struct StepVariant {
    pub switches: Vec<Switch>,
    /// The tiles that stand in for the table's.
    pub(super) tiles: HashMap<LayerPass, String>,
}

impl StepVariant {
    pub fn with(switches: impl IntoIterator<Item = Switch>) -> Self {
        Self { switches: switches.into_iter().collect(), tiles: HashMap::new() }
    }

    /// What runs until a card has been timed.
    pub fn untuned(overlap: bool) -> Self {
        Self::with(overlap.then_some(Switch::Overlap))
    }

    pub fn has(&self, switch: Switch) -> bool {
        self.switches.contains(&switch)
    }
}

impl fmt::Display for StepVariant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut tiles: Vec<String> = self.tiles.iter().map(|(work, tile)| format!("{work} on {tile}")).collect();
        tiles.sort();
        let switches =
            self.switches.iter().map(|switch| serde_json::json!(switch).as_str().unwrap_or_default().to_owned());
        let parts: Vec<String> = switches.chain(tiles).collect();
        out.write_str(&if parts.is_empty() { "plain".into() } else { parts.join("; ") })
    }
}

/// Every variant of one step, as knobs for the tuner: the switches, and then a tile for each GEMM.
pub struct VariantSpace {
    pub switches: Vec<Switch>,
    /// Each GEMM, the largest first, with the tiles that could stand in for the table's.
    products: Vec<(LayerPass, Vec<String>)>,
}

impl VariantSpace {
    pub fn new(
        selection: &KernelSelection,
        tiles: &[Tile],
        layers: &[WeightedLayer],
        images: usize,
        overlap: bool,
    ) -> Result<Self> {
        let mut products = Vec::new();
        for work in LayerPass::of_step(layers, images) {
            let choice = work.by_table(selection, tiles)?;
            let others =
                tiles.iter().filter(|tile| tile.serves(&work.layer, work.pass) && tile.name != choice.tile.name);
            products.push((
                work,
                others.filter(|tile| choice.sums_in_same_order(tile)).map(|tile| tile.name.clone()).collect(),
            ));
        }
        let size = |layer: &WeightedLayer| {
            layers.iter().filter(|other| *other == layer).count() * layer.weights() * layer.output_side().pow(2)
        };
        products.sort_by_key(|(work, _)| Reverse(size(&work.layer)));
        Ok(Self { switches: Switch::all(selection.family, overlap), products })
    }

    pub fn knobs(&self) -> Knobs {
        let untuned = StepVariant::untuned(true);
        let switches = self.switches.iter().map(|&switch| (2, usize::from(untuned.has(switch))));
        let (options, untuned) = switches.chain(self.products.iter().map(|(_, others)| (1 + others.len(), 0))).unzip();
        Knobs { options, untuned }
    }

    /// The variant that has this option of each knob.
    pub fn variant(&self, options: &[usize]) -> StepVariant {
        let (switches, tiles) = options.split_at(self.switches.len());
        let chosen = self.products.iter().zip(tiles).filter(|&(_, &option)| option > 0);
        StepVariant {
            switches: self
                .switches
                .iter()
                .zip(switches)
                .filter(|&(_, &on)| on == 1)
                .map(|(&switch, _)| switch)
                .collect(),
            tiles: chosen.map(|((work, others), option)| (*work, others[option - 1].clone())).collect(),
        }
    }
}
