//! The noise laws, which but for the stable ones have mean 0 and variance 1. A law is a formula in random words, so no
//! backend knows one by name.

use super::{Purpose, stable, truncated};
use crate::error::suggestion;
use crate::formula::{ArrayOp, Expr, Extents, Input, Op, Test, Variate, View, Word};
use std::f64::consts::LN_2;
use std::fmt;
use std::str::FromStr;

/// With fewer degrees of freedom, Student's variance lies in draws too rare for a run to meet: at 2.1, half of it is in
/// one draw of two million.
const FEWEST_DEGREES: f64 = 2.5;
/// From this many on, the tails that 32-bit words cannot reach hold about 1e-5 of the variance or less.
const AMPLE_DEGREES: f64 = 4.0;
/// The Philox blocks that a warp, or a CPU's vectors, compute side by side.
const BLOCKS_AT_ONCE: usize = 32;

/// The law of θ.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Law {
    /// The standard normal law.
    Gaussian,
    /// A normal law cut at ± this many deviations, then rescaled.
    TruncatedGaussian(f64),
    /// ±1.
    Rademacher,
    /// Uniform on ±√3.
    Uniform,
    /// Takes its upper value with this probability.
    TwoPoint(f64),
    /// With these degrees of freedom.
    StudentT(f64),
    /// Symmetric and stable with this index α: E exp(iuθ) = exp(−|u|^α/2). At 2 it is the standard normal law.
    Stable(f64),
}

impl Law {
    /// Every law of variance 1, with its default parameter.
    pub const ALL: [Self; 6] = [
        Self::Gaussian,
        Self::TruncatedGaussian(3.0),
        Self::Rademacher,
        Self::Uniform,
        Self::TwoPoint(0.2),
        Self::StudentT(5.0),
    ];

    /// Those, and the stable law.
    pub(crate) fn named() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().chain([Self::Stable(1.5)])
    }

    /// As `--noise` has it, without a parameter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gaussian => "gaussian",
            Self::TruncatedGaussian(_) => "truncated-gaussian",
            Self::Rademacher => "rademacher",
            Self::Uniform => "uniform",
            Self::TwoPoint(_) => "two-point",
            Self::StudentT(_) => "student-t",
            Self::Stable(_) => "stable",
        }
    }

    fn parameter(self) -> Option<f64> {
        match self {
            Self::TruncatedGaussian(parameter)
            | Self::TwoPoint(parameter)
            | Self::StudentT(parameter)
            | Self::Stable(parameter) => Some(parameter),
            Self::Gaussian | Self::Rademacher | Self::Uniform => None,
        }
    }

    /// The largest |θ|, if there is one.
    pub fn bound(self) -> Option<f64> {
        match self {
            Self::Gaussian | Self::StudentT(_) | Self::Stable(_) => None,
            Self::TruncatedGaussian(cut) => Some(cut / truncated::deviation(cut)),
            Self::Rademacher => Some(1.0),
            Self::Uniform => Some(3f64.sqrt()),
            Self::TwoPoint(chance) => Some((chance.max(1.0 - chance) / chance.min(1.0 - chance)).sqrt()),
        }
    }

    /// The α of a tail P(|θ| > r) ∝ r^−α, if it has one. Moments of that order and above do not exist.
    pub fn tail_index(self) -> Option<f64> {
        match self {
            Self::StudentT(index) => Some(index),
            Self::Stable(index) if index < 2.0 => Some(index),
            _ => None,
        }
    }

    /// Whether θ has a variance, as a Brownian limit, p* and a temperature all assume.
    pub fn has_variance(self) -> bool {
        self.tail_index().is_none_or(|index| index > 2.0)
    }

    /// The factor by which the noise grows with time, or in a sum of so many draws: the square root, or the α-th.
    pub(crate) fn growth(self, amount: Expr<'_>) -> Expr<'_> {
        match self {
            Self::Stable(index) if index < 2.0 => (amount.map(Op::Log) * (1.0 / index)).map(Op::Exp),
            _ => amount.sqrt(),
        }
    }

    /// Whether the values are scaled up, because the tails that a word cannot reach hold a share of the variance.
    pub(crate) fn makes_up_for_cut_tails(self) -> bool {
        matches!(self, Self::StudentT(freedom) if freedom < AMPLE_DEGREES)
    }

    /// The values that one Philox block gives.
    pub(crate) fn per_block(self) -> usize {
        match self {
            Self::Rademacher => 128,
            Self::Gaussian | Self::Stable(2.0) | Self::TruncatedGaussian(_) | Self::Uniform | Self::TwoPoint(_) => 4,
            Self::StudentT(_) | Self::Stable(_) => 2,
        }
    }

    /// The first `count` values of a round, times `scale`, which is known and not negative.
    pub(crate) fn values<'g>(self, purpose: Purpose, scale: Expr<'g>, count: usize) -> Vec<Expr<'g>> {
        self.values_of(purpose, scale, count, |variate, word| scale.graph.input(Input::Random(variate, word)))
    }

    /// The same as one node. Its elements are the first value of each of some Philox blocks, then the second of each, and
    /// so on, so that neighbours are computed alike.
    pub(crate) fn array<'g>(self, purpose: Purpose, scale: Expr<'g>, count: usize) -> Expr<'g> {
        let graph = scale.graph;
        let blocks = count.div_ceil(self.per_block().min(4)).next_multiple_of(BLOCKS_AT_ONCE);
        let read = |variate, word| graph.array(ArrayOp::Random(variate, word, blocks as u32), &[]);
        let values = self.values_of(purpose, scale, count.div_ceil(blocks), read);
        let values: Vec<_> = values.into_iter().map(|value| value.expanded(Extents::vector(blocks))).collect();
        graph.joined(&values).view(View::consecutive(0, Extents::vector(count)))
    }

    /// A value for each slot of a batch.
    pub(crate) fn of_row<'g>(self, purpose: Purpose, scale: Expr<'g>) -> Expr<'g> {
        self.values_of(purpose, scale, 1, |variate, word| scale.graph.array(ArrayOp::RowRandom(variate, word), &[]))[0]
    }

    fn values_of<'g>(
        self,
        purpose: Purpose,
        scale: Expr<'g>,
        count: usize,
        read: impl Fn(Variate, Word) -> Expr<'g>,
    ) -> Vec<Expr<'g>> {
        let read = |variate, index| read(variate, Word { purpose: purpose as u32, index });
        let symmetric = |index, reach: Expr<'g>| read(Variate::Uniform, index) * (reach * 2.0) - reach;
        let quantile = if let Self::TruncatedGaussian(cut) = self { Some(truncated::Quantile::new(cut)) } else { None };
        let value = |index: u32| match self {
            // Box and Muller's pair, with the scale under the root where it is free.
            Self::Gaussian | Self::Stable(2.0) => {
                let radius = (read(Variate::Surprisal, index & !1) * (scale * scale * (2.0 * LN_2))).sqrt();
                radius * read(if index.is_multiple_of(2) { Variate::Cosine } else { Variate::Sine }, index | 1)
            }
            Self::TruncatedGaussian(_) => {
                quantile.as_ref().expect("fitted above").at(symmetric(index, scale.constant(1.0))) * scale
            }
            Self::Rademacher => read(Variate::Bit(index % 32), index / 32).select(scale, -scale),
            Self::Uniform => symmetric(index, scale * 3f64.sqrt()),
            Self::TwoPoint(chance) => {
                let odds = ((1.0 - chance) / chance).sqrt();
                let high = scale * odds;
                let low = scale * (-1.0 / odds);
                read(Variate::Uniform, index).choose(Test::Less, scale.constant(chance), high, low)
            }
            // Bailey's polar method. The sine would give a second value, but not an independent one.
            Self::StudentT(freedom) => {
                let growth = (read(Variate::Surprisal, 2 * index) * (2.0 * LN_2 / freedom)).map(Op::Exp) + -1.0;
                let reached = if self.makes_up_for_cut_tails() { reached_variance(freedom) } else { 1.0 };
                (growth.map(Op::Abs) * (scale * scale * ((freedom - 2.0) / reached))).sqrt()
                    * read(Variate::Cosine, 2 * index + 1)
            }
            Self::Stable(alpha) => stable::value(alpha, scale, |variate, word| read(variate, 2 * index + word)),
        };
        (0..count as u32).map(value).collect()
    }
}

/// The share of Student's variance that Bailey's method reaches from the midpoints of 2^32 intervals. The mean of
/// u^−a over those misses its integral by ζ(a, ½)·2^(32(a − 1)), with Hurwitz's zeta function.
fn reached_variance(freedom: f64) -> f64 {
    const TERMS: u32 = 256;
    let power = 2.0 / freedom;
    let sum: f64 = (0..TERMS).map(|term| libm::pow(f64::from(term) + 0.5, -power)).sum();
    let zeta = sum - libm::pow(TERMS.into(), 1.0 - power) / (1.0 - power);
    1.0 + (freedom - 2.0) / 2.0 * zeta * libm::exp2(32.0 * (power - 1.0))
}

impl FromStr for Law {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, parameter) =
            text.trim().split_once(':').map_or((text.trim(), None), |parts| (parts.0, Some(parts.1)));
        let names: Vec<_> = Self::named().map(Self::name).collect();
        let Some(default) = Self::named().find(|law| law.name() == name) else {
            return Err(format!("the laws are {}{}", names.join(", "), suggestion(name, names.clone())));
        };
        let Some(parameter) = parameter.map(crate::number::finite).transpose()? else { return Ok(default) };
        let checked =
            |law, allowed: bool, range: &str| if allowed { Ok(law) } else { Err(format!("{name} takes {range}")) };
        match default {
            Self::TruncatedGaussian(_) => {
                checked(Self::TruncatedGaussian(parameter), (0.1..=5.0).contains(&parameter), "a cut from 0.1 to 5")
            }
            Self::TwoPoint(_) => checked(
                Self::TwoPoint(parameter),
                (1e-4..=1.0 - 1e-4).contains(&parameter),
                "a probability from 0.0001 to 0.9999",
            ),
            Self::StudentT(_) => checked(
                Self::StudentT(parameter),
                (FEWEST_DEGREES..=1000.0).contains(&parameter),
                "degrees of freedom from 2.5 to 1000: with fewer, most of its variance, if it has one, lies in draws too \
                 rare for any run to meet",
            ),
            Self::Stable(_) => {
                checked(Self::Stable(parameter), parameter > 0.0 && parameter <= 2.0, "an index above 0 and at most 2")
            }
            Self::Gaussian | Self::Rademacher | Self::Uniform => Err(format!("{name} takes no parameter")),
        }
    }
}

impl fmt::Display for Law {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())?;
        self.parameter().map_or(Ok(()), |parameter| write!(out, ":{parameter}"))
    }
}
