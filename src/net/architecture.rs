//! A network as a short description: `32 64 P fc512 fc10` is two convolutions, a pool and two dense layers.

use super::data::{CHANNELS, DataKind, SIDE};
use crate::error::{Error, Result, refuse, require};
use crate::random::{Purpose, RandomStream};
use rayon::prelude::*;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

/// The paper's two networks.
pub const NAMED: [(&str, &str); 2] = [
    ("cnn", "32 64 P 128 128 P 256 256 P fc1024 fc512 fc10"),
    ("vgg19", "64 64 P 128 128 P 256 256 256 256 P 512 512 512 512 P 512 512 512 512 P fc512 fc512 fc10"),
];

/// A description is read before the images are, and so as if they were CIFAR-10's.
const CLASSES: usize = DataKind::Cifar10.classes();
const MAX_LAYERS: usize = 100;
const MAX_CHANNELS: usize = 4096;
const MAX_UNITS: usize = 65_536;
const MAX_PARAMETERS: usize = 500_000_000;

/// `side` is the width and height of its input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    /// 3×3, stride 1, zero padding 1, then ReLU.
    Convolution { side: usize, inputs: usize, outputs: usize },
    /// 2×2 maximum. The first of equal values, in row order, gets the gradient.
    Pool { side: usize, channels: usize },
    /// Reads `channels` maps of `side`×`side`, flattened as NCHW. ReLU follows, except after the last.
    Dense { side: usize, channels: usize, outputs: usize },
}

/// A weight or bias in PyTorch's layout, and its place in the flat parameter vector.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub range: Range<usize>,
}

/// Convolutions and pools in any order, then dense layers, of which the last gives the logits.
///
/// One that is parsed from text ends in `fc10`. Training gives it a last layer that suits the images.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Architecture {
    pub(crate) layers: Vec<Layer>,
}

impl Architecture {
    /// Each layer's weight and then its bias, from the input on.
    pub fn tensors(&self) -> Vec<Tensor> {
        let mut tensors = Vec::new();
        let mut end = 0;
        let mut convolutions = 0;
        let mut dense = 0;
        for layer in &self.layers {
            let (name, shape) = match *layer {
                Layer::Pool { .. } => continue,
                Layer::Convolution { inputs, outputs, .. } => {
                    convolutions += 1;
                    (format!("conv{convolutions}"), vec![outputs, inputs, 3, 3])
                }
                Layer::Dense { side, channels, outputs } => {
                    dense += 1;
                    (format!("fc{dense}"), vec![outputs, channels * side * side])
                }
            };
            for (part, shape) in [("weight", shape.clone()), ("bias", vec![shape[0]])] {
                let start = end;
                end += shape.iter().product::<usize>();
                tensors.push(Tensor { name: format!("{name}.{part}"), shape, range: start..end });
            }
        }
        tensors
    }

    /// The number of logits.
    pub fn classes(&self) -> usize {
        let Some(&Layer::Dense { outputs, .. }) = self.layers.last() else {
            unreachable!("a net ends in a dense layer")
        };
        outputs
    }

    /// This net with a last layer for so many classes in place of its own. If the layer before has that size, it is
    /// that layer: `32 P fc100` is parsed as `32 P fc100 fc10`.
    pub(crate) fn for_classes(&self, classes: usize) -> Self {
        let mut net = self.clone();
        if self.classes() != classes
            && let Some(Layer::Dense { side, channels, .. }) = net.layers.pop()
            && !matches!(net.layers.last(), Some(&Layer::Dense { outputs, .. }) if outputs == classes)
        {
            net.layers.push(Layer::Dense { side, channels, outputs: classes });
        }
        net
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        let parameters = self.parameters();
        require!(
            parameters <= MAX_PARAMETERS,
            "this net has {parameters} parameters, and the limit is {MAX_PARAMETERS}"
        );
        Ok(())
    }

    /// The number of weights and biases.
    pub fn parameters(&self) -> usize {
        self.tensors().last().map_or(0, |tensor| tensor.range.end)
    }

    /// Floating-point operations of one image's forward and backward pass. The first layer has no data gradient.
    pub fn flops_per_image(&self) -> f64 {
        let products = self.layers.iter().filter_map(|layer| match *layer {
            Layer::Pool { .. } => None,
            Layer::Convolution { side, inputs, outputs } => Some(9 * side * side * inputs * outputs),
            Layer::Dense { side, channels, outputs } => Some(side * side * channels * outputs),
        });
        products.enumerate().map(|(place, products)| if place == 0 { 4.0 } else { 6.0 } * products as f64).sum()
    }

    /// He-normal convolutions, N(0, 0.01²) dense layers and zero biases.
    pub fn initial_weights(&self, seed: u64) -> Vec<f32> {
        let stream = RandomStream::new(seed, Purpose::Weights);
        let mut weights = vec![0.0; self.parameters()];
        for (owner, tensor) in self.tensors().into_iter().enumerate() {
            let deviation = match tensor.shape[..] {
                [_, inputs, _, _] => (2.0 / (9 * inputs) as f64).sqrt(),
                [_, _] => 0.01,
                _ => continue,
            };
            weights[tensor.range].par_chunks_mut(4).enumerate().for_each(|(block, four)| {
                for (weight, normal) in four.iter_mut().zip(stream.normals(owner as u64, block as u64)) {
                    *weight = (deviation * normal) as f32;
                }
            });
        }
        weights
    }

    /// The layers as `--net` reads them.
    pub fn description(&self) -> String {
        let words = self.layers.iter().map(|layer| match layer {
            Layer::Convolution { outputs, .. } => outputs.to_string(),
            Layer::Pool { .. } => "P".into(),
            Layer::Dense { outputs, .. } => format!("fc{outputs}"),
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

crate::settings::items_as_text!(Architecture);

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().to_lowercase();
        if let Some((_, description)) = NAMED.iter().find(|(name, _)| *name == text) {
            return description.parse();
        }
        let mut words: Vec<&str> = text.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        require!((1..=MAX_LAYERS).contains(&words.len()), "a net has 1 to {MAX_LAYERS} layers");
        let classifier = format!("fc{CLASSES}");
        if words.last() != Some(&classifier.as_str()) {
            words.push(&classifier);
        }
        let mut layers = Vec::new();
        let mut side = SIDE;
        let mut channels = CHANNELS;
        for word in words {
            let (digits, most) = word.strip_prefix("fc").map_or((word, MAX_CHANNELS), |digits| (digits, MAX_UNITS));
            let flat = matches!(layers.last(), Some(Layer::Dense { .. }));
            match digits.parse::<usize>() {
                Ok(outputs) if !(1..=most).contains(&outputs) => {
                    refuse!("`{word}`: this kind of layer has 1 to {most} outputs")
                }
                Ok(outputs) if word.starts_with("fc") => {
                    layers.push(Layer::Dense { side, channels, outputs });
                    side = 1;
                    channels = outputs;
                }
                Err(_) if word != "p" => refuse!(
                    "`{word}` is no net or layer: give cnn, vgg19, or layers such as \"32 64 P fc256 fc10\" \
                     (a number is a 3x3 convolution, P a pool, fcN a dense layer)"
                ),
                _ if flat => refuse!("`{word}` cannot follow a dense layer"),
                Ok(outputs) => {
                    layers.push(Layer::Convolution { side, inputs: channels, outputs });
                    channels = outputs;
                }
                Err(_) => {
                    require!(side > 1, "five pools bring an image down to one pixel, so there cannot be a sixth");
                    layers.push(Layer::Pool { side, channels });
                    side /= 2;
                }
            }
        }
        let net = Self { layers };
        net.check_size().map(|()| net)
    }
}

/// The name of a net that has one, or else its description.
impl fmt::Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_it = |layers: &str| layers.parse().is_ok_and(|net: Self| net.for_classes(self.classes()) == *self);
        out.pad(&NAMED.iter().find(|named| is_it(named.1)).map_or_else(|| self.description(), |named| named.0.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_papers_nets_have_the_published_sizes() {
        for (name, parameters, gigaflops) in [("cnn", 5_851_338, 0.825), ("vgg19", 20_554_826, 2.388)] {
            let net: Architecture = name.parse().unwrap();
            assert_eq!((net.parameters(), net.to_string().as_str()), (parameters, name));
            assert!((net.flops_per_image() / 1e9 - gigaflops).abs() < 6e-4, "{}", net.flops_per_image());
        }
    }

    #[test]
    fn the_last_layer_suits_the_classes_and_reads_back() {
        for (text, classes, expected) in [
            ("cnn", 100, "cnn"),
            ("8 P", 2, "8 P fc2"),
            ("8 P fc100", 100, "8 P fc100"),
            ("8 P fc100", 10, "8 P fc100 fc10"),
            ("fc10", 128, "fc128"),
            ("fc10 fc7", 7, "fc10 fc7"),
            ("fc7 fc7", 7, "fc7 fc7"),
        ] {
            let [net, again] = [text, expected].map(|text| text.parse::<Architecture>().unwrap().for_classes(classes));
            assert_eq!((net.to_string().as_str(), net.classes(), &net), (expected, classes, &again));
        }
    }

    #[test]
    fn descriptions_are_completed_or_refused() {
        assert_eq!("8,p, FC20".parse::<Architecture>().unwrap().to_string(), "8 P fc20 fc10");
        for text in ["", "resnet", "0", "fc8 16", "fc8 P", "P P P P P P", "4096 fc65536"] {
            assert!(text.parse::<Architecture>().is_err(), "{text}");
        }
    }
}
