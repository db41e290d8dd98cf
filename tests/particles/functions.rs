//! The functions that are rarer in models: their values on each device, and their slopes.

use crate::common::assert_near;
use crate::{Lab, load};
use langevin::Precision;
use langevin::internal::particles::engine::checks::evaluate;

type Function = fn(f64) -> f64;

const SMOOTH: [(&str, Function); 20] = [
    ("tan(x)", libm::tan),
    ("asin(x)", libm::asin),
    ("acos(x)", libm::acos),
    ("atan(x)", libm::atan),
    ("atan2(x, -2)", |x| libm::atan2(x, -2.0)),
    ("atan2(-3, x)", |x| libm::atan2(-3.0, x)),
    ("sinh(x)", libm::sinh),
    ("cosh(x)", libm::cosh),
    ("asinh(x)", libm::asinh),
    ("acosh(x)", |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    ("atanh(x)", libm::atanh),
    ("erf(x)", libm::erf),
    ("erfc(x)", libm::erfc),
    ("lgamma(x)", libm::lgamma),
    ("log1p(x)", libm::log1p),
    ("expm1(x)", libm::expm1),
    ("log2(x)", libm::log2),
    ("log10(x)", libm::log10),
    ("hypot(x, 2 * x)", |x| libm::hypot(x, 2.0 * x)),
    ("logaddexp(x, 1)", |x| x.max(1.0) + libm::log1p(libm::exp(-(x - 1.0).abs()))),
];

const STEPPED: [(&str, Function); 10] = [
    ("floor(x)", f64::floor),
    ("ceil(x)", f64::ceil),
    ("round(x)", f64::round_ties_even),
    ("sign(x)", |x| if x == 0.0 { 0.0 } else { x.signum() }),
    ("relu(x)", |x| if x < 0.0 { 0.0 } else { x }),
    ("mod(x, 49)", |x| x.rem_euclid(49.0)),
    ("mod(x, -41)", |x| -(-x).rem_euclid(41.0)),
    ("mod(490, abs(x) + 1)", |x| 490.0 % (x.abs() + 1.0)),
    ("floor(x / 49) + floor(x / 41)", |x| (x / 49.0).floor() + (x / 41.0).floor()),
    ("ceil(x / 49)", |x| (x / 49.0).ceil()),
];

fn smooth_functions_are_accurate(lab: &Lab) {
    let magnitudes = (-75..75).map(|step| 10f32.powf(step as f32 / 3.0)).chain((0..200).map(|step| step as f32 / 47.3));
    let points: Vec<f64> =
        magnitudes.chain([0.9999, 1.0001]).flat_map(|x| [x, -x]).chain([f32::NAN]).map(f64::from).collect();
    for (precision, tolerance, huge) in [(Precision::F32, 1.5e-6, f32::MAX.into()), (Precision::F64, 3e-15, f64::MAX)] {
        let found = evaluate(&lab.device, precision, &SMOOTH.map(|function| function.0), &points).unwrap();
        for ((name, function), found) in SMOOTH.iter().zip(found) {
            for (&x, found) in points.iter().zip(found) {
                let expected = function(x);
                let what = format!("{name} at {x:e} in {precision}");
                let scale = if *name == "lgamma(x)" { 4.0 * expected.abs().max(1.0) } else { expected.abs() };
                match expected {
                    _ if *name == "tan(x)" && x.abs() > 1e3 => {}
                    _ if expected.is_nan() => assert!(found.is_nan(), "{what}: {found}"),
                    _ if expected.abs() > huge => assert_eq!(found, f64::INFINITY.copysign(expected), "{what}"),
                    _ => assert_near(found, expected, tolerance * scale + 10.0 / huge, &what),
                }
            }
        }
    }
}

fn stepped_functions_are_exact(lab: &Lab) {
    let points: Vec<f64> = (-800..800).map(|quarters| f64::from(quarters) / 4.0).chain([f64::NAN]).collect();
    for precision in [Precision::F32, Precision::F64] {
        let found = evaluate(&lab.device, precision, &STEPPED.map(|function| function.0), &points).unwrap();
        for ((name, function), found) in STEPPED.iter().zip(found) {
            for (&x, found) in points.iter().zip(found) {
                assert!(found == function(x) || found.is_nan() && x.is_nan(), "{name} at {x} in {precision}: {found}");
                assert_eq!(found.is_nan(), x.is_nan(), "{name}");
            }
        }
    }
}

on_both!(smooth_functions_are_accurate, stepped_functions_are_exact);

fn slope(potential: &str, x: f64) -> f64 {
    load(&format!("potential = '{potential}'\ndiffusion = 1")).unwrap().evaluator().unwrap().row_gradient(&[x], 0)[0]
}

#[test]
fn slopes_are_those_of_finite_differences() {
    for (name, function) in SMOOTH.iter().chain(&STEPPED) {
        for x in [-7.3, -1.4, -0.6, 0.0713, 0.8, 1.3, 2.9, 12.2] {
            let rise = |step: f64| function(x + step) - function(x - step);
            let expected = (8.0 * rise(1e-4) - rise(2e-4)) / 12e-4;
            match slope(name, x) {
                found if expected.is_nan() => assert!(found.is_nan(), "{name} at {x}: {found}"),
                found => assert_near(found, expected, 1e-8 * expected.abs().max(1.0), &format!("{name} at {x}")),
            }
        }
    }
}

#[test]
fn slopes_at_the_edges() {
    const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;
    for (potential, x, expected) in [
        ("relu(x) + sign(x) + hypot(x, x) + atan2(x, x)", 0.0, 0.0),
        ("asinh(x) + sinh(x) + asin(x)", 0.0, 3.0),
        ("lgamma(x)", 1.0, -EULER_GAMMA),
        ("lgamma(x)", -0.5, 2.0 - EULER_GAMMA - 4f64.ln()),
        ("log1p(exp(x)) + log(cosh(x)) - log1p(-sigmoid(x)) + logaddexp(x, 0)", 1e4, 4.0),
        ("if(x > 0, log1p(x) + acos(x), x)", -3.0, 1.0),
    ] {
        assert_near(slope(potential, x), expected, 2e-15, potential);
    }
}
