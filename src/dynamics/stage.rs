//! Builds one [`Stage`] of a program from draws and updates.

use crate::formula::{Code, Expr, Input, Stage};
use crate::random::{Law, Purpose};

/// The most draws that a round makes ahead of their iterations: they wait in registers.
const DRAWS_AHEAD: usize = 16;

/// Random values of one purpose.
struct Draws<'g> {
    purpose: Purpose,
    per_block: usize,
    per_iteration: usize,
    /// The first so many values of a round.
    values: Box<dyn Fn(usize) -> Vec<Expr<'g>> + 'g>,
}

/// A [`Stage`] in the making.
#[derive(Default)]
pub struct StageBuilder<'g> {
    /// See [`Program::keeps_arrays`](crate::formula::Program::keeps_arrays).
    keeps_arrays: bool,
    sources: Vec<Draws<'g>>,
    updates: Vec<(Expr<'g>, Expr<'g>)>,
}

impl<'g> StageBuilder<'g> {
    pub(super) fn new(keeps_arrays: bool) -> Self {
        Self { keeps_arrays, ..Self::default() }
    }

    /// `count` fresh values of a law in each iteration, times `scale`. A purpose may serve only one call.
    pub fn draw(&mut self, law: Law, purpose: Purpose, scale: Expr<'g>, count: usize) -> Vec<Expr<'g>> {
        // Several iterations' values are drawn at once, so a scale that changes cannot go into them.
        if scale.known().is_none() {
            return self
                .draw(law, purpose, scale.constant(1.0), count)
                .into_iter()
                .map(|value| value * scale)
                .collect();
        }
        if self.keeps_arrays && count > 0 {
            return self.draw_with(purpose, 1, 1, move |_| vec![law.array(purpose, scale, count)]);
        }
        self.draw_with(purpose, law.per_block(), count, move |count| law.values(purpose, scale, count))
    }

    /// The same for any function of random words, of whose values one Philox block gives `per_block`.
    pub fn draw_with(
        &mut self,
        purpose: Purpose,
        per_block: usize,
        count: usize,
        values: impl Fn(usize) -> Vec<Expr<'g>> + 'g,
    ) -> Vec<Expr<'g>> {
        assert!(self.sources.iter().all(|source| source.purpose != purpose), "{purpose:?} is drawn twice");
        if self.keeps_arrays {
            self.sources.push(Draws { purpose, per_block, per_iteration: 0, values: Box::new(|_| Vec::new()) });
            return values(count);
        }
        let first: usize = self.sources.iter().map(|source| source.per_iteration).sum();
        let draws =
            values(count).iter().zip(first..).map(|(value, draw)| value.graph.input(Input::Draw(draw))).collect();
        if count > 0 {
            self.sources.push(Draws { purpose, per_block, per_iteration: count, values: Box::new(values) });
        }
        draws
    }

    /// Gives fields their next values, replacing any given before.
    pub fn set(&mut self, fields: &[Expr<'g>], values: impl IntoIterator<Item = Expr<'g>>) {
        self.updates.extend(fields.iter().zip(values).map(|(&field, value)| (field, value.expanded(field.extents()))));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.updates.is_empty()
    }

    /// The values that fields have after an iteration.
    pub fn next(&self, fields: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let next = |&field| self.updates.iter().rfind(|update| update.0 == field).map_or(field, |update| update.1);
        fields.iter().map(next).collect()
    }

    /// `run` is the number of iterations that follow one another without a break.
    pub(super) fn finish(&self, fields: &[Expr<'g>], run: u64) -> Stage {
        if self.keeps_arrays {
            return Stage { period: 1, draws: Code::default(), update: Code::new(&self.next(fields)) };
        }
        let pacing = self.sources.iter().filter(|source| source.purpose.sets_period());
        let filled = pacing.map(|source| source.per_block.min(DRAWS_AHEAD) / source.per_iteration).min();
        let fits = |period: &usize| run.is_multiple_of(*period as u64) || run >= 4 * *period as u64;
        let period = (1..=filled.unwrap_or(1)).rfind(fits).unwrap_or(1);
        let rounds: Vec<_> = self.sources.iter().map(|source| (source.values)(period * source.per_iteration)).collect();
        let iteration =
            |phase| rounds.iter().flat_map(move |round| round.chunks(round.len() / period).nth(phase)).flatten();
        let draws: Vec<Expr> = (0..period).flat_map(iteration).copied().collect();
        Stage { period, draws: Code::new(&draws), update: Code::new(&self.next(fields)) }
    }
}
