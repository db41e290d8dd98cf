//! Builds a [`Program`] from named fields, draws and updates.

use super::stage::StageBuilder;
use crate::formula::{Code, Expr, Extents, Fields, Fold, Input, Instance, Op, Program, Test, mixed_pairs, name};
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
    /// The nodes of the state, each of one or more fields, and those of them that keep their values.
    fields: Vec<Expr<'g>>,
    kept: Vec<(String, Vec<Expr<'g>>)>,
    allocated: usize,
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
        let stage = || StageBuilder::new(model.definition.keeps_arrays);
        Self {
            model,
            start: stage(),
            substep: stage(),
            substeps: 1,
            step: stage(),
            fields: Vec::new(),
            kept: Vec::new(),
            allocated: 0,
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

    /// So many new numbers that keep their values from step to step. They start at 0.
    pub fn variable(&mut self, name: &str, length: usize) -> Vec<Expr<'g>> {
        self.shaped_variable(name, &vec![Extents::ONE; length])
    }

    /// The same for nodes of any extents.
    pub fn shaped_variable(&mut self, name: &str, parts: &[Extents]) -> Vec<Expr<'g>> {
        let first = self.allocated;
        let nodes = self.allocate(parts);
        self.variables.push(name, self.allocated - first);
        self.lasting.extend(first..self.allocated);
        self.kept.push((name.into(), nodes.clone()));
        nodes
    }

    /// A new [`variable`](Self::variable) for a position. Positions come before all else, and only one may start from
    /// a normal law.
    pub fn position(&mut self, name: &str, start: &Start) -> Vec<Expr<'g>> {
        assert_eq!(self.fields.len(), self.positions.len(), "positions come first");
        let model = self.model;
        let dimension = model.definition.file.dimension;
        let x = self.shaped_variable(name, &model.definition.parts(dimension));
        let first = match start {
            Start::Point(point) => model.numbers(point),
            Start::Normal { mean, deviation } => {
                let normals = self.start.draw(Law::Gaussian, Purpose::Start, self.literal(1.0), dimension);
                let offsets: Vec<_> =
                    model.numbers(deviation).into_iter().zip(normals).map(|(size, z)| size * z).collect();
                plus(&model.numbers(mean), &offsets)
            }
            Start::Given => x.clone(),
        };
        self.start.set(&x, first);
        self.positions.extend(&x);
        x
    }

    /// New fields that hold, in the step, the sums of `terms` over its substeps.
    pub fn sums(&mut self, terms: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let sums = self.allocate(&extents_of(terms));
        let zero = self.literal(0.0);
        self.substep.set(&sums, plus(&sums, terms));
        self.step.set(&sums, std::iter::repeat(zero));
        sums
    }

    /// Every field that keeps its value from step to step.
    pub fn state(&self) -> Vec<Expr<'g>> {
        self.kept.iter().flat_map(|(_, nodes)| nodes.clone()).collect()
    }

    /// The [`variable`](Self::variable) of this name, if there is one.
    pub fn named(&self, name: &str) -> Option<Vec<Expr<'g>>> {
        self.kept.iter().find(|kept| kept.0 == name).map(|kept| kept.1.clone())
    }

    /// Adds channels, which are tallied at each record.
    pub fn observe(&mut self, name: &str, values: &[Expr<'g>]) {
        self.channel_names.push(name, values.iter().map(|value| value.extents().size()).sum());
        self.channels.extend(values);
    }

    /// The number of fields so far.
    pub(super) fn allocated(&self) -> usize {
        self.allocated
    }

    /// New fields without a name, which a checkpoint holds and a finished particle does not.
    pub(super) fn allocate(&mut self, parts: &[Extents]) -> Vec<Expr<'g>> {
        assert!(self.factors.is_empty(), "the sums of products come last");
        let first = self.fields.len();
        for &part in parts {
            self.fields.push(self.model.graph.inputs(Input::State(self.allocated), part));
            self.allocated += part.size();
        }
        self.fields[first..].into()
    }

    /// `title` names the kernel in a profile.
    pub fn finish(self, title: &str) -> Program {
        let limit = self.literal(DIVERGENCE);
        let missing = self.literal(f64::NAN);
        let sizes = self.positions.iter().map(|x| x.map(Op::Abs).folded(Fold::Max));
        let reach = sizes.reduce(Expr::max).unwrap_or(self.literal(0.0));
        let channels: Vec<Expr> =
            self.channels.iter().map(|&value| reach.choose(Test::Less, limit, value, missing)).collect();
        let has_substeps = !self.substep.is_empty();
        Program {
            name: title.replace('-', "_"),
            keeps_arrays: self.model.definition.keeps_arrays,
            fields: self.allocated + mixed_pairs(self.factors.len()).count(),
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

pub fn extents_of(nodes: &[Expr]) -> Vec<Extents> {
    nodes.iter().map(|node| node.extents()).collect()
}

pub fn plus<'g>(left: &[Expr<'g>], right: &[Expr<'g>]) -> Vec<Expr<'g>> {
    left.iter().zip(right).map(|(&left, &right)| left + right).collect()
}

pub fn scaled<'g>(vector: &[Expr<'g>], factor: Expr<'g>) -> Vec<Expr<'g>> {
    vector.iter().map(|&entry| entry * factor).collect()
}
