//! The formula language, its derivatives, and each backend's arithmetic.

use crate::common::assert_near;
use crate::{Lab, load};
use langevin::Error;
use langevin::Precision;
use langevin::internal::formula::constant;
use langevin::internal::particles::engine::checks::evaluate;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn slope(potential: &str, x: &[f64]) -> Vec<f64> {
    let model = load(&format!("dimension = {}\npotential = '{potential}'\ndiffusion = 1", x.len())).unwrap();
    model.evaluator().unwrap().row_gradient(x, 0)
}

#[test]
fn operators_bind_as_in_mathematics() {
    for (text, value) in [
        ("-k^2", -9.0),
        ("2^3^2", 512.0),
        ("2**-1", 0.5),
        ("-2^-2", -0.25),
        ("(-2)^3", -8.0),
        ("0^0", 1.0),
        ("8 / 4 / 2 - 1 - 1", -1.0),
        ("1_000 * 1.5e-3 + .5", 2.0),
        ("1 + 2 < 2 * 2", 1.0),
        ("1 < k < 2", 0.0),
        ("not k > 5 and k != 2 or 0", 1.0),
        ("if(k >= 3, min(k, 2, 7), 0) + clamp(k, 4, 5) + max(-k, cos(pi))", 5.0),
    ] {
        assert_eq!(constant(text, &[("k".into(), 3.0)]).unwrap(), value, "{text}");
    }
}

#[test]
fn a_mistake_is_pointed_at() {
    for (text, column, words) in [
        ("x[0]^2 + y", 10, "unknown name `y`"),
        ("2 x[0]", 3, "needs its `*`"),
        ("(x[0] + 1", 10, "`)`"),
        ("x[0] + ", 8, "ends where"),
        ("1 + tahn(x[0])", 5, "did you mean `tanh`"),
        ("clamp(x[0], 1)", 1, "takes 3 arguments"),
        ("x[2]", 3, "indices 0 to 1"),
        ("x[x[0]]", 3, "whole number"),
        ("1 + x", 1, "must be one number"),
        ("1 + x[0, 1]", 5, "takes one index"),
        ("θ + theta[0]", 1, "unknown name"),
        ("x[0] = 1", 6, "`==`"),
    ] {
        let message = load(&format!("dimension = 2\npotential = '{text}'\ndiffusion = 1")).unwrap_err().to_string();
        let caret = format!("\n    {text}\n    {}^", " ".repeat(column - 1));
        assert!(message.contains(words) && message.ends_with(&caret), "{message}");
    }
}

#[test]
fn sums_wrap_around_and_parameters_may_be_arrays() {
    let source = "dimension = 3\ndiffusion = 1\npotential = 'sum(i, a[i] * x[i] * x[i+1] + sum(j, B[i][j] * x[j]))'\n\
                  [parameters]\na = [1, 2, 3]\nB = [[1, 0, 0], [10, 0, 0], [0, 0, 100]]";
    let gradient = load(source).unwrap().evaluator().unwrap().row_gradient(&[1.0, 2.0, 3.0], 0);
    assert_eq!(gradient, [2.0 + 9.0 + 11.0, 1.0 + 6.0, 4.0 + 3.0 + 100.0]);
}

#[test]
fn a_branch_that_is_not_taken_gives_no_nan() {
    for (potential, x, expected) in [
        ("if(x > 0, sqrt(x), 0)", -1.0, 0.0),
        ("if(x > 0, sqrt(x), 0)", 4.0, 0.25),
        ("if(x > 0, x * log(x), x^2)", -3.0, -6.0),
        ("if(x > 1, log(x), 0) + if(x > 2, log(x)^2, x)", -1.0, 1.0),
        ("max(0, x)^1.7 + abs(x)^0.3", 0.0, 0.0),
        ("abs(x)", 0.0, 0.0),
    ] {
        assert_eq!(slope(potential, &[x]), [expected], "{potential}");
    }
    assert_eq!(slope("sqrt(sum(i, x[i]^2))", &[0.0, 0.0]), [0.0, 0.0]);
}

#[test]
fn nan_passes_through_a_slope() {
    for potential in
        ["max(0, sqrt(x))", "min(sqrt(x), x^2)", "min(x^2, sqrt(x))", "clamp(log(x), 0, 1)", "abs(sqrt(x))"]
    {
        assert!(slope(potential, &[-1.0])[0].is_nan(), "{potential}");
    }
}

#[test]
fn noise_is_linear_only_if_it_is_a_matrix_times_theta() {
    for (noise, thetas, is_linear) in [
        ("x * theta[0] - if(x > 0, theta[2], 0) / (1 + x^2)", 3, true),
        ("theta^2 - 1", 1, false),
        ("theta[0] * theta[1]", 2, false),
        ("if(theta > 0, theta, 2 * theta)", 1, false),
        ("theta + 1", 1, false),
    ] {
        let definition = load(&format!("drift = '-x'\nnoise = '{noise}'")).unwrap().definition;
        assert_eq!((definition.thetas, definition.noise_is_linear), (thetas, is_linear), "{noise}");
    }
}

/// A formula in two coordinates, with its value and gradient by forward differentiation.
#[derive(Debug, Clone)]
struct Dual {
    text: String,
    value: f64,
    slopes: [f64; 2],
}

const POINT: [f64; 2] = [0.731, -1.27];

fn unary(kind: usize, a: Dual) -> Dual {
    let v = a.value;
    let logistic = 1.0 / (1.0 + (-a.value).exp());
    let (pattern, value, slope) = [
        ("-(#)", -v, -1.0),
        ("(#)^2", v * v, 2.0 * v),
        ("(#)**3 / 8", v.powi(3) / 8.0, 3.0 * v * v / 8.0),
        ("sqrt(1 + (#)^2)", v.hypot(1.0), v / v.hypot(1.0)),
        ("log(2 + sin(#))", (2.0 + v.sin()).ln(), v.cos() / (2.0 + v.sin())),
        ("exp(cos(#))", v.cos().exp(), -v.sin() * v.cos().exp()),
        ("tanh(#)", v.tanh(), 1.0 - v.tanh().powi(2)),
        ("sigmoid(#)", logistic, logistic * (1.0 - logistic)),
        ("softplus(#)", v.max(0.0) + (-v.abs()).exp().ln_1p(), logistic),
        ("log(1 + exp(#))", v.max(0.0) + (-v.abs()).exp().ln_1p(), logistic),
        ("log(1 - sigmoid(#))", -v.max(0.0) - (-v.abs()).exp().ln_1p(), -logistic),
        ("3 / (2 + 2 * exp(-#))", 1.5 * logistic, 1.5 * logistic * (1.0 - logistic)),
        ("abs(# + 0.0137)", (v + 0.0137).abs(), (v + 0.0137).signum()),
        if v > 0.0137 {
            ("if(# > 0.0137, (#)^1.3, 0)", v.powf(1.3), 1.3 * v.powf(0.3))
        } else {
            ("if(# > 0.0137, (#)^1.3, 0)", 0.0, 0.0)
        },
    ][kind];
    Dual { text: format!("({})", pattern.replace('#', &a.text)), value, slopes: a.slopes.map(|inner| slope * inner) }
}

fn binary(kind: usize, a: Dual, b: Dual) -> Dual {
    let u = a.value;
    let v = b.value;
    let below = 1.0 + b.value * b.value;
    let share = 1.0 / (1.0 + (v - u).exp());
    let both = u.max(v) + (-(u - v).abs()).exp().ln_1p();
    let weighted = 1.0 / (1.0 + below * (-u).exp());
    let reach = u.max(0.0);
    let takes_first = f64::from(u > v + 0.0137);
    let (pattern, value, [first, second]) = [
        ("# + @", u + v, [1.0, 1.0]),
        ("# - @", u - v, [1.0, -1.0]),
        ("# * @", u * v, [v, u]),
        ("# / (1 + @^2)", u / below, [1.0 / below, -2.0 * u * v / below / below]),
        ("log(exp(#) + exp(@))", both, [share, 1.0 - share]),
        ("exp(#) / (exp(#) + exp(@))", share, [share * (1.0 - share), -share * (1.0 - share)]),
        (
            "log(exp(#) + 1 + @^2)",
            reach + ((u - reach).exp() + below * (-reach).exp()).ln(),
            [weighted, (1.0 - weighted) * 2.0 * v / below],
        ),
        ("max(#, @ + 0.0137)", u.max(v + 0.0137), [takes_first, 1.0 - takes_first]),
        ("min(#, @ + 0.0137)", u.min(v + 0.0137), [1.0 - takes_first, takes_first]),
    ][kind];
    let slopes = [0, 1].map(|along| first * a.slopes[along] + second * b.slopes[along]);
    Dual { text: format!("({})", pattern.replace('#', &a.text).replace('@', &b.text)), value, slopes }
}

fn duals() -> impl Strategy<Value = Dual> {
    let coordinate = (0..2usize).prop_map(|i| Dual {
        text: format!("x[{i}]"),
        value: POINT[i],
        slopes: [0, 1].map(|j| f64::from(i == j)),
    });
    let number = (0..5).prop_map(|halves| f64::from(halves) / 2.0).prop_map(|value| Dual {
        text: value.to_string(),
        value,
        slopes: [0.0; 2],
    });
    prop_oneof![3 => coordinate, 1 => number].prop_recursive(5, 40, 2, |inner| {
        prop_oneof![
            (0..14usize, inner.clone()).prop_map(|(kind, a)| unary(kind, a)),
            (0..9usize, inner.clone(), inner).prop_map(|(kind, a, b)| binary(kind, a, b)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn values_and_derivatives_are_those_of_dual_numbers(dual in duals()) {
        let model = load(&format!("dimension = 2\npotential = '{0}'\ndiffusion = '{0}'", dual.text)).unwrap();
        let evaluator = model.evaluator().unwrap();
        let found = [evaluator.row_gradient(&POINT, 0), evaluator.noise(&POINT, &[1.0, 1.0])].concat();
        for (found, expected) in found.into_iter().zip([dual.slopes[0], dual.slopes[1], dual.value]) {
            assert_near(found, expected, 1e-9 * expected.abs().max(1.0), &dual.text);
        }
    }

    #[test]
    fn any_text_is_a_formula_or_a_clear_mistake(
        tokens in prop::collection::vec(prop::sample::select(
            "x|\"|exp(|log(|x[|]|(|)|,|+|-|*|/|^|**|<|==|=|!|1|0|2.5e|1e999|.|sum(i,|i|if(|max(|sqrt(|theta|row|t|@|:|None|.T|axis=|roll(|mean(|not |and| |é|\n".split('|').collect::<Vec<_>>()
        ), 0..14)
    ) {
        let outcome = load(&format!("potential = '''{}'''\ndiffusion = 1", tokens.concat()));
        prop_assert!(outcome.is_ok() || matches!(&outcome, Err(Error::Input(message)) if message.ends_with('^')), "{outcome:?}");
    }
}

fn functions_are_accurate_over_their_whole_range(lab: &Lab) {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 11] = [
        ("exp(x)", f64::exp),
        ("log(x)", f64::ln),
        ("sin(x)", f64::sin),
        ("cos(x)", f64::cos),
        ("tanh(x)", f64::tanh),
        ("sqrt(x)", f64::sqrt),
        ("1 / x", f64::recip),
        ("sigmoid(x)", |x| 1.0 / (1.0 + (-x).exp())),
        ("softplus(x)", |x| if x > 40.0 { x } else { x.exp().ln_1p() }),
        ("clamp(x, -1, 2)", |x| x.clamp(-1.0, 2.0)),
        ("max(abs(x), -x * 2)", |x| if x < 0.0 { -2.0 * x } else { x }),
    ];
    let magnitudes =
        (-600..600).map(|step| 10f32.powf(step as f32 / 20.0)).chain((0..900).map(|step| step as f32 / 9.7));
    let points: Vec<f64> =
        magnitudes.flat_map(|x| [x, -x]).chain([f32::NAN, f32::INFINITY, -f32::INFINITY]).map(f64::from).collect();
    for (precision, tolerance, tiny, huge) in [
        (Precision::F32, lab.size(5e-7, 1e-6), 1e-37, f32::MAX.into()),
        (Precision::F64, lab.size(1e-15, 2e-15), 1e-300, f64::MAX),
    ] {
        let found = evaluate(&lab.device, precision, &functions.map(|function| function.0), &points).unwrap();
        for ((name, function), found) in functions.iter().zip(found) {
            for (&x, found) in points.iter().zip(found) {
                let expected = function(x);
                let what = format!("{name} at {x:e} in {precision}");
                let scale = if ["sin(x)", "cos(x)"].contains(name) { 1.0 } else { expected.abs() };
                match expected {
                    _ if expected.is_nan() => assert!(found.is_nan(), "{what}: {found}"),
                    _ if expected.abs() > huge => {
                        assert!(found.is_infinite() && (x == 0.0 || found * expected > 0.0), "{what}: {found}")
                    }
                    _ => assert_near(found, expected, tolerance * scale + tiny, &what),
                }
            }
        }
    }
}

on_both!(functions_are_accurate_over_their_whole_range);
