//! What may not change a run's bits, and what must end it.

use crate::common;
use crate::problems::{ROWS, at_full_size, bits, paths, problem, selections, sgd, started, started_as, test_weights};
use langevin::internal::net::backend::{NetPrecision, Problem};
use langevin::internal::net::cuda::StepVariant;
use langevin::internal::net::cuda::selection::{KernelFamily, KernelSelection, SelectionTable};
use langevin::internal::net::data::Split;
use langevin::internal::net::draws::Draw;
use langevin::internal::net::optimizer::NetOptimizer;
use std::sync::Arc;

/// It has split and whole sums, both side streams, and a pool after a pool.
const NET: &str = "P P 8 P 64 P P fc16 fc10";

#[test]
#[ignore = "needs a GPU"]
fn any_cut_into_calls_gives_the_same_bits() {
    let gpu = common::gpu();
    for (precision, selection) in paths(&gpu) {
        let problem = problem(NET, precision, sgd(9));
        let mut whole = started(&gpu, &problem, &selection);
        assert_eq!(whole.advance(0..20).unwrap(), 20);

        let mut first = started(&gpu, &problem, &selection);
        for steps in [0..0, 0..1, 1..7] {
            first.advance(steps).unwrap();
            first.evaluate(Split::Test, 9).unwrap();
            first.gradient(&[Draw::plain(1, 1.0)]).unwrap();
        }
        let mut resumed = started(&gpu, &problem, &selection);
        resumed.set_weights(&first.weights().unwrap()).unwrap();
        resumed.advance(7..20).unwrap();
        assert!(bits(&mut *whole) == bits(&mut *resumed), "{precision:?} {}", selection.family);
        assert!(bits(&mut *whole) != bits(&mut *first));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn packed_runs_have_the_bits_of_lone_ones_without_overlap() {
    let gpu = common::gpu();
    let (runs, step_size): (&[_], _) = if at_full_size() {
        (&[("cnn", 32), ("cnn", 512), ("vgg19", 32), ("vgg19", 512)], 1e-3)
    } else {
        (&[(NET, 1), (NET, 8), (NET, 9)], 0.05)
    };
    for (precision, selection) in paths(&gpu) {
        let run = |(net, batch): (&str, u64), overlap| {
            let mut problem = problem(net, precision, sgd(batch));
            problem.sampler.plan = sgd(batch).plan(step_size, ROWS as u32);
            let mut backend = started_as(&gpu, &problem, &selection, StepVariant::untuned(overlap));
            backend.advance(0..17).unwrap();
            bits(&mut *backend)
        };
        let overlap = gpu.can_overlap();
        let packed: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = runs.iter().map(|&each| scope.spawn(move || run(each, overlap))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        for (&each, packed) in runs.iter().zip(packed) {
            let alone = run(each, false);
            assert!(packed == alone, "{each:?} in {precision:?} {}", selection.family);
        }
    }
}

/// Or else one user's wait for the whole device would ruin a graph that another is capturing.
#[test]
#[ignore = "needs a GPU"]
fn all_users_of_a_card_share_one_gpu() {
    let gpu = common::gpu();
    assert!(Arc::ptr_eq(&gpu, &common::gpu()));
}

#[test]
#[ignore = "needs a GPU"]
fn nan_in_any_tensor_is_not_swallowed_smoke() {
    let gpu = common::gpu();
    for (precision, selection) in paths(&gpu) {
        let problem = problem(NET, precision, sgd(3));
        let mut backend = started(&gpu, &problem, &selection);
        let healthy = test_weights(&problem);
        backend.advance(0..1).unwrap();
        let expected = bits(&mut *backend);
        for tensor in problem.net.tensors() {
            let mut weights = healthy.clone();
            weights[tensor.range.end - 1] = f32::NAN;
            backend.set_weights(&weights).unwrap();
            let score = backend.evaluate(Split::Train, 3).unwrap();
            assert!(score.loss.is_nan() && score.accuracy == 0.0 && !backend.diverged().unwrap(), "{}", tensor.name);
            backend.advance(0..1).unwrap();
            assert!(backend.diverged().unwrap(), "{}", tensor.name);
        }
        backend.set_weights(&healthy).unwrap();
        backend.advance(0..1).unwrap();
        assert!(bits(&mut *backend) == expected, "a diverged run left something behind");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_small_weight_decay_keeps_its_size() {
    let gpu = common::gpu();
    for (precision, selection) in paths(&gpu) {
        let mut problem =
            Problem { optimizer: NetOptimizer::shrinking(1.5e-7), ..problem("P P P fc20 fc10", precision, sgd(1)) };
        problem.sampler.plan = sgd(1).plan(0.0, 1);
        let mut backend = started(&gpu, &problem, &selection);
        let start = problem.net.initial_weights(0);
        backend.set_weights(&start).unwrap();
        backend.advance(0..1).unwrap();
        let size = |weights: &[f32]| weights.iter().map(|weight| f64::from(weight.abs())).sum::<f64>();
        // 1 − shrink in f32 would make this 1.8e-7.
        common::assert_near(1.0 - size(&backend.weights().unwrap()) / size(&start), 1.5e-7, 1e-8, "decay");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_table_with_a_gap_or_an_unknown_tile_is_refused() {
    let gpu = common::gpu();
    let selection = selections(&gpu).remove(0);
    let mut misspelt = selection.table.clone();
    misspelt.0.iter_mut().for_each(|rule| rule.tile = "1x2x3x4".into());
    for (table, words) in [(SelectionTable(Vec::new()), "needs a last"), (misspelt, "where this build has")] {
        let mut backend =
            started(&gpu, &problem(NET, NetPrecision::Bf16, sgd(1)), &KernelSelection { table, ..selection.clone() });
        assert!(backend.advance(0..1).unwrap_err().to_string().contains(words));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_environment_chooses_the_kernels_or_is_refused() {
    common::require_gpu();
    let scratch = common::Scratch::new();
    let mut table = SelectionTable::built_in();
    table.0.retain(|rule| rule.family == KernelFamily::Mma);
    scratch.write("mma.csv", table.to_string());
    scratch.write("broken.csv", "family, kind\nmma, round\n");
    let train = |settings: &[(&str, &str)]| {
        let arguments =
            "train --net 'P P P 4' --data synthetic --batch 2 --steps 1 --step-size 0.01 --device cuda -o run.h5";
        common::Ran::of(scratch.command(arguments).envs(settings.iter().copied()))
    };
    for (name, value) in [
        ("LANGEVIN_FAMILY", "fast"),
        ("LANGEVIN_OVERLAP", "0"),
        ("LANGEVIN_TILES", "absent.csv"),
        ("LANGEVIN_TILES", "broken.csv"),
    ] {
        train(&[(name, value)]).exits(2).says(name);
    }
    assert!(!scratch.path("run.h5").exists());
    // This table has nothing for any other family.
    train(&[("LANGEVIN_FAMILY", "mma"), ("LANGEVIN_TILES", "mma.csv"), ("LANGEVIN_OVERLAP", "off")]).exits(0);
}
