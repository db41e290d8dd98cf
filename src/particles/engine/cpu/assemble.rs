//! Turns a program's code into instructions over registers, each of which holds a value for a tile of particles.

use crate::formula::{Code, Input, Line, Op, Program, Stage, Variate};
use std::collections::HashMap;

/// The constants that the interpreter rewrites in every iteration.
pub const STEP: usize = 0;
pub const SLOT: usize = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum StorageLocation {
    Constant(usize),
    /// The first registers are the state's fields.
    Register(usize),
}

#[derive(Debug, Clone, Copy)]
pub enum Action {
    Apply(Op),
    Copy,
    /// Writes a block's four words to the operands.
    Philox {
        purpose: u32,
        block: u32,
    },
    Read(Variate),
}

/// `P` says where a value is.
#[derive(Debug, Clone, Copy)]
pub struct Instruction<P> {
    pub action: Action,
    pub target: P,
    pub operands: [P; 4],
}

/// The instructions of a stage.
pub struct Routine {
    pub draws: Vec<Instruction<StorageLocation>>,
    /// One list for each iteration of a round, since each finds its draws elsewhere.
    pub updates: Vec<Vec<Instruction<StorageLocation>>>,
}

pub struct Assembly {
    pub constants: Vec<f64>,
    pub registers: usize,
    pub start: Routine,
    pub substep: Option<Routine>,
    pub step: Routine,
    /// Leaves the channels in the registers from `first_channel`, and the step's draws as they are.
    pub observe: Vec<Instruction<StorageLocation>>,
    pub first_channel: usize,
}

impl Assembly {
    pub fn new(program: &Program) -> Self {
        let mut assembler = Assembler { fields: program.fields, constants: vec![0.0; 2], ..Default::default() };
        let start = assembler.routine(&program.start);
        let substep = program.substep.as_ref().map(|substep| assembler.routine(substep));
        let step = assembler.routine(&program.step);
        let first_channel = program.fields + program.step.draws.outputs.len();
        let observe = assembler.assemble(&program.observe, first_channel, 0, first_channel + program.channels());
        Self {
            constants: assembler.constants,
            registers: assembler.registers,
            start,
            substep,
            step,
            observe,
            first_channel,
        }
    }
}

#[derive(Default)]
struct Assembler {
    fields: usize,
    constants: Vec<f64>,
    constant_indices: HashMap<u64, usize>,
    /// The most registers that any code has needed.
    registers: usize,
    /// Of the code in hand: the first register that it has not touched, and those that it is done with.
    fresh: usize,
    free: Vec<usize>,
}

impl Assembler {
    fn routine(&mut self, stage: &Stage) -> Routine {
        let fields = self.fields;
        let reserved = self.fields + stage.draws.outputs.len();
        let update = |phase| self.assemble(&stage.update, 0, fields + phase * stage.draws_per_iteration(), reserved);
        Routine {
            updates: (0..stage.period).map(update).collect(),
            draws: self.assemble(&stage.draws, fields, 0, reserved),
        }
    }

    fn constant(&mut self, value: f64) -> StorageLocation {
        StorageLocation::Constant(*self.constant_indices.entry(value.to_bits()).or_insert_with(|| {
            self.constants.push(value);
            self.constants.len() - 1
        }))
    }

    /// The register freed last is the likeliest to be in the cache.
    fn temporary(&mut self) -> StorageLocation {
        StorageLocation::Register(self.free.pop().unwrap_or_else(|| {
            self.fresh += 1;
            self.fresh - 1
        }))
    }

    /// Outputs go to the registers from `first_output`, draws are in those from `first_draw`, and temporaries begin
    /// at `reserved`.
    fn assemble(
        &mut self,
        code: &Code,
        first_output: usize,
        first_draw: usize,
        reserved: usize,
    ) -> Vec<Instruction<StorageLocation>> {
        self.fresh = reserved;
        self.free = Vec::new();
        let liveness = Liveness::new(code);
        let mut instructions = Vec::new();
        let mut locations = Vec::with_capacity(code.lines.len());
        let mut words: HashMap<(u32, u32), [StorageLocation; 4]> = HashMap::new();
        for (at, line) in code.lines.iter().enumerate() {
            let (action, operands, mut dead) = match *line {
                Line::Apply(op, lines) => {
                    let dead = lines[..op.arity()].iter().filter(|&&line| liveness.last_use[line] == at);
                    (Action::Apply(op), lines.map(|line| locations[line]), dead.map(|&line| locations[line]).collect())
                }
                Line::Input(Input::Random(variate, word)) => {
                    let four = *words.entry(word.block()).or_insert_with(|| {
                        let (purpose, block) = word.block();
                        let operands = [(); 4].map(|()| self.temporary());
                        instructions.push(Instruction {
                            action: Action::Philox { purpose, block },
                            target: operands[0],
                            operands,
                        });
                        operands
                    });
                    let dead = if liveness.last_read[&word.block()] == at { four.to_vec() } else { Vec::new() };
                    (Action::Read(variate), [0, 1, 2, 3].map(|next| four[(word.index as usize + next) % 4]), dead)
                }
                leaf => {
                    locations.push(match leaf {
                        Line::Literal(value) | Line::Uniform(value) => self.constant(value),
                        Line::Input(Input::State(field)) => StorageLocation::Register(field),
                        Line::Input(Input::Draw(draw)) => StorageLocation::Register(first_draw + draw),
                        Line::Input(Input::Step) => StorageLocation::Constant(STEP),
                        _ => StorageLocation::Constant(SLOT),
                    });
                    continue;
                }
            };
            dead.dedup();
            for location in dead {
                match location {
                    StorageLocation::Register(register) if register >= reserved && !self.free.contains(&register) => {
                        self.free.push(register)
                    }
                    _ => {}
                }
            }
            // An output goes straight to its register, unless the field there is still to be read.
            let home = liveness.output_of.get(&at).map(|output| first_output + output);
            let home = home.filter(|home| liveness.field_last_use.get(home).is_none_or(|&last| last <= at));
            let target = home.map_or_else(|| self.temporary(), StorageLocation::Register);
            instructions.push(Instruction { action, target, operands });
            locations.push(target);
        }

        let copy = |source, target| Instruction { action: Action::Copy, target, operands: [source; 4] };
        let mut moves = Vec::new();
        for (&line, home) in code.outputs.iter().zip((first_output..).map(StorageLocation::Register)) {
            match locations[line] {
                location if location == home => {}
                // Another move may overwrite this field first.
                field @ StorageLocation::Register(register) if register < self.fields && first_output == 0 => {
                    let aside = self.temporary();
                    instructions.push(copy(field, aside));
                    moves.push(copy(aside, home));
                }
                location => moves.push(copy(location, home)),
            }
        }
        self.registers = self.registers.max(self.fresh);
        [instructions, moves].concat()
    }
}

/// The last line that needs each thing; outputs are needed to the end.
struct Liveness {
    last_use: Vec<usize>,
    field_last_use: HashMap<usize, usize>,
    last_read: HashMap<(u32, u32), usize>,
    /// An output that each line is.
    output_of: HashMap<usize, usize>,
}

impl Liveness {
    fn new(code: &Code) -> Self {
        let mut last_use = vec![0; code.lines.len()];
        let mut last_read = HashMap::new();
        for (at, line) in code.lines.iter().enumerate() {
            match line {
                Line::Apply(op, operands) => operands[..op.arity()].iter().for_each(|&operand| last_use[operand] = at),
                Line::Input(Input::Random(_, word)) => last_read.extend([(word.block(), at)]),
                _ => {}
            }
        }
        code.outputs.iter().for_each(|&output| last_use[output] = usize::MAX);
        let field = |(line, &last): (&Line, _)| {
            if let Line::Input(Input::State(field)) = line { Some((*field, last)) } else { None }
        };
        let field_last_use = code.lines.iter().zip(&last_use).filter_map(field).collect();
        Self { last_use, field_last_use, last_read, output_of: code.outputs.iter().copied().zip(0..).collect() }
    }
}
