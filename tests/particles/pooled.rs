//! `--burn-in`, against the same chains' paths and against exact values. `tests/python` compares it with ArviZ.

use crate::common::assert_near;
use crate::resume::assert_resumes;
use crate::{Lab, assert_agree, last, source, values};
use langevin::SampleResult;
use langevin::ndarray::{Array2, Axis, s};

const POOLED: [&str; 6] =
    ["pooled/mean", "pooled/variance", "pooled/covariance", "pooled/r_hat", "pooled/ess", "pooled/average_ess"];

fn warnings(lab: &Lab, line: &str) -> String {
    lab.run(line).text("warnings").unwrap()
}

/// Of some chains, each a row.
fn split_r_hat(chains: &Array2<f64>) -> f64 {
    let half = chains.ncols() / 2;
    let halves = langevin::ndarray::concatenate![
        Axis(0),
        chains.slice(s![.., ..half]),
        chains.slice(s![.., -(half as isize)..])
    ];
    let within = halves.var_axis(Axis(1), 1.0).mean().unwrap();
    (1.0 - 1.0 / half as f64 + halves.mean_axis(Axis(1)).unwrap().var(1.0) / within).sqrt()
}

fn every_later_step_is_pooled(lab: &Lab) {
    // An odd number of draws; none left out; minibatches; halves of several segments; more chains than are traced.
    let runs = [
        ("mixture --x0 -2,0.5 --particles 5 --steps 108", 7),
        ("mixture --particles 1 --steps 40 --precision f64", 0),
        ("logistic --batch 3 --particles 3 --steps 30", 10),
        ("mixture --particles 2 --steps 70003", 2),
        ("mixture --particles 20000 --steps 20", 3),
    ];
    for (run, burn_in) in &runs[..lab.size(5, 3)] {
        lab.run(&format!("sample {run} --burn-in {burn_in} --paths 1e5 --path-every 1 --average x[0]*t"));
        let result = SampleResult::open(lab.scratch.path("run.h5")).unwrap();
        let pooled = result.pooled.unwrap();
        let paths = result.path.unwrap().into_f64().slice_move(s![.., burn_in + 1.., ..]);
        let coordinate = |place| paths.index_axis(Axis(2), place).to_owned();
        let product = coordinate(0) * result.path_time.unwrap().slice(s![burn_in + 1..]);
        let averages = pooled.averages.unwrap();
        for (chains, found, place) in [(coordinate(1), &pooled.position, 1), (product, &averages, 0)] {
            assert_near(found.mean[place], chains.mean().unwrap(), 2e-5 * chains.std(0.0), run);
            assert_near(found.variance[place] / chains.var(0.0), 1.0, 5e-5, run);
            assert_near(found.r_hat[place] / split_r_hat(&chains), 1.0, 5e-5, run);
        }
        let [first, second] = [0, 1].map(|place| coordinate(place) - coordinate(place).mean().unwrap());
        let scale = first.std(0.0) * second.std(0.0);
        assert_near(pooled.covariance.unwrap()[(0, 1)], (first * second).mean().unwrap(), 5e-5 * scale, run);
    }
}

/// A GPU sums as many products as these in a loop.
fn every_pair_of_many_coordinates_has_its_covariance(lab: &Lab) {
    let model = source("dimension = 14\npotential = 'sum(i, x[i]^2) + sum(i, x[i] * i)^2 / 200'\ndiffusion = 1");
    lab.run(&format!("sample {model} --particles 3 --steps 30 --burn-in 5 --paths 3 --path-every 1 --record-every 7"));
    let result = SampleResult::open(lab.scratch.path("run.h5")).unwrap();
    let draws = result.path.unwrap().into_f64().slice(s![.., 6.., ..]).to_shape((75, 14)).unwrap().into_owned();
    let centred = &draws - draws.mean_axis(Axis(0)).unwrap();
    let gaps = result.pooled.unwrap().covariance.unwrap() - centred.t().dot(&centred) / 75.0;
    assert!(gaps.iter().all(|gap| gap.abs() < 1e-6), "{gaps}");
}

/// x ← 0.8x + √0.2 θ has the variance 1/1.8, and the autocorrelation time 9.
fn the_error_is_that_of_the_exact_chain(lab: &Lab) {
    let (chains, steps) = lab.size((20_000.0, 2000.0), (8.0, 2000.0));
    let file =
        lab.run(&format!("sample ornstein-uhlenbeck --step-size 0.2 --particles {chains} --steps 2100 --burn-in 100"));
    let ess = chains * steps / 9.0;
    assert_near(last(&file, "pooled/ess") / ess, 1.0, lab.size(0.05, 0.3), "the ESS");
    assert_near(last(&file, "pooled/mean"), 0.0, 4.0 * last(&file, "pooled/mean_error"), "the mean");
    assert_near(last(&file, "pooled/mean_error") * (1.8 * ess).sqrt(), 1.0, lab.size(0.03, 0.15), "the error");
    assert_near(last(&file, "pooled/variance") * 1.8, 1.0, 4.0 / ess.sqrt(), "the variance");
}

fn a_pooled_run_resumes_to_the_same_bits(lab: &Lab) {
    let names = [&POOLED[..], &["path", "position", "mean"]].concat();
    let line = "sample mixture --burn-in 11 --average x[0]^2 --paths 2 --path-every 3";
    assert_resumes(lab, &format!("{line} --particles {}", lab.size("3 --steps 1e5", "3 --steps 9000")), &names);
    if lab.size(true, false) {
        assert_resumes(lab, &format!("{line} --particles 2e5 --steps 100"), &names);
    }
}

fn pooled_shards_merge(lab: &Lab) {
    let line = format!("sample mixture --burn-in 5 --steps 30 --average x[0]^2 --particles {}", lab.size(9001, 70));
    for index in 0..3 {
        lab.run_to(&format!("{line} --shard {index}/3"), &format!("{index}.h5"));
    }
    lab.scratch.succeed("merge 2.h5 0.h5 1.h5 -o merged.h5");
    assert_agree(&lab.scratch.open("merged.h5"), &lab.run(&line), &POOLED, 1e-11);
}

on_both!(
    every_later_step_is_pooled,
    every_pair_of_many_coordinates_has_its_covariance,
    the_error_is_that_of_the_exact_chain,
    a_pooled_run_resumes_to_the_same_bits,
    pooled_shards_merge,
);

#[test]
fn f32_keeps_its_digits_in_a_long_run_far_from_0() {
    let lab = Lab::cpu();
    let model = source("potential = '(x - 1000)^2 / 2'\ndiffusion = 1");
    let file = lab.run(&format!(
        "sample {model} --x0 1000 --step-size 0.5 --particles 1 --steps 4e6 --burn-in 0 --paths 1 --path-every 1 --precision f32"
    ));
    let path = langevin::ndarray::Array1::from(values(&file, "path")).slice_move(s![1..]) - 1000.0;
    assert_near(last(&file, "pooled/mean") - 1000.0, path.mean().unwrap(), 1e-6, "the mean");
    assert_near(last(&file, "pooled/variance") / path.var(0.0), 1.0, 1e-5, "the variance");
}

/// BAOAB gives a harmonic well the variances T and T(1 − δ²/4).
#[test]
fn a_velocity_is_pooled_too() {
    let file = Lab::cpu().run(
        "sample ornstein-uhlenbeck --scheme baoab --step-size 1 --particles 100 --steps 1e4 --burn-in 100 --average velocity",
    );
    assert_near(last(&file, "pooled/variance"), 0.5, 0.005, "the position");
    assert_near(last(&file, "pooled/average_variance"), 0.375, 0.004, "the velocity");
}

#[test]
fn another_length_is_recomputed_and_the_chains_are_those_of_a_plain_run() {
    let lab = Lab::cpu();
    let line = |steps| format!("sample mixture --particles 4 --average x[0] --steps {steps}");
    lab.run_to(&(line(50) + " --burn-in 10"), "cut.h5");
    lab.scratch.succeed(&lab.line(&(line(90) + " --burn-in 10"), "cut.h5")).says("recomputed");
    let longer = lab.scratch.open("cut.h5");
    assert_agree(&longer, &lab.run(&(line(90) + " --burn-in 10")), &POOLED, 0.0);
    assert_agree(&longer, &lab.run(&line(90)), &["position", "mean", "average", "histogram/count"], 0.0);
}

#[test]
fn the_summary_warns_of_what_is_wrong_and_of_nothing_else() {
    let lab = Lab::cpu();
    let mixed =
        "sample ornstein-uhlenbeck --particles 4 --step-size 0.5 --steps 4000 --burn-in 100 --average square=x^2";
    assert_eq!(warnings(&lab, mixed), "");
    let summary = lab.summary();
    assert_eq!(summary["notes"], serde_json::json!([]));
    assert!(summary.get("w1").is_none());
    assert_eq!(summary["pooled"][1]["name"], "square");
    assert_near(summary["pooled"][0]["deviation"].as_f64().unwrap(), 1.5f64.powf(-0.5), 0.03, "the deviation");
    lab.scratch.succeed("plot run.h5 -o run.svg");
    assert!(std::fs::read_to_string(lab.scratch.path("run.svg")).unwrap().contains("split R-hat"));

    let stuck =
        warnings(&lab, "sample double-well --noise-scale 0.1 --spread 1 --particles 16 --steps 4000 --burn-in 1000");
    assert!(stuck.contains("have not mixed") && stuck.contains("the ESS is below"), "{stuck}");
    let odd = warnings(&lab, &format!("{mixed} --average root=sqrt(x) --average never=x>99"));
    assert!(odd.contains("`root` cannot be pooled") && odd.contains("`never` never varied"), "{odd}");
    assert!(warnings(&lab, "sample --particles 4 --steps 3 --burn-in 2").contains("at least 4 steps"));
}

#[test]
fn chains_that_diverge_leave_nothing_pooled() {
    let lab = Lab::cpu();
    let model = source("potential = 'x^4'\ndiffusion = 1");
    let line = format!("sample {model} --spread 2 --step-size 0.05 --particles 100 --steps 100 --burn-in 50");
    assert_ne!(lab.scratch.run(&lab.line(&line, "run.h5")).code, Some(0));
    let file = lab.scratch.open("run.h5");
    assert!(last(&file, "count") > 0.0 && last(&file, "diverged") > 0.0);
    assert!(POOLED[..5].iter().all(|name| last(&file, name).is_nan()));
    assert!(file.text("warnings").unwrap().contains("nothing is pooled"));
}

#[test]
fn a_burn_in_without_meaning_is_refused() {
    let lab = Lab::cpu();
    lab.scratch.refuses("sample --steps 10 --burn-in 10", "leaves none of the 10 steps");
    lab.scratch.refuses("sample --burn-in 10 --escape x>1", "--escape stops them");
}
