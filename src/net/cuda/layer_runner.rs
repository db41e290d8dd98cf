//! One layer's GEMM kernels on their own, for the checks of a card, the tests and the layer benchmark.

use super::layer::{GROUP, WeightedLayer};
use super::layer_case::{LayerCase, Operands, random_eighths};
use super::layout::ParameterLayout;
use super::maps::{Activation, FeatureMap, MapShape};
use super::products::{Propagation, WeightGradient};
use super::selection::Pass;
use super::tile::TileChoice;
use super::update::Parameters;
use crate::error::Result;
use crate::gpu::{self, CudaGraph, LaunchChain, Stream};
use half::bf16;

pub struct LayerRunner {
    stream: Stream,
    case: LayerCase,
    layout: ParameterLayout,
    parameters: Parameters,
    before: Activation,
    after: Activation,
    gradient: FeatureMap,
    input_gradient: FeatureMap,
}

/// For each element of a host map, its index in a device map, and the word and the bit that hold its mask.
fn places(shape: MapShape, channels: usize, images: usize) -> impl Iterator<Item = (usize, usize, u16)> {
    let side = shape.side;
    let windows = shape.windows().side;
    (0..channels * side * side).flat_map(move |line| {
        let channel = line / side / side;
        let y = line / side % side;
        let x = line % side;
        (0..images).map(move |image| {
            let group = image / GROUP;
            let member = image % GROUP;
            let window = (group * windows + y / 2) * windows + x / 2;
            (
                (((group * side + y) * side + x) * shape.channels + channel) * GROUP + member,
                (window * shape.channels / 16 + channel / 16) * 32 + channel % 8 * 4 + member / 2,
                1 << (member % 2 * 8 + y % 2 * 4 + x % 2 * 2 + channel / 8 % 2),
            )
        })
    })
}

impl LayerRunner {
    /// A runner whose operands are zero.
    pub fn new(stream: &Stream, case: LayerCase) -> Result<Self> {
        let source = MapShape::new(case.images, case.source_side(), case.layer.inputs);
        let output = MapShape::new(case.images, case.layer.output_side(), case.layer.outputs);
        let layout = ParameterLayout::new(stream, vec![case.layer]);
        Ok(Self {
            stream: stream.clone(),
            case,
            parameters: layout.allocate(&Default::default())?,
            layout,
            before: Activation::new(stream, source, case.after_pool)?,
            after: Activation::new(stream, output, case.layer.pools > 0)?,
            gradient: FeatureMap::new(stream, output)?,
            input_gradient: FeatureMap::new(stream, source)?,
        })
    }

    fn load(&mut self, operands: &Operands) -> Result<()> {
        let WeightedLayer { inputs, outputs, .. } = self.case.layer;
        let images = self.case.images;
        for (map, channels, values) in
            [(&mut self.before.result, inputs, &operands.input), (&mut self.gradient, outputs, &operands.gradient)]
        {
            let mut blocked = vec![bf16::ZERO; map.values.len()];
            for ((place, ..), &value) in places(map.shape, channels, images).zip(values) {
                blocked[place] = bf16::from_f32(value);
            }
            self.stream.write(&mut map.values, &blocked)?;
        }
        let mut masks = vec![0; self.before.masks.len()];
        for ((_, word, bit), &open) in places(self.before.shape, inputs, images).zip(&operands.open) {
            masks[word] |= bit * u16::from(open);
        }
        self.stream.write(&mut self.before.masks, &masks)?;
        self.layout.upload(&mut self.parameters, &operands.parameters)
    }

    /// Quickly makes the operands anything but zeros, on which a card draws less power and runs faster.
    pub fn load_noise(&mut self) -> Result<()> {
        let pattern: Vec<f32> = random_eighths(0, 0)
            .zip(random_eighths(0, 1))
            .map(|(coarse, fine)| coarse + fine / 17.0)
            .take(4099)
            .collect();
        let rounded: Vec<bf16> = pattern.iter().copied().map(bf16::from_f32).collect();
        for map in [&mut self.before.result, &mut self.gradient] {
            let length = map.values.len();
            self.stream.write(&mut map.values, &rounded.repeat(length.div_ceil(rounded.len()))[..length])?;
        }
        let length = self.case.layer.parameters();
        self.layout.upload(&mut self.parameters, &pattern.repeat(length.div_ceil(pattern.len()))[..length])
    }

    /// Hands `with` a graph that makes a tile's pass `repeats` times, to replay on the stream.
    pub fn replaying<T>(
        &self,
        choice: TileChoice,
        repeats: usize,
        with: impl FnOnce(&CudaGraph) -> Result<T>,
    ) -> Result<T> {
        let stream = &self.stream;
        let layer = &self.case.layer;
        let tile = choice.tile;
        assert!(tile.serves(layer, tile.pass));
        let replay = |launch: &dyn Fn(&mut LaunchChain) -> Result<()>| {
            let chain = &mut LaunchChain::new(stream, stream.gpu.can_overlap());
            with(&stream.capture(|| (0..repeats).try_for_each(|_| launch(chain)))?)
        };
        let (weights, bias) = self.layout.operands(&self.parameters, 0);
        let (from, output) = match tile.pass {
            Pass::Forward => (&self.before.result, self.after.forward(bias)),
            Pass::Backward => (&self.gradient, self.before.backward(&self.input_gradient)),
            Pass::Weights => {
                let gemm = WeightGradient::new(stream, choice, layer, &self.before.result, &self.gradient)?;
                let target = self.parameters.weights_target();
                let scratch = stream.zeros(gemm.scratch())?;
                // SAFETY: the maps were made for the layer, and all memory is freed in this stream's order.
                return replay(&|chain| unsafe {
                    gemm.multiply(chain, target, &scratch)?;
                    gemm.update(chain, target, &scratch)
                });
            }
        };
        let mut gemm = Propagation::new(stream, choice, layer, weights, from, output)?;
        gemm.precede(gemm.can_crowd);
        // SAFETY: as above.
        replay(&|chain| unsafe { gemm.launch(chain) })
    }

    /// For each choice, how many of its results differ from f64's. The sums are exact, so a right kernel has none.
    pub fn mismatches(&mut self, choices: &[TileChoice]) -> Result<Vec<usize>> {
        fn differing<T: PartialEq>(found: impl IntoIterator<Item = T>, expected: &[T]) -> usize {
            let mut found = found.into_iter();
            expected.iter().filter(|&expected| found.next().as_ref() != Some(expected)).count()
        }
        let case = self.case;
        let operands = self.case.operands(7);
        let mut answers: [Option<_>; Pass::ALL.len()] = Default::default();
        self.load(&operands)?;
        let compare = |&choice: &TileChoice| {
            let pass = choice.tile.pass;
            gpu::checking(choice.tile);
            let (values, masks) = answers[pass as usize].get_or_insert_with(|| case.expected(pass, &operands));
            assert!(values.iter().any(|&value| value != 0.0), "a kernel that did nothing would pass {case}");
            let mut mismatches = differing(self.run(choice)?.into_iter().map(f64::from), values);
            match pass {
                Pass::Forward => mismatches += differing(self.masks()?, masks),
                Pass::Backward => {}
                Pass::Weights => self.layout.upload(&mut self.parameters, &operands.parameters)?,
            }
            Ok(mismatches)
        };
        choices.iter().map(compare).collect()
    }

    /// Makes a tile's pass once, and returns what [`LayerCase::expected`] describes.
    fn run(&mut self, choice: TileChoice) -> Result<Vec<f32>> {
        for stale in [&mut self.after.result.values, &mut self.input_gradient.values] {
            self.stream.clear(stale)?;
        }
        self.stream.clear(&mut self.after.masks)?;
        self.replaying(choice, 1, |graph| self.stream.replay(graph))?;
        let (map, channels) = match choice.tile.pass {
            Pass::Forward => (&self.after.result, self.case.layer.outputs),
            Pass::Backward => (&self.input_gradient, self.case.layer.inputs),
            Pass::Weights => return self.layout.download(&self.parameters.master),
        };
        let blocked = self.stream.download(&map.values)?;
        Ok(places(map.shape, channels, self.case.images).map(|(place, ..)| blocked[place].to_f32()).collect())
    }

    /// Where the last forward pass lets the gradient of its output through.
    fn masks(&self) -> Result<Vec<bool>> {
        let masks = self.stream.download(&self.after.masks)?;
        let places = places(self.after.shape, self.case.layer.outputs, self.case.images);
        Ok(places.map(|(_, word, bit)| masks[word] & bit != 0).collect())
    }
}
