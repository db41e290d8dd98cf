//! Searches for the fastest way to split sums. That changes the bits, so only `langevin tune --table` does it.

use super::layer::WeightedLayer;
use super::open::open_unchecked;
use super::selection::{KernelSelection, SelectionTable};
use super::variant::{LayerPass, StepVariant};
use crate::control::Control;
use crate::error::Result;
use crate::gpu::Gpu;
use crate::gpu::tuner::{Knobs, Search, Trial};
use crate::net::backend::Problem;
use std::sync::Arc;
use std::time::Instant;

/// The selection's table, with the `blocks` of each row that make whole steps of these problems fastest, as far as
/// `budget` seconds reach. A trial is `steps` steps of each.
pub fn fastest_table(
    gpu: &Arc<Gpu>,
    selection: &KernelSelection,
    problems: &[Problem],
    steps: u64,
    budget: f64,
    control: &Control,
) -> Result<SelectionTable> {
    let mut rules = Vec::new();
    for problem in problems {
        for work in LayerPass::of_step(&WeightedLayer::of(&problem.net).1, problem.sampler.plan.slots()) {
            rules.push(work.rule(selection)?);
        }
    }
    rules.sort_unstable();
    rules.dedup();
    // Option 0 keeps a row as it is. The others go from no splitting to two blocks on each SM.
    let multiprocessors = gpu.multiprocessors as usize;
    let blocks = [1, multiprocessors / 2, multiprocessors, 2 * multiprocessors];
    let table_of = |options: &[usize]| {
        let mut table = selection.table.clone();
        for (&rule, &option) in rules.iter().zip(options).filter(|&(_, &option)| option > 0) {
            table.0[rule].blocks = blocks[option - 1];
        }
        table
    };

    let overlap = gpu.can_overlap() && gpu.require(selection.family.checks()[1], control).is_ok();
    let weights: Vec<Vec<f32>> = problems.iter().map(|problem| problem.net.initial_weights(0)).collect();
    let trial = |options: &[usize]| {
        let mut logarithms = 0.0;
        for (problem, weights) in problems.iter().zip(&weights) {
            let selection = KernelSelection { family: selection.family, table: table_of(options) };
            let mut backend = open_unchecked(gpu, problem.clone(), selection, StepVariant::untuned(overlap), control)?;
            backend.set_weights(weights)?;
            backend.advance(0..steps.min(16))?;
            let started = Instant::now();
            backend.advance(0..steps)?;
            logarithms += started.elapsed().as_secs_f64().ln();
        }
        // The geometric mean weighs small and large batches alike, and there is no output to compare.
        Ok(Trial::new((logarithms / problems.len() as f64).exp(), &[]))
    };
    let knobs = Knobs { options: vec![1 + blocks.len(); rules.len()], untuned: vec![0; rules.len()] };
    let mut search = Search::new(&knobs);
    let started = Instant::now();
    search.advance(&knobs, budget, control, || started.elapsed().as_secs_f64(), trial)?;
    Ok(table_of(&search.best))
}
