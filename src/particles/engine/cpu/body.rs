//! The body of a pass, ready to add a row.
//!
//! Most of a regression's body multiplies cells: by coordinates on the way to a prediction, and by a residual on the way
//! back. Each such run of instructions becomes one, which reads the table directly and rounds as they would.

use super::assemble::{Action, AssembledPass, Instruction, StorageLocation};
use super::execute::{Address, Execution, ExecutionContext};
use super::pack::{LANES, Pack};
use crate::formula::Op;
use crate::particles::engine::real::Real;

/// The value of a column in each lane.
pub trait CellValue<T>: Copy {
    /// Whether a register can hold it in one pack, like a constant.
    const IS_UNIFORM: bool;

    fn lanes(self) -> [T; LANES];
}

/// All lanes read one row.
impl<T: Real> CellValue<T> for T {
    const IS_UNIFORM: bool = true;

    #[inline(always)]
    fn lanes(self) -> [T; LANES] {
        [self; LANES]
    }
}

impl<T: Real> CellValue<T> for Pack<T> {
    const IS_UNIFORM: bool = false;

    #[inline(always)]
    fn lanes(self) -> [T; LANES] {
        self.0
    }
}

/// Columns, each with a register. A register is known here by the place of its first pack.
type Terms = Vec<(usize, usize)>;

enum Stretch {
    Plain(Vec<Instruction<Address>>),
    /// Adds to one sum each column times its register.
    Dot {
        sum: usize,
        terms: Terms,
    },
    /// Adds to each register its column times one factor.
    Scaled {
        factor: usize,
        terms: Terms,
    },
}

pub struct Body {
    /// The cells that plain instructions read from registers.
    loaded: Terms,
    stretches: Vec<Stretch>,
}

impl Body {
    /// For cells of the kind `C`, and registers of so many packs.
    pub fn new<T: Real, C: CellValue<T>>(pass: &AssembledPass, packs: usize) -> Self {
        let first_cell = pass.means.len() + pass.given.len();
        let column = |location| match location {
            StorageLocation::Register(register) => register.checked_sub(first_cell).filter(|&at| at < pass.columns),
            StorageLocation::Constant(_) => None,
        };
        let address = |location| {
            let address = Address::of::<T>(location, pass.constants.len(), packs);
            if C::IS_UNIFORM && column(location).is_some() { Address { stride: 0, ..address } } else { address }
        };
        let place = |location| address(location).pack::<T>(0);
        // The column, the other factor and the sum of `sum += cell·factor`.
        let product = |&Instruction { action, target, operands: [a, b, c, _] }: &Instruction<StorageLocation>| {
            let (cell, factor) = if column(a).is_some() { (a, b) } else { (b, a) };
            let is_register = matches!(factor, StorageLocation::Register(_)) && column(factor).is_none();
            let fits = matches!(action, Action::Apply(Op::MulAdd)) && is_register && c == target && factor != target;
            column(cell).filter(|_| fits).map(|column| (column, place(factor), place(target)))
        };

        let mut loaded = Vec::new();
        let mut stretches = Vec::new();
        for (at, instruction) in pass.body.iter().enumerate() {
            let next = pass.body.get(at + 1).and_then(product);
            match (product(instruction), stretches.last_mut()) {
                (Some((column, factor, sum)), Some(Stretch::Dot { sum: open, terms })) if sum == *open => {
                    terms.push((column, factor));
                }
                (Some((column, factor, sum)), Some(Stretch::Scaled { factor: open, terms })) if factor == *open => {
                    terms.push((column, sum));
                }
                (Some((column, factor, sum)), _) if next.is_some_and(|next| next.2 == sum) => {
                    stretches.push(Stretch::Dot { sum, terms: vec![(column, factor)] });
                }
                (Some((column, factor, sum)), _) if next.is_some_and(|next| next.1 == factor) => {
                    stretches.push(Stretch::Scaled { factor, terms: vec![(column, sum)] });
                }
                (_, last) => {
                    let arity = if let Action::Apply(op) = instruction.action { op.arity() } else { 1 };
                    let read = instruction.operands[..arity].iter();
                    loaded.extend(read.filter_map(|&operand| Some((column(operand)?, place(operand)))));
                    match last {
                        Some(Stretch::Plain(instructions)) => instructions.push(instruction.map(address)),
                        _ => stretches.push(Stretch::Plain(vec![instruction.map(address)])),
                    }
                }
            }
        }
        loaded.sort_unstable();
        loaded.dedup();
        Self { loaded, stretches }
    }

    /// Adds a row to the sums.
    ///
    /// # Safety
    /// `memory` must hold the pass's constants and registers, and the context's packs must fit in a register.
    pub unsafe fn run<T: Real, C: CellValue<T>>(
        &self,
        cells: &[C],
        memory: &mut [Pack<T>],
        context: &ExecutionContext<T>,
    ) {
        let packs = context.packs;
        vectorised(
            context,
            #[inline(always)]
            || {
                for &(column, register) in &self.loaded {
                    for pack in &mut memory[register..][..if C::IS_UNIFORM { 1 } else { packs }] {
                        pack.0 = cells[column].lanes();
                    }
                }
            },
        );
        for stretch in &self.stretches {
            match stretch {
                // SAFETY: the caller vouches for the memory that these were linked for.
                Stretch::Plain(instructions) => {
                    context.simd.dispatch(unsafe { Execution::new(instructions, memory, context, 0) })
                }
                Stretch::Dot { sum, terms } => vectorised(
                    context,
                    #[inline(always)]
                    || {
                        for pack in 0..packs {
                            let mut total = memory[sum + pack].0;
                            for &(column, factor) in terms {
                                total = mul_add(cells[column].lanes(), memory[factor + pack].0, total);
                            }
                            memory[sum + pack].0 = total;
                        }
                    },
                ),
                Stretch::Scaled { factor, terms } => vectorised(
                    context,
                    #[inline(always)]
                    || {
                        for pack in 0..packs {
                            let factor = memory[factor + pack].0;
                            for &(column, sum) in terms {
                                let sum = &mut memory[sum + pack].0;
                                *sum = mul_add(cells[column].lanes(), factor, *sum);
                            }
                        }
                    },
                ),
            }
        }
    }
}

#[inline(always)]
fn mul_add<T: Real>(left: [T; LANES], right: [T; LANES], mut sum: [T; LANES]) -> [T; LANES] {
    for lane in 0..LANES {
        sum[lane] = left[lane].mul_add(right[lane], sum[lane]);
    }
    sum
}

/// Compiles some work for the widest instruction set. Only a closure that is known to be `FnOnce` is inlined there.
#[inline(always)]
pub fn vectorised<T>(context: &ExecutionContext<T>, work: impl FnOnce()) {
    context.simd.dispatch(work);
}
