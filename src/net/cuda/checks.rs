//! The checks that network kernels must pass on a card before a run uses them. The reference is f64 on the host.

use super::layer_case::LayerCase;
use super::layer_runner::LayerRunner;
use super::open::open_unchecked;
use super::reference::{self, widened};
use super::selection::{KernelFamily, KernelSelection, Pass, SelectionTable};
use super::test_problems::{self, ROWS, exact, test_weights, worst_tensor};
use super::tile::{Tile, TileChoice};
use super::variant::{StepVariant, Switch};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::gpu::{self, Finding, Gpu};
use crate::method::Method;
use crate::net::backend::{NetBackend, NetPrecision, Problem};
use crate::net::data::Split;
use crate::net::draws::Draw;
use crate::net::optimizer::NetOptimizer;
use std::sync::Arc;

/// Between them they suit every tile, leave partial tiles along every axis, are deep enough for split-K, and have a
/// pool before or after the layer.
const CASES: [LayerCase; 4] = [
    LayerCase::new(false, [16, 52, 20, 9], false, 1),
    LayerCase::new(false, [16, 3, 5, 1], true, 0),
    LayerCase::new(false, [2, 20, 72, 101], true, 0),
    LayerCase::new(true, [2, 70, 270, 201], false, 0),
];
/// So few blocks take several work items each, as they do on a large batch.
const FEW_BLOCKS: u32 = 3;

/// It has a pool before any weights and one after another, and split sums in every pass.
const NET: &str = "P P 24 64 P 64 P P fc32 fc10";

/// A step and the scores of the f32 path.
pub fn of_cublas(gpu: &Arc<Gpu>) -> Result<Vec<Finding>> {
    of_whole_passes(gpu, NetPrecision::F32, KernelFamily::Mma, 1e-3)
}

/// Every tile of a family, with whole and with split sums, and then a step and the scores.
pub fn of_family(gpu: &Arc<Gpu>, family: KernelFamily) -> Result<Vec<Finding>> {
    let mut findings = of_tiles(
        gpu,
        family,
        |_| true,
        |tile, case| {
            let whole = TileChoice { max_blocks: FEW_BLOCKS, ..tile.split(&case.layer, case.images, 1) };
            let split = tile.split(&case.layer, case.images, usize::MAX);
            if split.splits > 1 { vec![whole, split] } else { vec![whole] }
        },
    )?;
    findings.extend(of_whole_passes(gpu, NetPrecision::Bf16, family, 1e-2)?);
    Ok(findings)
}

/// Every tile that can reduce its sums in a cluster.
pub fn of_clusters(gpu: &Arc<Gpu>) -> Result<Vec<Finding>> {
    of_tiles(
        gpu,
        KernelFamily::Wgmma,
        |tile| tile.description.can_cluster == 1,
        |tile, case| {
            // Three do not divide the warps of a tile, and some cases have only two steps.
            let splits = tile.cover(&case.layer, case.images).1.min(3);
            let choice = TileChoice { splits, clustered: true, ..tile.split(&case.layer, case.images, 1) };
            choice.can_cluster().then_some(choice).into_iter().collect()
        },
    )
}

/// Graphs of steps whose kernels overlap, against the same steps with one kernel at a time. One batch leaves most of
/// the card idle and the other fills it; a larger card has more ways to go wrong, and takes more steps.
pub fn of_overlap(gpu: &Arc<Gpu>, family: KernelFamily) -> Result<Vec<Finding>> {
    let multiprocessors = u64::from(gpu.multiprocessors);
    let steps = 16 * multiprocessors.div_ceil(16);
    let eager = StepVariant::with(Switch::all(family, true).into_iter().filter(|&switch| switch != Switch::Clusters));
    let mut differing = 0;
    for batch in [multiprocessors.div_ceil(4), 4 * multiprocessors] {
        let mut problem = test_problems::problem(NET, NetPrecision::Bf16, Method::Sgd { batch });
        problem.sampler.plan = Method::Sgd { batch }.plan(1e-3, ROWS as u32);
        let weights_after = |variant: &StepVariant| {
            gpu::checking(format_args!("steps of {batch} images ({variant})"));
            let mut backend = started(gpu, &problem, family, variant.clone())?;
            backend.advance(0..steps)?;
            backend.weights()
        };
        let expected = weights_after(&StepVariant::default())?;
        for variant in [&StepVariant::untuned(true), &eager] {
            // NaN differs from itself, so a run that diverged cannot pass.
            differing +=
                weights_after(variant)?.iter().zip(&expected).filter(|(found, expected)| found != expected).count();
        }
    }
    Ok(vec![Finding::new("weights that overlap changed", differing as f64, 0.0)])
}

/// Counts wrong results in each pass, over the choices that `ways` gives for each tile and case.
fn of_tiles(
    gpu: &Arc<Gpu>,
    family: KernelFamily,
    takes_part: impl Fn(&Tile) -> bool,
    ways: impl for<'a> Fn(&'a Tile, &LayerCase) -> Vec<TileChoice<'a>>,
) -> Result<Vec<Finding>> {
    gpu::checking("loading its tiles");
    let stream = gpu.stream()?;
    let tiles = Tile::all(&stream, family)?;
    let mut mismatches = [0; Pass::ALL.len()];
    let mut unchecked: Vec<&Tile> = tiles.iter().filter(|tile| takes_part(tile)).collect();
    let wanted = unchecked.clone();
    for case in CASES {
        let serving = wanted.iter().filter(|tile| tile.serves(&case.layer, tile.pass));
        let choices: Vec<TileChoice> = serving.flat_map(|tile| ways(tile, &case)).collect();
        for (choice, count) in choices.iter().zip(LayerRunner::new(&stream, case)?.mismatches(&choices)?) {
            mismatches[choice.tile.pass as usize] += count;
            unchecked.retain(|&tile| !std::ptr::eq(tile, choice.tile));
        }
    }
    if let Some(tile) = unchecked.first() {
        return Err(Error::Failed(format!("no case of the check suits {tile}")));
    }
    let finding = |&pass: &Pass| {
        Finding::new(format_args!("wrong sums in the {pass} pass"), mismatches[pass as usize] as f64, 0.0)
    };
    Ok(Pass::ALL.iter().filter(|&&pass| wanted.iter().any(|tile| tile.pass == pass)).map(finding).collect())
}

fn started(
    gpu: &Arc<Gpu>,
    problem: &Problem,
    family: KernelFamily,
    variant: StepVariant,
) -> Result<Box<dyn NetBackend>> {
    let selection = KernelSelection::new(family, &SelectionTable::built_in());
    let mut backend = open_unchecked(gpu, problem.clone(), selection, variant, &Control::default())?;
    backend.set_weights(&test_weights(problem)).map(|()| backend)
}

/// The kernels around the GEMMs too: the draws, the input, pools, the loss and the update.
fn of_whole_passes(
    gpu: &Arc<Gpu>,
    precision: NetPrecision,
    family: KernelFamily,
    tolerance: f64,
) -> Result<Vec<Finding>> {
    const SHRINK: f64 = 0.01;
    gpu::checking("a whole step");
    let method = Method::Multiplicative { batch: 11, variance: 1.0 };
    let problem =
        Problem { optimizer: NetOptimizer::shrinking(SHRINK), ..test_problems::problem(NET, precision, method) };
    let mut backend = started(gpu, &problem, family, StepVariant::default())?;

    let plain: Vec<Draw> = (0..13).map(|index| Draw::plain(index, 1.0)).collect();
    let expected = exact(&problem, &problem.data.train, &plain);
    let loss = (backend.evaluate(Split::Train, plain.len())?.loss / expected.loss - 1.0).abs();
    let gradient = worst_tensor(&problem, &widened(&backend.gradient(&plain)?), &expected.gradient).0;

    backend.advance(5..6)?;
    let moved = |(start, end): (f32, f32)| f64::from(start) * (1.0 - SHRINK) - f64::from(end);
    let found: Vec<f64> = test_weights(&problem).into_iter().zip(backend.weights()?).map(moved).collect();
    let exact_sums = |problem: &Problem| exact(problem, &problem.data.train, &problem.sampler.draws(5)).gradient;
    let step = worst_tensor(&problem, &found, &exact_sums(&problem)).0;

    let problem = test_problems::with_classes(problem, 100);
    let sums = exact_sums(&problem);
    let [momentum, adam] = test_problems::optimizers().map(|optimizer| {
        let problem = Problem { optimizer, ..problem.clone() };
        optimizer_error(&problem, &mut *started(gpu, &problem, family, StepVariant::default())?, &sums)
    });
    let errors = [
        ("the loss", loss),
        ("a gradient", gradient),
        ("a step", step),
        ("a step with momentum, on 100 classes", momentum?),
        ("a step of Adam, on 100 classes", adam?),
    ];
    Ok(errors.map(|(what, error)| Finding::new(format_args!("relative error of {what}"), error, tolerance)).into())
}

/// The largest error in the changes that step 5 makes to the weights and the buffers, given its exact Σ c ∇U.
fn optimizer_error(problem: &Problem, backend: &mut dyn NetBackend, sums: &[f64]) -> Result<f64> {
    let weights = test_weights(problem);
    // It differs from place to place, and keeps Adam's divisor away from 0.
    let buffer: Vec<f32> = (0..weights.len()).map(|place| (1 + place % 7) as f32 / 64.0).collect();
    let buffers = problem.optimizer.buffers().len();
    (0..buffers).try_for_each(|place| backend.set_buffer(place, &buffer))?;
    backend.advance(5..6)?;

    let rule = problem.optimizer.rule(5);
    let mut errors = Vec::new();
    for array in 0..=buffers {
        let (start, end) =
            if array == 0 { (&weights, backend.weights()?) } else { (&buffer, backend.buffer(array - 1)?) };
        let changes = |value: &dyn Fn(usize) -> f64| -> Vec<f64> {
            start.iter().enumerate().map(|(place, &start)| value(place) - f64::from(start)).collect()
        };
        let state = |place: usize| [weights[place], buffer[place], buffer[place]].map(f64::from);
        let expected = changes(&|place| reference::updated(rule, buffers, state(place), sums[place])[array]);
        errors.push(worst_tensor(problem, &changes(&|place| end[place].into()), &expected).0);
    }
    Ok(errors.into_iter().max_by(f64::total_cmp).expect("there are weights"))
}
