//! Posteriors, rectangular and Stratonovich diffusions, and the keys of walls and periods.

use crate::common::assert_near;
use crate::{Lab, assert_mean, load, source, values};
use langevin::internal::formula::Boundary;
use langevin::{Model, ModelSettings};

#[test]
fn a_posterior_on_a_table_is_the_sum_over_its_rows() {
    let lab = Lab::cpu();
    let table = "school,y,sigma\n1,28,15\n2,8,10\n3,-3,16\n4,7,11\n5,-1,9\n6,1,11\n7,18,10\n8,12,18\n";
    let model = "log_prior = '-z @ z / 2 - mu^2 / 50 - log1p(exp(2 * s) / 25) + s'\n\
                 log_likelihood = '-((y - mu - exp(s) * z[school - 1]) / sigma)^2 / 2'\n\
                 [variables]\nz = [8]\nmu = []\ns = []";
    let data = Some(lab.scratch.write("schools.csv", table));
    let on_table = ModelSettings { model_source: Some(model.into()), data, ..Default::default() }.load().unwrap();

    // At z = 0, mu = 5 and tau = 5, by hand.
    let x = [&[0.0; 8][..], &[5.0, 5f64.ln()]].concat();
    let pulls = [23.0 / 225.0, 0.03, -8.0 / 256.0, 2.0 / 121.0, -6.0 / 81.0, -4.0 / 121.0, 0.13, 7.0 / 324.0];
    let expected = pulls.map(|pull| 5.0 * pull).into_iter().chain([pulls.iter().sum::<f64>() - 0.2, 0.0]);
    for model in [on_table, Model::built_in("eight-schools").unwrap()] {
        assert!(model.definition.is_posterior && model.definition.has_potential);
        let evaluator = model.evaluator().unwrap();
        assert_eq!(evaluator.noise(&x, &[1.0; 10]), [2f64.sqrt(); 10]);
        for (found, expected) in evaluator.drift(&x).into_iter().zip(expected.clone()) {
            assert_near(found, expected, 1e-13, &model.name());
        }
    }
}

#[test]
fn a_normal_posterior_has_its_exact_law() {
    let lab = Lab::cpu();
    lab.scratch.write("y.csv", "y\n1\n2\n6\n");
    let on_table = source("log_prior = '-x^2 / 2'\nlog_likelihood = '-(y - x)^2 / 2'") + " --data y.csv --batch 1";
    for (model, group) in [(on_table, "posterior"), (source("log_density = '-2 * (x - 2.25)^2'"), "exact")] {
        assert_law(&lab, &model, group, |x| libm::erfc((2.25 - x) * 2f64.sqrt()) / 2.0);
    }
}

#[track_caller]
fn assert_law(lab: &Lab, model: &str, group: &str, cdf: impl Fn(f64) -> f64) {
    let file = lab.run(&format!("sample {model} --steps 1 --particles 1"));
    for (x, found) in values(&file, &format!("{group}/x")).into_iter().zip(values(&file, &format!("{group}/cdf"))) {
        assert_near(found, cdf(x), 1e-5, &format!("{model} at {x}"));
    }
}

fn one_noise_drives_two_coordinates(lab: &Lab) {
    let by_rows = source("dimension = 2\ndrift = '-x'\ndiffusion = [['1'], ['2']]");
    let x = values(&lab.run(&format!("sample {by_rows} --steps 20 --step-size 0.5 --particles 1000")), "position");
    assert!(x.chunks(2).all(|x| (x[1] - 2.0 * x[0]).abs() < 1e-5));
    assert_mean(x.chunks(2).map(|x| x[0] * x[0]), 1.0 / 1.5, "variance");
}

/// Each Euler step multiplies the mean by 1 + δs²/8, which tends to exp(s²/8) in a unit of time.
fn a_stratonovich_drift_follows_the_noise_scale(lab: &Lab) {
    let model = source("drift = 0\ndiffusion = 'x / 2'\ncalculus = 'stratonovich'");
    for scale in [1.0, 2.0f64] {
        let flags = format!("--x0 1 --time 1 --steps 20 --particles {} --noise-scale {scale}", lab.size(100_000, 3000));
        let expected = (1.0 + scale * scale / 160.0).powi(20);
        assert_mean(values(&lab.run(&format!("sample {model} {flags}")), "position"), expected, "mean");
    }
}

on_both!(one_noise_drives_two_coordinates, a_stratonovich_drift_follows_the_noise_scale);

#[test]
fn a_matrix_may_be_wide_or_one_formula() {
    let model =
        load("dimension = 2\ndrift = 0\ndiffusion = 'x[:, None] * L'\n[parameters]\nL = [[1, 2, 3], [4, 5, 6]]")
            .unwrap();
    assert_eq!(model.definition.thetas, 3);
    assert_eq!(model.evaluator().unwrap().noise(&[1.0, 2.0], &[100.0, 10.0, 1.0]), [123.0, 912.0]);
}

#[test]
fn the_stratonovich_term_of_a_full_matrix() {
    let read = |diffusion| {
        load(&format!("dimension = 2\npotential = 0\ncalculus = 'stratonovich'\ndiffusion = {diffusion}")).unwrap()
    };
    let model = read("[['x[1]', 'x[0]^2', 1], ['-x[0]', 3, 'x[0] * x[1]']]");
    // The columns give (−a, −b), (2a³, 0) and (0, b + a²b) at (a, b).
    assert_eq!(model.evaluator().unwrap().drift(&[2.0, 3.0]), [7.0, 6.0]);
    assert!(!model.definition.has_potential && read("'1 + t'").definition.has_potential);
}

/// With no force, the density of a Stratonovich diffusion is 1/M at any noise scale, and Itô's is 1/M².
#[test]
fn exact_laws_between_walls_and_on_a_period() {
    let lab = Lab::cpu();
    let law = |model: &str, flags: &str, cdf: fn(f64) -> f64| assert_law(&lab, &(source(model) + flags), "exact", cdf);
    law("drift = 0\ndiffusion = 1\nwalls = [0, 1]", "", |x| x);
    law("drift = 0\ndiffusion = 'x'\nwalls = [1, 2]", " --x0 2", |x| 2.0 - 2.0 / x);
    law(
        "drift = 0\ndiffusion = 'x'\nwalls = [1, 2]\ncalculus = 'stratonovich'",
        " --x0 1.5 --noise-scale 3",
        f64::log2,
    );
    law("log_density = '-x'\nwalls = [0, inf]", "", |x| 1.0 - (-x).exp());
    law("log_density = 'log(2 + cos(x))'\nperiodic = [0, '2 * pi']", "", |x| {
        (2.0 * x + x.sin()) / (4.0 * std::f64::consts::PI)
    });
    for lawless in ["drift = 0\nwalls = [0, inf]", "drift = '1 + sin(x)'\nperiodic = [0, '2 * pi']"] {
        let file = lab.run(&format!("sample {} --steps 1 --particles 1", source(&format!("diffusion = 1\n{lawless}"))));
        assert!(file.shape("exact/cdf").is_err(), "{lawless}");
    }
}

#[test]
fn boundaries_are_given_for_all_coordinates_or_each_or_by_name() {
    let read =
        |keys| load(&format!("drift = 0\ndiffusion = 1\n{keys}\n[variables]\na = [2]\nb = []\n[parameters]\nL = 3"));
    let walls = Boundary::Walls { low: f64::NEG_INFINITY, high: 0.0 };
    let period = Boundary::Period { low: -3.0, high: 3.0 };
    for (keys, expected) in [
        ("walls = [-inf, inf]", &[][..]),
        ("walls = ['-inf', 0]", &[walls; 3]),
        ("walls = [[], [-inf, 0], []]\nperiodic = [[], [], ['-L', 'L']]", &[Boundary::Free, walls, period]),
        ("periodic.a = [-3, 3]\nwalls.b = [-inf, 0]", &[period, period, walls]),
    ] {
        assert_eq!(read(keys).unwrap().definition.boundaries, expected, "{keys}");
    }
    for (keys, words) in [
        ("walls = [1, 0]", "lower end comes first"),
        ("walls = [0, 1, 2]", "an interval"),
        ("walls = [[0, 1]]", "dimension is 3"),
        ("walls = [0, 'b']", "must be a number"),
        ("walls.c = [0, 1]", "no `c`"),
        ("periodic = [0, inf]", "finite"),
        ("walls = [0, 1]\nperiodic.b = [0, 1]", "x[2] has walls and is periodic"),
    ] {
        let message = read(keys).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn keys_that_do_not_go_together() {
    for (model, words) in [
        ("log_prior = '-x^2'", "goes with a `log_likelihood`"),
        ("log_prior = '-x^2'\nloss = 'x * a'", "goes with a `log_likelihood`"),
        ("log_density = '-x^2'\ndiffusion = 1", "--noise-scale"),
        ("log_density = '-x^2'\npotential = 'x^2'", "exactly one"),
        ("log_likelihood = '-(x - y)^2'", "`log_likelihood` needs `data`"),
        ("drift = 0\nnoise = 'x * theta'\ncalculus = 'stratonovich'", "how to read a `diffusion`"),
        ("drift = 0\ndiffusion = 1\ncalculus = 'milstein'", "\"stratonovich\""),
        ("drift = 0\ndiffusion = [[]]", "from 1 to 256"),
        ("drift = 'velocity'\ndiffusion = 1", "--average and --escape"),
    ] {
        let message = load(model).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn jumps_have_no_stratonovich_term() {
    let lab = Lab::cpu();
    let model = source("drift = 0\ndiffusion = 'x'\ncalculus = 'Stratonovich'");
    lab.scratch.refuses(&lab.line(&format!("sample {model} --noise stable:1.5"), "run.h5"), "Stratonovich diffusion");
}

#[test]
fn bounds_sees_the_drift_that_a_run_would_have() {
    let lab = Lab::cpu();
    let assess = |model: &str| {
        let line = format!(
            "bounds {} --step-size 0.25 --noise-scale 2 --json",
            source(&format!("diffusion = 'x / 2'\n{model}"))
        );
        let all: serde_json::Value = serde_json::from_str(&lab.scratch.succeed(&line).stdout).unwrap();
        all["constants"][1]["value"].as_f64().unwrap()
    };
    for model in ["drift = '-10 * x'\ncalculus = 'stratonovich'", "drift = '-38 * step_size * x'"] {
        assert_near(assess(model), 9.5, 1e-6, model);
    }
    lab.scratch.refuses(&format!("bounds {}", source("drift = '-x'\ndiffusion = 1\nwalls = [0, 1]")), "walls");
}
