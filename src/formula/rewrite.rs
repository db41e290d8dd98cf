//! Changes to a program's straight-line code, once it has been lowered.

use super::{Code, Line, Op, Program};

/// The lines of a [`Code`] in the making.
#[derive(Default)]
pub struct Lines(Vec<Line>);

impl Lines {
    /// Adds a line and returns its place.
    pub fn push(&mut self, line: Line) -> usize {
        self.0.push(line);
        self.0.len() - 1
    }

    pub fn apply(&mut self, op: Op, operands: &[usize]) -> usize {
        self.push(Line::Apply(op, std::array::from_fn(|place| operands.get(place).copied().unwrap_or(0))))
    }
}

/// The same operation on other lines.
pub fn redirected(mut line: Line, new_place: impl Fn(usize) -> usize) -> Line {
    let arity = line.operands().len();
    if let Line::Apply(_, operands) | Line::Array(_, operands) = &mut line {
        operands[..arity].iter_mut().for_each(|operand| *operand = new_place(*operand));
    }
    line
}

/// Replaces each line by whatever `replace` adds for it, and drops what no output needs. `replace` is given the line's
/// old place, and the line with its operands at their new places; it returns the new place of its value.
pub fn rewritten(code: &Code, mut replace: impl FnMut(&mut Lines, usize, Line) -> usize) -> Code {
    let mut lines = Lines::default();
    let mut places = Vec::new();
    for (place, &line) in code.lines.iter().enumerate() {
        places.push(replace(&mut lines, place, redirected(line, |operand| places[operand])));
    }
    let outputs: Vec<usize> = code.outputs.iter().map(|&output| places[output]).collect();
    Code { constants: code.constants.clone(), ..pruned(&lines, &outputs) }
}

/// The code of these outputs, without the lines that they do not need.
pub(super) fn pruned(Lines(lines): &Lines, outputs: &[usize]) -> Code {
    let mut is_needed = vec![false; lines.len()];
    outputs.iter().for_each(|&output| is_needed[output] = true);
    for (place, line) in lines.iter().enumerate().rev() {
        if is_needed[place] {
            line.operands().iter().for_each(|&operand| is_needed[operand] = true);
        }
    }
    let mut kept = Lines::default();
    let mut places = vec![0; lines.len()];
    for (place, &line) in lines.iter().enumerate().filter(|(place, _)| is_needed[*place]) {
        places[place] = kept.push(redirected(line, |operand| places[operand]));
    }
    Code { lines: kept.0, outputs: outputs.iter().map(|&output| places[output]).collect(), constants: Vec::new() }
}

/// The program with each of its codes replaced.
pub fn with_codes(mut program: Program, replace: impl Fn(&Code) -> Code) -> Program {
    let stages = [&mut program.start, &mut program.step].into_iter().chain(&mut program.substep);
    for code in stages.flat_map(|stage| [&mut stage.draws, &mut stage.update]).chain([&mut program.observe]) {
        *code = replace(code);
    }
    program
}
