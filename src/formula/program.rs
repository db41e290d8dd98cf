//! What a backend runs for each particle. Every kind of study is one of these.

use super::{ArrayOp, Code, Fields, Input, Word, name};
use std::ops::Range;

/// A particle's life: `start`, then steps, each made of `substeps` runs of `substep` and one of `step`.
#[derive(Debug, Clone)]
pub struct Program {
    /// Its kernel's name in a profile.
    pub name: String,
    /// Whether its code has whole arrays. Each output of an update is then one or more fields, and a stage draws its random
    /// values in its update.
    pub keeps_arrays: bool,
    /// The numbers in a particle's state.
    pub fields: usize,
    /// The fields that keep their values from step to step, and their names. The others are sums within a step.
    pub lasting: Vec<usize>,
    pub variables: Fields,
    pub start: Stage,
    /// The inner loop, over the slots of a minibatch or the parts of a step.
    pub substep: Option<Stage>,
    /// 1 where there is no inner loop.
    pub substeps: u64,
    pub step: Stage,
    /// A field that turns 0, and stays so, once steps no longer change a particle. Backends may then skip them.
    pub running: Option<usize>,
    /// After each step, the product of every two of these fields is added to a sum. Those sums are the last fields, in
    /// the order of [`mixed_pairs`], and in no code: thousands of them would take a GPU's compiler a minute.
    pub factors: Range<usize>,
    /// The channels that are tallied at each record, all NaN for a particle that has diverged.
    pub observe: Code,
    pub channel_names: Fields,
}

/// An update of the state, and the random values that it takes.
///
/// One Philox block serves several iterations, so those are grouped in rounds, and the round is the block's counter.
#[derive(Debug, Clone)]
pub struct Stage {
    /// The iterations in a round.
    pub period: usize,
    /// From a round's random words to the draws of each of its iterations in turn.
    pub draws: Code,
    /// From the state and one iteration's draws to the next state.
    pub update: Code,
}

/// Every two of so many things, as the places under a matrix's diagonal, row by row.
pub fn mixed_pairs(count: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..count).flat_map(|row| (0..row).map(move |column| [row, column]))
}

impl Stage {
    pub fn draws_per_iteration(&self) -> usize {
        self.draws.outputs.len() / self.period
    }

    /// A rough count of machine instructions in an iteration.
    pub fn cost(&self) -> usize {
        self.draws.cost() / self.period + self.update.cost() + 1
    }
}

impl Program {
    /// The steps between looks at [`running`](Self::running).
    pub const STEPS_BETWEEN_LOOKS: u64 = 256;

    pub fn channels(&self) -> usize {
        if self.keeps_arrays { self.channel_names.length() } else { self.observe.outputs.len() }
    }

    /// The coordinates of a particle, which are those of two chains in a coupling. They are its first fields and its
    /// first channels.
    pub fn coordinates(&self) -> usize {
        self.variables.places(name::POSITION).len() + self.variables.places(name::SECOND_POSITION).len()
    }

    /// The fields that are sums of products of the [`factors`](Self::factors).
    pub fn products(&self) -> Range<usize> {
        self.fields - mixed_pairs(self.factors.len()).count()..self.fields
    }

    /// The most rounds for which no two draws share a counter.
    pub fn most_rounds(&self) -> u64 {
        if self.keeps_arrays {
            return 1 << (u64::BITS - ArrayOp::ELEMENT_BITS);
        }
        let stages = self.substep.iter().chain([&self.start, &self.step]);
        let blocks = stages.flat_map(|stage| stage.draws.blocks());
        blocks.map(|(_, block)| Word::most_rounds(block)).min().unwrap_or(Word::most_rounds(0))
    }

    /// How far the inner loop's counter moves in a step: every step begins a round.
    pub fn padded_substeps(&self) -> u64 {
        self.substeps.next_multiple_of(self.substep.as_ref().map_or(1, |substep| substep.period as u64))
    }

    /// A rough count of machine instructions in a step.
    pub fn cost(&self) -> f64 {
        (self.step.cost() + self.products().len()) as f64
            + self.substep.as_ref().map_or(0.0, |substep| self.substeps as f64 * substep.cost() as f64)
    }

    /// All its code but that of the draws.
    fn codes(&self) -> impl Iterator<Item = &Code> {
        self.substep.iter().chain([&self.start, &self.step]).map(|stage| &stage.update).chain([&self.observe])
    }

    /// Whether it takes a mean over a table anywhere.
    pub fn has_passes(&self) -> bool {
        self.codes().any(Code::has_passes)
    }

    /// The rows that a table must have for its passes, unless they may run over the slots of a batch.
    pub fn rows_read(&self) -> u32 {
        let ends = self.codes().flat_map(Code::row_ranges).map(|rows| rows.numbers().end);
        ends.max().filter(|_| !self.keeps_arrays).unwrap_or(0)
    }

    /// Whether the number of the step enters any formula.
    pub fn reads_clock(&self) -> bool {
        let updates = self.substep.iter().chain([&self.step]).map(|stage| &stage.update);
        updates.flat_map(Code::inputs).any(|input| input == Input::Step)
    }
}
