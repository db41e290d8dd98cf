//! `sample` against exact values.

use crate::common::assert_near;
use crate::{Lab, assert_agree, assert_mean, last, source, values};

fn figure_1_has_its_known_moments_and_distance(lab: &Lab) {
    let particles: f64 = lab.size(1e6, 2e4);
    let file = lab.run(&format!("sample --particles {particles}"));
    let x = values(&file, "position");
    assert_mean(x.iter().copied(), 1.702, "mean");
    assert_mean(x.iter().map(|x| (x - 1.702).powi(2)), 27.70, "variance");
    assert_mean(x.iter().map(|&x| f64::from(x < 0.0)), 0.588, "share below 0");
    assert_near(last(&file, "w1"), 0.62, 0.005 + 4.0 * (27.7 / particles).sqrt(), "W1");

    let mean = x.iter().sum::<f64>() / particles;
    let central = |power| x.iter().map(|x| (x - mean).powi(power)).sum::<f64>() / particles;
    for (name, expected) in [("mean", mean), ("variance", central(2)), ("third_cumulant", central(3))] {
        assert_near(last(&file, name), expected, 1e-9, name);
    }
}

fn a_full_matrix_gives_the_covariance_of_the_lyapunov_equation(lab: &Lab) {
    let step = 0.25;
    let drift = [[-1.0, 0.5], [0.0, -2.0]];
    let diffusion = [[1.0, 0.7], [-0.2, 0.5]];
    let model = source(&format!("dimension = 2\ndrift = ['-x[0] + x[1]/2', '-2*x[1]']\ndiffusion = {diffusion:?}"));
    let file = lab.run(&format!("sample {model} --step-size {step} --steps 40 --particles {}", lab.size(4e5, 4e4)));
    let map = |i: usize, j: usize| f64::from(i == j) + step * drift[i][j];
    let mut covariance = [[0.0; 2]; 2];
    let entries = [(0, 0), (0, 1), (1, 0), (1, 1)];
    for _ in 0..40 {
        let carried = |i, j| entries.iter().map(|&(k, l)| map(i, k) * covariance[k][l] * map(j, l)).sum::<f64>();
        let added = |i: usize, j: usize| step * (diffusion[i][0] * diffusion[j][0] + diffusion[i][1] * diffusion[j][1]);
        covariance = [0, 1].map(|i| [0, 1].map(|j| carried(i, j) + added(i, j)));
    }
    let x = values(&file, "position");
    for (i, j) in entries {
        assert_mean(x.chunks(2).map(|x| x[i] * x[j]), covariance[i][j], &format!("covariance {i}, {j}"));
    }
}

fn first_passage_takes_its_known_time(lab: &Lab) {
    for (step, particles, expected) in lab.size(&[(0.1, 4e5, 31.85), (0.01, 1e5, 31.53)][..], &[(0.1, 4e3, 31.85)]) {
        let file = lab
            .run(&format!("sample --x0 -2 --escape 'x >= 4' --step-size {step} --time 1000 --particles {particles}"));
        let times = values(&file, "passage_time");
        let summary = lab.summary();
        assert_mean(times.iter().copied(), *expected, "passage time");
        assert_eq!(summary["unfinished"], 0);
        assert_near(
            summary["mean_passage_time"].as_f64().unwrap(),
            times.iter().sum::<f64>() / particles,
            1e-9,
            "mean",
        );
        assert!(values(&file, "position").iter().all(|&x| x >= 4.0));
    }
}

on_both!(
    figure_1_has_its_known_moments_and_distance,
    a_full_matrix_gives_the_covariance_of_the_lyapunov_equation,
    first_passage_takes_its_known_time,
);

#[test]
fn exact_laws_have_their_known_moments() {
    let lab = Lab::cpu();
    let constant_noise =
        source("potential = 'if(x <= -1, (x+2)^2/2 - 1, if(x <= 4, -x^2/2, (x-8)^2/2 - 16))'\ndiffusion = 1");
    // Student's law with 5 degrees, scaled; and the Gamma laws of two processes that stay above 0.
    let heavy = source("drift = '-2*x'\ndiffusion = 'sqrt(1 + x^2)'");
    let one_sided = source("drift = 'x * (3 - x)'\ndiffusion = 'x'") + " --x0 1";
    let bounded = source("drift = '3 - x'\ndiffusion = 'sqrt(x)'") + " --x0 3";
    for (model, expected) in [
        ("", [2.3239, 29.836, 0.5287]),
        ("--noise-scale 1.41421356", [0.9674, 29.431, 0.6541]),
        (&constant_noise, [8.0, 0.5, 0.0]),
        ("ornstein-uhlenbeck --set mean=1e6 --set sigma=0.1", [1e6, 0.005, 0.0]),
        (&heavy, [0.0, 1.0 / 3.0, 0.5]),
        (&bounded, [3.0, 1.5, 0.0]),
        (&one_sided, [2.5, 1.25, 0.0]),
    ] {
        let file = lab.run(&format!("sample {model} --particles 1 --steps 0"));
        let x = values(&file, "exact/x");
        let cdf = values(&file, "exact/cdf");
        let expectation = |of: &dyn Fn(f64) -> f64| {
            x.windows(2).zip(cdf.windows(2)).map(|(x, cdf)| of(x[0].midpoint(x[1])) * (cdf[1] - cdf[0])).sum::<f64>()
        };
        let mean = expectation(&|x| x);
        let found = [mean, expectation(&|x| (x - mean).powi(2)), expectation(&|x| f64::from(x < 0.0))];
        for ((found, expected), tolerance) in found.into_iter().zip(expected).zip([2e-4, 1e-4 * expected[1], 1e-3]) {
            assert_near(found, expected, tolerance, model);
        }
    }
}

#[test]
fn no_exact_law_is_claimed_where_there_is_none() {
    let lab = Lab::cpu();
    for model in [
        "drift = 0\ndiffusion = 1",
        "potential = 'cos(x)'\ndiffusion = 1",
        "potential = 'x^3/3 - x'\ndiffusion = 1",
        "drift = 'sin(t) - x'\ndiffusion = 1",
        "drift = 'x/4 - x^3'\ndiffusion = 'x'",
        "drift = '-x'\ndiffusion = 'sqrt(x)'",
        "drift = '-1'\ndiffusion = 'x^0.25'",
        "drift = '-x'\ndiffusion = 0",
        "drift = '-x'\nnoise = 'theta^2 - 1'",
    ] {
        assert!(!lab.run(&format!("sample {} --x0 1 --particles 1 --steps 0", source(model))).has("w1"), "{model}");
    }
}

#[test]
fn a_noise_formula_may_use_theta_in_any_way() {
    let lab = Lab::cpu();
    let model = source("drift = '-x'\nnoise = 'theta[0] * theta[2] + theta[1]^2 - 1'");
    let x = values(
        &lab.run(&format!("sample {model} --step-size 0.25 --steps 60 --noise-scale 2 --particles 4e5")),
        "position",
    );
    assert_mean(x.iter().map(|x| x * x), 4.0 * 3.0 / 1.75, "variance");
    assert_mean(x.iter().map(|x| x.powi(3)), 8.0 * 0.125 * 8.0 / (1.0 - 0.75f64.powi(3)), "third cumulant");
}

#[test]
fn averaging_draws_keeps_the_variance_and_shrinks_the_skew() {
    let lab = Lab::cpu();
    for draws in [1.0, 4.0, 25.0] {
        let line = format!(
            "sample ornstein-uhlenbeck --noise two-point:0.2 --draws {draws} --step-size 1 --steps 1 --particles 4e5"
        );
        let x = values(&lab.run(&line), "position");
        assert_mean(x.iter().map(|x| x * x), 1.0, "variance");
        assert_mean(x.iter().map(|x| x.powi(3)), 1.5 / f64::sqrt(draws), "skewness");
    }
}

#[test]
fn time_runs_from_zero_in_formulas() {
    let lab = Lab::cpu();
    let model = source("drift = 't'\ndiffusion = 0");
    let file = lab
        .run(&format!("sample {model} --step-size 0.5 --steps 4 --particles 1 --average 'x + t' --escape 't >= 1.5'"));
    assert_eq!(values(&file, "mean"), [0.0, 0.0, 0.25, 0.75, 0.75]);
    assert_eq!(values(&file, "average"), [0.0, 0.5, 1.25, 2.25, 2.75]);
    assert_eq!(values(&file, "passage_time"), [1.5]);
}

#[test]
fn a_normal_start_has_its_mean_and_spread() {
    let x = values(&Lab::cpu().run("sample mixture --x0 -2,0.5 --spread 3,0.1 --steps 0"), "position");
    for (coordinate, mean, spread) in [(0, -2.0, 3.0), (1, 0.5, 0.1)] {
        assert_mean(x.chunks(2).map(|x| x[coordinate]), mean, "mean");
        assert_mean(x.chunks(2).map(|x| (x[coordinate] - mean).powi(2)), spread * spread, "variance");
    }
}

#[test]
fn paths_and_averages_are_those_of_the_particles() {
    let file = Lab::cpu().run("sample mixture --particles 300 --paths 300 --steps 25 --record-every 10 --average 'r=x[0]*x[1]' --average 'log(x[0])'");
    let paths = values(&file, "path");
    let averages = values(&file, "average");
    assert_eq!(file.labels("observable").unwrap(), ["r", "f1"]);
    assert_eq!(paths.chunks(8).flat_map(|path| &path[6..]).copied().collect::<Vec<_>>(), values(&file, "position"));
    for row in 0..4 {
        let mean = paths.chunks(8).map(|path| path[2 * row] * path[2 * row + 1]).sum::<f64>() / 300.0;
        assert_near(averages[2 * row], mean, 1e-7, "average");
        assert!(averages[2 * row + 1].is_nan(), "the logarithm of a negative coordinate must not be left out silently");
    }
}

#[test]
fn threads_and_instruction_sets_change_no_bit() {
    let lab = Lab::cpu();
    for run in [
        "mixture --particles 40001 --noise student-t",
        "logistic --particles 777 --method multiplicative --batch 3 --variance 2 --precision f64",
    ] {
        let line = format!("sample {run} --steps 21 --force");
        let names = ["position", "histogram/count", "joint/count", "variance"];
        let usual = lab.run_to(&line, "usual.h5");
        for setting in [("RAYON_NUM_THREADS", "5"), ("LANGEVIN_SIMD", "avx2"), ("LANGEVIN_SIMD", "scalar")] {
            crate::common::Ran::of(lab.scratch.command(&lab.line(&line, "other.h5")).env(setting.0, setting.1))
                .exits(0);
            assert_agree(&usual, &lab.scratch.open("other.h5"), &names, 0.0);
        }
    }
}

#[test]
fn every_kind_of_result_has_a_figure() {
    let lab = Lab::cpu();
    for (line, titles) in [
        ("sample", &["Potential", "Size of the noise", "Effective potential", "exact p*"][..]),
        ("sample --steps 0", &["Particles at time 0"]),
        (
            "sample mixture --paths 3 --average 'x[0] < 1' --escape 'x[0] > 1'",
            &["Density", "Paths", "x[0] &lt; 1", "Passage"],
        ),
        ("converge --time 2", &["not mixed", "Theorem 2"]),
        ("converge mixture --time 1", &["sliced W1"]),
        ("converge --time 1 --coupling shared-path", &["fine chain"]),
        ("converge --time 1 --coupling reflection --y0 1", &["have met"]),
    ] {
        lab.run(&format!("{line} --particles 1000"));
        lab.scratch.succeed("plot run.h5 -o run.svg");
        let drawn = std::fs::read_to_string(lab.scratch.path("run.svg")).unwrap();
        titles.iter().for_each(|title| assert!(drawn.contains(title), "{line}: no {title}"));
    }
}
