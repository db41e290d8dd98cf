//! Logarithms and quotients of exponentials, near 0 and far from it.

use crate::common::assert_near;
use crate::formulas::seeded;
use crate::{Lab, last, load, source, values};
use langevin::Precision;
use langevin::internal::particles::engine::checks::evaluate;
use proptest::prelude::*;
use proptest::sample::select;

fn softplus(z: f64) -> f64 {
    if z > 0.0 { z + (-z).exp().ln_1p() } else { z.exp().ln_1p() }
}

fn sigmoid(z: f64) -> f64 {
    (-softplus(-z)).exp()
}

/// A formula in `#`, and its exact value and slope.
type Form = (&'static str, fn(f64) -> [f64; 2]);

const FORMS: [Form; 22] = [
    ("log(1 + exp(#))", |z| [softplus(z), sigmoid(z)]),
    ("log(sigmoid(#))", |z| [-softplus(-z), sigmoid(-z)]),
    ("log(1 - sigmoid(#))", |z| [-softplus(z), -sigmoid(z)]),
    ("1 / (1 + exp(-#))", |z| [sigmoid(z), sigmoid(z) * sigmoid(-z)]),
    ("exp(#) / (1 + exp(#))", |z| [sigmoid(z), sigmoid(z) * sigmoid(-z)]),
    ("(exp(-#) + 1)^-1", |z| [sigmoid(z), sigmoid(z) * sigmoid(-z)]),
    ("log(1 - 1 / (1 + exp(-#)))", |z| [-softplus(z), -sigmoid(z)]),
    ("log(1 - exp(#) / (1 + exp(#)))", |z| [-softplus(z), -sigmoid(z)]),
    ("log(sigmoid(#)^0.3 * (1 - sigmoid(#))^0.7)", |z| [0.3 * z - softplus(z), 0.3 - sigmoid(z)]),
    ("log(if(# > 1, 1 - sigmoid(#), sigmoid(#)))", |z| {
        if z > 1.0 { [-softplus(z), -sigmoid(z)] } else { [-softplus(-z), sigmoid(-z)] }
    }),
    ("log((# > 0) * sigmoid(-#) + (# <= 0) * (1 - sigmoid(-#)))", |z| {
        [-softplus(z.abs()), -z.signum() * sigmoid(z.abs())]
    }),
    ("log(1 - sigmoid(#) + 1e-9)", |z| [(sigmoid(-z) + 1e-9).ln(), -sigmoid(z) * sigmoid(-z) / (sigmoid(-z) + 1e-9)]),
    ("exp(#) / (1 + exp(#))^2", |z| [sigmoid(z) * sigmoid(-z), sigmoid(z) * sigmoid(-z) * -(z / 2.0).tanh()]),
    ("log(exp(-#) / (1 + exp(-#))^2)", |z| [-softplus(z) - softplus(-z), -(z / 2.0).tanh()]),
    ("(1 + exp(-#))^-0.3", |z| [(-0.3 * softplus(-z)).exp(), 0.3 * sigmoid(-z) * (-0.3 * softplus(-z)).exp()]),
    ("(exp(#) - exp(-#)) / (exp(#) + exp(-#))", |z| [z.tanh(), z.cosh().powi(-2)]),
    ("log((exp(#) + exp(-#)) / 2)", |z| [z.abs() + softplus(-2.0 * z.abs()) - 2f64.ln(), z.tanh()]),
    ("-log(exp(#) / (exp(#) + exp(#/2) + 1))", |z| {
        let [a, b, c] = [0.0, -z / 2.0, -z].map(|exponent| (exponent - (-z).max(0.0)).exp());
        [(a + b + c).ln() + (-z).max(0.0), -(b / 2.0 + c) / (a + b + c)]
    }),
    ("log(exp(-#^2 / 2) / sqrt(2 * pi))", |z| [-z * z / 2.0 - std::f64::consts::TAU.ln() / 2.0, -z]),
    // The factor 1/3 is no power of two, so a fused exponent would keep its rounding error.
    ("log(0.25 * exp(-(# - 2)^2 / 3) + 0.75 * exp(-(# + 2)^2 / 6))", |z| {
        let a = 0.25f64.ln() - (z - 2.0).powi(2) / 3.0;
        let b = 0.75f64.ln() - (z + 2.0).powi(2) / 6.0;
        [b + softplus(a - b), -(z - 2.0) / 1.5 * sigmoid(a - b) - (z + 2.0) / 3.0 * sigmoid(b - a)]
    }),
    ("log(1e-60 * exp(#) + exp(-#))", |z| {
        let odds = 2.0 * z + 1e-60f64.ln();
        [softplus(odds) - z, (odds / 2.0).tanh()]
    }),
    ("log(2 * exp(abs(#)) - 1)", |z| {
        [z.abs() + (2.0 - (-z.abs()).exp()).ln(), z.signum() * 2.0 / (2.0 - (-z.abs()).exp())]
    }),
];

const TOLERANCES: [(Precision, f64); 2] = [(Precision::F32, 1e-5), (Precision::F64, 1e-13)];

fn textbook_forms_have_their_values(lab: &Lab) {
    let points: Vec<f64> =
        (-20..64).map(|step| 10f32.powf(step as f32 / 8.0).into()).flat_map(|z: f64| [z, -z]).collect();
    let formulas = FORMS.map(|form| form.0.replace('#', "x"));
    for (precision, tolerance) in TOLERANCES {
        let found = evaluate(&lab.device, precision, &formulas.each_ref().map(String::as_str), &points).unwrap();
        for (place, ((text, exact), found)) in FORMS.iter().zip(found).enumerate() {
            // The first eight keep their digits even where they are tiny.
            let floor = if place < 8 { 1e-30 } else { 1.0 };
            for (&z, found) in points.iter().zip(found) {
                let value = exact(z)[0];
                assert_near(found, value, tolerance * value.abs().max(floor), &format!("{text} at {z} in {precision}"));
            }
        }
    }
}

/// One step of size 1 from 0 takes x[1] to z, and each later coordinate to the slope of a form there.
fn textbook_forms_have_their_slopes(lab: &Lab) {
    let dimension = FORMS.len() + 2;
    let term = |(place, form): (usize, &Form)| {
        format!(" - ({})", form.0.replace('#', &format!("(x[{}] + x[0]^5)", place + 2)))
    };
    let terms: String = FORMS.iter().enumerate().map(term).collect();
    let model = source(&format!("dimension = {dimension}\ndiffusion = 0\npotential = '-x[1] * x[0]^5 {terms}'"));
    let spread = format!("4{}", ",0".repeat(dimension - 1));
    for (precision, tolerance) in TOLERANCES {
        let settings = format!("--spread {spread} --particles 300 --step-size 1 --steps 1 --precision {precision}");
        let positions = values(&lab.run(&format!("sample {model} {settings}")), "position");
        assert!(positions.chunks(dimension).any(|position| position[1].abs() > 1e5));
        for position in positions.chunks(dimension) {
            for ((text, exact), &found) in FORMS.iter().zip(&position[2..]) {
                let slope = exact(position[1])[1];
                let what = format!("{text} at {} in {precision}", position[1]);
                assert_near(found, slope, tolerance * slope.abs().max(1.0), &what);
            }
        }
    }
}

fn chains_far_from_zero_do_not_diverge(lab: &Lab) {
    let particles = lab.size(4000.0, 500.0f64);
    let logistic = source("potential = 'log(1 + exp(x)) + log(1 + exp(-x))'\ndiffusion = 1");
    let file = lab.run(&format!("sample {logistic} --x0 100 --time 1 --particles {particles} --precision f32"));
    assert_near(last(&file, "mean"), 99.0, 4.0 / particles.sqrt(), "the mean");
    let mixture = source("potential = '-log(exp(-(x-20)^2/2) + exp(-(x+20)^2/2))'\ndiffusion = 'sqrt(2)'");
    let file = lab.run(&format!("sample {mixture} --time 10 --step-size 0.05 --particles {particles} --precision f32"));
    let square = last(&file, "variance") + last(&file, "mean").powi(2);
    assert_near(square, 401.0, 4.0 * 40.0 / particles.sqrt(), "the mean square");
}

on_both!(textbook_forms_have_their_values, textbook_forms_have_their_slopes, chains_far_from_zero_do_not_diverge);

#[test]
fn only_a_formula_that_needs_it_is_rewritten() {
    let is_stabilised = |text| load(&format!("potential = '{text}'\ndiffusion = 1")).unwrap().is_stabilised([]);
    for text in [
        "(1 - exp(-x))^2 / 2",
        "exp(x) / (1 + x^2)",
        "log(1 + abs(x)^1.3) + 1 / (1 + x^2.7)",
        "softplus(x) * (1 - sigmoid(x))",
        "log(0.01 + 0.98 * sigmoid(x))",
        "log(2 + sin(exp(x)))",
    ] {
        assert!(!is_stabilised(text), "{text}");
    }
    assert!(is_stabilised("log(1 + 2^x)"));
    let plain = load("drift = '-x'\ndiffusion = 1").unwrap();
    assert!(plain.is_stabilised(["x", "log(sigmoid(x))"]) && !plain.is_stabilised(["x"]));
}

#[test]
fn a_logarithm_without_a_value_has_no_slope() {
    for potential in ["log(-exp(x))", "log(1 - exp(x))", "log(exp(-x) - 2 * exp(x))", "log(1 + exp(sqrt(-x)))"] {
        let model = load(&format!("potential = '{potential}'\ndiffusion = 1")).unwrap();
        assert!(model.evaluator().unwrap().row_gradient(&[1000.0], 0)[0].is_nan(), "{potential}");
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    /// Σ wᵢ·exp(d + aᵢ) is exp(d) times a sum that plain arithmetic gets right, however large d is.
    #[test]
    fn a_weighted_sum_is_right_at_any_distance(
        terms in prop::collection::vec((prop_oneof![Just(0.0), 0.01..5.0, -1.0..-0.01], -64..64i32), 1..12),
        distance in select(&[0.0, 3.0, -100.0, 800.0, -800.0, 1e6, -1e9f64][..]),
        kind in 0..3usize,
    ) {
        let count = terms.len();
        let weights = terms.iter().map(|term| term.0).collect::<Vec<f64>>();
        let offsets: Vec<f64> = terms.iter().map(|term| f64::from(term.1) / 16.0).collect();
        let parts: Vec<f64> = weights.iter().zip(&offsets).map(|(weight, offset)| weight * offset.exp()).collect();
        let total: f64 = parts.iter().sum();
        prop_assume!(total > 0.05 * parts.iter().map(|part| part.abs()).sum::<f64>());
        // The weights are parameters, literals, or known only as the run goes.
        let sum = match kind {
            0 => "sum(i, w[i] * exp(x[i]))".into(),
            1 => (0..count).map(|at| format!("{:?} * exp(x[{at}])", weights[at])).collect::<Vec<_>>().join(" + "),
            _ => "sum(i, w[i] * (t + 1) * exp(x[i]))".to_string(),
        };
        let x: Vec<f64> = offsets.iter().map(|offset| distance + offset).collect();
        let share = offsets[0].exp() / total;
        let of_log = (format!("log(({sum}) / 3)"), distance + (total / 3.0).ln(), 1.0, 0.0);
        let of_share = (format!("exp(x[0]) / ({sum})"), share, -share, share);
        let is_sum = weights.iter().filter(|weight| **weight != 0.0).count() > 1;
        for (text, value, factor, own) in [of_log].into_iter().chain(is_sum.then_some(of_share)) {
            let model = format!("dimension = {count}\npotential = '{text}'\ndiffusion = '{text}'\n[parameters]\nw = {weights:?}");
            let model = load(&model).unwrap();
            let evaluator = model.evaluator().unwrap();
            assert_near(evaluator.noise(&x, &vec![1.0; count])[0], value, 1e-12 * value.abs().max(1.0), &text);
            for (at, found) in evaluator.row_gradient(&x, 0).into_iter().enumerate() {
                let slope = factor * parts[at] / total + if at == 0 { own } else { 0.0 };
                assert_near(found, slope, 1e-12 * factor.abs().max(1.0), &text);
            }
        }
    }
}
