//! The bf16 path: a program for each size of batch, and graphs of whole steps.

use super::batch::Batch;
use super::layout::Layout;
use super::network::Passes;
use super::program::{Machine, Program};
use super::selection::Selection;
use super::stage::{GROUP, Stage, padded};
use super::update::Parameters;
use super::variant::{LayerPass, Space, Switch, Variant};
use crate::control::Control;
use crate::error::Result;
use crate::gpu::tuner::{self, Trial};
use crate::gpu::{self, Buffer, Check, Graph, Stream};
use crate::net::backend::{Problem, Tuned};
use std::collections::hash_map::{Entry, HashMap};

const MOST_IMAGES: usize = 2048;
/// The values that one piece's activations may take. Its gradients take as many.
const MOST_VALUES: usize = 1 << 30;
/// Enough for the full and the last piece of long steps and of both splits.
const MOST_PROGRAMS: usize = 6;
/// A trial repeats its steps for about this long.
const TRIAL_SECONDS: f64 = 0.004;

pub(super) struct Mixed {
    machine: Machine,
    control: Control,
    piece: usize,
    /// By their groups of images, and whether they have a way back.
    programs: HashMap<(usize, bool), Program>,
    /// The program of whole steps, and its graphs by their number of steps.
    stepping: Option<Program>,
    graphs: HashMap<usize, Graph>,
}

impl Mixed {
    pub fn new(
        stream: &Stream,
        problem: &Problem,
        selection: Selection,
        variant: Variant,
        control: &Control,
    ) -> Result<Self> {
        let stages = Stage::of(&problem.net).1;
        let values: usize = stages.iter().map(|stage| padded(stage.outputs) * stage.output_side().pow(2)).sum();
        Ok(Self {
            piece: 1 << (MOST_VALUES / values).clamp(GROUP, MOST_IMAGES).ilog2(),
            machine: Machine::new(stream, Layout::new(stream, stages), problem.shrink, selection, variant)?,
            control: control.clone(),
            programs: HashMap::new(),
            stepping: None,
            graphs: HashMap::new(),
        })
    }

    fn vary(&mut self, variant: Variant) -> Result<()> {
        // A graph that is still running reads the memory of its program.
        self.machine.stream.wait()?;
        self.machine.variant = variant;
        self.graphs.clear();
        self.programs.clear();
        self.stepping = None;
        Ok(())
    }

    /// The seconds that steps on these batches take, on average over some repeats.
    fn time(&mut self, batches: &[Batch], repeats: usize) -> Result<f64> {
        let started = self.machine.stream.mark()?;
        (0..repeats).try_for_each(|_| self.steps(batches))?;
        Ok(self.machine.stream.mark()?.wait_since(&started)?.as_secs_f64() / repeats as f64)
    }

    /// Times a variant from the weights of `start`, after a first run that builds its graph.
    fn trial(
        &mut self,
        variant: Variant,
        start: &Parameters,
        batches: &[Batch],
        repeats: &mut Option<usize>,
    ) -> Result<Trial> {
        if variant.has(Switch::Clusters) {
            self.machine.stream.gpu.require(Check::WgmmaClusters, &self.control)?;
        }
        self.vary(variant)?;
        self.steps(batches)?;
        self.machine.parameters.copy_weights(start)?;
        let mut seconds = self.time(batches, 1)?;
        // Every trial must take the same steps, so the first one's speed decides how many.
        let repeats = *repeats.get_or_insert((TRIAL_SECONDS / seconds).min(256.0) as usize);
        if repeats > 0 {
            seconds = self.time(batches, repeats)?;
        }
        Ok(Trial::new(seconds, &self.machine.parameters.digest()?.to_le_bytes()))
    }

    fn run(&mut self, batch: Batch, with_gradient: bool) -> Result<()> {
        let images = batch.count as usize;
        let key = (images.div_ceil(GROUP), with_gradient);
        if self.programs.len() == MOST_PROGRAMS && !self.programs.contains_key(&key) {
            self.programs.clear();
        }
        let program = match self.programs.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Program::new(&self.machine, images, with_gradient)?),
        };
        // SAFETY: the program fits the batch, and all memory is freed in the order of the machine's main stream.
        unsafe { program.run(&self.machine, &[batch], self.machine.parameters.sums_target()) }
    }
}

impl Passes for Mixed {
    fn piece(&self) -> usize {
        self.piece
    }

    fn parameters(&mut self) -> &mut Parameters {
        &mut self.machine.parameters
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.machine.layout.upload(&mut self.machine.parameters, weights)
    }

    fn download(&self, choose: fn(&Parameters) -> &Buffer<f32>) -> Result<Vec<f32>> {
        self.machine.layout.download(choose(&self.machine.parameters))
    }

    fn attributes(&self, images: usize) -> Result<Vec<(&'static str, String)>> {
        let Machine { selection, tiles, layout, variant, .. } = &self.machine;
        let splits = |work: LayerPass| Ok(format!("{work}: {}", work.by_table(selection, tiles)?.splits));
        let splits: Vec<String> =
            LayerPass::of_step(&layout.stages, images).into_iter().map(splits).collect::<Result<_>>()?;
        Ok(vec![
            ("kernel_family", selection.family.to_string()),
            ("kernel_table", selection.table.to_string()),
            ("kernel_splits", splits.join("\n")),
            ("kernel_variant", variant.to_string()),
        ])
    }

    fn tune(&mut self, batches: &[Batch], budget: Option<f64>) -> Result<Option<Tuned>> {
        let (machine, images) = (&self.machine, batches[0].count as usize);
        let (gpu, overlap) = (machine.stream.gpu.clone(), machine.variant.has(Switch::Overlap));
        let space = Space::new(&machine.selection, &machine.tiles, &machine.layout.stages, images, overlap)?;
        let knobs = space.knobs();
        if budget.is_some_and(tuner::is_enough) && space.switches.contains(&Switch::Clusters) {
            // Made now, or it would count as part of a trial.
            gpu.verdict(Check::WgmmaClusters, &self.control)?;
        }
        let subject = format!("{} step of {} images", machine.selection.family, images.next_multiple_of(GROUP));
        let details = format!("{:?} {} {overlap}", machine.layout.stages, machine.selection.table);

        let (mut start, mut repeats) = (None, None);
        let search = gpu.tune(&subject, &details, &knobs, budget, &self.control.clone(), |options| {
            if start.is_none() {
                let mut copy = self.machine.layout.allocate(0.0)?;
                copy.copy_weights(&self.machine.parameters)?;
                start = Some(copy);
            }
            self.trial(space.variant(options), start.as_ref().expect("it has just been set"), batches, &mut repeats)
        });
        start.map_or(Ok(()), |start| self.machine.parameters.copy_weights(&start))?;
        let search = search?;
        let mut variant = space.variant(&search.best);
        variant
            .switches
            .retain(|&switch| switch != Switch::Clusters || gpu.require(Check::WgmmaClusters, &self.control).is_ok());
        let (tried, left, discarded) = (search.tried, search.left(&knobs), search.discarded.len());
        let tuned = Tuned { variant: variant.to_string(), tried, left, discarded };
        self.vary(variant).map(|()| Some(tuned))
    }

    fn score(&mut self, batch: Batch) -> Result<()> {
        self.run(batch, false)
    }

    fn accumulate(&mut self, batch: Batch) -> Result<()> {
        self.run(batch, true)
    }

    fn steps(&mut self, batches: &[Batch]) -> Result<()> {
        let machine = &self.machine;
        let program = match &mut self.stepping {
            Some(program) => program,
            none => none.insert(Program::new(machine, batches[0].count as usize, true)?),
        };
        let graph = match self.graphs.entry(batches.len()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let _range = gpu::range("capture steps");
                // SAFETY: the program fits every step's batch, and lives as long as the graphs.
                let enqueue = || unsafe { program.run(machine, batches, machine.parameters.weights_target()) };
                place.insert(machine.stream.capture(enqueue)?)
            }
        };
        let _range = gpu::range("replay steps");
        machine.stream.replay(graph)
    }
}
