//! The inputs and operations that every backend implements.

use super::RowRange;

/// A value that differs between particles or iterations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    /// A field of the particle's state.
    State(usize),
    /// One of the random values of this iteration.
    Draw(usize),
    /// The number of steps taken so far.
    Step,
    /// The number of substeps taken so far in this step.
    Slot,
    Random(Variate, Word),
    /// The row that an [`Op::Mean`] has come to. Only an [`Op::Cell`] may read it.
    Row,
}

/// One of the 32-bit random words of a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Word {
    pub purpose: u32,
    pub index: u32,
}

impl Word {
    /// In place of a purpose: the word is the particle's number, so that a check can try every word.
    pub const NUMBERED: u32 = 255;

    /// The purpose, and which of its Philox blocks in the round holds this word.
    pub fn block(self) -> (u32, u32) {
        (self.purpose, self.index / 4)
    }

    /// The bits that a block adds to its round's number, to make the low half of a Philox counter.
    ///
    /// The top byte holds the low byte of the block's number. Blocks from 256 on, of which there may be 2^20, set the
    /// next bit, and hold the rest of their number in the twelve below it.
    pub fn counter_bits(block: u32) -> u64 {
        assert!(block < 1 << 20, "a round has at most 2^20 blocks");
        let high = u64::from(block >> 8);
        u64::from(block & 0xFF) << 56 | u64::from(high > 0) << 55 | high << 43
    }

    /// The rounds whose numbers stay clear of a block's [bits](Self::counter_bits).
    pub fn most_rounds(block: u32) -> u64 {
        if block < 256 { 1 << 55 } else { 1 << 43 }
    }
}

/// The ways to read a word as a number. Every noise law is a formula in these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variate {
    /// Uniform on (0, 1].
    Uniform,
    /// −log₂ of `Uniform`.
    Surprisal,
    /// Of a uniform angle.
    Cosine,
    /// Of the same angle.
    Sine,
    /// One bit, as 0 or 1.
    Bit(u32),
    /// A uniform row of the table, from this word and the next.
    Row,
}

/// A comparison; none holds for NaN.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Test {
    Less,
    AtMost,
    Equal,
}

impl Test {
    pub fn holds(self, left: f64, right: f64) -> bool {
        match self {
            Self::Less => left < right,
            Self::AtMost => left <= right,
            Self::Equal => left == right,
        }
    }
}

/// An operation on up to four operands a, b, c, d.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    Add,
    Mul,
    Div,
    /// NaN if either operand is, like `Max`.
    Min,
    Max,
    Abs,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tanh,
    Softplus,
    Sigmoid,
    Floor,
    Expm1,
    Log1p,
    /// The angle of the point (b, a).
    Atan2,
    Erf,
    Erfc,
    /// log |Γ(a)|.
    Lgamma,
    /// c if the test holds for a and b, else d.
    Choose(Test),
    /// This column of the table's row a.
    Cell(usize),
    /// The mean of a, as [`Input::Row`] runs through these rows.
    Mean(RowRange),
    // Only lowering makes the rest.
    Neg,
    Sub,
    /// c + a·b, rounded once.
    MulAdd,
    /// c − a·b, rounded once.
    MulSub,
}

impl Op {
    pub fn arity(self) -> usize {
        match self {
            Self::Choose(_) => 4,
            Self::MulAdd | Self::MulSub => 3,
            Self::Add | Self::Mul | Self::Div | Self::Min | Self::Max | Self::Atan2 | Self::Sub => 2,
            _ => 1,
        }
    }

    /// The operation's meaning, against which the backends are tested. `row` is the table's row a.
    pub fn evaluate(self, [a, b, c, d]: [f64; 4], row: &[f64]) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Abs => a.abs(),
            Self::Sqrt => a.sqrt(),
            Self::Exp => libm::exp(a),
            Self::Log => libm::log(a),
            Self::Sin => libm::sin(a),
            Self::Cos => libm::cos(a),
            Self::Tanh => libm::tanh(a),
            Self::Softplus => a.max(0.0) + libm::log1p(libm::exp(-a.abs())),
            Self::Sigmoid => 1.0 / (1.0 + libm::exp(-a)),
            Self::Floor => a.floor(),
            Self::Expm1 => libm::expm1(a),
            Self::Log1p => libm::log1p(a),
            Self::Atan2 => libm::atan2(a, b),
            Self::Erf => libm::erf(a),
            Self::Erfc => libm::erfc(a),
            Self::Lgamma => libm::lgamma(a),
            Self::Choose(test) if test.holds(a, b) => c,
            Self::Choose(_) => d,
            Self::Cell(column) => row[column],
            Self::Mean(_) => unreachable!("a mean is computed by a pass"),
            Self::Neg => -a,
            Self::Sub => a - b,
            Self::MulAdd => a.mul_add(b, c),
            Self::MulSub => (-a).mul_add(b, c),
        }
    }
}
