//! The interpreter's inner loop. One instruction covers a whole tile, which pays for its dispatch many times over.

use super::assemble::{Action, Instruction, StorageLocation};
use super::pack::{Cursor, LANES, Pack};
use super::{math, philox};
use crate::formula::{Op, Test, Variate, Word};
use crate::particles::engine::real::Real;
use crate::random;
use pulp::{Simd, WithSimd};

/// Where a value's first pack is, and the distance to the next (0 for a constant), in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Address {
    pub offset: u32,
    pub stride: u32,
}

impl Address {
    /// In a memory of so many constants, and then registers of so many packs.
    pub fn of<T>(location: StorageLocation, constants: usize, packs: usize) -> Self {
        let (pack, stride) = match location {
            StorageLocation::Constant(constant) => (constant, 0),
            StorageLocation::Register(register) => (constants + register * packs, 1),
        };
        let bytes = |packs: usize| u32::try_from(packs * size_of::<Pack<T>>()).expect("programs are limited in size");
        Self { offset: bytes(pack), stride: bytes(stride) }
    }

    /// The place in the memory of one of the value's packs.
    pub fn pack<T>(self, pack: usize) -> usize {
        (self.offset as usize + pack * self.stride as usize) / size_of::<Pack<T>>()
    }
}

/// What instructions can read besides the registers.
pub struct ExecutionContext<'a, T> {
    pub simd: pulp::Arch,
    pub seed: u64,
    /// A number with the same high word as every particle's, and the low word of each.
    pub first_particle: u64,
    pub numbers: Vec<[u32; LANES]>,
    /// The packs in use in each register.
    pub packs: usize,
    /// Whole rows of `columns` values.
    pub table: &'a [T],
    pub columns: usize,
    pub rows: u32,
}

/// A list of instructions, ready to be dispatched to an instruction set.
pub struct Execution<'a, T> {
    instructions: &'a [Instruction<Address>],
    memory: *mut u8,
    context: &'a ExecutionContext<'a, T>,
    round: u64,
}

impl<'a, T: Real> Execution<'a, T> {
    /// # Safety
    /// Every address must be that of a pack in `memory`. A target, or an operand with a stride, must be the first of
    /// `context.packs` consecutive ones.
    pub unsafe fn new(
        instructions: &'a [Instruction<Address>],
        memory: &'a mut [Pack<T>],
        context: &'a ExecutionContext<'a, T>,
        round: u64,
    ) -> Self {
        Self { instructions, memory: memory.as_mut_ptr().cast(), context, round }
    }
}

impl<T: Real> WithSimd for Execution<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let ExecutionContext { packs, table, columns, rows, .. } = *self.context;
        let cursor =
            |at: Address| Cursor { at: self.memory.wrapping_add(at.offset as usize), stride: at.stride as usize };
        for instruction in self.instructions {
            let mut target = Cursor { stride: size_of::<Pack<T>>(), ..cursor(instruction.target) };
            let [a, b, c, d] = instruction.operands;
            // Computes each lane of the target from the same lane of some operands.
            macro_rules! lanes {
                ($($name:ident: $kind:ty),* => $value:expr) => {{
                    $(let mut $name = cursor($name);)*
                    lanes!(@loop $($name: $kind),* => $value)
                }};
                (@loop $($name:ident: $kind:ty),* => $value:expr) => {
                    for _ in 0..packs {
                        $(let $name: [$kind; LANES] = $name.load();)*
                        let mut values = [T::of(0.0); LANES];
                        for lane in 0..LANES {
                            $(let $name = $name[lane];)*
                            values[lane] = $value;
                        }
                        target.store(values);
                    }
                };
            }
            // The same for an operation so cheap that loads limit it: each choice of constant operands has its own
            // loop, which keeps those in registers.
            macro_rules! cheap {
                ($($name:ident),* => $value:expr) => { cheap!([$($name)*] [] $value) };
                ([$next:ident $($rest:ident)*] [$($varying:ident)*] $value:expr) => {
                    if $next.stride == 0 {
                        let $next = cursor($next).load::<T>()[0];
                        cheap!([$($rest)*] [$($varying)*] $value)
                    } else {
                        let mut $next = Cursor { stride: size_of::<Pack<T>>(), ..cursor($next) };
                        cheap!([$($rest)*] [$($varying)* $next] $value)
                    }
                };
                ([] [$($varying:ident)*] $value:expr) => { lanes!(@loop $($varying: T),* => $value) };
            }
            macro_rules! circular {
                ($function:ident) => {{
                    let mut angles = cursor(a);
                    let mut is_large = false;
                    for _ in 0..packs {
                        for angle in angles.load::<T>() {
                            is_large |= angle.abs() > T::of(math::LARGEST_ANGLE);
                        }
                    }
                    if is_large {
                        lanes!(a: T => match a.abs() > T::of(math::LARGEST_ANGLE) {
                            true => T::of(libm::$function(a.into())),
                            false => math::$function(a),
                        })
                    } else {
                        lanes!(a: T => math::$function(a))
                    }
                }};
            }
            match instruction.action {
                Action::Copy => lanes!(a: T => a),
                Action::Apply(Op::Add) => cheap!(a, b => a + b),
                Action::Apply(Op::Sub) => cheap!(a, b => a - b),
                Action::Apply(Op::Mul) => cheap!(a, b => a * b),
                Action::Apply(Op::Div) => lanes!(a: T, b: T => a / b),
                Action::Apply(Op::MulAdd) => cheap!(a, b, c => a.mul_add(b, c)),
                Action::Apply(Op::MulSub) => cheap!(a, b, c => (-a).mul_add(b, c)),
                Action::Apply(Op::Min) => cheap!(a, b => math::min(a, b)),
                Action::Apply(Op::Max) => cheap!(a, b => math::max(a, b)),
                Action::Apply(Op::Neg) => lanes!(a: T => -a),
                Action::Apply(Op::Abs) => lanes!(a: T => a.abs()),
                Action::Apply(Op::Sqrt) => lanes!(a: T => a.sqrt()),
                Action::Apply(Op::Exp) => lanes!(a: T => math::exp(a)),
                Action::Apply(Op::Log) => lanes!(a: T => math::log(a)),
                Action::Apply(Op::Sin) => circular!(sin),
                Action::Apply(Op::Cos) => circular!(cos),
                Action::Apply(Op::Tanh) => lanes!(a: T => math::tanh(a)),
                Action::Apply(Op::Softplus) => lanes!(a: T => math::softplus(a)),
                Action::Apply(Op::Sigmoid) => lanes!(a: T => math::sigmoid(a)),
                Action::Apply(Op::Floor) => lanes!(a: T => a.floor()),
                Action::Apply(Op::Expm1) => lanes!(a: T => math::expm1(a)),
                Action::Apply(Op::Log1p) => lanes!(a: T => math::log1p(a)),
                Action::Apply(Op::Atan2) => lanes!(a: T, b: T => math::atan2(a, b)),
                Action::Apply(op @ (Op::Erf | Op::Erfc | Op::Lgamma)) => lanes!(a: T => math::special(op, a)),
                Action::Apply(Op::Choose(Test::Less)) => cheap!(a, b, c, d => if a < b { c } else { d }),
                Action::Apply(Op::Choose(Test::AtMost)) => cheap!(a, b, c, d => if a <= b { c } else { d }),
                Action::Apply(Op::Choose(Test::Equal)) => cheap!(a, b, c, d => if a == b { c } else { d }),
                Action::Apply(Op::Cell(column)) if a.stride == 0 => {
                    let value = table[cursor(a).load::<T>()[0].index() as usize * columns + column];
                    (0..packs).for_each(|_| target.store([value; LANES]));
                }
                Action::Apply(Op::Cell(column)) => lanes!(a: T => table[a.index() as usize * columns + column]),
                Action::Apply(Op::Mean(_)) => unreachable!("a mean is computed by a pass"),
                Action::Read(Variate::Uniform) => lanes!(a: u32 => math::uniform(a)),
                Action::Read(Variate::Surprisal) => lanes!(a: u32 => math::surprisal(a)),
                Action::Read(Variate::Cosine) => lanes!(a: u32 => math::cosine(a)),
                Action::Read(Variate::Sine) => lanes!(a: u32 => math::sine(a)),
                Action::Read(Variate::Bit(bit)) => lanes!(a: u32 => T::of_signed((a >> bit & 1) as i32)),
                Action::Read(Variate::Row) => {
                    lanes!(a: u32, b: u32 => T::of_signed(random::index_below(rows, a, b) as i32))
                }
                Action::Philox { purpose: Word::NUMBERED, .. } => {
                    for mut words in instruction.operands.map(cursor) {
                        self.context.numbers[..packs].iter().for_each(|&pack| words.store(pack));
                    }
                }
                Action::Philox { purpose, block } => {
                    let counter =
                        random::counter(purpose, self.context.first_particle, self.round | Word::counter_bits(block));
                    let targets = [cursor(a), cursor(b), cursor(c), cursor(d)];
                    philox::fill::<2>(
                        self.context.simd,
                        counter,
                        self.context.seed,
                        &self.context.numbers[..packs],
                        targets,
                    );
                }
            }
        }
    }
}
