//! Rates and couplings against exact values.

use crate::common::assert_near;
use crate::{Lab, assert_agree, last, source, values};
use langevin::internal::regression::Estimate;

#[test]
fn figure_1_has_its_three_stationary_distances() {
    let file = Lab::cpu().run("converge --step-sizes 0.2,0.1,0.05 --time 150 --particles 1e6");
    for ((found, error), expected) in
        values(&file, "w1").into_iter().zip(values(&file, "w1_error")).zip([0.329, 0.148, 0.066])
    {
        assert!(error < 0.006);
        assert_near(found, expected, 0.001 + 4.0 * error, "W1");
    }
    assert_eq!(values(&file, "fitted"), [1.0; 3]);
    let exact_slope = (0.329f64 / 0.066).ln() / 4f64.ln();
    assert!(last(&file, "slope_low") < exact_slope && exact_slope < last(&file, "slope_high"));
    assert_near(last(&file, "slope"), exact_slope, 0.15, "slope");
}

/// Between centred normal laws, W1 is the difference of the deviations times √(2/π).
fn normal_w1(first_variance: f64, second_variance: f64) -> f64 {
    (first_variance.sqrt() - second_variance.sqrt()).abs() * (2.0 / std::f64::consts::PI).sqrt()
}

/// Of the chain for U = x²/2 and M = 1, from 0.
fn chain_variance(step: f64, time: f64) -> f64 {
    (1.0 - (1.0 - step).powf(2.0 * time / step)) / (2.0 - step)
}

fn a_fine_run_is_the_reference_at_a_finite_time(lab: &Lab) {
    let isotropic = source("dimension = 3\ndrift = '-x[i]'\ndiffusion = 1") + " --slices 4";
    for model in ["ornstein-uhlenbeck", &isotropic] {
        let file = lab.run(&format!(
            "converge {model} --step-sizes 0.5,0.25 --fine-step 0.05 --time 1 --particles {}",
            lab.size(4e5, 2e4)
        ));
        for ((found, error), step) in values(&file, "w1").into_iter().zip(values(&file, "w1_error")).zip([0.5, 0.25]) {
            assert_near(found, normal_w1(chain_variance(step, 1.0), chain_variance(0.05, 1.0)), 4.0 * error, model);
        }
    }
    assert!(lab.summary()["measure"].as_str().unwrap().starts_with("sliced W1"));
}

fn a_shared_path_has_order_one_half_or_one(lab: &Lab) {
    let varying = source("drift = '-x/10'\ndiffusion = '2 + sin(x)'");
    for (model, order) in [(varying.as_str(), 0.5), ("ornstein-uhlenbeck", 1.0)] {
        let grid = format!(
            "--step-sizes 0.04,0.02,0.01 --time 1 --fine-step {} --particles {}",
            lab.size(2e-4, 5e-4),
            lab.size(2e4, 2e3)
        );
        assert_near(
            last(&lab.run(&format!("converge {model} --coupling shared-path {grid}")), "slope"),
            order,
            0.08,
            model,
        );
    }
}

fn reflection_meets_as_brownian_motions_do(lab: &Lab) {
    let (particles, model): (f64, _) = (lab.size(4e5, 2e4), source("dimension = 2\ndrift = 0\ndiffusion = 1"));
    let file = lab.run(&format!(
        "converge {model} --coupling reflection --x0 0 --y0 1.2,1.6 --step-sizes 0.1 --time 1 --particles {particles}"
    ));
    // A maximal coupling meets by time 1 with the overlap of the two laws, 2Φ(−1), and the distance is a martingale.
    assert_near(last(&file, "met"), 0.317311, 4.0 * (0.22 / particles).sqrt(), "share that has met");
    assert_near(last(&file, "distance"), 2.0, 4.0 * last(&file, "distance_error"), "distance");
}

on_both!(
    a_fine_run_is_the_reference_at_a_finite_time,
    a_shared_path_has_order_one_half_or_one,
    reflection_meets_as_brownian_motions_do
);

#[test]
fn a_shared_path_has_the_exact_error_of_a_linear_chain() {
    let file = Lab::cpu().run("converge ornstein-uhlenbeck --coupling shared-path --step-sizes 0.25 --fine-step 0.05 --time 1 --particles 4e5");
    let weight = |substep: i32| 0.95f64.powi(19 - substep) - 0.75f64.powi(3 - substep / 5);
    let variance = 0.05 * (0..20).map(|substep| weight(substep).powi(2)).sum::<f64>();
    assert_near(last(&file, "distance"), normal_w1(variance, 0.0), 4.0 * last(&file, "distance_error"), "E|x − y|");
}

#[test]
fn reflection_contracts_a_linear_drift_at_its_rate() {
    let file = Lab::cpu()
        .run("converge ornstein-uhlenbeck --coupling reflection --y0 3 --step-sizes 0.1 --time 4 --particles 4e5");
    assert_near(last(&file, "contraction_rate"), -0.9f64.ln() / 0.1, 0.02, "rate");
}

#[test]
fn reflection_leaves_each_chain_its_own_law() {
    let lab = Lab::cpu();
    let full =
        source("dimension = 2\ndrift = '-x[i]'\ndiffusion = [[1, '0.5 + tanh(x[1])/3'], [-0.3, '1 + x[0]^2/9']]");
    for (model, y0, more) in [("", "8", ""), ("", "8", "--reflected 0.5"), (&full, "2,-1", "")] {
        let coupled = lab.run_to(&format!("converge {model} --coupling reflection --x0 -2 --y0 {y0} {more} --step-sizes 0.1 --time 3 --particles 2e5 --force"), "pair.h5");
        assert!(last(&coupled, "met") > 0.02);
        for (prefix, start) in [("", "-2"), ("second_", y0)] {
            let x = values(
                &lab.run(&format!("sample {model} --x0 {start} --step-size 0.1 --time 3 --particles 2e5 --seed 9")),
                "position",
            );
            let means = values(&coupled, &format!("{prefix}mean"));
            let variances = values(&coupled, &format!("{prefix}variance"));
            for (coordinate, (mean, variance)) in means.iter().zip(variances).enumerate() {
                for (power, expected) in [(1, 0.0), (2, variance)] {
                    let alone = Estimate::mean_of(
                        &x[coordinate..]
                            .iter()
                            .step_by(means.len())
                            .map(|x| (x - mean).powi(power))
                            .collect::<Vec<_>>(),
                    );
                    assert_near(
                        alone.value,
                        expected,
                        4.0 * 2f64.sqrt() * alone.error,
                        &format!("{prefix}moment {power} of {model}"),
                    );
                }
            }
        }
    }
}

#[test]
fn averaging_draws_brings_a_skewed_law_to_the_gaussian_chain() {
    let file = Lab::cpu().run(
        "converge ornstein-uhlenbeck --noise two-point --draws 1,4,64 --step-sizes 0.25 --time 10 --particles 2e5",
    );
    let w1 = values(&file, "w1");
    let gaussian = normal_w1(1.0 / 1.75, 0.5);
    assert_eq!(file.labels("noise").unwrap(), ["two-point:0.2 K=1", "two-point:0.2 K=4", "two-point:0.2 K=64"]);
    assert!(w1[0] > w1[1] && w1[1] > w1[2], "{w1:?}");
    assert_near(w1[2], gaussian, 0.15 * gaussian, "W1 with 64 draws");
}

#[test]
fn a_reference_that_may_have_another_covariance_is_reported() {
    let lab = Lab::cpu();
    for (noise, law, is_reported) in
        [("tanh(theta)", "rademacher", true), ("tanh(theta)", "gaussian", false), ("theta", "rademacher", false)]
    {
        let model = source(&format!("drift = '-x'\nnoise = '{noise}'"));
        lab.run(&format!("converge {model} --noise {law} --reference fine --time 1 --particles 100"));
        assert_eq!(lab.summary()["notes"].to_string().contains("not linear in theta"), is_reported, "{noise}, {law}");
    }
}

#[test]
fn errors_and_floors_are_what_other_seeds_show() {
    let lab = Lab::cpu();
    let run = |seed| {
        lab.run_to(
            &format!("converge ornstein-uhlenbeck --step-sizes 0.5,0.004 --time 6 --particles 4000 --seed {seed}"),
            &format!("{seed}.h5"),
        )
    };
    let runs: Vec<_> = (0..60).map(run).collect();
    let over_seeds =
        |name, cell: usize| Estimate::mean_of(&runs.iter().map(|file| values(file, name)[cell]).collect::<Vec<_>>());
    assert_near(
        over_seeds("w1", 0).error * 60f64.sqrt() / over_seeds("w1_error", 0).value,
        1.0,
        4.0 / 120f64.sqrt(),
        "error",
    );
    assert_near(over_seeds("w1", 1).value, over_seeds("w1_floor", 1).value, 4.0 * over_seeds("w1", 1).error, "floor");
    assert!(
        over_seeds("at_floor", 0).value == 0.0
            && over_seeds("at_floor", 1).value > 0.95
            && over_seeds("fitted", 1).value < 0.05
    );
}

#[test]
fn chains_that_have_not_mixed_are_left_out() {
    let lab = Lab::cpu();
    for model in ["--time 10", "double-well --set barrier=6 --x0 1 --time 10"] {
        let file = lab.run(&format!("converge {model} --step-sizes 0.01,0.005 --particles 2e5"));
        assert_eq!((values(&file, "unmixed"), values(&file, "fitted")), (vec![1.0; 2], vec![0.0; 2]), "{model}");
        assert!(last(&file, "slope").is_nan());
    }
}

#[test]
fn relaxation_below_the_noise_of_the_particles_is_found() {
    let lab = Lab::cpu();
    for (time, fitted) in [(30, 0.0), (40, 0.0), (150, 1.0)] {
        let file = lab.run(&format!("converge --time {time} --step-sizes 0.2,0.1"));
        assert_eq!(values(&file, "fitted"), [fitted; 2], "time {time}");
    }
    assert_eq!(values(&lab.run("converge ornstein-uhlenbeck --time 1"), "unmixed"), [1.0; 4]);
}

#[test]
fn a_point_is_fitted_once_the_limit_is_within_a_twentieth_of_its_distance() {
    // The limit is exp(−t) from p*, and the chain's own distance is 0.087, so that is at time 5.4.
    for (time, unmixed) in [(5.0, 1.0), (6.0, 0.0)] {
        let file = Lab::cpu().run(&format!("converge ornstein-uhlenbeck --x0 1 --step-sizes 0.5 --time {time}"));
        assert_eq!(values(&file, "unmixed"), [unmixed], "time {time}");
    }
}

#[test]
fn a_step_that_blows_up_spoils_only_its_own_cell() {
    let lab = Lab::cpu();
    let line = |step| format!("converge ornstein-uhlenbeck --step-sizes 0.5,0.25,{step} --time 400 --particles 2e4");
    lab.scratch.run(&lab.line(&line(4), "wild.h5")).exits(3);
    let wild = lab.scratch.open("wild.h5");
    let calm = lab.run(&line(1));
    assert_eq!((values(&wild, "diverged"), values(&wild, "fitted")), (vec![0.0, 0.0, 2e4], vec![1.0, 1.0, 0.0]));
    assert_eq!(values(&wild, "w1")[..2], values(&calm, "w1")[..2]);
    assert!(last(&wild, "w1").is_nan());
    assert_agree(&wild, &calm, &["exact/cdf"], 0.0);
}
