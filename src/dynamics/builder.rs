//! Builds a [`Program`] from named fields, draws and updates.

use super::stage::StageBuilder;
use crate::formula::{Code, Expr, Fields, Input, Instance, Op, Program, Test, mixed_pairs, name};
use crate::random::{Law, Purpose};
use std::ops::Range;

/// A coordinate beyond this has diverged. One limit serves both precisions, so they count alike.
pub const DIVERGENCE: f64 = 1e30;

/// Where particles begin.
#[derive(Debug, Clone)]
pub enum Start {
    Point(Vec<f64>),
    Normal {
        mean: Vec<f64>,
        deviation: Vec<f64>,
    },
    /// The caller puts positions in the state.
    Given,
}

/// A [`Program`] in the making.
pub struct ProgramBuilder<'g> {
    pub model: &'g Instance<'g>,
    pub start: StageBuilder<'g>,
    pub substep: StageBuilder<'g>,
    pub substeps: u64,
    pub step: StageBuilder<'g>,
    fields: Vec<Expr<'g>>,
    lasting: Vec<usize>,
    variables: Fields,
    channels: Vec<Expr<'g>>,
    channel_names: Fields,
    /// The coordinates that can diverge.
    positions: Vec<Expr<'g>>,
    /// See [`Program::factors`].
    pub(super) factors: Range<usize>,
}

impl<'g> ProgramBuilder<'g> {
    pub fn new(model: &'g Instance<'g>) -> Self {
        Self {
            model,
            start: StageBuilder::default(),
            substep: StageBuilder::default(),
            substeps: 1,
            step: StageBuilder::default(),
            fields: Vec::new(),
            lasting: Vec::new(),
            variables: Fields::default(),
            channels: Vec::new(),
            channel_names: Fields::default(),
            positions: Vec::new(),
            factors: 0..0,
        }
    }

    pub fn literal(&self, value: f64) -> Expr<'g> {
        self.model.graph.literal(value)
    }

    /// The number of the substep within its step.
    pub fn slot(&self) -> Expr<'g> {
        self.model.graph.input(Input::Slot)
    }

    /// A new vector that keeps its value from step to step. It starts at 0.
    pub fn variable(&mut self, name: &str, length: usize) -> Vec<Expr<'g>> {
        self.variables.push(name, length);
        self.lasting.extend(self.fields.len()..self.fields.len() + length);
        self.allocate(length)
    }

    /// A new [`variable`](Self::variable) for a position. Positions come before all else, and only one may start from
    /// a normal law.
    pub fn position(&mut self, name: &str, start: &Start) -> Vec<Expr<'g>> {
        assert_eq!(self.fields.len(), self.positions.len(), "positions come first");
        let graph = self.model.graph;
        let x = self.variable(name, self.model.definition.file.dimension);
        let parameters = |values: &[f64]| values.iter().map(|&value| graph.parameter(value)).collect::<Vec<_>>();
        let first = match start {
            Start::Point(point) => parameters(point),
            Start::Normal { mean, deviation } => {
                let normals = self.start.draw(Law::Gaussian, Purpose::Start, graph.literal(1.0), x.len());
                let offsets: Vec<_> =
                    parameters(deviation).into_iter().zip(normals).map(|(size, z)| size * z).collect();
                plus(&parameters(mean), &offsets)
            }
            Start::Given => x.clone(),
        };
        self.start.set(&x, first);
        self.positions.extend(&x);
        x
    }

    /// New fields that hold, in the step, the sums of `terms` over its substeps.
    pub fn sums(&mut self, terms: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let sums = self.allocate(terms.len());
        let zero = self.literal(0.0);
        self.substep.set(&sums, plus(&sums, terms));
        self.step.set(&sums, std::iter::repeat(zero));
        sums
    }

    /// Every field that keeps its value from step to step.
    pub fn state(&self) -> Vec<Expr<'g>> {
        self.lasting.iter().map(|&field| self.fields[field]).collect()
    }

    /// The [`variable`](Self::variable) of this name, if there is one.
    pub fn named(&self, name: &str) -> Option<Vec<Expr<'g>>> {
        self.variables.find(name).map(|places| self.state()[places].into())
    }

    /// Adds channels, which are tallied at each record.
    pub fn observe(&mut self, name: &str, values: &[Expr<'g>]) {
        self.channel_names.push(name, values.len());
        self.channels.extend(values);
    }

    /// The number of fields so far.
    pub(super) fn allocated(&self) -> usize {
        self.fields.len()
    }

    /// New fields without a name, which a checkpoint holds and a finished particle does not.
    pub(super) fn allocate(&mut self, count: usize) -> Vec<Expr<'g>> {
        assert!(self.factors.is_empty(), "the sums of products come last");
        let first = self.fields.len();
        self.fields.extend((first..first + count).map(|field| self.model.graph.input(Input::State(field))));
        self.fields[first..].into()
    }

    /// `title` names the kernel in a profile.
    pub fn finish(self, title: &str) -> Program {
        let limit = self.literal(DIVERGENCE);
        let missing = self.literal(f64::NAN);
        let reach = self.positions.iter().map(|x| x.map(Op::Abs)).reduce(Expr::max).unwrap_or(self.literal(0.0));
        let channels: Vec<Expr> =
            self.channels.iter().map(|&value| reach.choose(Test::Less, limit, value, missing)).collect();
        let has_substeps = !self.substep.is_empty();
        Program {
            name: title.replace('-', "_"),
            fields: self.fields.len() + mixed_pairs(self.factors.len()).count(),
            start: self.start.finish(&self.fields, 1),
            substep: has_substeps.then(|| self.substep.finish(&self.fields, self.substeps)),
            substeps: self.substeps,
            step: self.step.finish(&self.fields, if has_substeps { 1 } else { u64::MAX }),
            running: self.variables.find(name::RUNNING).map(|places| self.lasting[places.start]),
            observe: Code::new(&channels),
            channel_names: self.channel_names,
            factors: self.factors,
            lasting: self.lasting,
            variables: self.variables,
        }
    }
}

pub fn plus<'g>(left: &[Expr<'g>], right: &[Expr<'g>]) -> Vec<Expr<'g>> {
    left.iter().zip(right).map(|(&left, &right)| left + right).collect()
}

pub fn scaled<'g>(vector: &[Expr<'g>], factor: Expr<'g>) -> Vec<Expr<'g>> {
    vector.iter().map(|&entry| entry * factor).collect()
}
