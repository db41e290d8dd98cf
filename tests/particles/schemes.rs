//! Each scheme against an exact value, and each measured order against its theory.

use crate::common::assert_near;
use crate::{Lab, assert_agree, assert_mean, last, source, values};
use langevin::internal::store::Reader;

on_both!(
    leimkuhler_matthews_is_exact_for_a_quadratic,
    milstein_follows_geometric_brownian_motion,
    a_tamed_chain_does_not_diverge,
    mala_samples_the_exact_law_at_a_large_step,
    baoab_has_its_exact_variances,
    badodab_takes_up_the_noise_of_a_minibatch,
    walls_reflect_and_periods_wrap,
    every_scheme_resumes_and_merges_to_the_same_bits,
);

/// U = kx²/2 with k = 2, at T = M²/2 = 0.72.
fn quadratic() -> String {
    source("potential = 'x^2'\ndiffusion = 1.2")
}

#[track_caller]
pub fn assert_second_moment(file: &Reader, name: &str, about: f64, expected: f64) {
    assert_mean(values(file, name).iter().map(|x| (x - about).powi(2)), expected, name);
}

fn leimkuhler_matthews_is_exact_for_a_quadratic(lab: &Lab) {
    let run = |flags: &str| {
        let particles = lab.size(200_000, 10_000);
        lab.run(&format!("sample {} --scheme leimkuhler-matthews --particles {particles} {flags}", quadratic()))
    };
    // Euler's variance would be 2.5 times as large.
    assert_second_moment(&run("--step-size 0.6 --steps 12"), "position", 0.0, 0.36);
    // The first step has two independent θ as well.
    assert_second_moment(&run("--step-size 0.6 --steps 1"), "position", 0.0, 0.6 * 1.44 / 2.0);
}

/// From X = 1, one step of dX = 2X dt + X dB is 1 + 2δ + w + (w² − δ)/2, and Euler's step gives w.
fn milstein_follows_geometric_brownian_motion(lab: &Lab) {
    let line = format!("sample {} --x0 1 --step-size 0.1 --steps 1 --particles 500 --precision f64", geometric());
    let euler = values(&lab.run(&line), "position");
    for (euler, milstein) in euler.into_iter().zip(values(&lab.run(&format!("{line} --scheme milstein")), "position")) {
        assert_near(milstein, euler + ((euler - 1.2).powi(2) - 0.1) / 2.0, 1e-12, "a step");
    }
}

fn geometric() -> String {
    source("drift = '2 * x'\ndiffusion = 'x'")
}

#[test]
fn strong_orders_are_those_of_the_theory() {
    let lab = Lab::cpu();
    let slopes = |model: String, schemes: &str| {
        let grid = "--coupling shared-path --x0 1 --time 0.5 --step-sizes 0.01,0.005,0.0025 --particles 1e4";
        values(&lab.run(&format!("converge {model} --scheme {schemes} {grid}")), "slope")
    };
    let found = [
        slopes(source("drift = '-x'\ndiffusion = 'x'"), "euler,milstein"),
        slopes("double-well".into(), "tamed,baoab"),
    ];
    for (slope, order) in found.concat().into_iter().zip([0.5, 1.0, 1.0, 1.0]) {
        assert_near(slope, order, 0.08, "a slope");
    }
}

/// The distance from p* falls with the step for Euler, with its square for the others, and is none for MALA.
#[test]
fn orders_of_the_invariant_law_are_those_of_the_theory() {
    let lab = Lab::cpu();
    let model = source("potential = 'x^2 / 2 + cos(2 * x) / 2'\ndiffusion = 'sqrt(2)'");
    let slope = |scheme: &str, grid: &str| lab.run(&format!("converge {model} --scheme {scheme} --time 36 {grid}"));
    assert_near(last(&slope("euler", "--step-sizes 0.2,0.1,0.05 --particles 1e6"), "slope"), 1.0, 0.2, "euler");
    let second = slope("leimkuhler-matthews", "--step-sizes 0.3,0.2,0.15 --particles 4e6");
    assert_near(last(&second, "slope"), 2.0, 0.4, "leimkuhler-matthews");
    assert_near(
        last(&slope("baoab", "--friction 0.5 --step-sizes 0.5,0.4,0.3 --particles 4e6"), "slope"),
        2.0,
        0.4,
        "baoab",
    );
    assert_eq!(values(&slope("mala", "--step-sizes 0.6,0.3 --particles 2e5"), "at_floor"), [1.0, 1.0]);
}

fn a_tamed_chain_does_not_diverge(lab: &Lab) {
    let model = source("dimension = 2\ndrift = '-x[i]^3'\ndiffusion = 1");
    let line = format!("sample {model} --x0 30,-40 --step-size 0.1 --particles 300");
    lab.scratch.run(&lab.line(&format!("{line} --steps 20"), "euler.h5")).exits(3);
    let first =
        values(&lab.run(&format!("{line} --steps 1 --noise-scale 0 --scheme tamed --precision f64")), "position");
    let length = 2700f64.hypot(6400.0);
    assert_near(first[0], 30.0 - 2700.0 / (1.0 + length), 1e-12, "the first step");
    assert!(values(&lab.run(&format!("{line} --steps 150 --scheme tamed")), "position").iter().all(|x| x.abs() < 4.0));
}

fn mala_samples_the_exact_law_at_a_large_step(lab: &Lab) {
    let particles = lab.size(200_000, 10_000);
    let run = |model: &str, flags: &str| {
        lab.run(&format!("sample {} --scheme mala --particles {particles} {flags}", source(model)))
    };
    // With the step 1/k every proposal is normal with twice the target's variance, and (4/π) atan(1/√2) of them pass.
    let file = run("potential = 'x^2'\ndiffusion = 1.2", "--step-size 0.5 --steps 20 --spread 0.6");
    assert_second_moment(&file, "position", 0.0, 0.36);
    let accepted = 4.0 / std::f64::consts::PI * 0.5f64.sqrt().atan();
    assert_near(last(&file, "acceptance_rate"), accepted, 0.005, "the acceptance rate");
    // Gamma(3), at whose edge proposals have no density; and an exponential law against a wall.
    let gamma = run("potential = 'x - 2 * log(x)'\ndiffusion = 'sqrt(2)'", "--step-size 1 --x0 3 --steps 60");
    assert_second_moment(&gamma, "position", 3.0, 3.0);
    let walled = run("potential = 'x'\ndiffusion = 'sqrt(2)'\nwalls = [0, inf]", "--step-size 0.5 --x0 1 --steps 100");
    assert_second_moment(&walled, "position", 1.0, 1.0);
}

fn baoab_has_its_exact_variances(lab: &Lab) {
    let particles = lab.size(200_000, 10_000);
    let flags = format!("--scheme baoab --friction 1.5 --step-size 0.8 --steps 30 --particles {particles}");
    let file = lab.run(&format!("sample {} {flags} --average velocity^2", quadratic()));
    let kinetic = 0.72 * (1.0 - 2.0 * 0.64 / 4.0);
    assert_second_moment(&file, "position", 0.0, 0.36);
    assert_second_moment(&file, "velocity", 0.0, kinetic);
    let square = values(&file, "velocity").iter().map(|v| v * v).sum::<f64>() / f64::from(particles);
    assert_near(last(&file, "average"), square, 1e-6, "the observable");
    assert_near(last(&file, "velocity_variance"), square, 1e-3, "the record");
    assert_eq!(file.text("precision").unwrap(), "f32");
}

/// U = x²/2 at T = 1/2, with a gradient whose noise has variance 25.
fn badodab_takes_up_the_noise_of_a_minibatch(lab: &Lab) {
    lab.scratch.write("a.csv", "a\n5\n-5\n");
    let model = source("loss = '(x - a)^2 / 2'\ndata = 'a.csv'\ndiffusion = 1");
    let particles = lab.size(100_000, 2_000);
    for (scheme, variance) in [("baoab", 1.125), ("badodab", 0.5)] {
        let file =
            lab.run(&format!("sample {model} --scheme {scheme} --step-size 0.05 --steps 600 --particles {particles}"));
        assert_near(last(&file, "variance"), variance, variance * lab.size(0.025, 0.12), scheme);
        assert!(file.has("posterior_w1") && !file.has("w1"));
    }
}

fn walls_reflect_and_periods_wrap(lab: &Lab) {
    let particles = lab.size(100_000, 5_000);
    let run = |model: &str, flags: &str| lab.run(&format!("sample {} --particles {particles} {flags}", source(model)));
    // A step of 9 crosses the interval several times.
    for flags in
        ["--step-size 0.02 --steps 100", "--step-size 9 --steps 2", "--scheme baoab --step-size 0.3 --steps 40"]
    {
        let file = run("drift = 0\ndiffusion = 1\nwalls = [0, 1]", flags);
        assert!(values(&file, "position").iter().all(|x| (0.0..=1.0).contains(x)));
        assert_second_moment(&file, "position", 0.5, 1.0 / 12.0);
    }
    // One wall folds a normal law, and a steady drift goes round a circle.
    let folded = run("drift = 0\ndiffusion = 1\nwalls = [-inf, 0]", "--step-size 0.25 --steps 4");
    assert_mean(values(&folded, "position"), -(2.0 / std::f64::consts::PI).sqrt(), "the folded mean");
    let circle = run("drift = -1\ndiffusion = 0\nperiodic = [-1, 2]", "--step-size 0.25 --steps 30");
    assert_near(last(&circle, "mean"), 1.5, 1e-5, "the place on the circle");
}

pub fn assert_resumes_and_merges(lab: &Lab, line: &str) {
    let line = format!("sample {line} --particles 300 --record-every 5 --average x[0]^2");
    let whole = lab.run(&format!("{line} --steps 20"));
    lab.run_to(&format!("{line} --steps 7 --force"), "parts.h5");
    lab.scratch.succeed(&lab.line(&format!("{line} --steps 20"), "parts.h5")).says("continuing");
    let names: Vec<&str> =
        ["position", "velocity", "tally/state", "time"].into_iter().filter(|name| whole.has(name)).collect();
    assert_agree(&lab.scratch.open("parts.h5"), &whole, &names, 0.0);
    (0..2).for_each(|index| {
        drop(lab.run_to(&format!("{line} --steps 20 --shard {index}/2 --force"), &format!("{index}.h5")))
    });
    lab.scratch.succeed("merge 0.h5 1.h5 --force -o merged.h5");
    assert_agree(&lab.scratch.open("merged.h5"), &whole, &names, 0.0);
    assert_agree(&lab.scratch.open("merged.h5"), &whole, &["mean", "average"], 1e-12);
}

fn every_scheme_resumes_and_merges_to_the_same_bits(lab: &Lab) {
    for scheme in
        ["leimkuhler-matthews", "milstein", "tamed", "mala", "baoab --escape velocity>0.5", "badodab --warmup 9"]
    {
        assert_resumes_and_merges(lab, &format!("double-well --step-size 0.1 --scheme {scheme}"));
    }
    assert_resumes_and_merges(lab, "logistic --batch 3 --scheme baoab");
}

#[test]
fn mala_leaves_f32_where_that_cannot_resolve_the_potential() {
    let lab = Lab::cpu();
    for (offset, precision) in [(100, "f32"), (1_000_000, "f64")] {
        let model = source(&format!("potential = 'x^2 / 2 + {offset}'\ndiffusion = 1"));
        let file = lab.run(&format!("sample {model} --scheme mala --step-size 0.5 --steps 50 --particles 1000"));
        assert_eq!(file.text("precision").unwrap(), precision);
    }
}

#[test]
fn a_combination_without_meaning_is_refused_with_the_reason() {
    let lab = Lab::cpu();
    let cross = source("dimension = 2\ndrift = '-x[i]'\ndiffusion = '1 + (x[i+1] > 0)'");
    let uneven = source("dimension = 2\npotential = 'x[0]^2 + x[1]^2'\ndiffusion = [1, 2]");
    for (line, words) in [
        ("sample figure1 --scheme baoab", "does not depend on x"),
        ("sample figure1 --scheme leimkuhler-matthews", "does not depend on x"),
        (&format!("sample {cross} --scheme milstein"), "x[i] alone"),
        (&format!("sample {uneven} --scheme mala"), "one diffusion above 0"),
        ("sample double-well --scheme badodab --noise-scale 0", "one diffusion above 0"),
        (&format!("sample {} --scheme mala", source("drift = '-x'\ndiffusion = 1")), "needs a potential"),
        ("sample double-well --scheme mala --noise uniform", "gaussian"),
        ("sample double-well --scheme baoab --noise stable:1.5", "has jumps"),
        ("sample logistic --scheme mala --batch 4", "--batch all"),
        ("sample double-well --scheme milstein --draws 2", "--draws"),
        ("sample double-well --friction 2", "--scheme baoab"),
        ("sample double-well --average velocity", "--scheme baoab"),
        (&format!("sample {}", source("drift = 0\ndiffusion = 1\nwalls = [1, 2]")), "beyond the walls"),
        ("converge double-well --scheme mala --coupling shared-path", "--coupling"),
        ("converge double-well --scheme baoab --coupling reflection --y0 1", "euler or tamed"),
        ("converge double-well --scheme euler,baoab --reference fine", "one equation"),
        ("converge double-well --scheme tamed,tamed", "twice"),
    ] {
        lab.scratch.refuses(&lab.line(line, "run.h5"), words);
    }
    let outside = source("potential = 'x - log(x)'\ndiffusion = 1");
    lab.scratch.run(&lab.line(&format!("sample {outside} --scheme mala --x0 -1 --particles 9"), "run.h5")).exits(3);
}
