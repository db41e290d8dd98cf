//! Full batches, the loss and the gradient as observables, and a finite sum's loss curve.

use crate::common::assert_near;
use crate::{Lab, assert_agree, assert_mean, last, source, values};

on_both!(gradient_descent_and_its_observables_are_exact, an_escape_tests_the_loss_where_it_lands);

/// The loss is (x − 2)²/2 + 7/3 on the first table, and (x − 5)²/2 + 1/2 on the second.
fn parabola(lab: &Lab, noise: &str) -> String {
    lab.scratch.write("a.csv", "a,b\n0,7\n1,7\n5,7\n");
    lab.scratch.write("test.csv", "b,a\n0,4\n1,6\n");
    source(&format!("loss = '(x - a)^2 / 2'\ndata = 'a.csv'\n{noise}"))
}

fn gradient_descent_and_its_observables_are_exact(lab: &Lab) {
    let file = lab.run(&format!(
        "sample {} --batch all --test-data test.csv --step-size 0.5 --steps 4 --particles 3 --precision f64 \
         --average loss --average test_loss --average gradient",
        parabola(lab, "")
    ));
    let averages = values(&file, "average");
    for step in 0..5 {
        let x = 2.0 - 2.0 * 0.5f64.powi(step as i32);
        let expected = [(x - 2.0).powi(2) / 2.0 + 7.0 / 3.0, (x - 5.0).powi(2) / 2.0 + 0.5, x - 2.0];
        for (found, expected) in averages[3 * step..].iter().zip(expected) {
            assert_near(*found, expected, 1e-14, "average");
        }
        assert_near(values(&file, "loss")[step], expected[0], 1e-14, "loss");
        assert_near(values(&file, "test_loss")[step], expected[1], 1e-14, "test loss");
    }
    assert_eq!((file.text("noise").unwrap(), file.attribute("covariance").unwrap()), ("gradient descent".into(), 0.0));
}

fn an_escape_tests_the_loss_where_it_lands(lab: &Lab) {
    // Above its least value the loss is 2, 1/2, 1/8, 1/32, ….
    let model = parabola(lab, "");
    for (condition, steps) in [("loss < 7/3 + 0.2", 2.0), ("abs(gradient) < 3", 0.0)] {
        let file = lab
            .run(&format!("sample {model} --batch all --step-size 0.5 --steps 9 --particles 2 --escape '{condition}'"));
        assert_eq!(values(&file, "passage_time"), [steps / 2.0; 2], "{condition}");
    }
}

#[test]
fn a_potential_is_its_own_loss() {
    let model = source("dimension = 2\npotential = 'x[0]^2 * x[1]'\ndiffusion = 1");
    let file = Lab::cpu()
        .run(&format!("sample {model} --x0 3,5 --steps 0 --particles 1 --average loss --average gradient[0]"));
    assert_eq!(values(&file, "average"), [45.0, 30.0]);
    assert!(!file.has("loss"));
}

#[test]
fn full_batch_langevin_has_the_posterior_as_its_limit() {
    let lab = Lab::cpu();
    let model = parabola(&lab, "diffusion = 1");
    let file = lab.run(&format!("sample {model} --batch all --step-size 0.25 --steps 60 --particles 1e5"));
    let x = values(&file, "position");
    assert_mean(x.iter().map(|x| (x - 2.0).powi(2)), 1.0 / 1.75, "the variance of Euler's chain");
    let w1 = ((1.0 / 1.75f64).sqrt() - 0.5f64.sqrt()) * (2.0 / std::f64::consts::PI).sqrt();
    assert_near(last(&file, "w1"), w1, 0.005, "w1 to N(2, 1/2)");
    assert_eq!(lab.summary()["method"], "full-batch langevin");

    // The curve is that of the first particles, and comes before the moments.
    let losses: Vec<f64> = x[..1024].iter().map(|x| (x - 2.0).powi(2) / 2.0 + 7.0 / 3.0).collect();
    let expected = langevin::internal::regression::Estimate::mean_of(&losses);
    assert_near(last(&file, "loss"), expected.value, 1e-12, "loss");
    assert_near(last(&file, "loss_error"), expected.error, 1e-12, "its error");
    let shown = lab.scratch.succeed("show run.h5").stdout;
    assert!(shown.contains("the first 1024 particles"), "{shown}");
    assert!(shown.find("\nloss").unwrap() < shown.find("\nmean").unwrap(), "{shown}");
    lab.scratch.succeed("plot run.h5 -o run.svg");
    assert!(std::fs::read_to_string(lab.scratch.path("run.svg")).unwrap().contains("Loss (the first 1024 particles)"));

    // With additive noise, Euler's strong order is 1.
    let file = lab.run(&format!("converge {model} --batch all --coupling shared-path --time 2 --particles 2000"));
    assert_near(last(&file, "slope"), 1.0, 0.15, "order");
}

#[test]
fn a_posterior_takes_every_row_and_is_tested_by_its_likelihood() {
    let lab = Lab::cpu();
    parabola(&lab, "");
    let model = source("log_prior = '-x^2 / 2'\nlog_likelihood = '-(x - a)^2 / 2'\ndata = 'a.csv'");
    let line = format!("sample {model} --x0 1 --steps 0 --particles 1");
    let file = lab.run(&format!("{line} --test-data test.csv --average gradient"));
    for (name, expected) in [("loss", 0.5 + 8.5), ("test_loss", 8.5), ("average", -2.0)] {
        assert_near(last(&file, name), expected, 1e-6, name);
    }
    assert_eq!(file.text("noise").unwrap(), "full-batch langevin");
    let identity = file.text("identity").unwrap();
    drop(file);
    let same = lab.run(&format!("{line} --test-data test.csv --average gradient --batch all")).text("identity");
    assert_eq!(same.unwrap(), identity);
    assert_eq!(lab.run(&format!("{line} --batch 2")).text("noise").unwrap(), "sgld");
    lab.scratch.refuses(&lab.line(&format!("{line} --method svag --covariance 1"), "no.h5"), "give --batch a number");
    let grid = lab.run(&format!("converge {model} --step-sizes 0.2,0.1 --time 4 --particles 100"));
    assert!(grid.text("config").unwrap().contains("batch = \"all\""));
}

#[test]
fn a_loss_curve_survives_extending_and_merging() {
    let lab = Lab::cpu();
    // So many rows that only some records are taken, and fewer of a longer run.
    let rows: String = (0..100_000).map(|row| format!("{}\n", row % 7)).collect();
    lab.scratch.write("a.csv", format!("a\n{rows}"));
    let line = format!("sample {} --particles 100 --record-every 1", source("loss = '(x - a)^2'\ndata = 'a.csv'"));
    let whole = lab.run_to(&format!("{line} --steps 43"), "whole.h5");
    let taken: Vec<usize> = (0..44).filter(|&row| values(&whole, "loss_count")[row] == 64.0).collect();
    assert_eq!(taken, [0, 5, 10, 15, 20, 25, 30, 35, 40, 43]);

    drop(lab.run_to(&format!("{line} --steps 7"), "longer.h5"));
    let longer = lab.run_to(&format!("{line} --steps 43"), "longer.h5");
    assert_agree(&whole, &longer, &["loss", "loss_error", "loss_count"], 0.0);
    for shard in 0..3 {
        lab.run_to(&format!("{line} --steps 43 --shard {shard}/3"), &format!("{shard}.h5"));
    }
    lab.scratch.succeed("merge 0.h5 1.h5 2.h5 -o merged.h5");
    assert_agree(&whole, &lab.scratch.open("merged.h5"), &["loss", "loss_count"], 1e-13);
}

#[test]
fn test_data_identify_a_run_and_are_never_overwritten() {
    let lab = Lab::cpu();
    let line = format!("sample {} --steps 2 --particles 9 --device cpu", parabola(&lab, ""));
    lab.scratch.succeed(&format!("{line} --test-data test.csv -o run.h5"));
    lab.scratch.write("test.csv", "a\n1\n9\n");
    lab.scratch.refuses(&format!("{line} --test-data test.csv -o run.h5"), "test_data");
    lab.scratch.write("rows", "a\n1\n9\n");
    lab.scratch.run(&format!("{line} --test-data rows -o rows --force")).exits(2);
    assert_eq!(std::fs::read_to_string(lab.scratch.path("rows")).unwrap(), "a\n1\n9\n");
}

#[test]
fn what_has_no_meaning_is_refused() {
    let lab = Lab::cpu();
    let model = parabola(&lab, "");
    lab.scratch.write("other.csv", "b\n1\n");
    for (arguments, words) in [
        (format!("sample {model} --batch all --method svag"), "no noise for --method svag"),
        (format!("sample {model} --batch all --covariance 0.1"), "--covariance does not apply"),
        (format!("converge {model} --batch all --method sgd:0.1"), "--covariance does not apply"),
        (format!("sample {model} --average test_loss"), "needs --test-data"),
        (format!("sample {model} --test-data other.csv"), "one column `a`"),
        (format!("converge {model} --batch all --test-data test.csv"), "is for `sample`"),
        ("sample --test-data test.csv".into(), "for a model with a table"),
        ("sample --batch all".into(), "need a finite sum"),
        (format!("sample {} --average gradient", source("drift = '-x'\ndiffusion = 1")), "`gradient` needs"),
        ("train --data synthetic --batch all --method svag".into(), "no noise for --method svag"),
    ] {
        lab.scratch.refuses(&lab.line(&arguments, "refused.h5"), words);
    }
}
