//! Reads a pickle as plain values: nothing that it names is imported or called.

use serde_pickle::{DeOptions, Value};
use std::collections::HashMap;

/// A batch needs a few dozen operations, and two or three more for each label that is one of numpy's integers.
const MAX_OPERATIONS: usize = 1 << 18;
/// An operation nests values at most one deeper, and the parser recurses with about half of this for each level.
const STACK_PER_OPERATION: usize = 4 << 10;
const MIN_STACK: usize = 1 << 20;
/// The parser copies a value wherever it is used again. Of a batch it copies the pixels twice at most.
const MAX_COPIES: usize = 4;
const REPETITIVE: &str = "it repeats its own parts";

const PROTOCOL: u8 = 0x80;
const MEMOIZE: u8 = 0x94;
const FRAME: u8 = 0x95;

/// What `take` makes of the pickled value, on a stack that is deep enough for it.
pub fn read<T: Send>(bytes: &[u8], take: impl FnOnce(Value) -> Result<T, String> + Send) -> Result<T, String> {
    let operations = ParseCost::of(bytes).map_err(|cause| format!("it is no pickle of a batch: {cause}"))?.operations;
    let parse = || {
        let options = DeOptions::new().replace_unresolved_globals().keep_restore_state();
        let value = serde_pickle::value_from_slice(bytes, options);
        take(value.map_err(|cause| format!("it is cut short, or is no pickle ({:.100})", cause.to_string()))?)
    };
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(MIN_STACK + operations * STACK_PER_OPERATION);
        let thread = builder.spawn_scoped(scope, parse).map_err(|cause| cause.to_string())?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// What parsing a pickle would cost, found by running its stack machine on the sizes of values alone.
#[derive(Default)]
struct ParseCost {
    /// The opcodes other than those that only push a literal, or remember or recall a value.
    operations: usize,
    copied: usize,
    values: Vec<ValueSize>,
    /// Places in `values`.
    stack: Vec<usize>,
    memo: HashMap<usize, usize>,
    /// The stack's height at each mark.
    marks: Vec<usize>,
}

#[derive(Default)]
struct ValueSize {
    /// As the pickle would be long if it spelt out every part.
    bytes: usize,
    is_remembered: bool,
    is_reused: bool,
}

impl ParseCost {
    fn of(mut bytes: &[u8]) -> Result<Self, String> {
        let mut cost = Self::default();
        let affordable = MAX_COPIES * bytes.len() + 4096;
        while let Some((&opcode, rest)) = bytes.split_first() {
            let Some((argument, rest)) = rest.split_at_checked(argument_length(opcode, rest)) else { break };
            cost.follow(opcode, argument).ok_or(REPETITIVE)?;
            if cost.copied > affordable {
                return Err(REPETITIVE.into());
            }
            if cost.operations > MAX_OPERATIONS {
                return Err(format!("it has more than {MAX_OPERATIONS} operations"));
            }
            bytes = rest;
        }
        Ok(cost)
    }

    /// Fails for whatever could make a value grow after its copies were counted, which no batch does. What is merely
    /// malformed is left for the parser to name.
    fn follow(&mut self, opcode: u8, argument: &[u8]) -> Option<()> {
        let key = match opcode {
            MEMOIZE => self.memo.len(),
            b'p' | b'g' => str::from_utf8(argument).ok().and_then(|line| line.trim().parse().ok()).unwrap_or(0),
            _ => little_endian(&argument[..argument.len().min(4)]),
        };
        match opcode {
            PROTOCOL | FRAME => {}
            b'p' | b'q' | b'r' | MEMOIZE => self.remember(key)?,
            b'g' | b'h' | b'j' => self.recall(key),
            _ if !argument.is_empty() && opcode != b'i' => self.push(argument.len()),
            _ => {
                self.operations += 1;
                self.operate(opcode)?;
            }
        }
        Some(())
    }

    fn operate(&mut self, opcode: u8) -> Option<()> {
        match opcode {
            b'.' => {}
            b'(' => self.marks.push(self.stack.len()),
            // POP, POP_MARK and DUP.
            b'0' | b'1' | b'2' => return None,
            // BUILD and NEWOBJ leave only their last operand.
            b'b' | 0x81 => {
                let last = self.stack.pop();
                self.stack.pop();
                self.stack.extend(last);
            }
            // APPEND, SETITEM, APPENDS, SETITEMS and ADDITEMS.
            b'a' | b's' | b'e' | b'u' | 0x90 => {
                let bytes = self.take_operands(opcode);
                let Some(&container) = self.stack.last() else { return Some(()) };
                self.values[container].bytes += bytes;
                return (!self.values[container].is_reused).then_some(());
            }
            _ => {
                let bytes = self.take_operands(opcode);
                // REDUCE.
                self.copied += if opcode == b'R' { bytes } else { 0 };
                self.push(bytes);
            }
        }
        Some(())
    }

    /// Pops what an opcode puts together, and gives its size.
    fn take_operands(&mut self, opcode: u8) -> usize {
        let count = match opcode {
            b'a' | 0x85 => 1,
            b's' | b'R' | 0x86 | 0x93 => 2,
            0x87 | 0x92 => 3,
            b'e' | b'u' | b't' | b'l' | b'd' | b'i' | b'o' | 0x90 | 0x91 => {
                self.stack.len().saturating_sub(self.marks.pop().unwrap_or(0))
            }
            _ => 0,
        };
        self.stack.drain(self.stack.len().saturating_sub(count)..).map(|value| self.values[value].bytes).sum()
    }

    fn push(&mut self, bytes: usize) {
        self.stack.push(self.values.len());
        self.values.push(ValueSize { bytes: bytes + 1, ..ValueSize::default() });
    }

    fn remember(&mut self, key: usize) -> Option<()> {
        let Some(&value) = self.stack.last() else { return Some(()) };
        if std::mem::replace(&mut self.values[value].is_remembered, true) {
            self.copied += self.values[value].bytes;
        }
        self.memo.insert(key, value).is_none().then_some(())
    }

    fn recall(&mut self, key: usize) {
        if let Some(&value) = self.memo.get(&key) {
            self.values[value].is_reused = true;
            self.copied += self.values[value].bytes;
            self.stack.push(value);
        }
    }
}

/// How many of the bytes that follow an opcode belong to it.
fn argument_length(opcode: u8, rest: &[u8]) -> usize {
    let lines = |lines| rest.split_inclusive(|&byte| byte == b'\n').take(lines).map(<[u8]>::len).sum();
    let counted = |width: usize| little_endian(&rest[..width.min(rest.len())]).saturating_add(width);
    match opcode {
        b'K' | b'h' | b'q' | PROTOCOL => 1,
        b'M' => 2,
        b'J' | b'j' | b'r' => 4,
        b'G' | FRAME => 8,
        b'F' | b'I' | b'L' | b'S' | b'V' | b'g' | b'p' => lines(1),
        b'c' | b'i' => lines(2),
        b'C' | b'U' | 0x8a | 0x8c => counted(1),
        b'B' | b'T' | b'X' | 0x8b => counted(4),
        0x8d | 0x8e | 0x96 => counted(8),
        _ => 0,
    }
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}
