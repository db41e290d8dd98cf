//! The functions of numbers that formulas may call. Most are themselves formulas in a few operations.

use super::array::{Folding, folded};
use super::shaped::Fold;
use super::stable::Stabiliser;
use super::{Expr, Op, Test};
use std::f64::consts::{LOG2_E, LOG10_E, PI};

/// A name, how many arguments it takes, and its value.
type Function = (&'static str, usize, for<'g> fn(&[Expr<'g>], &mut Stabiliser<'g>) -> Expr<'g>);

pub(super) const FUNCTIONS: [Function; 36] = [
    ("if", 3, |of, _| of[0].select(of[1], of[2])),
    ("clamp", 3, |of, _| of[0].max(of[1]).min(of[2])),
    ("abs", 1, |of, _| of[0].map(Op::Abs)),
    ("sign", 1, |of, _| of[0].sign()),
    ("relu", 1, |of, _| of[0].max(of[0].constant(0.0))),
    ("floor", 1, |of, _| of[0].floor()),
    ("ceil", 1, |of, _| -(-of[0]).floor()),
    ("round", 1, |of, _| round(of[0])),
    ("mod", 2, |of, _| of[0].modulo(of[1])),
    ("sqrt", 1, |of, _| of[0].sqrt()),
    ("hypot", 2, |of, _| hypot(of[0], of[1])),
    ("exp", 1, |of, _| of[0].map(Op::Exp)),
    ("expm1", 1, |of, _| of[0].map(Op::Expm1)),
    ("log", 1, |of, stabiliser| stabiliser.log(of[0])),
    ("log1p", 1, |of, stabiliser| stabiliser.log1p(of[0])),
    ("log2", 1, |of, stabiliser| stabiliser.log(of[0]) * LOG2_E),
    ("log10", 1, |of, stabiliser| stabiliser.log(of[0]) * LOG10_E),
    ("logaddexp", 2, |of, _| logsumexp(of, 2, &folded)),
    ("softplus", 1, |of, _| of[0].map(Op::Softplus)),
    ("sigmoid", 1, |of, _| of[0].map(Op::Sigmoid)),
    ("sin", 1, |of, _| of[0].map(Op::Sin)),
    ("cos", 1, |of, _| of[0].map(Op::Cos)),
    ("tan", 1, |of, _| of[0].map(Op::Sin) / of[0].map(Op::Cos)),
    ("asin", 1, |of, _| of[0].atan2(other_leg(of[0]))),
    ("acos", 1, |of, _| other_leg(of[0]).atan2(of[0])),
    ("atan", 1, |of, _| of[0].atan2(of[0].constant(1.0))),
    ("atan2", 2, |of, _| of[0].atan2(of[1])),
    ("sinh", 1, |of, _| (of[0].map(Op::Expm1) - (-of[0]).map(Op::Expm1)) * 0.5),
    ("cosh", 1, |of, _| (of[0].map(Op::Exp) + (-of[0]).map(Op::Exp)) * 0.5),
    ("tanh", 1, |of, _| of[0].map(Op::Tanh)),
    ("asinh", 1, |of, _| asinh(of[0])),
    ("acosh", 1, |of, _| acosh(of[0])),
    ("atanh", 1, |of, _| (of[0].map(Op::Log1p) - (-of[0]).map(Op::Log1p)) * 0.5),
    ("erf", 1, |of, _| of[0].map(Op::Erf)),
    ("erfc", 1, |of, _| of[0].map(Op::Erfc)),
    ("lgamma", 1, |of, _| of[0].map(Op::Lgamma)),
];

/// The digamma function's argument is raised by this, to where its asymptotic series is good to the last place.
const DIGAMMA_SHIFT: u32 = 10;
/// B₂ₖ/2k for the Bernoulli numbers B, from k = 7 down.
const DIGAMMA_SERIES: [f64; 7] =
    [1.0 / 12.0, -691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];

impl<'g> Expr<'g> {
    /// −1, 0 or 1.
    pub fn sign(self) -> Self {
        let zero = self.constant(0.0);
        let unless_positive = self.choose(Test::Less, zero, self.constant(-1.0), self.frozen());
        zero.choose(Test::Less, self, self.constant(1.0), unless_positive)
    }

    pub fn floor(self) -> Self {
        // The graph divides by a known number through its reciprocal, and 49·(1/49) is below 1.
        let (factor, rest) = self.factored();
        let is_whole = |divisor: f64| divisor.abs() > 2.5 && (divisor / divisor.round() - 1.0).abs() < 1e-15;
        match factor.known() {
            Some(size) if self.known().is_none() && is_whole(1.0 / size) => {
                rest.whole_quotient((self.constant(1.0) / factor + 0.5).map(Op::Floor))
            }
            _ => self.map(Op::Floor),
        }
    }

    /// The remainder that has the divisor's sign.
    pub fn modulo(self, divisor: Self) -> Self {
        if divisor.is(0.0) {
            return self.constant(f64::NAN);
        }
        self.sealed() - divisor * self.whole_quotient(divisor)
    }

    /// ⌊self / divisor⌋, put right where the rounded quotient is on the wrong side of a whole number.
    fn whole_quotient(self, divisor: Self) -> Self {
        let guess = (self / divisor).map(Op::Floor);
        let rest = (self.sealed() - divisor * guess) * divisor.sign();
        let unless_over = divisor.map(Op::Abs).choose(Test::AtMost, rest, guess + 1.0, guess);
        rest.choose(Test::Less, self.constant(0.0), guess + -1.0, unless_over).frozen()
    }

    /// The slope of `lgamma`.
    pub(super) fn digamma(self) -> Self {
        let zero = self.constant(0.0);
        let one = self.constant(1.0);
        let positive = self.choose(Test::Less, zero, one - self, self);
        let far = positive + f64::from(DIGAMMA_SHIFT);
        let inverse = one / far;
        let series = DIGAMMA_SERIES.iter().fold(zero, |sum, &coefficient| (sum + coefficient) * (inverse * inverse));
        let steps = self.graph.sum((0..DIGAMMA_SHIFT).rev().map(|step| one / (positive + f64::from(step))));
        let value = far.map(Op::Log) - inverse * 0.5 - series - steps;
        let angle = (self - (self + 0.5).map(Op::Floor)) * PI;
        self.choose(Test::Less, zero, value - angle.map(Op::Cos) / angle.map(Op::Sin) * PI, value)
    }
}

pub(super) fn logsumexp<'g>(values: &[Expr<'g>], _: usize, fold: Folding<'_, 'g>) -> Expr<'g> {
    let graph = values[0].graph;
    // Kept finite, so that infinite terms do not cancel it. The value does not depend on it, so no derivative does.
    let shift = fold(Fold::Max, values).max(graph.literal(f32::MIN.into())).min(graph.literal(f32::MAX.into()));
    let shift = shift.frozen();
    let terms: Vec<_> = values.iter().map(|value| (value.sealed() - shift).map(Op::Exp)).collect();
    fold(Fold::Sum, &terms).map(Op::Log) + shift
}

/// A half goes to the even neighbour.
fn round(x: Expr<'_>) -> Expr<'_> {
    let half = x.constant(0.5);
    let below = x.map(Op::Floor);
    let excess = x.sealed() - below;
    let even = (below * 0.5 + 0.5).map(Op::Floor) * 2.0;
    half.choose(Test::Less, excess, below + 1.0, excess.choose(Test::Equal, half, even, below))
}

fn hypot<'g>(a: Expr<'g>, b: Expr<'g>) -> Expr<'g> {
    // In this unit the squares neither overflow nor vanish.
    let unit = a.map(Op::Abs).max(b.map(Op::Abs)).max(a.constant(1e-30)).min(a.constant(1e30)).frozen();
    let legs = [a / unit, b / unit];
    (legs[0] * legs[0] + legs[1] * legs[1]).sqrt() * unit
}

/// √(1 − x²), without cancellation near ±1.
fn other_leg(x: Expr<'_>) -> Expr<'_> {
    ((-x + 1.0) * (x + 1.0)).sqrt()
}

fn asinh(x: Expr<'_>) -> Expr<'_> {
    // Unlike `abs`, this has slope 1 at 0.
    let side = x.choose(Test::Less, x.constant(0.0), x.constant(-1.0), x.constant(1.0));
    let size = side * x;
    let finite = size.min(x.constant(1e30));
    side * (size + size * (finite / (hypot(finite, x.constant(1.0)) + 1.0))).map(Op::Log1p)
}

fn acosh(x: Expr<'_>) -> Expr<'_> {
    let excess = x + -1.0;
    (excess + excess.sqrt() * (x + 1.0).sqrt()).map(Op::Log1p)
}
