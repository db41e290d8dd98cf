//! The symmetric stable laws, by the method of Chambers, Mallows and Stuck (1976).
//!
//! With V uniform on (0, π/2) and W exponential, |θ| is sin(αV)·(cos((1 − α)V)/W)^((1 − α)/α)/(2 cos V)^(1/α). Far values
//! come from V near π/2 and, below α = 1, from W near 0. Both are formed from small numbers, which f32 holds in full.

use crate::formula::{Expr, Op, Test, Variate};
use std::f64::consts::{FRAC_PI_2, LN_2};

/// No value is larger, so that even a great many far jumps add up to no divergence.
pub const LONGEST_JUMP: f64 = 1e24;
/// The least value of [`Variate::Uniform`].
const LEAST_UNIFORM: f64 = 1.0 / (1u64 << 33) as f64;

/// A value with E exp(iuθ) = exp(−|u|^`index`/2), times `scale`. `read` gives a variate of the first or second word.
pub(super) fn value<'g>(index: f64, scale: Expr<'g>, read: impl Fn(Variate, u32) -> Expr<'g>) -> Expr<'g> {
    // V = (1 − rest)·π/2.
    let rest = read(Variate::Uniform, 0);
    let sine = |at_pole: f64, slope: f64| (rest * (FRAC_PI_2 * slope) + FRAC_PI_2 * at_pole).map(Op::Sin);
    let gap = (1.0 - index).abs();
    let bounded = if index > 1.0 { sine(2.0 - index, index) } else { sine(index, -index) };
    let exponential =
        if index > 1.0 { read(Variate::Surprisal, 1) * LN_2 } else { rising_exponential(read(Variate::Uniform, 1)) };
    let ratio = sine(1.0 - gap, gap) / exponential.max(scale.constant(LEAST_UNIFORM));

    // In logarithms, since at a small index the scale underflows where the rest overflows.
    let logarithm = ratio.map(Op::Log) * ((1.0 - index) / index)
        + sine(0.0, 1.0).map(Op::Log) * (-1.0 / index)
        + (scale.map(Op::Log) + -LN_2 / index);
    let size = logarithm.min(scale.constant(libm::log(LONGEST_JUMP))).map(Op::Exp) * bounded;
    read(Variate::Bit(0), 1).select(size, -size)
}

/// −log(1 − u). Dividing by what 1 − u really lost cancels its rounding.
fn rising_exponential(uniform: Expr<'_>) -> Expr<'_> {
    let one = uniform.constant(1.0);
    let left = (one - uniform).max(uniform.constant(LEAST_UNIFORM));
    left.choose(Test::Equal, one, uniform, left.map(Op::Log) * uniform / (left - one))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formula::{Code, Graph, Input, Line, Word};

    /// The formula with every operation rounded to f32.
    fn in_f32(index: f64, uniforms: [f64; 2]) -> f64 {
        let graph = Graph::default();
        let read = |variate, index| graph.input(Input::Random(variate, Word { purpose: 0, index }));
        let code = Code::new(&[value(index, graph.literal(1.0), read)]);
        let mut values: Vec<f64> = Vec::new();
        for line in &code.lines {
            let exact = match *line {
                Line::Literal(value) | Line::Uniform(value) => value,
                Line::Input(Input::Random(Variate::Uniform, word)) => uniforms[word.index as usize],
                Line::Input(Input::Random(Variate::Surprisal, word)) => -uniforms[word.index as usize].log2(),
                Line::Input(_) => 1.0,
                Line::Apply(op, operands) => op.evaluate(operands.map(|operand| values[operand]), &[]),
                Line::Array(..) => unreachable!("it is one value"),
            };
            values.push(f64::from(exact as f32));
        }
        values[code.outputs[0]]
    }

    #[test]
    fn f32_holds_the_far_tail() {
        let uniforms = [LEAST_UNIFORM, 3e-9, 1e-7, 1e-4, 0.3, 0.9];
        for index in [0.6, 1.0, 1.5, 1.999] {
            for (rest, uniform) in uniforms.into_iter().flat_map(|rest| uniforms.map(|uniform| (rest, uniform))) {
                let angle = FRAC_PI_2 * (1.0 - rest);
                let exponential = if index > 1.0 { -uniform.ln() } else { -(-uniform).ln_1p() };
                let exact = (index * angle).sin() / (2.0 * angle.cos()).powf(1.0 / index)
                    * (((1.0 - index) * angle).cos() / exponential).powf((1.0 - index) / index);
                let found = in_f32(index, [rest, uniform]);
                assert!((found / exact - 1.0).abs() < 2e-5, "{index}, {rest}, {uniform}: {found} for {exact}");
            }
        }
    }
}
