//! Momentum, Adam, schedules and control variates on finite sums, against exact values.

use crate::common::assert_near;
use crate::schemes::{assert_resumes_and_merges, assert_second_moment};
use crate::{Lab, assert_mean, last, source, values};

on_both!(
    momentum_has_its_exact_variance_under_every_method,
    optimizers_follow_their_recursions_under_a_schedule,
    a_schedule_keeps_a_method_s_own_parameter,
    time_is_the_sum_of_the_steps,
    a_control_variate_leaves_a_quadratic_sum_no_noise,
    optimizers_resume_and_merge_to_the_same_bits,
);

/// The quadratic sum with mean 1 and H = 1.
fn sum(lab: &Lab) -> String {
    lab.scratch.write("a.csv", "a\n0\n2\n");
    source("loss = '(x - a)^2 / 2'\ndata = 'a.csv'")
}

fn momentum_has_its_exact_variance_under_every_method(lab: &Lab) {
    let line = format!(
        "sample {} --step-size 0.2 --momentum 0.8 --steps 60 --x0 1 --particles {}",
        sum(lab),
        lab.size(200_000, 4_000)
    );
    let file = lab.run(&line);
    assert_second_moment(&file, "position", 1.0, 0.52941);
    assert_near(file.attribute("limit_covariance").unwrap(), 1.0, 1e-12, "κ/(1 − β)");
    // p* is normal with variance κH/(2(1 − β)).
    let peak = values(&file, "exact/density").into_iter().fold(0.0, f64::max);
    assert_near(peak, std::f64::consts::PI.sqrt().recip(), 1e-3, "the peak of p*");
    assert_second_moment(&lab.run(&format!("{line} --nesterov")), "position", 1.0, 0.39971);
    for method in ["large-noise --batch 2", "gaussian", "multiplicative --batch 2", "svag --batch 2"] {
        assert_second_moment(&lab.run(&format!("{line} --method {method} --covariance 0.2")), "position", 1.0, 0.52941);
    }
}

/// With every row in each step the gradient is x − 1, so each optimizer is a short recursion.
fn optimizers_follow_their_recursions_under_a_schedule(lab: &Lab) {
    for optimizer in ["", "--momentum 0.7", "--momentum 0.7 --nesterov", "--optimizer adam"] {
        let flags =
            "--batch all --x0 4 --step-size 0.3 --steps 12 --schedule cosine --warmup 4 --particles 1 --precision f64";
        let file = lab.run(&format!("sample {} {flags} {optimizer}", sum(lab)));
        let [mut x, mut first, mut second, mut time] = [4.0, 0.0, 0.0, 0.0];
        for step in 0..12 {
            let count = f64::from(step + 1);
            let size =
                0.3 * (1.0 + (std::f64::consts::PI * f64::from(step) / 12.0).cos()) / 2.0 * (count / 4.0).min(1.0);
            let slope: f64 = x - 1.0;
            first = if optimizer.contains("adam") { 0.9 * first + 0.1 * slope } else { 0.7 * first + slope };
            second = 0.999 * second + 0.001 * slope * slope;
            x -= size
                * match optimizer {
                    "" => slope,
                    "--momentum 0.7" => first,
                    "--optimizer adam" => {
                        first / (1.0 - 0.9f64.powf(count)) / ((second / (1.0 - 0.999f64.powf(count))).sqrt() + 1e-8)
                    }
                    _ => slope + 0.7 * first,
                };
            time += size;
        }
        assert_near(last(&file, "position"), x, 1e-11, optimizer);
        assert_near(last(&file, "time"), time, 1e-12, "the time");
    }
}

/// A step of s with a factor of 1/4 is a step of s/4, draw for draw.
fn a_schedule_keeps_a_method_s_own_parameter(lab: &Lab) {
    let methods = [
        "large-noise --sigma 0.3",
        "gaussian --covariance 0.1",
        "multiplicative --batch 3 --variance 2",
        "svag --refinement 2",
    ];
    for method in methods {
        let line = format!("sample {} --method {method} --steps 5 --particles 50 --precision f64", sum(lab));
        let plain = values(&lab.run(&format!("{line} --step-size 0.1")), "position");
        let scheduled = lab.run(&format!("{line} --step-size 0.4 --schedule 'if(step < 99, 1/4, 1)'"));
        plain.iter().zip(values(&scheduled, "position")).for_each(|(plain, x)| assert_near(x, *plain, 1e-12, method));
        assert!(!scheduled.has("exact"));
    }
}

fn time_is_the_sum_of_the_steps(lab: &Lab) {
    // x moves at speed 1, in steps of 1, 1/2, 1/3, …, and so passes 3 at the eleventh.
    let model = source("drift = 1\ndiffusion = 0");
    let line = format!("sample {model} --step-size 1 --schedule '1 / (1 + step)' --particles 2 --average t-x");
    let harmonic = |steps: u32| (1..=steps).map(|step| f64::from(step).recip()).sum::<f64>();
    let file = lab.run(&format!("{line} --steps 20 --escape 'x > 3'"));
    assert_near(last(&file, "passage_time"), harmonic(11), 1e-6, "the passage");
    assert_near(last(&file, "time"), harmonic(20), 1e-12, "the end");
    assert_near(last(&file, "average"), 0.0, 1e-6, "t");
    let strided = lab.run(&format!("{line} --steps 20 --paths 1 --path-every 7"));
    assert_near(values(&strided, "path_time")[2], harmonic(14), 1e-12, "the time of a path's row");
    let unfinished = lab.run(&format!("{line} --steps 5 --escape 'x > 3'"));
    assert_near(unfinished.attribute("mean_passage_time").unwrap(), harmonic(5), 1e-12, "the bound");

    // The noise of a step goes with the root of its size, and a formula sees that size.
    let model = source("drift = '1 / step_size'\ndiffusion = 1");
    let file = lab.run(&format!(
        "sample {model} --step-size 0.5 --schedule linear --steps 8 --particles {}",
        lab.size(100_000, 5_000)
    ));
    assert_mean(values(&file, "position"), 8.0, "a unit in each step");
    assert_second_moment(&file, "position", 8.0, 0.5 * 4.5);
}

fn a_control_variate_leaves_a_quadratic_sum_no_noise(lab: &Lab) {
    for method in ["sgd", "large-noise --sigma 1", "multiplicative --batch 4 --variance 1"] {
        let flags = "--control-variate -2 --x0 3 --step-size 0.25 --steps 4 --particles 100 --precision f64";
        let file = lab.run(&format!("sample {} --method {method} {flags}", sum(lab)));
        values(&file, "position").iter().for_each(|&x| assert_near(x, 1.0 + 2.0 * 0.75f64.powi(4), 1e-12, method));
        assert!(!file.has("exact"));
    }
}

fn optimizers_resume_and_merge_to_the_same_bits(lab: &Lab) {
    for flags in
        ["--momentum 0.9 --escape x[0]>0.05", "--optimizer adam --schedule 1/sqrt(1+step)", "--control-variate 1"]
    {
        assert_resumes_and_merges(lab, &format!("least-squares --batch 3 {flags}"));
    }
}

#[test]
fn a_schedule_that_reads_the_length_cannot_be_extended() {
    let lab = Lab::cpu();
    lab.run("sample --schedule cosine --steps 5 --particles 9");
    lab.scratch.refuses(&lab.line("sample --schedule cosine --steps 6 --particles 9", "run.h5"), "steps is 5 there");
    // Spelling out a default makes no other run.
    lab.run("sample least-squares --steps 5 --particles 9");
    let spelt_out =
        "sample least-squares --steps 5 --particles 9 --scheme euler --optimizer sgd --momentum 0 --warmup 0";
    lab.scratch.succeed(&lab.line(spelt_out, "run.h5")).says("already complete");
}

#[test]
fn an_optimizer_or_a_schedule_without_meaning_is_refused() {
    let lab = Lab::cpu();
    for (flags, words) in [
        ("double-well --momentum 0.9", "--scheme baoab"),
        ("logistic --momentum 0.9", "temperature"),
        ("least-squares --momentum 1", "below 1"),
        ("least-squares --nesterov", "--momentum above 0"),
        ("least-squares --optimizer adam --scheme tamed", "give one of them"),
        ("least-squares --batch all --control-variate 0", "this run has none"),
        ("--schedule '1 - step/10' --steps 20", "at step 11"),
        ("--schedule 1/step", "at step 0"),
        ("--schedule exp(-t)", "`step` and `steps`"),
        ("--schedule cosin", "cosin"),
        ("--warmup 5 --time 1", "sum of the steps"),
    ] {
        lab.scratch.refuses(&lab.line(&format!("sample {flags}"), "run.h5"), words);
    }
}
