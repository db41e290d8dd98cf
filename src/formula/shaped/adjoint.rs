//! What the operations on whole arrays pass back in reverse-mode differentiation.

use super::extents::{AXES, Extents, View};
use super::op::{ArrayOp, Fold};
use crate::formula::graph::Expr;
use crate::formula::op::Test;

impl<'g> Expr<'g> {
    /// Each operand of this array operation that has a derivative, with its share of the adjoint.
    pub(in crate::formula) fn array_shares(self, adjoint: Self) -> Vec<(Self, Self)> {
        let Some((op, operands @ [a, b, ..])) = self.array_op() else { return Vec::new() };
        let share = match op {
            ArrayOp::View(view) => unviewed(adjoint, view, a.extents()),
            ArrayOp::Spread(view, extents) => {
                adjoint.viewed(extents, view).reduced(Fold::Sum, !a.extents().long_axes(), view.extents)
            }
            ArrayOp::Reduce { fold, axes, .. } => adjoint * slope(fold, axes, a, self),
            ArrayOp::Gather => {
                let (factor, terms) = adjoint.factored();
                let scatter = ArrayOp::Scatter { extents: a.extents(), rows: None };
                factor * self.graph.array(scatter, &[terms.expanded(b.extents()), b])
            }
            ArrayOp::Scatter { extents, .. } => adjoint.expanded(extents).gathered(b),
            ArrayOp::Join(count) => {
                let mut end = 0;
                let share = |&part: &Self| {
                    let view = View::consecutive(end, part.extents());
                    end += part.extents().size();
                    (part, adjoint.viewed(self.extents(), view))
                };
                return operands[..count].iter().map(share).collect();
            }
            _ => return Vec::new(),
        };
        vec![(a, share)]
    }

    /// Takes from some terms of a sum those that lie in separate stretches of an array of zeros, and gives their sum,
    /// which then costs no addition.
    pub(in crate::formula) fn join_stretches(terms: &mut Vec<Self>) -> Option<Self> {
        let stretch = |term: &Self| match term.array_op()? {
            (ArrayOp::Spread(view, _), [part, ..]) if view.is_consecutive() => Some((view, part)),
            _ => None,
        };
        terms.sort_by_key(|term| stretch(term).map(|(view, _)| view.offset));
        let whole = *terms.last().filter(|term| stretch(term).is_some())?;
        let zeros = |count: usize| (count > 0).then(|| whole.constant(0.0).expanded(Extents::vector(count)));
        let mut parts = Vec::new();
        let mut end = 0;
        terms.retain(|term| {
            let Some((view, part)) = stretch(term).filter(|(view, _)| view.offset as usize >= end) else { return true };
            parts.extend(zeros(view.offset as usize - end));
            parts.push(part.expanded(view.extents));
            end = view.offset as usize + view.extents.size();
            false
        });
        parts.extend(zeros(whole.extents().size() - end));
        Some(whole.graph.joined(&parts).reshaped(whole.extents()))
    }
}

/// The adjoint of a view's source, which has these extents.
fn unviewed(adjoint: Expr<'_>, view: View, extents: Extents) -> Expr<'_> {
    let repeated = (0..AXES).filter(|&axis| view.strides[axis] == 0).map(|axis| 1 << axis).sum();
    let distinct = view.extents.without(repeated);
    let back = std::array::from_fn(|axis| (distinct.0[axis] - view.shifts[axis] % distinct.0[axis]) % distinct.0[axis]);
    let summed = adjoint.reduced(Fold::Sum, repeated, view.extents).shifted(distinct, back);
    summed.spread(View::new(distinct, view.offset as usize, view.strides), extents)
}

/// That of a reduction's result in each of its terms.
fn slope<'g>(fold: Fold, axes: u8, terms: Expr<'g>, result: Expr<'g>) -> Expr<'g> {
    let [zero, one] = [0.0, 1.0].map(|value| terms.constant(value));
    let reduced = |values: Expr<'g>, fold| values.reduced(fold, axes, terms.extents());
    match fold {
        Fold::Sum => one,
        // Ties share alike. Where the result is NaN there is no winner, and so the slope is NaN too.
        Fold::Min | Fold::Max => {
            let wins = terms.compare(Test::Equal, result);
            wins / reduced(wins, Fold::Sum)
        }
        // The product of the others, which a zero cannot be divided out of.
        Fold::Product => {
            let is_zero = terms.compare(Test::Equal, zero);
            let nonzero = terms.select(terms, one);
            reduced(is_zero, Fold::Sum).choose(Test::Equal, is_zero, reduced(nonzero, Fold::Product) / nonzero, zero)
        }
    }
}
