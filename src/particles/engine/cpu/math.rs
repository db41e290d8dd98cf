//! Elementary functions without branches or calls, so that loops over them become vector code.
//!
//! They use only correctly rounded operations, so every instruction set gives the same bits. The polynomials are
//! Chebyshev fits, highest power first, good to the last place or two.

use crate::formula::Op;
use crate::particles::engine::real::{Precision, Real};
use std::f64::consts::{FRAC_1_PI, FRAC_PI_2, LN_2, LOG2_E, PI};

/// A polynomial for f32 and one for f64.
type Fits = [&'static [f64]; 2];

/// (sin a / a − 1)/a² in a², for |a| ≤ π.
#[rustfmt::skip]
const SINE: Fits = [
    &[1.3942345e-10, -2.4822273e-08, 2.754568e-06, -0.00019841002, 0.0083333311, -0.16666667],
    &[1.775165055612406e-20, -8.183034366062202e-18, 2.811024030605762e-15, -7.647133470817639e-13,
      1.6059042526461696e-10, -2.5052108350866163e-08, 2.755731922346156e-06, -0.00019841269841265803,
      0.008333333333333321, -0.16666666666666666],
];
/// (cos a − 1)/a² in a², for |a| ≤ π.
#[rustfmt::skip]
const COSINE: Fits = [
    &[1.7729953e-09, -2.7216673e-07, 2.4784362e-05, -0.0013888493, 0.041666633, -0.5],
    &[-8.062167995459178e-22, 4.091061124815239e-19, -1.5616676117008767e-16, 4.7794566121628703e-14,
      -1.1470744506270373e-11, 2.0876756950912028e-09, -2.7557319223205374e-07, 2.4801587301577683e-05,
      -0.0013888888888888829, 0.041666666666666664, -0.5],
];
/// (eʳ − 1)/r, for |r| ≤ (log 2)/2.
#[rustfmt::skip]
const GROWTH: Fits = [
    &[0.0013933641, 0.0083691485, 0.041666465, 0.16666505, 0.5, 1.0],
    &[2.510520637395701e-08, 2.7626357241447223e-07, 2.7557255425746435e-06, 2.4801504346997686e-05,
      0.00019841269874800493, 0.0013888888932488599, 0.008333333333326141, 0.04166666666657314, 0.1666666666666667,
      0.5000000000000006, 1.0],
];
/// log(1 + f)/f, for 1 + f from √½ to √2.
#[rustfmt::skip]
const LOGARITHM: Fits = [
    &[0.085333131, -0.14269258, 0.14977401, -0.16577993, 0.19955933, -0.25001352, 0.33334193, -0.49999996, 0.99999997],
    &[-0.027579154885274428, 0.0624974432991521, -0.06793484925253536, 0.0600236262459681, -0.06044932248651876,
      0.06616916103729839, -0.0715930776300252, 0.0769813905960958, -0.0833264971300386, 0.09090558863565067,
      -0.10000012799803608, 0.11111122928547465, -0.12499999996813993, 0.14285714065198032, -0.16666666663491467,
      0.20000000002056925, -0.25000000000033595, 0.3333333333332591, -0.4999999999999992, 1.0],
];
/// (atan r / r − 1)/r² in r², for |r| ≤ 1.
#[rustfmt::skip]
const ARCTANGENT: Fits = [
    &[-0.0023869973, 0.013507771, -0.035871539, 0.062501694, -0.086568804, 0.11033764, -0.14278569, 0.19999739,
      -0.33333332],
    &[-1.1832505417555692e-05, 0.0001368724853148122, -0.0007518472526973822, 0.002622977891906089,
      -0.006575683344151699, 0.012756172907694298, -0.020238706986393514, 0.027567942297344678, -0.033750132001619734,
      0.03872640214042632, -0.04308119655330471, 0.04752086773576656, -0.05261265735709454, 0.05882074956371294,
      -0.06666636435777692, 0.07692305354678655, -0.09090908969557403, 0.11111111107234799, -0.14285714285648404,
      0.19999999999999554, -0.3333333333333333],
];

/// What f64 leaves out of π and of log 2.
const PI_REST: f64 = 1.2246467991473532e-16;
const LN_2_REST: f64 = 2.3190468138462996e-17;
/// Beyond this, [`sin`] and [`cos`] lose their way round the circle.
pub const LARGEST_ANGLE: f64 = 1e6;
const WORDS: f64 = 4_294_967_296.0;

#[inline(always)]
fn polynomial<T: Real>(fits: Fits, at: T) -> T {
    let fit = fits[usize::from(T::PRECISION == Precision::F64)];
    let mut sum = T::of(fit[0]);
    for &coefficient in &fit[1..] {
        sum = sum.mul_add(at, T::of(coefficient));
    }
    sum
}

/// Adding this rounds to a whole number, and leaves that in the low bits.
#[inline(always)]
fn rounder<T: Real>() -> T {
    T::of((3u64 << (T::FRACTION_BITS - 1)) as f64)
}

/// x − count·(constant + rest), with the constant in two parts.
#[inline(always)]
fn reduced<T: Real>(x: T, count: T, constant: f64, rest: f64) -> T {
    let leading = T::of(constant);
    count.mul_add(T::of(leading.into() - constant - rest), count.mul_add(-leading, x))
}

#[inline(always)]
fn power_of_two<T: Real>(whole: T) -> T {
    (whole + (rounder::<T>() + T::of_unsigned(T::EXPONENT_BIAS))).shifted(T::FRACTION_BITS)
}

/// The k and the g for which eˣ = 2ᵏ(1 + g).
#[inline(always)]
fn doublings<T: Real>(x: T) -> (T, T) {
    let whole = x.mul_add(T::of(LOG2_E), rounder()) - rounder();
    let rest = reduced(x, whole, LN_2, LN_2_REST);
    (whole, rest * polynomial(GROWTH, rest))
}

#[inline(always)]
pub fn min<T: Real>(a: T, b: T) -> T {
    if (a < b) | a.is_nan() { a } else { b }
}

#[inline(always)]
pub fn max<T: Real>(a: T, b: T) -> T {
    if (a > b) | a.is_nan() { a } else { b }
}

#[inline(always)]
pub fn exp<T: Real>(x: T) -> T {
    let limit = T::of(f64::from(T::EXPONENT_BIAS));
    let (whole, growth) = doublings(min(limit, max(-limit, x)));
    // In two factors, so that the result can overflow and be subnormal.
    let half = whole.mul_add(T::of(0.5), rounder()) - rounder();
    (growth + T::of(1.0)) * power_of_two(half) * power_of_two(whole - half)
}

#[inline(always)]
pub fn expm1<T: Real>(x: T) -> T {
    let (whole, growth) = doublings(min(T::of(f64::from(T::EXPONENT_BIAS)), max(T::of(-40.0), x)));
    let half = whole.mul_add(T::of(0.5), rounder()) - rounder();
    let scale = power_of_two(half);
    scale.mul_add(growth, scale - power_of_two(half - whole)) * power_of_two(whole - half)
}

#[inline(always)]
pub fn tanh<T: Real>(x: T) -> T {
    let (whole, growth) = doublings(min(T::of(40.0), x.abs() + x.abs()));
    let scale = power_of_two(whole);
    let excess = scale.mul_add(growth, scale - T::of(1.0));
    (excess / (excess + T::of(2.0))).copysign(x)
}

/// The e and the r for which log x = e·log 2 + r, for a normal positive x.
#[inline(always)]
fn halvings<T: Real>(x: T) -> (T, T) {
    let (exponent, significand) = x.split();
    let excess = significand - T::of(1.0);
    (exponent, excess * polynomial(LOGARITHM, excess))
}

#[inline(always)]
pub fn log<T: Real>(x: T) -> T {
    let zero = T::of(0.0);
    let lift = T::of(64.0);
    let is_tiny = x < T::of(1e-30);
    let (exponent, rest) = halvings(if is_tiny { x * power_of_two(lift) } else { x });
    let value = (if is_tiny { exponent - lift } else { exponent }).mul_add(T::of(LN_2), rest);
    let value = if x.is_finite() { value } else { x };
    let value = if x == zero { T::of(f64::NEG_INFINITY) } else { value };
    if x < zero { T::of(f64::NAN) } else { value }
}

#[inline(always)]
pub fn log1p<T: Real>(x: T) -> T {
    let sum = T::of(1.0) + x;
    let rounded_away = (x - (sum - T::of(1.0))) / sum;
    log(sum) + if rounded_away.is_finite() { rounded_away } else { T::of(0.0) }
}

#[inline(always)]
pub fn sigmoid<T: Real>(x: T) -> T {
    T::of(1.0) / (T::of(1.0) + exp(-x))
}

#[inline(always)]
pub fn softplus<T: Real>(x: T) -> T {
    let small = exp(-x.abs());
    let sum = T::of(1.0) + small;
    let (exponent, rest) = halvings(sum);
    let rounded_away = small - (sum - T::of(1.0));
    max(T::of(0.0), x) + (exponent.mul_add(T::of(LN_2), rest) + rounded_away)
}

#[inline(always)]
fn near_sine<T: Real>(angle: T) -> T {
    let square = angle * angle;
    (angle * square).mul_add(polynomial(SINE, square), angle)
}

/// sin(x + π·`phase`).
#[inline(always)]
fn wave<T: Real>(x: T, phase: f64) -> T {
    let turns = x.mul_add(T::of(FRAC_1_PI), T::of(phase)) + rounder();
    let parity = T::of(1.0).copysign(turns.shifted(8 * size_of::<T>() as u32 - 1));
    parity * near_sine(reduced(x, turns - rounder() - T::of(phase), PI, PI_REST))
}

#[inline(always)]
pub fn sin<T: Real>(x: T) -> T {
    wave(x, 0.0)
}

#[inline(always)]
pub fn cos<T: Real>(x: T) -> T {
    wave(x, 0.5)
}

#[inline(always)]
pub fn atan2<T: Real>(y: T, x: T) -> T {
    let zero = T::of(0.0);
    let one = T::of(1.0);
    let shorter = min(x.abs(), y.abs());
    let longer = max(x.abs(), y.abs());
    // The quotient has no value at the origin, or between two infinities.
    let ratio = if shorter == longer { one } else { shorter / longer };
    let ratio = if longer == zero { zero } else { ratio };
    let square = ratio * ratio;
    let angle = (ratio * square).mul_add(polynomial(ARCTANGENT, square), ratio);
    let angle = if x.abs() < y.abs() { T::of(FRAC_PI_2) - angle } else { angle };
    (if one.copysign(x) < zero { T::of(PI) - angle } else { angle }).copysign(y)
}

/// The exception: a function that is computed one number at a time, in f64.
#[inline(never)]
pub fn special<T: Real>(op: Op, x: T) -> T {
    T::of(op.evaluate([x.into(), 0.0, 0.0, 0.0], &[]))
}

#[inline(always)]
pub fn uniform<T: Real>(word: u32) -> T {
    T::of_unsigned(word).mul_add(T::of(1.0 / WORDS), T::of(0.5 / WORDS))
}

#[inline(always)]
pub fn surprisal<T: Real>(word: u32) -> T {
    let (exponent, rest) = halvings(uniform::<T>(word));
    rest.mul_add(T::of(-LOG2_E), -exponent)
}

#[inline(always)]
fn angle<T: Real>(word: u32) -> T {
    T::of_signed(word as i32).mul_add(T::of(2.0 * PI / WORDS), T::of(PI / WORDS))
}

#[inline(always)]
pub fn sine<T: Real>(word: u32) -> T {
    near_sine(angle(word))
}

#[inline(always)]
pub fn cosine<T: Real>(word: u32) -> T {
    let square = angle::<T>(word) * angle(word);
    square.mul_add(polynomial(COSINE, square), T::of(1.0))
}
