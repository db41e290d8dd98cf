//! Whatever the tuner may choose gives the same bits.

use crate::common;
use crate::problems::{at_full_size, bits, optimizers, problem, selections, sgd, started_as};
use langevin::internal::gpu::Gpu;
use langevin::internal::net::backend::{NetPrecision, Problem};
use langevin::internal::net::cuda::selection::{KernelFamily, KernelSelection};
use langevin::internal::net::cuda::{StepVariant, Switch, Tile, VariantSpace, WeightedLayer};
use std::collections::BTreeSet;
use std::sync::Arc;

/// From weights whose sums are not exact, so that their order shows.
fn bits_after(
    gpu: &Arc<Gpu>,
    problem: &Problem,
    selection: &KernelSelection,
    variant: StepVariant,
    steps: u64,
) -> Vec<u32> {
    let mut backend = started_as(gpu, problem, selection, variant);
    backend.set_weights(&problem.net.initial_weights(1)).unwrap();
    backend.advance(0..steps).unwrap();
    let buffers = (0..problem.optimizer.buffers().len()).flat_map(|place| backend.buffer(place).unwrap());
    [buffers.map(f32::to_bits).collect(), bits(&mut *backend)].concat()
}

fn with_blocks(selection: &KernelSelection, blocks: usize) -> KernelSelection {
    let mut selection = selection.clone();
    selection.table.0.iter_mut().for_each(|rule| rule.blocks = blocks);
    selection
}

#[test]
#[ignore = "needs a GPU"]
fn every_tile_that_may_stand_in_for_another_gives_its_bits() {
    let gpu = common::gpu();
    let runs = if at_full_size() {
        [("vgg19", 32), ("cnn", 512)]
    } else {
        [("P 64 64 P P P 64 fc260 fc10", 3), ("P P P 64 P 32 fc70 fc10", 70)]
    };
    for selection in selections(&gpu) {
        let tiles = Tile::all(&gpu.stream().unwrap(), selection.family).unwrap();
        let mut used = BTreeSet::new();
        // Each tile's plain update has exact tests of its own.
        for ((net, batch), optimizer) in runs.into_iter().zip(optimizers()) {
            let problem = Problem { optimizer, ..problem(net, NetPrecision::Bf16, sgd(batch)) };
            let [split, whole] = [selection.clone(), with_blocks(&selection, 1)].map(|selection| {
                let space =
                    VariantSpace::new(&selection, &tiles, &WeightedLayer::of(&problem.net).1, batch as usize, false)
                        .unwrap();
                let counts = space.knobs().options;
                let expected = bits_after(&gpu, &problem, &selection, StepVariant::default(), 1);
                // All GEMMs take their nth option at once. So do the switches, which puts every tile in a cluster.
                for nth in 1..*counts.iter().max().unwrap() {
                    let variant = space.variant(&counts.iter().map(|count| nth.min(count - 1)).collect::<Vec<_>>());
                    let name = variant.to_string();
                    used.extend(name.split("; ").filter_map(|part| Some(part.split_once(" on ")?.1.to_owned())));
                    assert!(bits_after(&gpu, &problem, &selection, variant, 1) == expected, "{net}: {name}");
                }
                expected
            });
            assert!(split != whole, "other splits should give other bits, or this test shows nothing");
        }
        assert!(used.len() >= if selection.family == KernelFamily::Wgmma { 14 } else { 2 }, "{used:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_switch_gives_the_bits_of_one_kernel_at_a_time() {
    let gpu = common::gpu();
    let (net, batch) = if at_full_size() { ("vgg19", 32) } else { ("P P 8 P 64 P 64 P fc16 fc10", 9) };
    let problem = problem(net, NetPrecision::Bf16, sgd(batch));
    for selection in selections(&gpu) {
        // A graph holds sixteen steps, and the last one here follows it alone.
        let after = |variant| bits_after(&gpu, &problem, &selection, variant, 17);
        let expected = after(StepVariant::default());
        let all = Switch::all(selection.family, gpu.can_overlap());
        let overlap = gpu.can_overlap().then_some(Switch::Overlap);
        let alone = all.iter().map(|&switch| StepVariant::with(overlap.into_iter().chain([switch])));
        let serial = StepVariant::with(all.iter().copied().filter(|&switch| switch != Switch::Overlap));
        for variant in alone.chain([StepVariant::with(all.clone()), serial]) {
            assert!(after(variant.clone()) == expected, "{} with {variant}", selection.family);
        }
    }
}
