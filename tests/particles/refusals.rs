//! Bad input gets one message and exit code 2, and leaves no file behind.

use crate::{Lab, source};

fn assert_refused(cases: &[(&str, &str)]) {
    let lab = Lab::cpu();
    for (line, words) in cases {
        lab.scratch.refuses(&lab.line(line, "run.h5"), words);
        assert_eq!(std::fs::read_dir(lab.scratch.path("")).unwrap().count(), 0, "{line}");
    }
}

#[test]
fn nonsense_settings_of_sample() {
    assert_refused(&[
        ("sample --step-size 0", "above 0"),
        ("sample --step-size -0.1", "above 0"),
        ("sample --step-size nan", "finite"),
        ("sample --particles 0", "at least 1"),
        ("sample --time 1 --step-size 0.3", "0.3 does not divide"),
        ("sample --time 1 --steps 3 --step-size 0.1", "give only two"),
        ("sample --time 1e300", "2^53"),
        ("sample --noise gausian", "did you mean `gaussian`"),
        ("sample --noise student-t:2.1", "from 2.5"),
        ("sample --noise uniform:2", "no parameter"),
        ("sample --x0 1,2", "dimension is 1"),
        ("sample --x0 1e300", "diverged"),
        ("sample --set k=3", "no parameter `k`"),
        ("sample mixture --set a=3", "has 2 values"),
        ("sample mixture --joint 0,2", "below 2"),
        ("sample --range 2,1", "lower first"),
        ("sample --batch 4", "finite sum"),
        ("sample least-squares --covariance 1", "nothing to solve for"),
        ("sample least-squares --noise uniform", "has none"),
        ("sample least-squares --batch 1e7 --steps 1e15", "at most"),
        ("sample --escape 'x >'", "--escape, column 4"),
        ("sample --steps 1e9 --record-every 1", "raise --record-every"),
        ("sample --particles 1e10 --keep all", "--keep"),
        ("sample dubble-well", "did you mean `double-well`"),
        ("sample --init nothing.h5", "nothing.h5"),
    ]);
}

#[test]
fn nonsense_settings_of_converge() {
    assert_refused(&[
        ("converge --step-sizes 0.1,0.1", "differ"),
        ("converge --step-sizes 0.1,0.7 --time 1", "0.7 does not divide"),
        ("converge --noise uniform,uniform", "twice"),
        ("converge mixture --reference exact", "--reference fine"),
        ("converge --fine-step 0.5", "smaller than"),
        ("converge --coupling reflection", "--y0"),
        ("converge --coupling reflection --y0 1 --noise uniform", "gaussian"),
        ("converge logistic --coupling shared-path", "finite sum"),
        ("converge --y0 1", "--coupling reflection"),
        ("converge quadratic-sum", "--covariance"),
        ("converge quadratic-sum --covariance 0.03", "would take a batch of"),
        ("converge quadratic-sum --covariance 0.025 --batch 4", "--batch applies to none of --method sgd"),
        ("converge quadratic-sum --covariance 0.025 --method svag --noise-batch 4", "--noise-batch applies to none"),
        ("converge quadratic-sum --method svag --batch 1 --covariance 0.03", "cannot be reached"),
    ]);
}

#[test]
fn bounds_refuses_an_extent_that_it_cannot_search() {
    for extent in ["1e308", "1e-323"] {
        Lab::cpu().scratch.refuses(&format!("bounds --extent {extent}"), "--extent must be");
    }
}

#[test]
fn wrong_and_oversized_models() {
    let potential = |formula: &str| format!("dimension = 64\ndiffusion = 1\npotential = '{formula}'");
    let cases = [
        ("potental = 'x^2'\ndiffusion = 1".into(), "did you mean `potential`"),
        ("potential = 'x^2'".into(), "has no noise"),
        ("potential = 'x^2'\ndrift = '-x'\ndiffusion = 1".into(), "exactly one"),
        ("potential = x^2".into(), "not valid TOML"),
        ("potential = 'x^2'\n[parameters]\ndiffusion = '1'".into(), "above [parameters]"),
        ("drift = 0\ndiffusion = 1\n[parameters]\nk = nan".into(), "finite number"),
        ("drift = 0\nnoise = 'x'".into(), "no `theta`"),
        ("dimension = 2\ndrift = ['0']\ndiffusion = 1".into(), "1 entries"),
        ("dimension = 2\ndrift = 0\ndiffusion = [[1, 0], [1]]".into(), "`diffusion[1]` has 1 entries"),
        ("dimension = 2\ndrift = 0\ndiffusion = [[1, 0]]".into(), "2 rows of 2"),
        ("loss = 'x * a'\ndata = 'missing.csv'".into(), "missing.csv"),
        ("dimension = 1048577\ndrift = 0\ndiffusion = 1".into(), "1 to 1048576"),
        (potential(&"1+".repeat(50_001)), "100000 characters"),
        (potential(&"(".repeat(5000)), "100 deep"),
        (potential(&"-".repeat(5000)), "100 deep"),
        (potential("sum(i, sum(j, sum(k, sum(l, sin(x[i] * x[j]) * x[k] * x[l]))))"), "200000 operations"),
    ];
    let lines = cases.map(|(model, words): (String, _)| (format!("sample {}", source(&model)), words));
    assert_refused(&lines.each_ref().map(|(line, words)| (line.as_str(), *words)));
}

#[test]
fn a_model_at_the_limits_runs() {
    let nested = format!("{}x[0]{}", "sin(".repeat(99), ")".repeat(99));
    let long = (0..4000).map(|term| format!("cos({term}*x[{}])", term % 64)).collect::<Vec<_>>().join("+");
    let model = format!(
        "dimension = 64\ndiffusion = 1\npotential = '{nested} + ({long}) / 1e5 + sum(i, sum(j, tanh(x[i] - x[j])^2))'"
    );
    let file = Lab::cpu().run(&format!("sample {} --steps 2 --particles 100", source(&model)));
    assert_eq!(file.shape("position").unwrap(), [100, 64]);
}

#[test]
fn long_chains_of_conditions_and_quotients_are_built() {
    let chain = |link: &str, operator: &str| vec![link; 90_000 / (link.len() + operator.len())].join(operator);
    for (potential, slope) in [
        (format!("x * ({})", chain("x", "<=")), 1.0),
        (format!("x * ({})", chain("x", " and ")), 1.0),
        (format!("log({})", chain("exp(x)", "*")), 12857.0),
    ] {
        let model = crate::load(&format!("potential = '{potential}'\ndiffusion = 1")).unwrap();
        let found = model.evaluator().unwrap().row_gradient(&[1e-4], 0)[0];
        crate::common::assert_near(found, slope, 1e-9 * slope, &potential[..20]);
    }
}
