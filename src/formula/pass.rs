//! The order in which a [`Code`] with means over a table is run.
//!
//! Its lines say only what depends on what, so that they can be rewritten freely. Here those that depend on the row
//! become the bodies of loops, and all the others stay outside.

use super::rewrite::{Lines, pruned, redirected};
use super::{Code, Input, Line, Op, RowRange};
use std::collections::BTreeMap;

/// One thing that a backend does.
#[derive(Debug, Clone)]
pub enum Turn {
    /// Computes the line at this place.
    Line(usize),
    Pass(RowPass),
}

/// A loop over some rows, for all the means over them that do not have to wait for one another.
#[derive(Debug, Clone)]
pub struct RowPass {
    pub rows: RowRange,
    /// The lines that it computes, and the earlier ones that it reads.
    pub means: Vec<usize>,
    pub given: Vec<usize>,
    /// Adds one row to the sums, which are its outputs. Its state is those sums and then what is given, and its draws
    /// are the row's cells.
    pub body: Code,
}

impl RowPass {
    /// The columns up to the last that it reads.
    pub fn columns(&self) -> usize {
        let width = |input| if let Input::Draw(column) = input { column + 1 } else { 0 };
        self.body.inputs().map(width).max().unwrap_or(0)
    }

    /// The means in f64, given the values of the code's lines and the cells of each row.
    fn evaluate<'t>(&self, values: &[f64], table: impl Fn(u32) -> &'t [f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.means.len()];
        for block in self.rows.blocks() {
            let mut sums = vec![0.0; totals.len()];
            for cells in block.map(&table) {
                let input = |input| match input {
                    Input::State(place) if place < sums.len() => sums[place],
                    Input::State(place) => values[self.given[place - sums.len()]],
                    Input::Draw(column) => cells[column],
                    _ => unreachable!("a body reads nothing else"),
                };
                sums = self.body.evaluate(input, &[]);
            }
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        totals.into_iter().map(|total| total * self.rows.weight()).collect()
    }
}

impl Code {
    /// The rows of each of its means.
    pub fn row_ranges(&self) -> impl Iterator<Item = RowRange> {
        self.lines.iter().filter_map(|line| match *line {
            Line::Apply(Op::Mean(rows), _) => Some(rows),
            Line::Array(op, _) => op.rows(),
            _ => None,
        })
    }

    pub fn has_passes(&self) -> bool {
        self.row_ranges().next().is_some()
    }

    /// Whether each line has a value only within a pass.
    pub fn reads_row(&self) -> Vec<bool> {
        let mut reads_row = Vec::with_capacity(self.lines.len());
        for line in &self.lines {
            let operand_does = line.operands().iter().any(|&operand| reads_row[operand]);
            reads_row.push(match line {
                Line::Input(Input::Row) => true,
                Line::Apply(Op::Mean(_), _) => false,
                Line::Array(op, _) => op.reads_row(operand_does),
                _ => operand_does,
            });
        }
        reads_row
    }

    /// Each pass comes right after the lines that it needs. Without passes, the lines keep their order.
    pub fn turns(&self) -> Vec<Turn> {
        // The passes that must follow one another to give each line.
        let mut depths: Vec<usize> = Vec::with_capacity(self.lines.len());
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (place, line) in self.lines.iter().enumerate() {
            let mut depth = line.operands().iter().map(|&operand| depths[operand]).max().unwrap_or(0);
            if let Line::Apply(Op::Mean(rows), _) = *line {
                depth += 1;
                groups.entry((depth, rows)).or_default().push(place);
            }
            depths.push(depth);
        }
        let reads_row = self.reads_row();
        let mut is_due: Vec<bool> = reads_row.iter().map(|reads_row| !reads_row).collect();
        let mut turns = Vec::new();
        for ((_, rows), means) in groups {
            let pass = self.pass(rows, means, &reads_row);
            pass.means.iter().for_each(|&mean| is_due[mean] = false);
            let needed = self.needed_by(&pass.given, |_| true);
            turns.extend(needed.filter(|&place| std::mem::take(&mut is_due[place])).map(Turn::Line));
            turns.push(Turn::Pass(pass));
        }
        turns.extend((0..self.lines.len()).filter(|&place| is_due[place]).map(Turn::Line));
        turns
    }

    /// [`evaluate`](Self::evaluate) for any code, with the cells of each row of a `table`.
    pub fn evaluate_on<'t>(&self, input: impl Fn(Input) -> f64, table: impl Fn(u32) -> &'t [f64]) -> Vec<f64> {
        let mut values = vec![0.0; self.lines.len()];
        for turn in self.turns() {
            match turn {
                Turn::Line(place) => {
                    values[place] = match self.lines[place] {
                        Line::Literal(value) | Line::Uniform(value) => value,
                        Line::Input(which) => input(which),
                        Line::Apply(Op::Cell(column), [row, ..]) => table(values[row] as u32)[column],
                        Line::Apply(op, operands) => op.evaluate(operands.map(|operand| values[operand]), &[]),
                        Line::Array(..) => unreachable!("only a backend sums arrays over rows"),
                    }
                }
                Turn::Pass(pass) => {
                    let means = pass.evaluate(&values, &table);
                    pass.means.iter().zip(means).for_each(|(&place, mean)| values[place] = mean);
                }
            }
        }
        self.outputs.iter().map(|&output| values[output]).collect()
    }

    /// In order, these lines and all that they read, looking no further than to the lines that are not `followed`.
    fn needed_by(&self, places: &[usize], is_followed: impl Fn(usize) -> bool) -> impl Iterator<Item = usize> {
        let mut is_needed = vec![false; self.lines.len()];
        places.iter().for_each(|&place| is_needed[place] = true);
        for (place, line) in self.lines.iter().enumerate().rev() {
            if is_needed[place] && is_followed(place) {
                line.operands().iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        (0..self.lines.len()).filter(move |&place| is_needed[place])
    }

    fn pass(&self, rows: RowRange, means: Vec<usize>, reads_row: &[bool]) -> RowPass {
        let mut body = Lines::default();
        let mut places = vec![0; self.lines.len()];
        let mut given = Vec::new();
        let mut sums = Vec::new();
        for place in self.needed_by(&means, |place| reads_row[place] || means.binary_search(&place).is_ok()) {
            let line = match self.lines[place] {
                Line::Apply(Op::Mean(_), [term, ..]) if means.get(sums.len()) == Some(&place) => {
                    let sum = body.push(Line::Input(Input::State(sums.len())));
                    sums.push(match self.lines[term] {
                        Line::Apply(Op::Mul, [a, b, ..]) if reads_row[term] => {
                            body.apply(Op::MulAdd, &[places[a], places[b], sum])
                        }
                        _ => body.apply(Op::Add, &[places[term], sum]),
                    });
                    continue;
                }
                Line::Apply(Op::Cell(column), _) if reads_row[place] => Line::Input(Input::Draw(column)),
                line @ (Line::Literal(_) | Line::Uniform(_)) => line,
                line if reads_row[place] => redirected(line, |operand| places[operand]),
                _ => {
                    given.push(place);
                    Line::Input(Input::State(means.len() + given.len() - 1))
                }
            };
            places[place] = body.push(line);
        }
        RowPass { rows, means, given, body: pruned(&body, &sums) }
    }
}
