//! Runs that f32 fails only on their way, or only in what they record.

use crate::common::{Ran, assert_near};
use crate::{Lab, assert_agree, assert_mean, last, source, values};

/// It settles at 1e6, with variance 5, long after any pilot has ended.
const GROWTH: &str = "drift = '0.1*x*(1 - x/1e6)'\ndiffusion = 1";
/// An argon atom in a trap: the square of its momentum is below the range of f32.
const ATOM: &str = "dimension = 2\ndrift = ['x[1]/m', '-k*x[0] - g*x[1]/m']\ndiffusion = ['0', 'sqrt(2*g*kT)']\n\
                    [parameters]\nm = 6.6e-26\nk = 1\ng = 2e-13\nkT = 4.1e-21";
const RESTART: &str = "starting again in f64";

fn growth(flags: &str) -> String {
    format!("sample {} --x0 100 {flags}", source(GROWTH))
}

/// Runs a command that must give up f32, and compares it with the same in f64.
fn assert_restarts(lab: &Lab, line: &str, names: &[&str]) -> langevin::internal::store::Reader {
    let file = lab.run(line);
    assert!(file.text("history").unwrap().contains(RESTART), "{line}");
    assert_eq!(file.text("precision").unwrap(), "f64");
    assert_agree(&file, &lab.run_to(&format!("{line} --precision f64 --force"), "wide.h5"), names, 0.0);
    file
}

fn a_run_that_outgrows_f32_starts_again(lab: &Lab) {
    let file = assert_restarts(lab, &growth(&format!("--time 300 --particles {}", lab.size(2000, 32))), &["position"]);
    assert_mean(values(&file, "position").iter().map(|x| (x - 1e6).powi(2)), 5.0, "variance");
}

fn formulas_are_watched_too(lab: &Lab) {
    let line = format!("sample {} --step-size 2e-15 --steps 3000 --particles {}", source(ATOM), lab.size(5000, 64));
    let file = assert_restarts(lab, &format!("{line} --average 'x[1]^2/m'"), &["average"]);
    assert_near(last(&file, "average"), 4.15e-21, 4.0 * 4.15e-21 * (2.0 / last(&file, "count")).sqrt(), "energy");
    assert_restarts(lab, &format!("{line} --escape 'x[1]^2/m > 1e-20'"), &["passage_time"]);
    assert_eq!(lab.run(&line).text("precision").unwrap(), "f32");
}

on_both!(a_run_that_outgrows_f32_starts_again, formulas_are_watched_too);

#[test]
fn other_failures_of_f32_are_caught() {
    let lab = Lab::cpu();
    for (model, flags) in [
        // Every step is rounded the same way.
        ("drift = 1\ndiffusion = 0.001", "--step-size 0.1 --steps 5000"),
        // About one particle in three hundred leaves for 1e6.
        ("drift = 'if(x > 2.75, 1e6 - x, -x)'\ndiffusion = 'x > 2.75'", "--spread 1 --particles 3000 --time 30"),
        // The ratio is 1, but both of its parts overflow.
        ("drift = '-x^40 / (1 + x^40)'\ndiffusion = 1", "--x0 12"),
        ("drift = '-x'\ndiffusion = 1", "--average '(x + 1e4)^2 - 1e8 - 2e4*x'"),
        ("drift = '-x'\ndiffusion = 1", "--average 'exp(60*x)' --particles 3000"),
        // A GPU would take this root as 0.
        ("drift = '-x'\ndiffusion = 1e-19", "--average 'sqrt(x^2 + 1e-40)'"),
    ] {
        let particles = if flags.contains("--particles") { "" } else { "--particles 100" };
        let file = lab.run(&format!("sample {} {flags} {particles}", source(model)));
        assert_eq!(file.text("precision").unwrap(), "f64", "{model} {flags}");
    }
    let grid = format!("converge {} --x0 100 --time 300 --step-sizes 0.02,0.01 --particles 64", source(GROWTH));
    assert_restarts(&lab, &grid, &["variance"]);
}

#[test]
fn ordinary_runs_end_in_f32() {
    let lab = Lab::cpu();
    for line in [
        "sample --particles 1 --steps 1e5",
        "sample --particles 300 --x0 -2 --escape 'x >= 4' --average 'sin(x) > 0.5' --time 300",
        "sample double-well --particles 300 --x0 1.0000001 --average 'exp(-x^2)' --average 'cos(t)' --step-size 0.001",
        "sample ring --particles 100 --noise student-t:3",
        "sample mixture --particles 3000 --steps 50 --noise rademacher --spread 2 --average 'exp(-1e4*x[0]^2)'",
        "sample logistic --particles 100",
        "sample barrier --particles 100 --x0 0.5",
        "converge --particles 100 --coupling reflection --y0 8",
        "converge mixture --particles 100 --coupling shared-path --time 1",
        "converge quadratic-sum --particles 100 --covariance 0.025 --time 8",
    ] {
        for seed in 0..3 {
            let file = lab.run(&format!("{line} --seed {seed}"));
            assert_eq!(file.text("precision").unwrap(), "f32", "{line}: {}", file.text("history").unwrap());
        }
    }
}

#[test]
fn a_user_who_asks_for_f32_keeps_it_and_is_warned() {
    let lab = Lab::cpu();
    assert_eq!(lab.run(&growth("--time 300 --particles 64 --precision f32")).text("precision").unwrap(), "f32");
    assert!(lab.summary()["notes"].to_string().contains("f32 is too coarse"));
}

#[test]
fn the_verdict_is_the_same_however_the_run_is_cut() {
    let lab = Lab::cpu();
    let line = growth("--time 300 --particles 500 --force");
    let verdict = |flags: &str, threads: &str| {
        Ran::of(lab.scratch.command(&lab.line(&format!("{line} {flags}"), "run.h5")).env("RAYON_NUM_THREADS", threads))
            .exits(0);
        lab.scratch.open("run.h5").text("history").unwrap().lines().nth(1).unwrap().to_owned()
    };
    assert_eq!(verdict("", "1"), verdict("--profile --checkpoint-every 0", "3"));
}

#[test]
fn a_run_keeps_its_name_and_is_extended_into_f64() {
    let lab = Lab::cpu();
    let run = |time: u32| lab.scratch.succeed(&growth(&format!("--particles 64 --device cpu --time {time}")));
    assert!(run(10).stdout.contains("f32"));
    run(300).says(RESTART);
    run(300).says("already complete");
    assert!(!run(310).says("continuing").stderr.contains(RESTART));
    let names: Vec<_> =
        std::fs::read_dir(lab.scratch.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names.len(), 1, "{names:?}");
    let whole = lab.run(&growth("--particles 64 --time 310 --precision f64"));
    assert_agree(&lab.scratch.open(names[0].to_str().unwrap()), &whole, &["position", "variance"], 0.0);

    // Here it is the pilot that foresees it.
    let travel = |steps| format!("sample {} --particles 1 --steps {steps}", source("drift = 1\ndiffusion = 1"));
    assert_eq!(lab.run_to(&travel(10), "far.h5").text("precision").unwrap(), "f32");
    assert_eq!(lab.run_to(&travel(1_000_000), "far.h5").text("precision").unwrap(), "f64");
}

#[test]
fn merge_names_the_shards_that_must_follow_into_f64() {
    let lab = Lab::cpu();
    // With this seed, only the first shard has a particle that leaves.
    let model = source("drift = 'if(x > 2.75, 1e6 - x, -x)'\ndiffusion = 'if(x > 2.75, 1, 0.1)'");
    let line = format!("sample {model} --spread 1 --particles 400 --time 30 --seed 1");
    let precisions = [0, 1].map(|index| {
        lab.run_to(&format!("{line} --shard {index}/2"), &format!("{index}.h5")).text("precision").unwrap()
    });
    assert_eq!(precisions, ["f64", "f32"]);
    let refusal = lab.scratch.run("merge 0.h5 1.h5 -o whole.h5").exits(2).says("--precision f64 --force");
    assert!(!refusal.says("--shard 1/2 -o 1.h5").stderr.contains("0.h5"));
    lab.run_to(&format!("{line} --precision f64 --force --shard 1/2"), "1.h5");
    lab.scratch.succeed("merge 0.h5 1.h5 -o whole.h5");
    assert_agree(&lab.scratch.open("whole.h5"), &lab.run(&line), &["position"], 0.0);
}
