//! Makes the nodes of array operations, simplified so that products of arrays can be recognised.

use super::extents::{AXES, Extents, View};
use super::op::{ArrayOp, Fold};
use crate::formula::graph::{Expr, Graph, Node};
use crate::formula::op::{Input, Op};
use crate::formula::row_range::RowRange;
use std::collections::HashSet;

impl Graph {
    /// Consecutive inputs as one node.
    pub fn inputs(&self, first: Input, extents: Extents) -> Expr<'_> {
        if extents == Extents::ONE { self.input(first) } else { self.array(ArrayOp::Inputs(first, extents), &[]) }
    }

    /// An array of numbers, in row-major order.
    pub fn numbers(&self, values: &[f64], extents: Extents) -> Expr<'_> {
        if let [value] = *values {
            return self.parameter(value);
        }
        let mut constants = self.constants.borrow_mut();
        let place = constants.iter().position(|other| **other == *values).unwrap_or_else(|| {
            constants.push(values.into());
            constants.len() - 1
        });
        self.array(ArrayOp::Constant(place, extents), &[])
    }

    /// 0, 1, 2, … in this shape.
    pub fn counting(&self, extents: Extents) -> Expr<'_> {
        match extents.size() {
            1 => self.literal(0.0),
            size => self.numbers(&(0..size).map(|number| number as f64).collect::<Vec<_>>(), extents),
        }
    }

    /// The elements of the parts, one after another.
    pub fn joined<'g>(&'g self, parts: &[Expr<'g>]) -> Expr<'g> {
        match parts.len() {
            1 => parts[0].reshaped(Extents::vector(parts[0].extents().size())),
            count @ ..=4 => self.array(ArrayOp::Join(count), parts),
            count => self.joined(&parts.chunks(count.div_ceil(4)).map(|some| self.joined(some)).collect::<Vec<_>>()),
        }
    }
}

impl<'g> Expr<'g> {
    pub fn extents(self) -> Extents {
        self.traits().extents
    }

    /// The operation and its operands, if this is one on whole arrays.
    pub(in crate::formula) fn array_op(self) -> Option<(ArrayOp, [Self; 4])> {
        if let Node::Array(op, ids) = self.node() { Some((op, ids.map(|id| self.graph.at(id)))) } else { None }
    }

    /// A node that really has the extents to which this one broadcasts.
    pub fn expanded(self, extents: Extents) -> Self {
        if self.extents() == extents { self } else { self.view(View::broadcast(self.extents(), extents)) }
    }

    pub fn reshaped(self, extents: Extents) -> Self {
        self.view(View::consecutive(0, extents))
    }

    /// A view of the array of these extents that the node stands for.
    pub fn viewed(self, extents: Extents, view: View) -> Self {
        if self.extents() == Extents::ONE { self } else { self.expanded(extents).view(view) }
    }

    /// A view of the node's own elements.
    pub fn view(self, view: View) -> Self {
        let graph = self.graph;
        match (self.array_op(), self.factored()) {
            _ if view == View::consecutive(0, self.extents()) => self,
            (Some((ArrayOp::Constant(place, _), _)), _) if view.extents == Extents::ONE => {
                let value = graph.constants.borrow()[place][view.offset as usize];
                graph.literal(value)
            }
            (Some((ArrayOp::View(inner), [source, ..])), _)
                if inner.is_consecutive() && inner.extents.size() == source.extents().size() =>
            {
                source.view(view)
            }
            (_, (factor, rest)) if self.known().is_none() && !factor.is(1.0) => factor * rest.view(view),
            _ => graph.array(ArrayOp::View(view), &[self]),
        }
    }

    /// Zeros of these extents, with this node at the places of a view that is not shifted.
    pub(super) fn spread(self, view: View, extents: Extents) -> Self {
        match view.is_consecutive() && view.extents.size() == extents.size() {
            true => self.viewed(view.extents, View::consecutive(0, extents)),
            false => self.graph.array(ArrayOp::Spread(view, extents), &[self]),
        }
    }

    /// Combines, along the axes of these bits, the array of these extents that the node stands for.
    pub fn reduced(self, fold: Fold, axes: u8, extents: Extents) -> Self {
        let axes = axes & extents.long_axes();
        let own = axes & self.extents().long_axes();
        let reduce = |operand: Self, axes| match axes {
            0 => operand,
            _ => self.graph.array(ArrayOp::Reduce { fold, axes, rows: None }, &[operand]),
        };
        match fold {
            Fold::Min | Fold::Max => reduce(self, own),
            Fold::Product => reduce(self.expanded(extents.without(!axes).common(self.extents())), axes),
            Fold::Sum => {
                let (factor, rest) = self.split_factor(|part| part.extents().long_axes() & own == 0);
                factor * reduce(rest, own) * extents.without(!(axes & !own)).size() as f64
            }
        }
    }

    /// The sum of all its elements.
    pub fn total(self) -> Self {
        self.folded(Fold::Sum)
    }

    /// All its elements combined.
    pub fn folded(self, fold: Fold) -> Self {
        if self.extents() == Extents::ONE { self } else { self.reduced(fold, u8::MAX, self.extents()) }
    }

    /// The sum as [`Input::Row`] runs through some rows.
    pub fn summed_over(self, range: RowRange) -> Self {
        if !self.traits().reads_row {
            return self * f64::from(range.count);
        }
        let (factor, rest) = self.split_factor(|part| !part.traits().reads_row);
        let rows = Some(range);
        let sum = |axes, terms| self.graph.array(ArrayOp::Reduce { fold: Fold::Sum, axes, rows }, &[terms]);
        factor
            * match rest.array_op() {
                Some((ArrayOp::Reduce { fold: Fold::Sum, axes, .. }, [terms, ..])) => sum(axes, terms),
                Some((ArrayOp::Scatter { extents, .. }, operands)) => {
                    self.graph.array(ArrayOp::Scatter { extents, rows }, &operands[..2])
                }
                _ => sum(0, rest),
            }
    }

    /// The product of those factors that all terms of a sum share, and the rest.
    fn split_factor(self, is_shared: impl Fn(Self) -> bool) -> (Self, Self) {
        let mut factor = self.constant(1.0);
        let mut rest = self;
        while let Some([a, b, ..]) = rest.operands_of(Op::Mul)
            && let Some((shared, own)) = [(a, b), (b, a)].into_iter().find(|&(shared, _)| is_shared(shared))
        {
            factor = factor * shared;
            rest = own;
        }
        (factor, rest)
    }

    /// The elements that have these numbers.
    pub fn gathered(self, numbers: Self) -> Self {
        if self.extents() == Extents::ONE { self } else { self.graph.array(ArrayOp::Gather, &[self, numbers]) }
    }

    /// With the elements moved so many places back along each axis, around its end.
    pub fn shifted(self, extents: Extents, shifts: [u32; AXES]) -> Self {
        self.viewed(extents, View { shifts, ..View::consecutive(0, extents) })
    }

    /// The number that all its elements are, by its form or because they are listed.
    pub fn only_value(self) -> Option<Self> {
        match self.array_op() {
            _ if self.extents() == Extents::ONE => Some(self),
            Some((ArrayOp::View(_), [source, ..])) => source.only_value(),
            _ => {
                let values = self.constant_values()?;
                values.iter().all(|&value| value == values[0]).then(|| self.graph.parameter(values[0]))
            }
        }
    }

    /// Whether it depends on another node at all. A derivative would not tell, since that of a jump is 0.
    pub fn reads(self, source: Self) -> bool {
        self.paths_from(source).contains(&self.id)
    }

    /// Whether each element depends on no element of `source` but the one that has its own number.
    pub fn is_elementwise_in(self, source: Self) -> bool {
        let keeps_numbers = |&id: &usize| {
            let node = self.graph.at(id);
            let is_in_order = match node.array_op() {
                Some((ArrayOp::View(view), _)) => view.is_consecutive(),
                other => other.is_none(),
            };
            id == source.id || is_in_order && node.extents().size() == source.extents().size()
        };
        self.paths_from(source).iter().all(keeps_numbers)
    }

    /// The nodes on the ways from `source` to this one.
    fn paths_from(self, source: Self) -> HashSet<usize> {
        let mut needed = HashSet::from([self.id]);
        let ids = source.id + 1..self.id + 1;
        for id in ids.clone().rev() {
            if needed.contains(&id) {
                needed.extend(self.graph.at(id).node().operands());
            }
        }
        let mut reached = HashSet::from([source.id]);
        for id in ids.filter(|id| needed.contains(id)) {
            if self.graph.at(id).node().operands().iter().any(|operand| reached.contains(operand)) {
                reached.insert(id);
            }
        }
        reached
    }
}
