//! Error bars cover at their rate or are withheld, and a result says what would mislead its reader.

use crate::common::assert_near;
use crate::{Lab, assert_mean, last, source, values};
use clap::Parser;
use langevin::Control;
use langevin::internal::cli::EnsembleCommand;
use langevin::internal::regression::Estimate;
use langevin::internal::store::Reader;
use statrs::distribution::{ContinuousCDF, Gamma};

/// One step of this is a draw of θ, whatever the start.
const DRAW: &str = "ornstein-uhlenbeck --step-size 1 --steps 1 --bins 512";

/// `sample` without a process of its own, for tests that need hundreds of runs.
fn sample(lab: &Lab, flags: &str, name: &str) -> Reader {
    let line = format!("sample {flags} --force -o {}", lab.scratch.path(name).display());
    let command = EnsembleCommand::parse_from(shlex::split(&format!("langevin {line} --device cpu")).unwrap());
    let (run, options) = command.parts();
    run.run_ensembles(&options, &Control::default()).unwrap();
    lab.scratch.open(name)
}

fn notes(lab: &Lab) -> String {
    lab.summary()["notes"].to_string()
}

/// The shares of some estimates that have an error, and that have one whose 95% interval misses the truth.
fn shown_and_missed(estimates: &[[f64; 2]], truth: f64) -> [f64; 2] {
    let share = |holds: &dyn Fn(&[f64; 2]) -> bool| {
        estimates.iter().filter(|one| holds(one)).count() as f64 / estimates.len() as f64
    };
    [share(&|[_, error]| error.is_finite()), share(&|[value, error]| (value - truth).abs() > 1.96 * error)]
}

/// Every step is a fresh sample of the standard normal law, so one run holds a thousand experiments.
#[test]
fn the_errors_of_averages_cover_or_are_withheld() {
    let lab = Lab::cpu();
    let cases = [("x", 0.0), ("x^2", 1.0), ("exp(2*x)", 2f64.exp()), ("exp(x^2/3)", 3f64.sqrt()), ("x > 3", 0.0013499)];
    let averages: String = cases.iter().map(|case| format!(" --average '{}'", case.0)).collect();
    for (particles, ordinary) in [(3, 0), (100, 1), (3000, 2)] {
        let file = lab.run(&format!(
            "sample ornstein-uhlenbeck --step-size 1 --steps 1000 --record-every 1 --bins 2 --particles {particles}{averages}"
        ));
        let pairs: Vec<[f64; 2]> =
            values(&file, "average").into_iter().zip(values(&file, "average_error")).map(Into::into).collect();
        for (place, (formula, truth)) in cases.into_iter().enumerate() {
            let estimates: Vec<_> = pairs.iter().skip(cases.len() + place).step_by(cases.len()).copied().collect();
            let [shown, missed] = shown_and_missed(&estimates, truth);
            assert!(missed < 0.075, "{formula} with {particles}: {missed}");
            assert!(
                place >= ordinary || shown > 0.99 && missed > 0.025,
                "{formula} with {particles}: {shown}, {missed}"
            );
        }
    }
    assert!(notes(&lab).contains("`x > 3` has no standard error: a few extreme particles"));
}

#[test]
fn errors_allow_for_particles_that_share_a_start() {
    let lab = Lab::cpu();
    let mut soon = Vec::new();
    let mut late = Vec::new();
    let mut passages = Vec::new();
    let average = |file: &Reader| [last(file, "average"), last(file, "average_error")];
    // Without `t` each run would search for p*, which takes most of its time.
    let model = source("drift = '-x + 1e-30*t'\ndiffusion = 1") + " --bins 2";
    let start = lab.scratch.path("start.h5").display().to_string();
    for seed in 0..60 {
        sample(&lab, &format!("{model} --step-size 1 --steps 1 --particles 100 --seed {seed}"), "start.h5");
        let from_start = |flags| sample(&lab, &format!("{model} --init {start} --particles 4000 {flags}"), "run.h5");
        soon.push(average(&from_start("--steps 2 --average x")));
        late.push(average(&from_start("--step-size 1 --steps 1 --average x")));
        let escape = from_start("--step-size 0.05 --steps 600 --record-every 600 --escape 'x*x < 0.1'");
        passages.push(["mean_passage_time", "mean_passage_time_error"].map(|name| escape.attribute(name).unwrap()));
    }
    for (what, estimates) in [("soon", soon), ("late", late), ("passage", passages)] {
        let scatter = Estimate::mean_of(&estimates.iter().map(|one| one[0]).collect::<Vec<_>>()).error * 60f64.sqrt();
        let errors: Vec<f64> = estimates.iter().map(|one| one[1]).filter(|error| error.is_finite()).collect();
        let ratio = Estimate::mean_of(&errors).value / scatter;
        assert!(
            errors.len() > 10 && (0.75..1.6).contains(&ratio),
            "{what}: {} errors, {ratio} of the scatter",
            errors.len()
        );
    }
}

#[test]
fn shared_starts_are_remembered_through_a_chain_of_runs() {
    let lab = Lab::cpu();
    lab.run_to(&format!("sample {DRAW} --particles 100"), "first.h5");
    lab.run_to("sample --init first.h5 --particles 1e4 --steps 1", "second.h5");
    let file = lab.run("sample --init second.h5 --steps 1 --average x");
    assert_near(last(&file, "average_error"), 0.1, 0.02, "the error of 100 positions");
    assert!(file.attribute::<f64>("w1_floor").unwrap() > 0.05 && file.attribute::<f64>("w1_error").unwrap() > 0.03);
    lab.run_to(&format!("sample {DRAW} --particles 5 --force"), "first.h5");
    assert!(last(&lab.run("sample --init first.h5 --particles 1e4 --steps 1 --average x"), "average_error").is_nan());
    assert!(notes(&lab).contains("positions of --init"));
}

/// A few large rows give this chain a power-law tail, of infinite variance at the larger step.
#[test]
fn the_error_of_w1_is_its_scatter_or_is_withheld() {
    let lab = Lab::cpu();
    lab.scratch
        .write("rows.csv", "a,y\n2.04,-2.6\n0.42,-0.6\n-0.45,0.2\n-0.2,1.1\n1,0.3\n-0.9,1.5\n0.1,-0.4\n0.6,-1\n");
    let model = lab.scratch.write("fit.toml", "loss = '(a*x - y)^2 / 2'\ndata = 'rows.csv'");
    let w1 = |step: f64, seed: u32| -> [f64; 2] {
        let flags = format!("--step-size {step} --steps 60 --record-every 60 --particles 2e4 --seed {seed}");
        let file = sample(&lab, &format!("{} {flags}", model.display()), "run.h5");
        [last(&file, "w1"), file.attribute("w1_error").unwrap()]
    };
    for (step, least_shown) in [(0.5, 0.9), (0.9, 0.0)] {
        let runs: Vec<_> = (0..24).map(|seed| w1(step, seed)).collect();
        let mean = Estimate::mean_of(&runs.iter().map(|run| run[0]).collect::<Vec<_>>());
        let scatter = mean.error * 24f64.sqrt();
        assert!(shown_and_missed(&runs, mean.value)[0] >= least_shown, "{runs:?}");
        assert!(
            runs.iter().all(|[_, error]| error.is_nan() || (0.3..2.0).contains(&(error / scatter))),
            "{scatter}: {runs:?}"
        );
    }
}

#[test]
fn a_lower_bound_has_no_error_bar() {
    let lab = Lab::cpu();
    let line = "sample --x0 -2 --escape 'x >= 4' --step-size 0.1 --particles 1000 --time";
    for (time, is_shown) in [(10, false), (1000, true)] {
        lab.run(&format!("{line} {time}"));
        assert_eq!(lab.summary()["passage_standard_error"].is_f64(), is_shown);
    }
}

/// The rows have mean 1 and variance 1, so the posterior is normal with variance 1/100, and κH adds 0.025 to that.
fn sgld_is_compared_with_the_posterior(lab: &Lab) {
    lab.scratch.write("readings.csv", format!("v\n{}", "0\n2\n".repeat(50)));
    lab.scratch.write("sgld.toml", "loss = '(x - v)^2 / 2'\ndiffusion = 'sqrt(2/100)'\ndata = 'readings.csv'");
    let file = lab.run(&format!("sample sgld.toml --step-size 0.05 --steps 200 --particles {}", lab.size(2e4, 2e3)));
    let (summary, variance): (_, f64) = (lab.summary(), 0.07 / 1.95);
    assert_eq!(summary["method"], "sgld");
    assert_mean(values(&file, "position").iter().map(|x| (x - 1.0).powi(2)), variance, "variance");
    assert_near(summary["posterior_variance"].as_f64().unwrap(), 0.01, 1e-6, "the posterior's variance");
    let apart = (variance.sqrt() - 0.1) * std::f64::consts::FRAC_2_PI.sqrt();
    assert_near(summary["posterior_w1"].as_f64().unwrap(), apart, 0.01, "W1 to the posterior");
    assert!(last(&file, "w1") < 0.015 && notes(lab).contains("3.5 times the posterior's"));
    let labels = |file: &str| -> Vec<String> {
        let panels = langevin::internal::report::figure(&lab.scratch.path(file), None).unwrap().panels;
        panels.into_iter().flat_map(|panel| panel.series).map(|series| series.label).collect()
    };
    assert!(["posterior", "to the posterior"].iter().all(|label| labels("run.h5").contains(&label.to_string())));

    let grid = lab.run("converge sgld.toml --covariance 0.05 --step-sizes 0.05 --time 10 --particles 2e3");
    assert_eq!(grid.labels("noise").unwrap(), ["sgld"]);
    assert_near(last(&grid, "posterior_w1"), apart, 0.01, "W1 to the posterior in a grid");
}

on_both!(sgld_is_compared_with_the_posterior);

#[test]
fn a_small_bias_in_the_noise_is_named() {
    let lab = Lab::cpu();
    for (command, noise, flags, is_biased) in [
        ("sample", "theta[0] + 0.1*theta[0]^2", "", true),
        ("sample", "theta + 0.01*abs(theta)", "--noise uniform", true),
        ("sample", "theta + x*theta^2/100", "", true),
        ("converge", "theta + 0.1*theta^2", "--time 0.2", true),
        ("sample", "theta + 0.1*(theta^2 - 1)", "", false),
        ("sample", "theta^3 + theta[0]*theta[1]", "", false),
        ("sample", "theta^3", "--noise two-point", true),
    ] {
        lab.run(&format!("{command} {} --particles 1 {flags}", source(&format!("drift = '-x'\nnoise = '{noise}'"))));
        assert_eq!(notes(&lab).contains("has a mean near"), is_biased, "{noise}");
    }
}

#[test]
fn a_run_that_has_not_mixed_or_not_moved_says_so() {
    let lab = Lab::cpu();
    let stuck = format!("{} --steps 10", source("drift = '-x'\ndiffusion = 'x'"));
    for (flags, words) in [
        ("ornstein-uhlenbeck --x0 5 --time 2", "has not mixed: the law of x moved"),
        ("mixture --x0 20,0 --time 2", "may not have mixed: the law of x[0] moved"),
        ("double-well --set barrier=10 --x0 1 --time 5", "as behind a barrier"),
        (&stuck, "nothing moved"),
        ("ornstein-uhlenbeck --x0 5 --time 10", ""),
        ("ornstein-uhlenbeck --step-size 1 --steps 20", ""),
        ("double-well --time 5", ""),
        ("least-squares --steps 1500", ""),
        ("--time 100 --step-size 0.1", ""),
    ] {
        lab.run(&format!("sample {flags} --particles 1e4"));
        assert!(
            if words.is_empty() { notes(&lab) == "[]" } else { notes(&lab).contains(words) },
            "{flags}: {}",
            notes(&lab)
        );
    }
}

#[test]
fn a_law_that_ends_where_the_noise_vanishes_is_found() {
    let lab = Lab::cpu();
    // The wall, the side on which the law lies, and the shape of the Gamma law of the distance from the wall.
    for (model, x0, wall, side, shape) in [
        ("drift = '2*(0.04 - x)'\ndiffusion = '0.3*sqrt(max(x, 0))'", 0.04, 0.0, 1.0, 16.0 / 9.0),
        ("drift = '2*(0.04 - x)'\ndiffusion = '0.3*sqrt(x)'", 0.04, 0.0, 1.0, 16.0 / 9.0),
        ("drift = '2*(0.04 - x)'\ndiffusion = '0.3*sqrt(x)'", 0.0, 0.0, 1.0, 16.0 / 9.0),
        ("drift = '2*(0.0135 - x)'\ndiffusion = '0.3*sqrt(x)'", 1.0, 0.0, 1.0, 0.6),
        ("drift = '2*(0.96 - x)'\ndiffusion = '0.3*sqrt(1 - x)'", 0.0, 1.0, -1.0, 16.0 / 9.0),
    ] {
        let file = lab.run(&format!("sample {} --x0 {x0} --steps 0 --particles 1", source(model)));
        let law = Gamma::new(shape, 1.0 / 0.0225).unwrap();
        for (x, found) in values(&file, "exact/x").into_iter().zip(values(&file, "exact/cdf")).step_by(50) {
            let nearer = law.cdf(side * (x - wall));
            assert_near(found, if side > 0.0 { nearer } else { 1.0 - nearer }, 1e-4, model);
        }
    }
    let model = source("drift = '2*(0.04 - x)'\ndiffusion = '0.3*sqrt(max(x, 0))'");
    let file = lab.run(&format!("sample {model} --x0 0.04 --time 5 --step-size 0.002 --particles 2e4"));
    assert!(last(&file, "w1") < 1e-3 && notes(&lab) == "[]");
}

#[test]
fn positions_that_cannot_fit_in_memory_are_refused_at_once() {
    let lab = Lab::cpu();
    let line = format!("ulimit -v 4000000 && exec \"$0\" {}", lab.line("sample --particles 2e9 --keep all", "run.h5"));
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", &line])
        .arg(crate::common::binary())
        .current_dir(lab.scratch.path(""))
        .env("RAYON_NUM_THREADS", "2");
    crate::common::Ran::of(&mut shell).exits(2).says("would take 8 GB");
    assert_eq!(std::fs::read_dir(lab.scratch.path("")).unwrap().count(), 0);
}
