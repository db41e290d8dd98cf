//! Finite sums: each particle is an SGD chain.

use crate::common::assert_near;
use crate::{Lab, assert_mean, last, source, values};

/// The variance and the third cumulant of the points of `quadratic-sum`, whose mean is 0.
const VARIANCE: f64 = 13.5 / 8.0;
const SKEW: f64 = 24.75 / 8.0;

fn every_method_has_its_variance_and_third_cumulant(lab: &Lab) {
    let step: f64 = 0.5;
    // With each method, its κ and the expected sum of the cubes of its coefficients.
    for (method, covariance, cubes) in [
        ("sgd --batch 2", 0.25, step.powi(3) / 4.0),
        ("large-noise --batch 2 --noise-batch 3 --sigma 0.6", 0.25 + 0.24, step.powi(3) / 4.0),
        ("gaussian --covariance 0.3", 0.3, 0.0),
        ("multiplicative --batch 3 --variance 3", 0.5, step.powi(3) / 9.0 * (1.0 + 3.0 * 2.0)),
        ("svag --batch 2 --refinement 2.5", 0.625, step.powi(3) / 4.0 * (1.5f64.powi(3) - 0.5f64.powi(3))),
    ] {
        let file = lab.run(&format!(
            "sample quadratic-sum --method {method} --step-size {step} --steps 12 --record-every 12 --particles {}",
            lab.size(1e6, 3e4)
        ));
        let x = values(&file, "position");
        assert_near(file.attribute("covariance").unwrap(), covariance, 1e-12, method);
        assert_mean(x.iter().copied(), 0.0, method);
        assert_mean(x.iter().map(|x| x * x), covariance * VARIANCE / (2.0 - step), method);
        assert_mean(x.iter().map(|x| x.powi(3)), cubes * SKEW / (1.0 - (1.0 - step).powi(3)), method);
    }
}

on_both!(every_method_has_its_variance_and_third_cumulant);

#[test]
fn a_diffusion_adds_its_variance_to_the_minibatch() {
    let lab = Lab::cpu();
    lab.scratch.write("a.csv", "a\n-1\n1\n");
    let model = source("loss = '(x - a)^2 / 2'\ndata = 'a.csv'\ndiffusion = 0.5");
    let x = values(
        &lab.run(&format!("sample {model} --noise uniform --step-size 0.25 --steps 40 --particles 4e5")),
        "position",
    );
    assert_mean(x.iter().map(|x| x * x), (0.25 + 0.25) / 1.75, "variance");
}

#[test]
fn a_million_rows_are_drawn_without_bias() {
    let lab = Lab::cpu();
    lab.scratch.write("rows.csv", (0..1_000_000).map(|row| format!("{row}\n")).collect::<String>());
    let model = source("loss = '(x - row[0])^2 / 2'\ndata = 'rows.csv'\ntable.header = false");
    let rows =
        values(&lab.run(&format!("sample {model} --step-size 1 --steps 1 --particles 8e6 --keep all")), "position");
    let mut counts = vec![0.0; 1_000_000];
    rows.iter().for_each(|&row| counts[row as usize] += 1.0);
    assert_mean(rows.iter().copied(), 499_999.5, "mean row");
    assert_mean(counts.iter().map(|count: &f64| (count - 8.0).powi(2) / 8.0), 1.0, "chi-squared for each row");

    // One step without noise, over every row, lands on their mean.
    let file =
        lab.run(&format!("sample {model} --method gaussian --covariance 0 --step-size 1 --steps 1 --particles 1"));
    assert_near(last(&file, "mean"), 499_999.5, 1e-4, "full gradient");
}

#[test]
fn methods_converge_together_only_at_equal_covariance() {
    let methods = "sgd,large-noise,gaussian,multiplicative,svag,svag:0.05";
    let file = Lab::cpu().run(&format!("converge quadratic-sum --method {methods} --covariance 0.025 --step-sizes 0.4,0.1,0.025 --time 6 --particles 1e5"));
    let w1 = values(&file, "w1");
    let errors = values(&file, "w1_error");
    let deviation = |covariance: f64, step: f64| (covariance * VARIANCE / (2.0 - step)).sqrt();
    let apart = (deviation(0.05, 0.025) - deviation(0.025, 0.0)) * (2.0 / std::f64::consts::PI).sqrt();
    for row in w1.chunks(3).take(5) {
        assert!(row[2] < row[0] && row[2] < apart / 5.0, "{row:?}");
    }
    assert_near(w1[17], apart, 4.0 * errors[17], "W1 at twice the covariance");
}

#[test]
fn the_shipped_sums_settle_where_their_gradient_vanishes() {
    let lab = Lab::cpu();
    for name in ["least-squares", "logistic", "barrier"] {
        let x = values(
            &lab.run(&format!("sample {name} --x0 4 --batch 8 --step-size 0.1 --time 400 --particles 2000")),
            "position",
        );
        let model = langevin::ModelSettings { model: Some(name.into()), ..Default::default() }.load().unwrap();
        let evaluator = model.evaluator().unwrap();
        for coordinate in 0..2 {
            assert_mean(x.chunks(2).map(|x| evaluator.drift(x)[coordinate]), 0.0, name);
        }
    }
}
