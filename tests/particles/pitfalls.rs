//! Runs at the edges, where programs of this kind have gone wrong silently.

use crate::common::assert_near;
use crate::{Lab, assert_mean, last, source, values};

fn short_and_uneven_runs_store_only_real_values(lab: &Lab) {
    for (flags, steps) in [
        ("--steps 0", &[0][..]),
        ("--steps 1", &[0, 1]),
        ("--steps 10 --record-every 4", &[0, 4, 8, 10]),
        ("--steps 3 --record-every 100", &[0, 3]),
        ("--time 1 --step-size 0.1 --record-every 5", &[0, 5, 10]),
    ] {
        let file = lab.run(&format!("sample --particles 1 --x0 -1.5 {flags}"));
        assert_eq!(file.array::<u64>("step").unwrap(), steps);
        assert_eq!((values(&file, "mean")[0], last(&file, "mean")), (-1.5, last(&file, "position")));
        for name in ["time", "variance", "third_cumulant", "w1", "w1_bound", "histogram/start", "histogram/width"] {
            assert!(values(&file, name).iter().all(|value| value.is_finite()), "{name} with {flags}");
        }
    }
}

fn diverged_particles_are_counted_and_never_averaged_in(lab: &Lab) {
    // At this step the quartic throws out those that stray far enough.
    let line = lab.line("sample double-well --step-size 0.2 --steps 30 --particles 5000", "run.h5");
    assert!(lab.scratch.run(&line).exits(3).stdout.contains("particles diverged"));
    let file = lab.scratch.open("run.h5");
    let survivors: Vec<f64> = values(&file, "position").into_iter().filter(|x| x.abs() < 1e30).collect();
    assert!((100..4990).contains(&survivors.len()), "{}", survivors.len());
    assert_eq!(file.text("status").unwrap(), "diverged");
    assert_eq!(
        (last(&file, "count"), last(&file, "diverged")),
        (survivors.len() as f64, 5000.0 - survivors.len() as f64)
    );
    let mean = survivors.iter().sum::<f64>() / survivors.len() as f64;
    assert_near(last(&file, "mean"), mean, 1e-9 * mean.abs().max(1.0), "mean");
    assert!(last(&file, "w1").is_nan());
}

fn nan_is_not_swallowed(lab: &Lab) {
    for model in
        ["drift = '-x'\ndiffusion = 'clamp(sqrt(x), 1, 2)'", "potential = 'x^2 + max(0, sqrt(x))'\ndiffusion = 1"]
    {
        lab.scratch
            .run(&lab.line(&format!("sample {} --x0 -1 --steps 2 --particles 9 --force", source(model)), "run.h5"))
            .exits(3);
        assert_eq!(lab.summary()["diverged"], 9);
    }
}

fn particles_beyond_the_range_are_counted(lab: &Lab) {
    let file = lab.run("sample --particles 40000 --steps 50 --record-every 50 --range -1,2");
    let outside = values(&file, "position").iter().filter(|x| !(-1.0..=2.0).contains(*x)).count();
    assert!(outside > 1000);
    assert_eq!(lab.summary()["outside_histogram"], outside);
    assert_eq!(values(&file, "histogram/count")[8192..].iter().sum::<f64>(), (40_000 - outside) as f64);
    let blurred = last(&file, "w1");
    let bound = last(&file, "w1_bound");
    assert_near(blurred, last(&lab.run("sample --particles 40000 --steps 50"), "w1"), bound, "W1");
}

on_both!(
    short_and_uneven_runs_store_only_real_values,
    diverged_particles_are_counted_and_never_averaged_in,
    nan_is_not_swallowed,
    particles_beyond_the_range_are_counted,
);

#[test]
fn paths_that_never_escape_are_counted() {
    let lab = Lab::cpu();
    let times =
        values(&lab.run("sample --x0 -2 --escape 'x >= 4' --time 20 --step-size 0.1 --particles 2000"), "passage_time");
    let unfinished = times.iter().filter(|time| time.is_nan()).count();
    let summary = lab.summary();
    assert!(unfinished > 500);
    assert_eq!((&summary["unfinished"], &summary["escaped"]), (&unfinished.into(), &(2000 - unfinished).into()));
    let censored = times.iter().map(|time| time.min(20.0)).sum::<f64>() / 2000.0;
    assert_near(summary["mean_passage_time"].as_f64().unwrap(), censored, 1e-9, "censored mean");
    assert!(summary["notes"].to_string().contains("lower bound"));
}

#[test]
fn a_particle_that_diverges_has_no_passage_time() {
    let lab = Lab::cpu();
    let model = source("dimension = 2\ndrift = ['1', '1e35']\ndiffusion = 0");
    let line = format!("sample {model} --escape 'x[1] >= 4' --step-size 1 --steps 2 --particles 1");
    lab.scratch.run(&lab.line(&line, "run.h5")).exits(3);
    let file = lab.scratch.open("run.h5");
    assert!(last(&file, "escaped") == 0.0 && last(&file, "passage_time").is_nan());
}

#[test]
fn counts_and_moments_hold_past_2_to_the_24_particles() {
    let particles = (1 << 24) + 3;
    let file =
        Lab::cpu().run(&format!("sample ornstein-uhlenbeck --x0 0.1 --step-size 1 --steps 1 --particles {particles}"));
    assert_eq!(values(&file, "count"), [f64::from(particles); 2]);
    assert_eq!(values(&file, "histogram/count")[..8192].iter().copied().fold(0.0, f64::max), f64::from(particles));
    assert_eq!((values(&file, "mean")[0], values(&file, "variance")[0]), (0.1f32.into(), 0.0));
    assert_near(last(&file, "variance"), 1.0, 4.0 * (2.0 / f64::from(particles)).sqrt(), "variance");
}

#[test]
fn a_mean_of_a_million_keeps_its_variance_by_default() {
    let lab = Lab::cpu();
    for start in ["1e6", "0"] {
        let file = lab.run(&format!(
            "sample ornstein-uhlenbeck --set mean=1e6 --noise-scale 1.41421356 --x0 {start} --steps 3000"
        ));
        assert_eq!(file.text("precision").unwrap(), "f64");
        assert_near(last(&file, "mean"), 1e6, 4.0 / 1e5f64.sqrt(), "mean");
        assert_near(last(&file, "variance"), 2.0 / 1.99, 4.0 * 2e-5f64.sqrt(), "variance");
        assert!(last(&file, "w1") < 0.02);
    }
}

#[test]
fn a_drift_that_f32_would_lose_is_kept_or_reported() {
    let lab = Lab::cpu();
    let line = "sample ornstein-uhlenbeck --set sigma=0 --x0 1 --step-size 1e-8 --steps 1e5 --particles 1";
    assert_near(last(&lab.run(line), "mean"), (-1e-3f64).exp(), 1e-10, "decay");
    lab.scratch.succeed(&lab.line(&format!("{line} --precision f32 --force"), "run.h5")).says("f32 is too coarse");
    assert!(lab.summary()["notes"].to_string().contains("--precision f64"));

    // Here f32 is fine at first, and fails only far along the way.
    let travelling =
        format!("sample {} --step-size 0.1 --steps 3e6 --particles 1", source("drift = 1\ndiffusion = 0.001"));
    assert_near(last(&lab.run(&travelling), "mean"), 3e5, 4.0 * 0.001 * 3e5f64.sqrt(), "travel");
}

#[test]
fn ordinary_runs_stay_in_f32() {
    let models = [
        "figure1",
        "ornstein-uhlenbeck",
        "double-well",
        "mixture",
        "ring",
        "quadratic-sum",
        "least-squares",
        "logistic",
        "barrier",
    ];
    for (model, steps) in models.into_iter().flat_map(|model| [1, 1000, 100_000_000].map(|steps| (model, steps))) {
        let settings = langevin::SampleSettings { steps: Some(steps), ..Default::default() };
        assert_eq!(
            settings.prepare(&langevin::Model::built_in(model).unwrap()).unwrap().spec.config["precision"].as_str(),
            Some("f32"),
            "{model}, {steps} steps"
        );
    }
}

#[test]
fn a_run_from_an_earlier_result_has_fresh_noise() {
    let lab = Lab::cpu();
    let walk = format!("sample {} --step-size 1 --steps 1", source("drift = 0\ndiffusion = 1"));
    let first = values(&lab.run_to(&walk, "first.h5"), "position");
    assert_eq!(values(&lab.run("sample --init first.h5 --steps 0"), "position"), first);
    let second = values(&lab.run(&format!("{walk} --init first.h5")), "position");
    assert_mean(first.iter().zip(&second).map(|(first, second)| first * (second - first)), 0.0, "correlation");
    assert_mean(second.iter().map(|x| x * x), 2.0, "variance");
}

#[test]
fn a_run_never_replaces_the_result_that_it_starts_from() {
    let lab = Lab::cpu();
    let before = values(&lab.run_to("sample --particles 9 --steps 3", "first.h5"), "position");
    for command in ["sample", "converge"] {
        lab.scratch.refuses(&lab.line(&format!("{command} --init first.h5 --force"), "./first.h5"), "is the input");
    }
    assert_eq!(values(&lab.scratch.open("first.h5"), "position"), before);
}

#[test]
fn memory_does_not_grow_with_particles_or_steps() {
    let lab = Lab::cpu();
    for size in ["--particles 3e8 --steps 1", "--particles 1 --steps 2e7"] {
        // 3e8 positions alone would take four times this limit on the data segment.
        let line = format!("ulimit -d 300000 && exec \"$0\" {}", lab.line(&format!("sample {size} --force"), "run.h5"));
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", &line])
            .arg(crate::common::binary())
            .current_dir(lab.scratch.path(""))
            .env("RAYON_NUM_THREADS", "2");
        crate::common::Ran::of(&mut shell).exits(0);
    }
}
