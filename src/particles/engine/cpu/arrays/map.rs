//! Assembles the code of a loop over elements for the interpreter, which takes it through a strip of packs at a time.

use crate::formula::{Code, Input, Line};
use crate::particles::engine::cpu::assemble::{Action, Instruction};
use crate::particles::engine::cpu::execute::Address;
use crate::particles::engine::cpu::pack::{LANES, Pack};
use std::collections::BTreeMap;

/// The packs of a strip, whose registers stay in the first-level cache.
pub const STRIP: usize = 32;

/// Where a value is, as an element of the working memory.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operand {
    /// A pack that serves every element.
    Uniform(usize),
    /// A strip.
    Register(usize),
    /// An array, of which each strip has its own part.
    Array(usize),
}

impl Operand {
    pub fn address<T>(self, packs_done: usize) -> Address {
        let (element, stride) = match self {
            Self::Uniform(element) => (element, 0),
            Self::Register(element) => (element, size_of::<Pack<T>>()),
            Self::Array(element) => (element + packs_done * LANES, size_of::<Pack<T>>()),
        };
        Address { offset: (element * size_of::<T>()) as u32, stride: stride as u32 }
    }
}

/// What a map is assembled into.
pub trait MapMemory {
    /// A pack that holds a literal, or the step's or the substep's number.
    fn uniform(&mut self, line: Line) -> usize;
    /// Room for so many values, until the map has run.
    fn scratch(&mut self, length: usize) -> usize;
}

pub struct ElementLoop {
    pub packs: usize,
    /// Whether its elements are numbered as rows are.
    pub is_of_rows: bool,
    /// The registers that are filled before each strip: with each purpose's words, and with the numbers of the rows.
    pub words: Vec<(u32, [Operand; 4])>,
    pub row_numbers: Option<Operand>,
    pub instructions: Vec<Instruction<Operand>>,
    pub first_strip: Vec<Instruction<Address>>,
}

impl ElementLoop {
    pub fn new<T>(
        code: &Code,
        inputs: &[Operand],
        outputs: &[Operand],
        (length, is_of_rows): (usize, bool),
        memory: &mut dyn MapMemory,
    ) -> Self {
        let packs = length.div_ceil(LANES);
        let register = |memory: &mut dyn MapMemory| Operand::Register(memory.scratch(packs.min(STRIP) * LANES));
        let mut last_reads = vec![0; code.lines.len()];
        for (place, line) in code.lines.iter().enumerate() {
            line.operands().iter().for_each(|&operand| last_reads[operand] = place);
        }
        let mut words = BTreeMap::new();
        let mut row_numbers = None;
        let mut values: Vec<Operand> = Vec::new();
        let mut free = Vec::new();
        let mut instructions = Vec::new();
        for (place, line) in code.lines.iter().enumerate() {
            let (action, operands) = match *line {
                Line::Apply(op, _) => (Action::Apply(op), line.operands().iter().map(|&read| values[read]).collect()),
                Line::Input(Input::Random(variate, word)) => {
                    let block: &[Operand; 4] =
                        words.entry(word.purpose).or_insert_with(|| [(); 4].map(|_| register(memory)));
                    (Action::Read(variate), block[word.index as usize..].to_vec())
                }
                _ => {
                    values.push(match *line {
                        Line::Input(Input::State(input)) => inputs[input],
                        Line::Input(Input::Row) => *row_numbers.insert(register(memory)),
                        _ => Operand::Uniform(memory.uniform(*line)),
                    });
                    continue;
                }
            };
            for &read in line.operands() {
                let is_done =
                    last_reads[read] == place && !code.outputs.contains(&read) && !free.contains(&values[read]);
                free.extend((is_done && matches!(values[read], Operand::Register(_))).then_some(values[read]));
            }
            let is_spent = |output: &Operand| {
                (0..place).all(|line| values[line] != *output || last_reads[line] <= place)
                    && !code.lines[place..]
                        .iter()
                        .any(|later| matches!(later, Line::Input(Input::State(input)) if inputs[*input] == *output))
            };
            let direct = code.outputs.iter().position(|&output| output == place).map(|which| outputs[which]);
            let target = direct.filter(is_spent).or_else(|| free.pop()).unwrap_or_else(|| register(memory));
            let operands = std::array::from_fn(|at| operands.get(at).copied().unwrap_or(target));
            instructions.push(Instruction { action, target, operands });
            values.push(target);
        }
        let copies = code.outputs.iter().zip(outputs).filter(|(line, output)| values[**line] != **output);
        instructions.extend(copies.map(|(&line, &target)| Instruction {
            action: Action::Copy,
            target,
            operands: [values[line]; 4],
        }));
        let first_strip = instructions.iter().map(|one| one.map(|operand| operand.address::<T>(0))).collect();
        Self { packs, is_of_rows, words: words.into_iter().collect(), row_numbers, instructions, first_strip }
    }
}
