//! The time `t` in a program: where it starts, and conditions on it.
//!
//! Ten steps of 0.01 are not quite 0.1 in either precision, so `t < 0.1` as written could hold a step too long.
//! A condition that is linear in the time is therefore solved for the step's number, which is exact. Any other is
//! tried a hair before and after the time, so that a tie counts as one; only f64 resolves that hair.

use crate::formula::rewrite::{Lines, redirected, rewritten, with_codes};
use crate::formula::{ArrayOp, Code, Input, Line, Op, Program, Test};

/// Times that differ by less than this share are the same time, rounded differently.
const HAIR: f64 = 1e-12;

/// The hardest kind of condition on `t` that a program has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conditions {
    None,
    Linear,
    Curved,
}

/// How a value depends on the time.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `step`·(the step's number) + `slot`·(the substep's number) + `constant`.
    Linear { step: f64, slot: f64, constant: f64 },
    /// One of a few numbers, picked by conditions on the time.
    Switched,
    /// An array of known numbers.
    Listed,
    /// Any other function of the time alone.
    Curved,
    /// It depends on the particle.
    Varying,
}

impl Form {
    fn number(constant: f64) -> Self {
        Self::Linear { step: 0.0, slot: 0.0, constant }
    }

    fn known(self) -> Option<f64> {
        if let Self::Linear { step: 0.0, slot: 0.0, constant } = self { Some(constant) } else { None }
    }

    /// Of an operation that is not linear.
    fn combined(operands: &[Self]) -> Self {
        if operands.contains(&Self::Varying) {
            return Self::Varying;
        }
        let is_fixed = |form: &Self| *form == Self::Listed || form.known().is_some();
        match operands.iter().all(|form| is_fixed(form) || *form == Self::Switched) {
            true if operands.contains(&Self::Listed) && !operands.contains(&Self::Switched) => Self::Listed,
            true => Self::Switched,
            false => Self::Curved,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Linear { step, slot, constant }, Self::Linear { step: a, slot: b, constant: c }) => {
                Self::Linear { step: step + a, slot: slot + b, constant: constant + c }
            }
            _ => Self::combined(&[self, other]),
        }
    }

    fn times(self, other: Self) -> Self {
        match ((self.known(), other), (other.known(), self)) {
            ((Some(factor), Self::Linear { step, slot, constant }), _)
            | (_, (Some(factor), Self::Linear { step, slot, constant })) => {
                Self::Linear { step: factor * step, slot: factor * slot, constant: factor * constant }
            }
            _ => Self::combined(&[self, other]),
        }
    }

    fn minus(self, other: Self) -> Self {
        self.plus(other.times(Self::number(-1.0)))
    }
}

/// The form of each line, in a run that begins `origin` steps after time 0.
fn forms(code: &Code, origin: f64) -> Vec<Form> {
    let mut forms: Vec<Form> = Vec::new();
    for line in &code.lines {
        forms.push(match *line {
            Line::Literal(value) | Line::Uniform(value) => Form::number(value),
            Line::Input(Input::Step) => Form::Linear { step: 1.0, slot: 0.0, constant: origin },
            Line::Input(Input::Slot) => Form::Linear { step: 0.0, slot: 1.0, constant: 0.0 },
            Line::Array(ArrayOp::Constant(..), _) => Form::Listed,
            Line::Input(_) | Line::Apply(Op::Cell(_), _) | Line::Array(ArrayOp::Cells { .. }, _) => Form::Varying,
            Line::Array(op, _) if op.arity() == 0 => Form::Varying,
            Line::Array(..) => Form::combined(&line.operands().iter().map(|&read| forms[read]).collect::<Vec<_>>()),
            Line::Apply(op, operands) => {
                let all @ [a, b, c, d] = operands.map(|operand| forms[operand]);
                match op {
                    Op::Add => a.plus(b),
                    Op::Sub => a.minus(b),
                    Op::Neg => Form::number(0.0).minus(a),
                    Op::Mul => a.times(b),
                    Op::MulAdd => c.plus(a.times(b)),
                    Op::MulSub => c.minus(a.times(b)),
                    Op::Choose(_) if a.minus(b) != Form::Varying => Form::combined(&[c, d]),
                    _ => Form::combined(&all[..op.arity()]),
                }
            }
        });
    }
    forms
}

/// The kind of a line, and the form of the difference that it tests.
fn condition(line: Line, forms: &[Form]) -> (Conditions, Form) {
    // `floor` asks which whole numbers its operand has reached.
    if let Line::Apply(Op::Floor, [operand, ..]) = line
        && let form @ (Form::Linear { .. } | Form::Curved) = forms[operand]
        && !matches!(form, Form::Linear { step: 0.0, .. })
    {
        return (Conditions::Curved, form);
    }
    let Line::Apply(Op::Choose(test), [left, right, ..]) = line else { return (Conditions::None, Form::Varying) };
    let gap = forms[left].minus(forms[right]);
    match gap {
        Form::Linear { step, .. } if step.is_normal() => (Conditions::Linear, gap),
        // A test for equality with a curve only guards a power or a root against 0.
        Form::Curved if test != Test::Equal || [forms[left], forms[right]].contains(&Form::Listed) => {
            (Conditions::Curved, gap)
        }
        _ => (Conditions::None, gap),
    }
}

pub fn conditions(program: &Program) -> Conditions {
    let hardest = |code: &Code| {
        let forms = forms(code, 0.0);
        code.lines.iter().map(|&line| condition(line, &forms).0).max()
    };
    let updates = program.substep.iter().chain([&program.step]).map(|stage| &stage.update);
    updates.chain([&program.observe]).filter_map(hardest).max().unwrap_or(Conditions::None)
}

/// The program whose time begins `origin` steps after 0, with its conditions on the time made exact.
pub fn set(program: Program, origin: f64) -> Program {
    with_codes(program, |code| {
        if !code.inputs().any(|input| input == Input::Step) {
            return code.clone();
        }
        let forms = forms(code, origin);
        // The place of each line's value a hair before the time, and a hair after.
        let mut around: Vec<[usize; 2]> = Vec::new();
        rewritten(code, |lines, place, line| {
            let old = code.lines[place];
            let value = match (line, condition(old, &forms)) {
                (Line::Input(Input::Step), _) if origin != 0.0 => {
                    let terms = [lines.push(line), lines.push(Line::Uniform(origin))];
                    lines.apply(Op::Add, &terms)
                }
                (Line::Apply(Op::Choose(test), [.., then, otherwise]), (Conditions::Linear, gap)) => {
                    let [left, right] = in_steps(lines, test, gap, origin);
                    lines.apply(Op::Choose(test), &[left, right, then, otherwise])
                }
                (Line::Apply(Op::Choose(Test::Equal), [.., then, otherwise]), (Conditions::Curved, _)) => {
                    // At a tie the gap changes its sign between the two tries.
                    let [left, right] = [0, 1].map(|side| around[old.operands()[side]]);
                    let gaps = [0, 1].map(|side| lines.apply(Op::Sub, &[left[side], right[side]]));
                    let sides = [lines.apply(Op::Mul, &gaps), lines.push(Line::Literal(0.0))];
                    lines.apply(Op::Choose(Test::AtMost), &[sides[0], sides[1], then, otherwise])
                }
                (Line::Apply(Op::Choose(test), [.., then, otherwise]), (Conditions::Curved, _)) => {
                    let [left, right] = [0, 1].map(|side| around[old.operands()[side]]);
                    let later = lines.apply(Op::Choose(test), &[left[1], right[1], then, otherwise]);
                    // At a tie the two tries differ: `<` must pass both, and `<=` either.
                    let [then, otherwise] = if test == Test::Less { [later, otherwise] } else { [then, later] };
                    lines.apply(Op::Choose(test), &[left[0], right[0], then, otherwise])
                }
                (Line::Apply(Op::Floor, _), (Conditions::Curved, _)) => {
                    let tries = around[old.operands()[0]].map(|operand| lines.apply(Op::Floor, &[operand]));
                    lines.apply(Op::Max, &tries)
                }
                _ => lines.push(line),
            };
            around.push([0, 1].map(|side| match old {
                Line::Input(Input::Step) => {
                    let factor = lines.push(Line::Literal([1.0 - HAIR, 1.0 + HAIR][side]));
                    lines.apply(Op::Mul, &[factor, value])
                }
                Line::Apply(op, _) if forms[place] != Form::Varying && !matches!(op, Op::Choose(_) | Op::Floor) => {
                    lines.push(redirected(old, |operand| around[operand][side]))
                }
                Line::Array(..) if forms[place] == Form::Curved => {
                    lines.push(redirected(old, |operand| around[operand][side]))
                }
                _ => value,
            }));
            value
        })
    })
}

/// Two whole numbers for which `test` holds just when it holds between a linear `gap` and 0.
fn in_steps(lines: &mut Lines, test: Test, gap: Form, origin: f64) -> [usize; 2] {
    let Form::Linear { step, slot, constant } = gap else { unreachable!("only a linear condition is solved") };
    let mut count = lines.push(Line::Input(Input::Step));
    let mut parts = 1.0;
    // A fine chain counts in the parts of a step.
    if slot != 0.0 {
        parts = (step / slot).round();
        let terms = [lines.push(Line::Uniform(parts)), count, lines.push(Line::Input(Input::Slot))];
        count = lines.apply(Op::MulAdd, &terms);
    }
    let root = -constant / step * parts;
    let is_whole = (root - root.round()).abs() <= HAIR * (root.abs() + origin.abs() * parts + 1.0);
    let edge = match (test, step > 0.0) {
        _ if is_whole => root.round(),
        (Test::Less, true) | (Test::AtMost, false) => root.ceil(),
        (Test::Less, false) | (Test::AtMost, true) => root.floor(),
        (Test::Equal, _) => -1.0,
    };
    let edge = lines.push(Line::Uniform(edge));
    if step > 0.0 { [count, edge] } else { [edge, count] }
}
