//! One layer with operands whose sums are exact, and what its passes must give.
//!
//! A map is (channel, row, column, image), and parameters are in PyTorch's layout.

use super::layer::WeightedLayer;
use super::reference::{self, to_bf16, widened};
use super::selection::Pass;
use crate::error::Result;
use crate::net::architecture::{Architecture, NAMED};
use crate::random::{Purpose, RandomStream};
use std::fmt;

/// A layer among its neighbours, and a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LayerCase {
    pub layer: WeightedLayer,
    /// Whether its input comes from a pool, which its data gradient then undoes.
    pub after_pool: bool,
    pub images: usize,
}

impl LayerCase {
    pub const fn new(dense: bool, [side, inputs, outputs, images]: [usize; 4], after_pool: bool, pools: usize) -> Self {
        Self { layer: WeightedLayer { dense, side, inputs, outputs, pools }, after_pool, images }
    }

    /// Every distinct layer of the named nets, with each pass that a GEMM kernel makes for it.
    pub fn of_named_nets(images: usize) -> Result<Vec<(Self, Vec<Pass>)>> {
        let mut cases = Vec::new();
        for (name, _) in NAMED {
            let layers = WeightedLayer::of(&name.parse::<Architecture>()?).1;
            for (index, &layer) in layers.iter().enumerate() {
                let passes = Pass::of_layer(index, layers.len());
                let case = (Self { layer, after_pool: index > 0 && layers[index - 1].pools > 0, images }, passes);
                if !cases.contains(&case) {
                    cases.push(case);
                }
            }
        }
        Ok(cases)
    }

    /// The floating-point operations of any one pass, padding taps included.
    pub fn flops(&self) -> f64 {
        2.0 * (self.layer.weights() * self.layer.output_side().pow(2) * self.images) as f64
    }

    /// The side of the data gradient.
    pub(super) fn source_side(&self) -> usize {
        self.layer.side << usize::from(self.after_pool)
    }

    /// The data gradient, given that of the layer's own input: spread over a pool's windows, and zero where not open.
    fn masked<T: Copy + Default>(&self, gradient: &[T], open: &[bool]) -> Vec<T> {
        let side = self.source_side();
        let shift = usize::from(self.after_pool);
        let element = |(index, &open): (usize, &bool)| {
            let line = index / self.images;
            let image = index % self.images;
            let row = (line / side) >> shift;
            let column = (line % side) >> shift;
            if open { gradient[(row * self.layer.side + column) * self.images + image] } else { T::default() }
        };
        open.iter().enumerate().map(element).collect()
    }

    /// Random operands in eighths. Their sums are exact in f32, so that every right kernel gives the same bits.
    pub(super) fn operands(&self, seed: u64) -> Operands {
        let WeightedLayer { side, inputs, outputs, .. } = self.layer;
        Operands {
            input: random_eighths(seed, 0).take(inputs * side * side * self.images).collect(),
            parameters: random_eighths(seed, 1).take(self.layer.parameters()).collect(),
            gradient: random_eighths(seed, 2).take(outputs * self.layer.output_side().pow(2) * self.images).collect(),
            open: random_eighths(seed, 3)
                .take(inputs * self.source_side().pow(2) * self.images)
                .map(|value| value > -0.5)
                .collect(),
        }
    }

    /// A pass in f64: the output after ReLU and pool with its masks, the masked data gradient, or the
    /// parameters less their gradient.
    pub(super) fn expected(&self, pass: Pass, operands: &Operands) -> (Vec<f64>, Vec<bool>) {
        let layer = &self.layer;
        let images = self.images;
        let [input, parameters, gradient] =
            [&operands.input, &operands.parameters, &operands.gradient].map(|x| widened(x));
        match pass {
            Pass::Forward => {
                let sums = reference::forward(layer, images, &parameters, &input);
                let mut masks = vec![false; sums.len()];
                let (values, sources) = reference::activate(sums, layer, images, to_bf16);
                sources.iter().zip(&values).for_each(|(&source, &value)| masks[source] = value > 0.0);
                (values, masks)
            }
            Pass::Backward => {
                let masked =
                    self.masked(&reference::input_gradient(layer, images, &parameters, &gradient), &operands.open);
                (masked.into_iter().map(to_bf16).collect(), Vec::new())
            }
            Pass::Weights => {
                let sums = reference::parameter_gradient(layer, images, &input, &gradient);
                (parameters.iter().zip(sums).map(|(weight, sum)| weight - sum).collect(), Vec::new())
            }
        }
    }
}

/// A P on either side is a pool that its kernels handle.
impl fmt::Display for LayerCase {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}, batch {}", if self.after_pool { "P " } else { "" }, self.layer, self.images)
    }
}

pub(super) fn random_eighths(seed: u64, owner: u64) -> impl Iterator<Item = f32> {
    let words = (0..).flat_map(move |block| RandomStream::new(seed, Purpose::Probe).words(owner, block));
    words.flat_map(u32::to_le_bytes).map(|byte| f32::from(i16::from(byte % 17) - 8) / 8.0)
}

/// What a layer's passes read.
pub(super) struct Operands {
    pub input: Vec<f32>,
    pub parameters: Vec<f32>,
    /// Of the output, before ReLU and pool.
    pub gradient: Vec<f32>,
    /// Where the data gradient passes the ReLU and pool before the layer.
    pub open: Vec<bool>,
}
