//! Whole passes and steps against f64.

use crate::common::{self, assert_near};
use crate::problems::{paths, problem, sgd, started, test_weights};
use langevin::internal::method::Method;
use langevin::internal::net::backend::{NetPrecision, Problem};
use langevin::internal::net::cuda::reference;
use langevin::internal::net::cuda::test_problems::{exact, with_classes, worst_tensor};
use langevin::internal::net::data::Split;
use langevin::internal::net::draws::Draw;
use langevin::internal::net::optimizer::NetOptimizer;

/// Each tensor's error, relative to its own size.
#[track_caller]
fn assert_tensors_near(problem: &Problem, found: &[f64], expected: &[f64], tolerance: f64) {
    let (error, tensor) = worst_tensor(problem, found, expected);
    assert_near(error, 0.0, tolerance, &format!("{} in {:?}, {tensor}", problem.net, problem.precision));
}

/// One step on every path. The tolerances are those of f32, and of bf16 against f64 with the same roundings.
fn check_step(net: &str, method: Method, shrink: f64, [in_f32, in_bf16]: [f64; 2]) {
    let gpu = common::gpu();
    for same_precision in paths(&gpu).chunk_by(|first, second| first.0 == second.0) {
        let problem =
            Problem { optimizer: NetOptimizer::shrinking(shrink), ..problem(net, same_precision[0].0, method) };
        let start = test_weights(&problem);
        let expected = exact(&problem, &problem.data.train, &problem.sampler.draws(5)).gradient;
        for (precision, selection) in same_precision {
            let mut backend = started(&gpu, &problem, selection);
            assert_eq!(backend.advance(5..6).unwrap(), 1);
            let step = |(&start, end): (&f32, f32)| f64::from(start) * (1.0 - shrink) - f64::from(end);
            let found: Vec<f64> = start.iter().zip(backend.weights().unwrap()).map(step).collect();
            assert_tensors_near(
                &problem,
                &found,
                &expected,
                if *precision == NetPrecision::F32 { in_f32 } else { in_bf16 },
            );
            assert!(!backend.diverged().unwrap());
        }
    }
}

const LARGE_NOISE: Method = Method::LargeNoise { batch: 3, sigma: 0.3, noise_batch: 1 };
const SHALLOW: [f64; 2] = [1e-3, 1e-2];
/// Among a million choices, one may flip after all.
const DEEP: [f64; 2] = [2e-2, 2e-2];

#[test]
#[ignore = "needs a GPU"]
fn a_step_of_cnn_is_right() {
    check_step("cnn", LARGE_NOISE, 0.0, DEEP);
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_of_vgg19_is_right() {
    check_step("vgg19", sgd(3), 0.0, DEEP);
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_with_weight_decay_is_right_smoke() {
    check_step("P 5 P 17 P fc21 fc10", sgd(33), 0.01, SHALLOW);
}

#[test]
#[ignore = "needs a GPU"]
fn steps_of_unusual_nets_are_right() {
    let nets = [
        "fc10",
        "P P P P P fc7 fc10",
        "P 3 P P P 70 P 9 20 fc10",
        "P P 6 7 fc19 fc10",
        "P P 18 fc10",
        "P P 9 P P fc10",
    ];
    for (net, method) in nets.into_iter().zip([sgd(1), LARGE_NOISE, sgd(17)].into_iter().cycle()) {
        check_step(net, method, 0.001, SHALLOW);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_of_several_microbatches_is_right() {
    check_step("P P P 4 P fc10", Method::Multiplicative { batch: 2061, variance: 1.0 }, 0.01, SHALLOW);
}

#[test]
#[ignore = "needs a GPU"]
fn gradients_of_given_draws_are_right() {
    let gpu = common::gpu();
    for (precision, selection) in paths(&gpu) {
        let problem = problem("P P 5 P fc12 fc10", precision, sgd(4));
        let mut backend = started(&gpu, &problem, &selection);
        // More sizes than the backend keeps plans for.
        for count in [1, 9, 17, 25, 33, 41, 49, 2] {
            let draws: Vec<_> =
                (0..count).map(|slot| Draw::plain(slot * 7 % 40, 1.0 - slot as f32).augmented(slot * 37)).collect();
            let found = reference::widened(&backend.gradient(&draws).unwrap());
            let expected = exact(&problem, &problem.data.train, &draws).gradient;
            assert_tensors_near(&problem, &found, &expected, SHALLOW[usize::from(precision == NetPrecision::Bf16)]);
        }
        assert!(backend.gradient(&[]).unwrap().iter().all(|&value| value == 0.0));
        assert!(backend.gradient(&[Draw::plain(40, 1.0)]).is_err());
        assert_eq!(backend.weights().unwrap(), test_weights(&problem));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gradients_and_scores_are_right_for_any_number_of_classes() {
    let gpu = common::gpu();
    for (precision, selection) in paths(&gpu) {
        for (net, classes) in [("P P P P", 2), ("P P P 6 P", 16), ("P P P P fc20", 17), ("P P P 20 P", 128)] {
            let problem = with_classes(problem(net, precision, sgd(4)), classes);
            let mut backend = started(&gpu, &problem, &selection);
            let draws: Vec<_> = (0..19).map(|index| Draw::plain(index, 1.0)).collect();
            let expected = exact(&problem, &problem.data.train, &draws);
            let found = reference::widened(&backend.gradient(&draws).unwrap());
            assert_tensors_near(
                &problem,
                &found,
                &expected.gradient,
                SHALLOW[usize::from(precision == NetPrecision::Bf16)],
            );
            assert_near(backend.evaluate(Split::Train, 19).unwrap().loss, expected.loss, 1e-4, "loss");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn scores_are_right() {
    let gpu = common::gpu();
    for (precision, selection) in paths(&gpu) {
        let problem = problem("P P P 6 P fc10", precision, sgd(4));
        let mut backend = started(&gpu, &problem, &selection);
        for (split, count) in [(Split::Train, 13), (Split::Test, 1011)] {
            let draws: Vec<_> = (0..count).map(|index| Draw::plain(index, 0.0)).collect();
            let expected = exact(&problem, problem.data.split(split), &draws);
            let found = backend.evaluate(split, draws.len()).unwrap();
            assert_near(found.loss, expected.loss, 1e-4, "loss");
            assert_near(found.accuracy, expected.accuracy, 1e-9, "accuracy");
        }
        assert!(backend.evaluate(Split::Train, 41).is_err());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_sure_answer_keeps_its_small_gradient() {
    let gpu = common::gpu();
    for (precision, selection) in paths(&gpu) {
        let problem = problem("P P P P P fc10", precision, sgd(1));
        let own = 30 + usize::from(problem.data.train.labels[0]);
        let mut weights = vec![0.0; 40];
        weights[own] = 30.0;
        let mut backend = started(&gpu, &problem, &selection);
        backend.set_weights(&weights).unwrap();
        let others = 9.0 * (-30.0f64).exp();
        assert_near(backend.gradient(&[Draw::plain(0, 1.0)]).unwrap()[own].into(), -others, 0.01 * others, "p - 1");
        assert_near(backend.evaluate(Split::Train, 1).unwrap().loss, others, 1e-5 * others, "loss");
    }
}
