//! The bf16 path: a launch plan for each size of batch, and graphs of whole steps.

use super::batch::Batch;
use super::launch_plan::LaunchPlan;
use super::layer::{GROUP, WeightedLayer, padded};
use super::layout::ParameterLayout;
use super::network::NetworkPasses;
use super::resources::Bf16Resources;
use super::selection::KernelSelection;
use super::update::Parameters;
use super::variant::{LayerPass, StepVariant, Switch, VariantSpace};
use crate::control::Control;
use crate::error::Result;
use crate::gpu::tuner::{self, Trial};
use crate::gpu::{self, Buffer, Check, CudaGraph, Stream};
use crate::net::backend::{Problem, Tuned};
use crate::net::optimizer::NetOptimizer;
use std::collections::hash_map::{Entry, HashMap};

const MAX_IMAGES: usize = 2048;
/// The values that one microbatch's activations may take. Its gradients take as many.
const MAX_VALUES: usize = 1 << 30;
/// Enough for the full and the last microbatch of a step and of each data split.
const MAX_PLANS: usize = 6;
/// A trial repeats its steps for about this long.
const TRIAL_SECONDS: f64 = 0.004;

pub(super) struct Bf16Passes {
    resources: Bf16Resources,
    optimizer: NetOptimizer,
    control: Control,
    microbatch_size: usize,
    /// By their groups of images, and whether they have a backward pass.
    plans: HashMap<(usize, bool), LaunchPlan>,
    /// The plan of whole steps, and its graphs by their number of steps.
    stepping: Option<LaunchPlan>,
    graphs: HashMap<usize, CudaGraph>,
}

impl Bf16Passes {
    pub fn new(
        stream: &Stream,
        problem: &Problem,
        selection: KernelSelection,
        variant: StepVariant,
        control: &Control,
    ) -> Result<Self> {
        let layers = WeightedLayer::of(&problem.net).1;
        let values: usize = layers.iter().map(|layer| padded(layer.outputs) * layer.output_side().pow(2)).sum();
        Ok(Self {
            microbatch_size: 1 << (MAX_VALUES / values).clamp(GROUP, MAX_IMAGES).ilog2(),
            resources: Bf16Resources::new(
                stream,
                ParameterLayout::new(stream, layers),
                &problem.optimizer,
                selection,
                variant,
            )?,
            optimizer: problem.optimizer.clone(),
            control: control.clone(),
            plans: HashMap::new(),
            stepping: None,
            graphs: HashMap::new(),
        })
    }

    fn set_variant(&mut self, variant: StepVariant) -> Result<()> {
        // A graph that is still running reads the memory of its plan.
        self.resources.stream.wait()?;
        self.resources.variant = variant;
        self.graphs.clear();
        self.plans.clear();
        self.stepping = None;
        Ok(())
    }

    /// The seconds that steps on these batches take, on average over some repeats.
    fn time(&mut self, batches: &[Batch], repeats: usize) -> Result<f64> {
        let started = self.resources.stream.record_event()?;
        (0..repeats).try_for_each(|_| self.steps(batches))?;
        Ok(self.resources.stream.record_event()?.wait_since(&started)?.as_secs_f64() / repeats as f64)
    }

    /// Times a variant from the weights of `start`, after a first run that builds its graph.
    fn trial(
        &mut self,
        variant: StepVariant,
        start: &Parameters,
        batches: &[Batch],
        repeats: &mut Option<usize>,
    ) -> Result<Trial> {
        if variant.has(Switch::Clusters) {
            self.resources.stream.gpu.require(Check::WgmmaClusters, &self.control)?;
        }
        self.set_variant(variant)?;
        self.steps(batches)?;
        self.resources.parameters.copy_weights(start)?;
        let mut seconds = self.time(batches, 1)?;
        // Every trial must take the same steps, so the first one's speed decides how many.
        let repeats = *repeats.get_or_insert((TRIAL_SECONDS / seconds).min(256.0) as usize);
        if repeats > 0 {
            seconds = self.time(batches, repeats)?;
        }
        Ok(Trial::new(seconds, &self.resources.parameters.digest()?.to_le_bytes()))
    }

    fn run(&mut self, batch: Batch, with_gradient: bool) -> Result<()> {
        let images = batch.count as usize;
        let key = (images.div_ceil(GROUP), with_gradient);
        if self.plans.len() == MAX_PLANS && !self.plans.contains_key(&key) {
            self.plans.clear();
        }
        let plan = match self.plans.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(LaunchPlan::new(&self.resources, images, with_gradient)?),
        };
        // SAFETY: the plan fits the batch, and all memory is freed in the order of the main stream.
        unsafe { plan.run(&self.resources, &[batch], self.resources.parameters.sums_target()) }
    }
}

impl NetworkPasses for Bf16Passes {
    fn microbatch_size(&self) -> usize {
        self.microbatch_size
    }

    fn parameters(&mut self) -> &mut Parameters {
        &mut self.resources.parameters
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.resources.layout.upload(&mut self.resources.parameters, weights)
    }

    fn set_buffer(&mut self, place: usize, values: &[f32]) -> Result<()> {
        self.resources.layout.upload_buffer(&mut self.resources.parameters.buffers[place], values)
    }

    fn download(&self, choose: &dyn Fn(&Parameters) -> &Buffer<f32>) -> Result<Vec<f32>> {
        self.resources.layout.download(choose(&self.resources.parameters))
    }

    fn attributes(&self, images: usize) -> Result<Vec<(&'static str, String)>> {
        let Bf16Resources { selection, tiles, layout, variant, .. } = &self.resources;
        let splits = |work: LayerPass| Ok(format!("{work}: {}", work.by_table(selection, tiles)?.splits));
        let splits: Vec<String> =
            LayerPass::of_step(&layout.layers, images).into_iter().map(splits).collect::<Result<_>>()?;
        Ok(vec![
            ("kernel_family", selection.family.to_string()),
            ("kernel_table", selection.table.to_string()),
            ("kernel_splits", splits.join("\n")),
            ("kernel_variant", variant.to_string()),
        ])
    }

    fn tune(&mut self, batches: &[Batch], budget: Option<f64>) -> Result<Option<Tuned>> {
        let resources = &self.resources;
        let images = batches[0].count as usize;
        let gpu = resources.stream.gpu.clone();
        let overlap = resources.variant.has(Switch::Overlap);
        let space =
            VariantSpace::new(&resources.selection, &resources.tiles, &resources.layout.layers, images, overlap)?;
        let knobs = space.knobs();
        if budget.is_some_and(tuner::is_enough) && space.switches.contains(&Switch::Clusters) {
            // Made now, or it would count as part of a trial.
            gpu.verdict(Check::WgmmaClusters, &self.control)?;
        }
        let subject = format!("{} step of {} images", resources.selection.family, images.next_multiple_of(GROUP));
        let details = format!(
            "{:?} {} {overlap} {:?}",
            resources.layout.layers,
            resources.selection.table,
            self.optimizer.buffers()
        );

        let mut start = None;
        let mut repeats = None;
        let search = gpu.tune(&subject, &details, &knobs, budget, &self.control.clone(), |options| {
            if start.is_none() {
                let mut copy = self.resources.layout.allocate(&self.optimizer)?;
                copy.copy_weights(&self.resources.parameters)?;
                start = Some(copy);
            }
            self.trial(space.variant(options), start.as_ref().expect("it has just been set"), batches, &mut repeats)
        });
        start.map_or(Ok(()), |start| self.resources.parameters.copy_weights(&start))?;
        let search = search?;
        let mut variant = space.variant(&search.best);
        variant
            .switches
            .retain(|&switch| switch != Switch::Clusters || gpu.require(Check::WgmmaClusters, &self.control).is_ok());
        let tried = search.tried;
        let left = search.left(&knobs);
        let discarded = search.discarded.len();
        let tuned = Tuned { variant: variant.to_string(), tried, left, discarded };
        self.set_variant(variant).map(|()| Some(tuned))
    }

    fn score(&mut self, batch: Batch) -> Result<()> {
        self.run(batch, false)
    }

    fn accumulate(&mut self, batch: Batch) -> Result<()> {
        self.run(batch, true)
    }

    fn steps(&mut self, batches: &[Batch]) -> Result<()> {
        let resources = &self.resources;
        let plan = match &mut self.stepping {
            Some(plan) => plan,
            none => none.insert(LaunchPlan::new(resources, batches[0].count as usize, true)?),
        };
        let graph = match self.graphs.entry(batches.len()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let _range = gpu::range("capture steps");
                // SAFETY: the plan fits every step's batch, and lives as long as the graphs.
                let enqueue = || unsafe { plan.run(resources, batches, resources.parameters.weights_target()) };
                place.insert(resources.stream.capture(enqueue)?)
            }
        };
        let _range = gpu::range("replay steps");
        resources.stream.replay(graph)
    }
}
