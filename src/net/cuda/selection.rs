//! What decides the bits of the bf16 path: a family of kernels, and a table that says how each sum is split. Both
//! follow from shapes and settings, never from a timing.

use super::layer::{GROUP, WeightedLayer};
use crate::error::{Context, Error, Result, refuse};
use crate::gpu::{Card, Check};
use serde::{Deserialize, Serialize};
use std::{env, fmt, fs};

const BUILT_IN: &str = include_str!("selection.csv");

/// A set of GEMM kernels, named after the tensor-core instruction that they use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum KernelFamily {
    Mma,
    Wgmma,
}

impl KernelFamily {
    /// Those that this card runs, the fastest first.
    pub fn of(card: &Card) -> &'static [Self] {
        if card.is_hopper() { &[Self::Wgmma, Self::Mma] } else { &[Self::Mma] }
    }

    /// The checks of its kernels one at a time, and beside each other.
    pub fn checks(self) -> [Check; 2] {
        match self {
            Self::Mma => [Check::Mma, Check::MmaOverlap],
            Self::Wgmma => [Check::Wgmma, Check::WgmmaOverlap],
        }
    }
}

/// One of a layer's three GEMMs: its output, its data gradient or its weight gradient.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pass {
    Forward,
    Backward,
    Weights,
}

impl Pass {
    pub const ALL: [Self; 3] = [Self::Forward, Self::Backward, Self::Weights];

    /// Those that a GEMM kernel makes for the layer at `index` of so many. The first needs no data gradient, and
    /// the last has that and its forward pass in the head.
    pub(super) fn of_layer(index: usize, layers: usize) -> Vec<Self> {
        match index {
            _ if index + 1 == layers => vec![Self::Weights],
            0 => vec![Self::Forward, Self::Weights],
            _ => Self::ALL.into(),
        }
    }
}

/// The GEMMs that one kind of tile serves: the forward pass and the data gradient are the same product.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TileKind {
    Conv,
    ConvWeights,
    Dense,
    DenseWeights,
}

impl TileKind {
    pub fn of(dense: bool, pass: Pass) -> Self {
        match (dense, pass == Pass::Weights) {
            (false, false) => Self::Conv,
            (false, true) => Self::ConvWeights,
            (true, false) => Self::Dense,
            (true, true) => Self::DenseWeights,
        }
    }
}

macro_rules! display_as_serialised {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(out)
            }
        }
    )*};
}

display_as_serialised!(KernelFamily, Pass, TileKind);

/// A row of the table. It takes the GEMMs of its family and kind that reach all four of its thresholds.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct SelectionRule {
    pub family: KernelFamily,
    pub kind: TileKind,
    pub side: usize,
    pub inputs: usize,
    pub images: usize,
    pub size: usize,
    pub tile: String,
    /// Sums are split along K to make up to this many blocks.
    pub blocks: usize,
}

/// The selection table. The first rule that takes a GEMM decides.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SelectionTable(pub Vec<SelectionRule>);

impl SelectionTable {
    pub fn built_in() -> Self {
        Self::parse(BUILT_IN, "the table of tiles").expect("the built-in table is well formed")
    }

    pub(super) fn parse(text: &str, source: &str) -> Result<Self> {
        let reader = csv::ReaderBuilder::new().comment(Some(b'#')).trim(csv::Trim::All).from_reader(text.as_bytes());
        reader.into_deserialize().collect::<Result<_, _>>().map(Self).or_input(source)
    }

    /// The index of the rule for one pass of a layer.
    pub fn find(&self, family: KernelFamily, layer: &WeightedLayer, pass: Pass, images: usize) -> Result<usize> {
        let (layer, kind, images) = (layer.padded(), TileKind::of(layer.dense, pass), images.next_multiple_of(GROUP));
        let (inputs, outputs) = match pass {
            Pass::Backward => (layer.outputs, layer.tap_inputs()),
            _ => (layer.tap_inputs(), layer.outputs),
        };
        let side = layer.output_side();
        let size = images * side * side * outputs.next_multiple_of(64) / 1024;
        let takes = |rule: &SelectionRule| {
            (rule.family, rule.kind) == (family, kind)
                && side >= rule.side
                && inputs >= rule.inputs
                && images >= rule.images
                && size >= rule.size
        };
        self.0.iter().position(takes).ok_or_else(|| {
            Error::Input(format!("the table of tiles needs a last `{family}, {kind}` row with no thresholds"))
        })
    }
}

/// The table as its file holds it.
impl fmt::Display for SelectionTable {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "family,         kind, side, inputs, images,  size,          tile, blocks")?;
        self.0.iter().try_for_each(|SelectionRule { family, kind, side, inputs, images, size, tile, blocks }| {
            writeln!(out, "{family:>6},{kind:>13},{side:>5},{inputs:>7},{images:>7},{size:>6},{tile:>14},{blocks:>7}")
        })
    }
}

/// A family, and the rows of a table that are for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KernelSelection {
    pub family: KernelFamily,
    pub table: SelectionTable,
}

impl KernelSelection {
    /// A table that has no rows for the family gives way to the built-in one.
    pub fn new(family: KernelFamily, table: &SelectionTable) -> Self {
        let rules: Vec<SelectionRule> = table.0.iter().filter(|rule| rule.family == family).cloned().collect();
        if rules.is_empty() {
            Self::new(family, &SelectionTable::built_in())
        } else {
            Self { family, table: SelectionTable(rules) }
        }
    }

    /// One for each of a card's families, the fastest first, unless `LANGEVIN_FAMILY` or `LANGEVIN_TILES` says otherwise.
    pub fn preferences(card: &Card) -> Result<Vec<Self>> {
        let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
        let mut families = KernelFamily::of(card).to_vec();
        if let Some(name) = setting("LANGEVIN_FAMILY") {
            match families.iter().position(|family| name == family.to_string().as_str()) {
                Some(index) => families[..=index].rotate_right(1),
                None => refuse!("LANGEVIN_FAMILY is {name:?}; it can be mma or, on a Hopper card, wgmma"),
            }
        }
        let Some(path) = setting("LANGEVIN_TILES") else {
            return Ok(families.into_iter().map(|family| Self::new(family, &SelectionTable::built_in())).collect());
        };
        let source = format!("LANGEVIN_TILES={path:?}");
        let table = SelectionTable::parse(&fs::read_to_string(&path).or_input(&source)?, &source)?;
        if table.0.iter().all(|rule| rule.family != families[0]) {
            refuse!("{source} has no rows for the {} kernels", families[0]);
        }
        Ok(families.into_iter().map(|family| Self::new(family, &table)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_table_takes_the_smallest_products_and_prints_as_it_is_written() {
        let table = SelectionTable::built_in();
        assert!(BUILT_IN.ends_with(&table.to_string()));
        for (family, dense) in
            [KernelFamily::Mma, KernelFamily::Wgmma].into_iter().flat_map(|family| [(family, false), (family, true)])
        {
            let layer = WeightedLayer { dense, side: 1, inputs: 1, outputs: 1, pools: 0 };
            assert!(Pass::ALL.iter().all(|&pass| table.find(family, &layer, pass, 1).is_ok()));
        }
    }
}
