//! Ways to run the bf16 path that all give the same bits. Only a timing on the card can choose among them.

use super::selection::{Family, Pass, Selection};
use super::stage::{GROUP, Stage};
use super::tile::{Choice, Tile};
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
    /// Split sums are joined in a cluster's shared memory, and not through global memory.
    Clusters,
    /// A product starts early even where its blocks could then crowd onto a few SMs.
    EagerStarts,
    /// A weight gradient beside the main chain has at most one block for each SM.
    NarrowSides,
    /// A product fetches the next one's weights into the L2 cache.
    Prefetch,
    /// A split weight gradient starts beside its layer's data gradient, and not after it.
    EarlyWeightGradients,
    /// The next batch is gathered beside the first layer's update.
    SideGather,
}

impl Switch {
    /// Those that make a difference to a family, with or without overlap, the most promising first.
    pub fn all(family: Family, overlap: bool) -> Vec<Self> {
        use Switch::*;
        let applies = |switch: &Self| match switch {
            Overlap | Priority | EarlyWeightGradients | SideGather => overlap,
            EagerStarts | NarrowSides => overlap && family == Family::Wgmma,
            Clusters | Prefetch => family == Family::Wgmma,
        };
        let all = [Priority, Clusters, EagerStarts, NarrowSides, Prefetch, EarlyWeightGradients, SideGather, Overlap];
        all.into_iter().filter(applies).collect()
    }
}

/// One pass of one layer on a batch. Equal layers of a net are one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LayerPass {
    pub stage: Stage,
    pass: Pass,
    /// With padding.
    images: usize,
}

impl LayerPass {
    pub fn new(stage: Stage, pass: Pass, images: usize) -> Self {
        Self { stage, pass, images: images.next_multiple_of(GROUP) }
    }

    /// The distinct products of a step.
    pub fn of_step(stages: &[Stage], images: usize) -> Vec<Self> {
        let mut all = Vec::new();
        for (place, &stage) in stages.iter().enumerate() {
            for work in Pass::of_stage(place, stages.len()).into_iter().map(|pass| Self::new(stage, pass, images)) {
                if !all.contains(&work) {
                    all.push(work);
                }
            }
        }
        all
    }

    /// The place of its rule in the selection's table.
    pub fn rule(&self, selection: &Selection) -> Result<usize> {
        selection.table.find(selection.family, &self.stage, self.pass, self.images)
    }

    pub fn by_table<'a>(&self, selection: &Selection, tiles: &'a [Tile]) -> Result<Choice<'a>> {
        let rule = &selection.table.0[self.rule(selection)?];
        Ok(Tile::named(tiles, &rule.tile, &self.stage, self.pass)?.split(&self.stage, self.images, rule.blocks))
    }
}

impl fmt::Display for LayerPass {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.pass, self.stage)
    }
}

/// The default is the plainest: one kernel at a time, on the table's tiles.
#[derive(Debug, Clone, Default)]
pub struct Variant {
    pub switches: Vec<Switch>,
    /// The tiles that stand in for the table's.
    pub(super) tiles: HashMap<LayerPass, String>,
}

impl Variant {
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

impl fmt::Display for Variant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut tiles: Vec<String> = self.tiles.iter().map(|(work, tile)| format!("{work} on {tile}")).collect();
        tiles.sort();
        let switches =
            self.switches.iter().map(|switch| serde_json::json!(switch).as_str().unwrap_or_default().to_owned());
        let parts: Vec<String> = switches.chain(tiles).collect();
        out.write_str(&if parts.is_empty() { "plain".into() } else { parts.join("; ") })
    }
}

/// Every variant of one step, as knobs for the tuner: the switches, and then a tile for each product.
pub struct Space {
    pub switches: Vec<Switch>,
    /// Each product, the largest first, with the tiles that could stand in for the table's.
    products: Vec<(LayerPass, Vec<String>)>,
}

impl Space {
    pub fn new(selection: &Selection, tiles: &[Tile], stages: &[Stage], images: usize, overlap: bool) -> Result<Self> {
        let mut products = Vec::new();
        for work in LayerPass::of_step(stages, images) {
            let choice = work.by_table(selection, tiles)?;
            let others =
                tiles.iter().filter(|tile| tile.serves(&work.stage, work.pass) && tile.name != choice.tile.name);
            products
                .push((work, others.filter(|tile| choice.sums_alike(tile)).map(|tile| tile.name.clone()).collect()));
        }
        let size = |stage: &Stage| {
            stages.iter().filter(|other| *other == stage).count() * stage.weights() * stage.output_side().pow(2)
        };
        products.sort_by_key(|(work, _)| Reverse(size(&work.stage)));
        Ok(Self { switches: Switch::all(selection.family, overlap), products })
    }

    pub fn knobs(&self) -> Knobs {
        let untuned = Variant::untuned(true);
        let switches = self.switches.iter().map(|&switch| (2, usize::from(untuned.has(switch))));
        let (options, untuned) = switches.chain(self.products.iter().map(|(_, others)| (1 + others.len(), 0))).unzip();
        Knobs { options, untuned }
    }

    /// The variant that has this option of each knob.
    pub fn variant(&self, options: &[usize]) -> Variant {
        let (switches, tiles) = options.split_at(self.switches.len());
        let chosen = self.products.iter().zip(tiles).filter(|&(_, &option)| option > 0);
        Variant {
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
