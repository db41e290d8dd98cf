//! Each GEMM kernel against f64 on the same operands. The sums are exact, so not one bit may differ.

use crate::common;
use crate::problems::at_full_size;
use langevin::internal::gpu::{Check, Stream};
use langevin::internal::net::cuda::selection::{KernelFamily, Pass, SelectionTable};
use langevin::internal::net::cuda::{LayerCase, LayerRunner, Tile, TileChoice};
use std::sync::Arc;

/// Runs a case's passes in each of the ways that `choose` gives for it.
fn check<'a>(stream: &Stream, case: LayerCase, passes: &[Pass], choose: impl Fn(Pass) -> Vec<TileChoice<'a>>) {
    let by_pass: Vec<_> = passes.iter().map(|&pass| choose(pass)).collect();
    assert!(by_pass.iter().all(|choices| !choices.is_empty()));
    let choices = by_pass.concat();
    for (choice, mismatches) in
        choices.iter().zip(LayerRunner::new(stream, case).unwrap().mismatches(&choices).unwrap())
    {
        assert_eq!(mismatches, 0, "{} in {} splits, {case}", choice.tile, choice.splits);
    }
}

fn families(stream: &Stream) -> Vec<Arc<Vec<Tile>>> {
    KernelFamily::of(&stream.gpu).iter().map(|&family| Tile::all(stream, family).unwrap()).collect()
}

/// Every tile that can take the case, whole and split as far as it goes.
fn check_every_tile(case: LayerCase) {
    let gpu = common::gpu();
    let stream = gpu.stream().unwrap();
    let families = families(&stream);
    check(&stream, case, &Pass::ALL, |pass| {
        let tiles = families.iter().flat_map(|tiles| tiles.iter()).filter(|tile| tile.serves(&case.layer, pass));
        let ways = |tile| [1, usize::MAX].map(|blocks| Tile::split(tile, &case.layer, case.images, blocks));
        tiles
            .map(ways)
            .flat_map(|[whole, split]| [whole, split].into_iter().take(1 + usize::from(split.splits > 1)))
            .collect()
    });
}

#[test]
#[ignore = "needs a GPU"]
fn every_layer_of_the_named_nets_is_exact_on_the_tables_tile() {
    let gpu = common::gpu();
    let stream = gpu.stream().unwrap();
    let table = SelectionTable::built_in();
    let families = families(&stream);
    for (mut case, passes) in LayerCase::of_named_nets(0).unwrap() {
        case.images = if case.layer.output_side() >= 8 { 3 } else { 11 };
        check(&stream, case, &passes, |pass| {
            let choices = families.iter().map(|tiles| {
                let rule = &table.0[table.find(tiles[0].family, &case.layer, pass, case.images).unwrap()];
                Tile::named(tiles, &rule.tile, &case.layer, pass).unwrap().split(&case.layer, case.images, rule.blocks)
            });
            choices.collect()
        });
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_row_of_the_table_names_a_tile() {
    let gpu = common::gpu();
    let stream = gpu.stream().unwrap();
    for tiles in families(&stream) {
        for rule in SelectionTable::built_in().0.iter().filter(|rule| rule.family == tiles[0].family) {
            assert!(tiles.iter().any(|tile| tile.kind == rule.kind && tile.name == rule.tile), "{rule:?}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_tile_is_exact_on_a_map_of_many_tiles() {
    check_every_tile(LayerCase::new(false, [32, 3, 5, if at_full_size() { 261 } else { 1 }], false, 1));
}

#[test]
#[ignore = "needs a GPU"]
fn every_tile_is_exact_after_a_pool_on_a_wide_map() {
    check_every_tile(LayerCase::new(false, [16, 17, 50, 9], true, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn every_tile_is_exact_with_odd_channels_and_33_images() {
    check_every_tile(LayerCase::new(false, [4, 70, 83, 33], true, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn every_tile_is_exact_with_pools_on_the_smallest_map() {
    check_every_tile(LayerCase::new(false, [2, 100, 17, 70], false, 1));
    check_every_tile(LayerCase::new(false, [2, 17, 100, 131], true, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn every_tile_is_exact_on_a_single_position_smoke() {
    check_every_tile(LayerCase::new(false, [1, 20, 60, 9], true, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn every_dense_tile_is_exact_after_a_pool_smoke() {
    check_every_tile(LayerCase::new(true, [2, 67, 300, 131], true, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn every_dense_tile_is_exact_after_a_convolution_or_a_dense_layer() {
    check_every_tile(LayerCase::new(true, [4, 5, 10, 1], false, 0));
    check_every_tile(LayerCase::new(true, [1, 130, 33, 577], false, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn every_check_of_the_networks_passes() {
    let gpu = common::gpu();
    for check in Check::all(&gpu)
        .into_iter()
        .filter(|check| !matches!(check, Check::Particles | Check::Formulas | Check::Arrays))
    {
        let verdict = gpu.verdict(check, &langevin::Control::default()).unwrap();
        assert!(!verdict.findings.is_empty() && verdict.failure().is_none(), "{check}: {verdict:?}");
    }
}
