//! Turns a program's code into instructions over registers, each of which holds a value for a tile of particles.

use crate::formula::{Code, Input, Line, Op, Program, RowPass, RowRange, Stage, Turn, Variate, mixed_pairs};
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

impl<P: Copy> Instruction<P> {
    pub fn map<Q>(&self, relocate: impl Fn(P) -> Q) -> Instruction<Q> {
        Instruction { action: self.action, target: relocate(self.target), operands: self.operands.map(relocate) }
    }
}

/// The instructions of one code: those before each of its passes, and the rest.
pub struct Listing {
    pub passes: Vec<(Vec<Instruction<StorageLocation>>, AssembledPass)>,
    pub rest: Vec<Instruction<StorageLocation>>,
}

/// A [`RowPass`], whose body has constants and registers of its own.
pub struct AssembledPass {
    pub rows: RowRange,
    /// Among the tile's registers. A particle's means are written once all that it is given has been read.
    pub means: Vec<StorageLocation>,
    pub given: Vec<StorageLocation>,
    pub columns: usize,
    pub constants: Vec<f64>,
    pub registers: usize,
    pub body: Vec<Instruction<StorageLocation>>,
}

impl AssembledPass {
    fn new(pass: &RowPass, means: Vec<StorageLocation>, given: Vec<StorageLocation>) -> Self {
        let fields = means.len() + given.len();
        let columns = pass.columns();
        let mut assembler = Assembler { fields, ..Default::default() };
        let body = assembler.assemble(&pass.body, 0, fields, fields + columns).rest;
        let Assembler { constants, registers, .. } = assembler;
        Self { rows: pass.rows, means, given, columns, constants, registers, body }
    }
}

/// The instructions of a stage.
pub struct Routine {
    pub draws: Listing,
    /// One list for each iteration of a round, since each finds its draws elsewhere.
    pub updates: Vec<Listing>,
}

pub struct Assembly {
    pub constants: Vec<f64>,
    pub registers: usize,
    pub start: Routine,
    pub substep: Option<Routine>,
    pub step: Routine,
    /// Leaves the channels in the registers from `first_channel`, and the step's draws as they are.
    pub observe: Listing,
    pub first_channel: usize,
}

impl Assembly {
    pub fn new(program: &Program) -> Self {
        let mut assembler = Assembler { fields: program.fields, constants: vec![0.0; 2], ..Default::default() };
        let start = assembler.routine(&program.start);
        let substep = program.substep.as_ref().map(|substep| assembler.routine(substep));
        let mut step = assembler.routine(&program.step);
        step.updates.iter_mut().for_each(|update| update.rest.extend(products(program)));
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

/// What adds to the sums of products of a program's [factors](Program::factors).
fn products(program: &Program) -> impl Iterator<Item = Instruction<StorageLocation>> {
    mixed_pairs(program.factors.len()).zip(program.products()).map(|(pair, sum)| {
        let [row, column] = pair.map(|factor| program.factors.start + factor);
        let operands = [row, column, sum, sum].map(StorageLocation::Register);
        Instruction { action: Action::Apply(Op::MulAdd), target: StorageLocation::Register(sum), operands }
    })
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

    /// Frees those of these that are temporaries.
    fn release(&mut self, dead: impl IntoIterator<Item = StorageLocation>, reserved: usize) {
        for location in dead {
            match location {
                StorageLocation::Register(register) if register >= reserved && !self.free.contains(&register) => {
                    self.free.push(register)
                }
                _ => {}
            }
        }
    }

    fn target(&mut self, home: Option<usize>) -> StorageLocation {
        home.map_or_else(|| self.temporary(), StorageLocation::Register)
    }

    /// Outputs go to the registers from `first_output`, draws are in those from `first_draw`, and temporaries begin
    /// at `reserved`.
    fn assemble(&mut self, code: &Code, first_output: usize, first_draw: usize, reserved: usize) -> Listing {
        self.fresh = reserved;
        self.free = Vec::new();
        let turns = code.turns();
        let liveness = Liveness::new(code, &turns);
        let mut passes = Vec::new();
        let mut instructions = Vec::new();
        let mut locations = vec![StorageLocation::Constant(0); code.lines.len()];
        let mut words: HashMap<(u32, u32), [StorageLocation; 4]> = HashMap::new();
        for (at, turn) in turns.iter().enumerate() {
            let place = match turn {
                Turn::Line(place) => *place,
                Turn::Pass(pass) => {
                    let given = pass.given.iter().map(|&line| locations[line]).collect();
                    let dead = pass.given.iter().filter(|&&line| liveness.last_use[line] == at);
                    self.release(dead.map(|&line| locations[line]), reserved);
                    for &line in &pass.means {
                        locations[line] = self.target(liveness.home(line, at, first_output));
                    }
                    let means = pass.means.iter().map(|&line| locations[line]).collect();
                    passes.push((std::mem::take(&mut instructions), AssembledPass::new(pass, means, given)));
                    continue;
                }
            };
            let (action, operands, dead) = match code.lines[place] {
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
                    locations[place] = match leaf {
                        Line::Literal(value) | Line::Uniform(value) => self.constant(value),
                        Line::Input(Input::State(field)) => StorageLocation::Register(field),
                        Line::Input(Input::Draw(draw)) => StorageLocation::Register(first_draw + draw),
                        Line::Input(Input::Step) => StorageLocation::Constant(STEP),
                        _ => StorageLocation::Constant(SLOT),
                    };
                    continue;
                }
            };
            self.release(dead, reserved);
            let target = self.target(liveness.home(place, at, first_output));
            instructions.push(Instruction { action, target, operands });
            locations[place] = target;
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
        Listing { passes, rest: [instructions, moves].concat() }
    }
}

/// The last turn that needs each thing; outputs are needed to the end.
struct Liveness {
    last_use: Vec<usize>,
    field_last_use: HashMap<usize, usize>,
    last_read: HashMap<(u32, u32), usize>,
    /// An output that each line is.
    output_of: HashMap<usize, usize>,
}

impl Liveness {
    fn new(code: &Code, turns: &[Turn]) -> Self {
        let mut last_use = vec![0; code.lines.len()];
        let mut last_read = HashMap::new();
        for (at, turn) in turns.iter().enumerate() {
            let read = match turn {
                Turn::Line(place) => {
                    if let Line::Input(Input::Random(_, word)) = code.lines[*place] {
                        last_read.insert(word.block(), at);
                    }
                    code.lines[*place].operands()
                }
                Turn::Pass(pass) => &pass.given,
            };
            read.iter().for_each(|&line| last_use[line] = at);
        }
        code.outputs.iter().for_each(|&output| last_use[output] = usize::MAX);
        let field = |(line, &last): (&Line, _)| {
            if let Line::Input(Input::State(field)) = line { Some((*field, last)) } else { None }
        };
        let field_last_use = code.lines.iter().zip(&last_use).filter_map(field).collect();
        Self { last_use, field_last_use, last_read, output_of: code.outputs.iter().copied().zip(0..).collect() }
    }

    /// An output goes straight to its register, unless the field there is still to be read after this turn.
    fn home(&self, line: usize, at: usize, first_output: usize) -> Option<usize> {
        let home = first_output + self.output_of.get(&line)?;
        self.field_last_use.get(&home).is_none_or(|&last| last <= at).then_some(home)
    }
}
