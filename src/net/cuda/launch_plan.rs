//! The feature maps and kernel launches of the bf16 path, for one batch size.
//!
//! The forward pass and the data gradients form the main chain, on one stream. Weight gradients run on side streams.

use super::auxiliary::LastLayer;
use super::batch::Batch;
use super::maps::{Activation, EpilogueOutput, FeatureMap, MapShape};
use super::products::{Propagation, WeightGradient};
use super::resources::{Bf16Resources, SIDE_STREAMS};
use super::selection::Pass;
use super::update::UpdateTarget;
use super::variant::Switch;
use crate::error::Result;
use crate::gpu::{self, Buffer, LaunchChain, Pointer};

/// A layer other than the last.
struct HiddenLayer {
    gemm: Propagation,
    /// The one that is fused with the GEMM, and then one for each further pool.
    activations: Vec<Activation>,
}

/// The backward pass of a layer.
struct BackwardPass {
    /// With respect to the input of each of its activations, or to the logits.
    gradients: Vec<FeatureMap>,
    /// The data gradient. The first layer needs none, and the last has it in the `head` kernel.
    data: Option<Propagation>,
    weights: WeightGradient,
}

pub(super) struct LaunchPlan {
    input: FeatureMap,
    hidden: Vec<HiddenLayer>,
    head: LastLayer,
    /// Empty in a plan that only scores.
    backward_passes: Vec<BackwardPass>,
    /// For the split weight gradients of each side stream, and then of the main one.
    scratch: Vec<Buffer<f32>>,
}

impl LaunchPlan {
    pub fn new(resources: &Bf16Resources, images: usize, with_gradient: bool) -> Result<Self> {
        let stream = &resources.stream;
        let layers = &resources.layout.layers;
        let last = layers.len() - 1;
        let (weights, bias) = resources.layout.operands(&resources.parameters, last);
        let mut plan = Self {
            input: FeatureMap::new(stream, MapShape::new(images, layers[0].side, layers[0].inputs))?,
            hidden: Vec::new(),
            head: LastLayer {
                input: Pointer::NULL,
                weights,
                bias,
                logit_gradient: Pointer::NULL,
                input_gradient: EpilogueOutput::NONE,
                inputs: layers[last].padded().tap_inputs() as u32,
            },
            backward_passes: Vec::new(),
            scratch: Vec::new(),
        };
        for (index, layer) in layers[..last].iter().enumerate() {
            let activation = |pools| {
                Activation::new(
                    stream,
                    MapShape::new(images, layer.output_side() >> pools, layer.outputs),
                    layer.pools > 0,
                )
            };
            let activations = (0..layer.pools.max(1)).map(activation).collect::<Result<Vec<_>>>()?;
            let (weights, bias) = resources.layout.operands(&resources.parameters, index);
            let choice = resources.choose(index, Pass::Forward, images)?;
            let output = activations[0].forward(bias);
            let gemm = Propagation::new(stream, choice, layer, weights, plan.input_of(index), output)?;
            if let Some(before) = plan.hidden.last_mut() {
                resources.link(&mut before.gemm, &gemm, index);
            }
            plan.hidden.push(HiddenLayer { gemm, activations });
        }
        plan.head.input = plan.input_of(last).values.pointer();
        if with_gradient {
            plan.add_backward_passes(resources, images)?;
        }
        Ok(plan)
    }

    fn input_of(&self, index: usize) -> &FeatureMap {
        self.activation_before(index).map_or(&self.input, |activation| &activation.result)
    }

    fn activation_before(&self, index: usize) -> Option<&Activation> {
        self.hidden[..index].last()?.activations.last()
    }

    fn add_backward_passes(&mut self, resources: &Bf16Resources, images: usize) -> Result<()> {
        let stream = &resources.stream;
        let mut scratch = [0; SIDE_STREAMS + 1];
        for (index, layer) in resources.layout.layers.iter().enumerate() {
            let shapes = match self.hidden.get(index) {
                Some(hidden) => hidden.activations.iter().map(|activation| activation.shape).collect(),
                None => vec![MapShape::new(images, 1, layer.outputs)],
            };
            let gradients =
                shapes.into_iter().map(|shape| FeatureMap::new(stream, shape)).collect::<Result<Vec<_>>>()?;
            let below =
                self.activation_before(index).zip(self.backward_passes.last().and_then(|below| below.gradients.last()));
            let mut data = None;
            match below.map(|(activation, gradient)| activation.backward(gradient)) {
                output if index == self.hidden.len() => {
                    self.head.logit_gradient = gradients[0].values.pointer();
                    self.head.input_gradient = output.unwrap_or(EpilogueOutput::NONE);
                }
                Some(output) => {
                    let (weights, _) = resources.layout.operands(&resources.parameters, index);
                    let choice = resources.choose(index, Pass::Backward, images)?;
                    let gemm = data.insert(Propagation::new(stream, choice, layer, weights, &gradients[0], output)?);
                    if let Some(next) = &self.backward_passes[index - 1].data {
                        resources.link(gemm, next, index - 1);
                    }
                }
                None => {}
            }
            let choice = resources.choose(index, Pass::Weights, images)?;
            let weights = WeightGradient::new(stream, choice, layer, self.input_of(index), &gradients[0])?;
            let length = &mut scratch[Bf16Resources::side_stream_of(index).unwrap_or(SIDE_STREAMS)];
            *length = weights.scratch().max(*length);
            self.backward_passes.push(BackwardPass { gradients, data, weights });
        }
        self.scratch = scratch.into_iter().map(|length| stream.zeros(length)).collect::<Result<_>>()?;
        Ok(())
    }

    /// Queues the batches in turn: their scores, and their gradients for `target` if the plan has a backward pass.
    ///
    /// # Safety
    /// The plan must be made from these resources and for the batches' groups. The target is their weights or sums. The
    /// plan, the resources and what the batches point to must live until the work is done.
    pub unsafe fn run(&self, resources: &Bf16Resources, batches: &[Batch], target: UpdateTarget) -> Result<()> {
        let overlap = resources.variant.has(Switch::Overlap);
        let main =
            &mut LaunchChain::new(&resources.stream, overlap).high_priority(resources.variant.has(Switch::Priority));
        // A kernel that started early there would idle on SMs that the main chain needs.
        let [mut side_streams @ .., gathering] = resources
            .side_streams
            .each_ref()
            .map(|side| LaunchChain::new(if overlap { side } else { &resources.stream }, false));
        let gathering = &mut gathering.high_priority(resources.variant.has(Switch::Priority));
        let used = (0..self.backward_passes.len()).take(SIDE_STREAMS + 1).filter_map(Bf16Resources::side_stream_of);
        let join = |main: &mut LaunchChain, side_streams: &[LaunchChain]| {
            used.clone().try_for_each(|side| main.wait_for(&side_streams[side]))
        };
        let first_layer = self.backward_passes.first().map(|backward| &backward.weights);
        let gathers_aside =
            resources.variant.has(Switch::SideGather) && first_layer.is_some_and(WeightGradient::is_split);
        for (number, &batch) in batches.iter().enumerate() {
            let target = target.in_step(number);
            // SAFETY: the caller vouches for the memory.
            unsafe {
                // The side streams do not read the input, so it need not wait for the step before to end.
                if number > 0 && gathers_aside {
                    resources.auxiliary.gather(gathering, batch, &self.input)?;
                    main.wait_for(gathering)?;
                } else {
                    resources.auxiliary.gather(main, batch, &self.input)?;
                }
                if number > 0 {
                    join(main, &side_streams)?;
                }
                self.forward(resources, main, batch)?;
                self.backward(resources, main, &mut side_streams, target)?;
                if let Some(weights) = first_layer {
                    weights.multiply(main, target, &self.scratch[SIDE_STREAMS])?;
                    // That was the last kernel to read the input.
                    if gathers_aside && number + 1 < batches.len() {
                        gathering.wait_for(main)?;
                    }
                    weights.update(main, target, &self.scratch[SIDE_STREAMS])?;
                }
            }
        }
        join(main, &side_streams)
    }

    #[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the contract of `run`")]
    unsafe fn forward(&self, resources: &Bf16Resources, main: &mut LaunchChain, batch: Batch) -> Result<()> {
        let _range = gpu::range("forward");
        for HiddenLayer { gemm, activations } in &self.hidden {
            gemm.launch(main)?;
            for pair in activations.windows(2) {
                resources.auxiliary.pool(main, &pair[0].result, pair[1].forward(Pointer::NULL))?;
            }
        }
        resources.auxiliary.head(main, batch, self.head)
    }

    /// All of the backward pass but the first layer's weight gradient.
    #[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the contract of `run`")]
    unsafe fn backward(
        &self,
        resources: &Bf16Resources,
        main: &mut LaunchChain,
        side_streams: &mut [LaunchChain],
        target: UpdateTarget,
    ) -> Result<()> {
        let _range = gpu::range("backward and update");
        for (index, BackwardPass { gradients, data, weights }) in self.backward_passes.iter().enumerate().rev() {
            for pool in (1..gradients.len()).rev() {
                let output = self.hidden[index].activations[pool - 1].backward(&gradients[pool - 1]);
                resources.auxiliary.unpool(main, &gradients[pool], output)?;
            }
            let Some(side) = Bf16Resources::side_stream_of(index) else { break };
            let scratch = &self.scratch[side];
            let side = &mut side_streams[side];
            let target = target.starting_at(resources.layout.blocked[index]);
            // The data gradient must read the old weights, so whichever kernel updates them waits for it.
            let starts_early = resources.variant.has(Switch::EarlyWeightGradients) && weights.is_split();
            if starts_early {
                side.wait_for(main)?;
                weights.multiply(side, target, scratch)?;
            }
            data.iter().try_for_each(|data| data.launch(main))?;
            side.wait_for(main)?;
            if !starts_early {
                weights.multiply(side, target, scratch)?;
            }
            weights.update(side, target, scratch)?;
        }
        Ok(())
    }
}
