//! One layer's product kernels on their own, for the checks of a card, the tests and the layer benchmark.

use super::case::{Case, Operands, eighths};
use super::layout::Layout;
use super::maps::{Activation, Extent, Map};
use super::products::{Propagation, WeightGradient};
use super::selection::Pass;
use super::stage::{GROUP, Stage};
use super::tile::Choice;
use super::update::Parameters;
use crate::error::Result;
use crate::gpu::{self, Chain, Graph, Stream};
use half::bf16;

pub struct Probe {
    stream: Stream,
    case: Case,
    layout: Layout,
    parameters: Parameters,
    before: Activation,
    after: Activation,
    gradient: Map,
    input_gradient: Map,
}

/// For each element of a host map, its place in a device map, and the word and the bit of its gate.
fn places(extent: Extent, channels: usize, images: usize) -> impl Iterator<Item = (usize, usize, u16)> {
    let (side, windows) = (extent.side, extent.windows().side);
    (0..channels * side * side).flat_map(move |line| {
        let (channel, y, x) = (line / side / side, line / side % side, line % side);
        (0..images).map(move |image| {
            let (group, member) = (image / GROUP, image % GROUP);
            let window = (group * windows + y / 2) * windows + x / 2;
            (
                (((group * side + y) * side + x) * extent.channels + channel) * GROUP + member,
                (window * extent.channels / 16 + channel / 16) * 32 + channel % 8 * 4 + member / 2,
                1 << (member % 2 * 8 + y % 2 * 4 + x % 2 * 2 + channel / 8 % 2),
            )
        })
    })
}

impl Probe {
    /// A probe whose operands are zero.
    pub fn new(stream: &Stream, case: Case) -> Result<Self> {
        let source = Extent::new(case.images, case.source_side(), case.stage.inputs);
        let output = Extent::new(case.images, case.stage.output_side(), case.stage.outputs);
        let layout = Layout::new(stream, vec![case.stage]);
        Ok(Self {
            stream: stream.clone(),
            case,
            parameters: layout.allocate(0.0)?,
            layout,
            before: Activation::new(stream, source, case.after_pool)?,
            after: Activation::new(stream, output, case.stage.pools > 0)?,
            gradient: Map::new(stream, output)?,
            input_gradient: Map::new(stream, source)?,
        })
    }

    fn load(&mut self, operands: &Operands) -> Result<()> {
        let (Stage { inputs, outputs, .. }, images) = (self.case.stage, self.case.images);
        for (map, channels, values) in
            [(&mut self.before.result, inputs, &operands.input), (&mut self.gradient, outputs, &operands.gradient)]
        {
            let mut blocked = vec![bf16::ZERO; map.values.len()];
            for ((place, ..), &value) in places(map.extent, channels, images).zip(values) {
                blocked[place] = bf16::from_f32(value);
            }
            self.stream.write(&mut map.values, &blocked)?;
        }
        let mut gates = vec![0; self.before.gates.len()];
        for ((_, word, bit), &open) in places(self.before.extent, inputs, images).zip(&operands.open) {
            gates[word] |= bit * u16::from(open);
        }
        self.stream.write(&mut self.before.gates, &gates)?;
        self.layout.upload(&mut self.parameters, &operands.parameters)
    }

    /// Quickly makes the operands anything but zeros, on which a card draws less power and runs faster.
    pub fn load_noise(&mut self) -> Result<()> {
        let pattern: Vec<f32> =
            eighths(0, 0).zip(eighths(0, 1)).map(|(coarse, fine)| coarse + fine / 17.0).take(4099).collect();
        let rounded: Vec<bf16> = pattern.iter().copied().map(bf16::from_f32).collect();
        for map in [&mut self.before.result, &mut self.gradient] {
            let length = map.values.len();
            self.stream.write(&mut map.values, &rounded.repeat(length.div_ceil(rounded.len()))[..length])?;
        }
        let length = self.case.stage.parameters();
        self.layout.upload(&mut self.parameters, &pattern.repeat(length.div_ceil(pattern.len()))[..length])
    }

    /// Hands `with` a graph that makes a tile's pass `repeats` times, to replay on the stream.
    pub fn replaying<T>(&self, choice: Choice, repeats: usize, with: impl FnOnce(&Graph) -> Result<T>) -> Result<T> {
        let (stream, stage, tile) = (&self.stream, &self.case.stage, choice.tile);
        assert!(tile.serves(stage, tile.pass));
        let replay = |launch: &dyn Fn(&mut Chain) -> Result<()>| {
            let chain = &mut Chain::new(stream, stream.gpu.can_overlap());
            with(&stream.capture(|| (0..repeats).try_for_each(|_| launch(chain)))?)
        };
        let (weights, bias) = self.layout.operands(&self.parameters, 0);
        let (from, output) = match tile.pass {
            Pass::Forward => (&self.before.result, self.after.forward(bias)),
            Pass::Backward => (&self.gradient, self.before.backward(&self.input_gradient)),
            Pass::Weights => {
                let product = WeightGradient::new(stream, choice, stage, &self.before.result, &self.gradient)?;
                let (target, scratch) = (self.parameters.weights_target(), stream.zeros(product.scratch())?);
                // SAFETY: the maps were made for the stage, and all memory is freed in this stream's order.
                return replay(&|chain| unsafe {
                    product.multiply(chain, target, &scratch)?;
                    product.update(chain, target, &scratch)
                });
            }
        };
        let mut product = Propagation::new(stream, choice, stage, weights, from, output)?;
        product.precede(product.can_crowd);
        // SAFETY: as above.
        replay(&|chain| unsafe { product.launch(chain) })
    }

    /// For each choice, how many of its results differ from f64's. The sums are exact, so a right kernel has none.
    pub fn mistakes(&mut self, choices: &[Choice]) -> Result<Vec<usize>> {
        fn differing<T: PartialEq>(found: impl IntoIterator<Item = T>, expected: &[T]) -> usize {
            let mut found = found.into_iter();
            expected.iter().filter(|&expected| found.next().as_ref() != Some(expected)).count()
        }
        let (case, operands) = (self.case, self.case.operands(7));
        let mut answers: [Option<_>; Pass::ALL.len()] = Default::default();
        self.load(&operands)?;
        let judge = |&choice: &Choice| {
            let pass = choice.tile.pass;
            gpu::checking(choice.tile);
            let (values, gates) = answers[pass as usize].get_or_insert_with(|| case.expected(pass, &operands));
            assert!(values.iter().any(|&value| value != 0.0), "a kernel that did nothing would pass {case}");
            let mut mistakes = differing(self.run(choice)?.into_iter().map(f64::from), values);
            match pass {
                Pass::Forward => mistakes += differing(self.gates()?, gates),
                Pass::Backward => {}
                Pass::Weights => self.layout.upload(&mut self.parameters, &operands.parameters)?,
            }
            Ok(mistakes)
        };
        choices.iter().map(judge).collect()
    }

    /// Makes a tile's pass once, and returns what [`Case::expected`] describes.
    fn run(&mut self, choice: Choice) -> Result<Vec<f32>> {
        for stale in [&mut self.after.result.values, &mut self.input_gradient.values] {
            self.stream.clear(stale)?;
        }
        self.stream.clear(&mut self.after.gates)?;
        self.replaying(choice, 1, |graph| self.stream.replay(graph))?;
        let (map, channels) = match choice.tile.pass {
            Pass::Forward => (&self.after.result, self.case.stage.outputs),
            Pass::Backward => (&self.input_gradient, self.case.stage.inputs),
            Pass::Weights => return self.layout.download(&self.parameters.master),
        };
        let blocked = self.stream.download(&map.values)?;
        Ok(places(map.extent, channels, self.case.images).map(|(place, ..)| blocked[place].to_f32()).collect())
    }

    /// Where the last forward pass lets the gradient of its output through.
    fn gates(&self) -> Result<Vec<bool>> {
        let gates = self.stream.download(&self.after.gates)?;
        let places = places(self.after.extent, self.case.stage.outputs, self.case.images);
        Ok(places.map(|(_, word, bit)| gates[word] & bit != 0).collect())
    }
}
