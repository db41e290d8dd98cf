//! The maps and launches of the bf16 path for one number of images.

use super::batch::Batch;
use super::ends::{Ends, Head};
use super::layout::Layout;
use super::maps::{Activation, Extent, Map, Output};
use super::products::{Propagation, WeightGradient};
use super::selection::{Pass, Selection};
use super::tile::{Choice, Tile};
use super::update::{Parameters, Target};
use super::variant::{LayerPass, Switch, Variant};
use crate::error::Result;
use crate::gpu::{self, Buffer, Chain, Pointer, Stream};
use std::sync::Arc;

/// The streams that take weight gradients in turn, beside the chain of data gradients.
const SIDES: usize = 2;

/// What all of a network's programs share.
pub(super) struct Machine {
    pub stream: Stream,
    /// Those of the weight gradients, and then one that may gather the next batch.
    sides: [Stream; SIDES + 1],
    ends: Ends,
    pub tiles: Arc<Vec<Tile>>,
    pub selection: Selection,
    /// Programs follow the variant that it had when they were made.
    pub variant: Variant,
    pub layout: Layout,
    pub parameters: Parameters,
}

impl Machine {
    pub fn new(stream: &Stream, layout: Layout, shrink: f32, selection: Selection, variant: Variant) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            sides: [stream.gpu.stream()?, stream.gpu.stream()?, stream.gpu.stream()?],
            ends: Ends::new(stream)?,
            tiles: Tile::all(stream, selection.family)?,
            parameters: layout.allocate(shrink)?,
            layout,
            selection,
            variant,
        })
    }

    fn choose(&self, place: usize, pass: Pass, images: usize) -> Result<Choice<'_>> {
        let work = LayerPass::new(self.layout.stages[place], pass, images);
        let mut choice = work.by_table(&self.selection, &self.tiles)?;
        if let Some(name) = self.variant.tiles.get(&work) {
            choice.tile = Tile::named(&self.tiles, name, &work.stage, pass)?;
        }
        choice.clustered = self.variant.has(Switch::Clusters) && choice.can_cluster();
        if self.variant.has(Switch::NarrowSides) && pass == Pass::Weights && Self::side_of(place).is_some() {
            choice.most_blocks = self.stream.gpu.multiprocessors;
        }
        Ok(choice)
    }

    /// Tells a product of the one that is launched after it, which is that of the stage at `place`.
    fn link(&self, product: &mut Propagation, next: &Propagation, place: usize) {
        product.precede(next.can_crowd && !self.variant.has(Switch::EagerStarts));
        if self.variant.has(Switch::Prefetch) {
            product.prefetch(&self.layout.stages[place], self.layout.operands(&self.parameters, place).0);
        }
    }

    /// The side stream of a stage's weight gradient. The first stage's ends the main chain instead.
    fn side_of(place: usize) -> Option<usize> {
        (place > 0).then_some(place % SIDES)
    }
}

/// A stage other than the last.
struct Hidden {
    product: Propagation,
    /// The one that is fused with the product, and then one for each further pool.
    activations: Vec<Activation>,
}

/// The way back through a stage.
struct Descent {
    /// Of what each of its activations is given, or of the logits.
    gradients: Vec<Map>,
    /// The first stage needs none, and the last has it in the head.
    data: Option<Propagation>,
    weights: WeightGradient,
}

pub(super) struct Program {
    input: Map,
    hidden: Vec<Hidden>,
    head: Head,
    /// Empty in a program that only scores.
    descents: Vec<Descent>,
    /// For the split weight gradients of each side stream, and then of the main one.
    scratch: Vec<Buffer<f32>>,
}

impl Program {
    pub fn new(machine: &Machine, images: usize, with_gradient: bool) -> Result<Self> {
        let (stream, stages) = (&machine.stream, &machine.layout.stages);
        let last = stages.len() - 1;
        let (weights, bias) = machine.layout.operands(&machine.parameters, last);
        let mut program = Self {
            input: Map::new(stream, Extent::new(images, stages[0].side, stages[0].inputs))?,
            hidden: Vec::new(),
            head: Head {
                input: Pointer::NULL,
                weights,
                bias,
                logit_gradient: Pointer::NULL,
                input_gradient: Output::NONE,
                inputs: stages[last].padded().tap_inputs() as u32,
            },
            descents: Vec::new(),
            scratch: Vec::new(),
        };
        for (place, stage) in stages[..last].iter().enumerate() {
            let activation = |pools| {
                Activation::new(
                    stream,
                    Extent::new(images, stage.output_side() >> pools, stage.outputs),
                    stage.pools > 0,
                )
            };
            let activations = (0..stage.pools.max(1)).map(activation).collect::<Result<Vec<_>>>()?;
            let (weights, bias) = machine.layout.operands(&machine.parameters, place);
            let (choice, output) = (machine.choose(place, Pass::Forward, images)?, activations[0].forward(bias));
            let product = Propagation::new(stream, choice, stage, weights, program.input_of(place), output)?;
            if let Some(before) = program.hidden.last_mut() {
                machine.link(&mut before.product, &product, place);
            }
            program.hidden.push(Hidden { product, activations });
        }
        program.head.input = program.input_of(last).values.pointer();
        if with_gradient {
            program.add_descents(machine, images)?;
        }
        Ok(program)
    }

    fn input_of(&self, place: usize) -> &Map {
        self.activation_before(place).map_or(&self.input, |activation| &activation.result)
    }

    fn activation_before(&self, place: usize) -> Option<&Activation> {
        self.hidden[..place].last()?.activations.last()
    }

    fn add_descents(&mut self, machine: &Machine, images: usize) -> Result<()> {
        let (stream, mut scratch) = (&machine.stream, [0; SIDES + 1]);
        for (place, stage) in machine.layout.stages.iter().enumerate() {
            let extents = match self.hidden.get(place) {
                Some(hidden) => hidden.activations.iter().map(|activation| activation.extent).collect(),
                None => vec![Extent::new(images, 1, stage.outputs)],
            };
            let gradients = extents.into_iter().map(|extent| Map::new(stream, extent)).collect::<Result<Vec<_>>>()?;
            let below =
                self.activation_before(place).zip(self.descents.last().and_then(|below| below.gradients.last()));
            let mut data = None;
            match below.map(|(activation, gradient)| activation.backward(gradient)) {
                output if place == self.hidden.len() => {
                    self.head.logit_gradient = gradients[0].values.pointer();
                    self.head.input_gradient = output.unwrap_or(Output::NONE);
                }
                Some(output) => {
                    let (weights, _) = machine.layout.operands(&machine.parameters, place);
                    let choice = machine.choose(place, Pass::Backward, images)?;
                    let product = data.insert(Propagation::new(stream, choice, stage, weights, &gradients[0], output)?);
                    if let Some(next) = &self.descents[place - 1].data {
                        machine.link(product, next, place - 1);
                    }
                }
                None => {}
            }
            let choice = machine.choose(place, Pass::Weights, images)?;
            let weights = WeightGradient::new(stream, choice, stage, self.input_of(place), &gradients[0])?;
            let length = &mut scratch[Machine::side_of(place).unwrap_or(SIDES)];
            *length = weights.scratch().max(*length);
            self.descents.push(Descent { gradients, data, weights });
        }
        self.scratch = scratch.into_iter().map(|length| stream.zeros(length)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Queues the batches in turn: their scores, and their gradients for `target` if the program has a way back.
    ///
    /// # Safety
    /// The program must be this machine's and for the batches' groups. The target is the machine's weights or sums. The
    /// program, the machine and what the batches point to must live until the work is done.
    pub unsafe fn run(&self, machine: &Machine, batches: &[Batch], target: Target) -> Result<()> {
        let overlap = machine.variant.has(Switch::Overlap);
        let main = &mut Chain::new(&machine.stream, overlap).urgent(machine.variant.has(Switch::Priority));
        // A kernel that started early there would wait in room that the main chain needs.
        let [mut sides @ .., gathering] =
            machine.sides.each_ref().map(|side| Chain::new(if overlap { side } else { &machine.stream }, false));
        let gathering = &mut gathering.urgent(machine.variant.has(Switch::Priority));
        let used = (0..self.descents.len()).take(SIDES + 1).filter_map(Machine::side_of);
        let join = |main: &mut Chain, sides: &[Chain]| used.clone().try_for_each(|side| main.follow(&sides[side]));
        let first_layer = self.descents.first().map(|descent| &descent.weights);
        let gathers_aside =
            machine.variant.has(Switch::SideGather) && first_layer.is_some_and(WeightGradient::is_split);
        for (number, &batch) in batches.iter().enumerate() {
            // SAFETY: the caller vouches for the memory.
            unsafe {
                // The side streams do not read the input, so it need not wait for the step before to end.
                if number > 0 && gathers_aside {
                    machine.ends.gather(gathering, batch, &self.input)?;
                    main.follow(gathering)?;
                } else {
                    machine.ends.gather(main, batch, &self.input)?;
                }
                if number > 0 {
                    join(main, &sides)?;
                }
                self.forward(machine, main, batch)?;
                self.backward(machine, main, &mut sides, target)?;
                if let Some(weights) = first_layer {
                    weights.multiply(main, target, &self.scratch[SIDES])?;
                    // That was the last kernel to read the input.
                    if gathers_aside && number + 1 < batches.len() {
                        gathering.follow(main)?;
                    }
                    weights.update(main, target, &self.scratch[SIDES])?;
                }
            }
        }
        join(main, &sides)
    }

    #[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the contract of `run`")]
    unsafe fn forward(&self, machine: &Machine, main: &mut Chain, batch: Batch) -> Result<()> {
        let _range = gpu::range("forward");
        for Hidden { product, activations } in &self.hidden {
            product.launch(main)?;
            for pair in activations.windows(2) {
                machine.ends.pool(main, &pair[0].result, pair[1].forward(Pointer::NULL))?;
            }
        }
        machine.ends.head(main, batch, self.head)
    }

    /// All of the way back but the first stage's weight gradient.
    #[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the contract of `run`")]
    unsafe fn backward(&self, machine: &Machine, main: &mut Chain, sides: &mut [Chain], target: Target) -> Result<()> {
        let _range = gpu::range("backward and update");
        for (place, Descent { gradients, data, weights }) in self.descents.iter().enumerate().rev() {
            for pool in (1..gradients.len()).rev() {
                let output = self.hidden[place].activations[pool - 1].backward(&gradients[pool - 1]);
                machine.ends.unpool(main, &gradients[pool], output)?;
            }
            let Some(side) = Machine::side_of(place) else { break };
            let (scratch, side) = (&self.scratch[side], &mut sides[side]);
            let target = target.starting_at(machine.layout.blocked[place]);
            // The data gradient must read the old weights, so whichever kernel moves them waits for it.
            let starts_early = machine.variant.has(Switch::EarlyWeightGradients) && weights.is_split();
            if starts_early {
                side.follow(main)?;
                weights.multiply(side, target, scratch)?;
            }
            data.iter().try_for_each(|data| data.launch(main))?;
            side.follow(main)?;
            if !starts_early {
                weights.multiply(side, target, scratch)?;
            }
            weights.update(side, target, scratch)?;
        }
        Ok(())
    }
}
