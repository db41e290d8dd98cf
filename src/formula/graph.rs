//! The expression graph. Equal expressions are one node, and each is simplified as it is made.

use super::shaped::{ArrayOp, Extents, Fold};
use super::{Input, Op, Test};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

/// Whole powers up to this are multiplied out.
const LARGEST_EXPANDED_POWER: f64 = 1024.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// The bits of a number that becomes part of the code.
    Literal(u64),
    /// A number that may change without changing the code; the field makes it unique.
    Parameter(usize),
    Input(Input),
    Apply(Op, [usize; 4]),
    Array(ArrayOp, [usize; 4]),
    /// Another node's value as it was rounded: nothing is simplified or fused across this.
    Sealed(usize),
    /// The same, but a constant to the derivative.
    Frozen(usize),
    /// Another node's value as the coordinate of this number, so that a derivative can be taken with respect to it.
    Coordinate(usize, usize),
}

impl Node {
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Literal(_) | Self::Parameter(_) | Self::Input(_) => &[],
            Self::Apply(op, ids) => &ids[..op.arity()],
            Self::Array(op, ids) => &ids[..op.arity()],
            Self::Sealed(id) | Self::Frozen(id) | Self::Coordinate(id, _) => std::slice::from_ref(id),
        }
    }
}

/// What a node is made of, so that no rule need search for it.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// Whether sums, products, quotients, roots and branches lead down to an `exp`.
    pub has_exp: bool,
    /// The same for a `sigmoid`.
    pub has_sigmoid: bool,
    /// The same for a sum that `has_exp`.
    pub has_exp_sum: bool,
    /// Whether it only chooses among known values, so that its derivative is 0.
    pub is_stepwise: bool,
    /// Whether it depends on an [`Input::Row`] that no mean has used up.
    pub reads_row: bool,
    /// Whether it is made of known numbers alone. An array of them has no one value, and so is not known itself.
    pub is_constant: bool,
    pub extents: Extents,
}

/// Nodes in the order of their making, so that operands come before their uses.
#[derive(Default)]
pub struct Graph {
    /// Each node, with its value if that depends on no input.
    nodes: RefCell<Vec<(Node, Option<f64>)>>,
    traits: RefCell<Vec<Traits>>,
    places: RefCell<HashMap<Node, usize>>,
    /// The values of each [`ArrayOp::Constant`].
    pub(super) constants: RefCell<Vec<Arc<[f64]>>>,
}

/// A node of a [`Graph`], with the arithmetic operators.
#[derive(Clone, Copy)]
pub struct Expr<'g> {
    pub graph: &'g Graph,
    pub(super) id: usize,
}

impl Graph {
    pub fn size(&self) -> usize {
        self.nodes.borrow().len()
    }

    pub fn literal(&self, value: f64) -> Expr<'_> {
        // Adding zero turns −0 into 0.
        self.intern(Node::Literal((value + 0.0).to_bits()), Some(value + 0.0))
    }

    pub fn parameter(&self, value: f64) -> Expr<'_> {
        self.intern(Node::Parameter(self.size()), Some(value))
    }

    pub fn input(&self, input: Input) -> Expr<'_> {
        self.intern(Node::Input(input), None)
    }

    pub fn sum<'g>(&'g self, terms: impl IntoIterator<Item = Expr<'g>>) -> Expr<'g> {
        terms.into_iter().fold(self.literal(0.0), Add::add)
    }

    /// Of two vectors, whose parts are numbers or whole arrays.
    pub fn dot<'g>(&'g self, left: &[Expr<'g>], right: &[Expr<'g>]) -> Expr<'g> {
        self.sum(left.iter().zip(right).map(|(&left, &right)| (left * right).total()))
    }

    /// A point whose coordinates vary independently, however they were computed: they may be equal, or constants, or
    /// parts of each other.
    pub fn point<'g>(&'g self, x: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let is_input = |one: &Expr| matches!(one.node(), Node::Input(_) | Node::Array(ArrayOp::Inputs(..), _));
        let is_free = |(place, one): (usize, &Expr)| is_input(one) && !x[..place].contains(one);
        if x.iter().enumerate().all(is_free) {
            return x.into();
        }
        x.iter().enumerate().map(|(place, one)| self.intern(Node::Coordinate(one.id, place), None)).collect()
    }

    pub(super) fn at(&self, id: usize) -> Expr<'_> {
        Expr { graph: self, id }
    }

    fn intern(&self, node: Node, value: Option<f64>) -> Expr<'_> {
        self.at(*self.places.borrow_mut().entry(node).or_insert_with(|| {
            let traits = self.traits_of(node, value);
            self.traits.borrow_mut().push(traits);
            self.nodes.borrow_mut().push((node, value));
            self.size() - 1
        }))
    }

    fn traits_of(&self, node: Node, value: Option<f64>) -> Traits {
        let operands = || node.operands().iter().map(|&id| self.at(id).traits());
        let operand_reads_row = operands().any(|operand| operand.reads_row);
        let reads_row = match node {
            Node::Input(input) => input == Input::Row,
            Node::Apply(Op::Mean(_), _) => false,
            Node::Array(op, _) => op.reads_row(operand_reads_row),
            _ => operand_reads_row,
        };
        let extents = match node {
            Node::Array(op, _) => op.extents(&operands().map(|operand| operand.extents).collect::<Vec<_>>()),
            _ => operands().fold(Extents::ONE, |so_far, operand| so_far.common(operand.extents)),
        };
        let is_constant = match node {
            Node::Array(ArrayOp::Constant(..), _) => true,
            Node::Apply(Op::Cell(_), _) | Node::Array(ArrayOp::Cells { .. }, _) | Node::Coordinate(..) => false,
            _ => value.is_some() || !node.operands().is_empty() && operands().all(|operand| operand.is_constant),
        };
        let plain = Traits { is_stepwise: value.is_some(), is_constant, reads_row, extents, ..Traits::default() };
        let (op, ids) = match (node, value) {
            (Node::Apply(op, ids), None) => (op, ids),
            (Node::Array(ArrayOp::View(_), [id, ..]), _) => return Traits { extents, ..self.at(id).traits() },
            (Node::Array(ArrayOp::Reduce { fold: Fold::Sum, rows: None, .. }, [id, ..]), _) => (Op::Add, [id; 4]),
            _ => return plain,
        };
        let passed = match op {
            Op::Add | Op::Mul | Op::Div | Op::Sqrt => &ids[..op.arity()],
            Op::Choose(_) => &ids[2..],
            _ => &[],
        };
        let parts = || passed.iter().map(|&id| self.at(id).traits());
        let has_exp = op == Op::Exp || parts().any(|part| part.has_exp);
        Traits {
            has_exp,
            has_sigmoid: op == Op::Sigmoid || parts().any(|part| part.has_sigmoid),
            has_exp_sum: op == Op::Add && has_exp || parts().any(|part| part.has_exp_sum),
            is_stepwise: matches!(op, Op::Choose(_)) && parts().all(|part| part.is_stepwise),
            ..plain
        }
    }

    /// An operation on whole arrays as it stands, or its value if that is one number and needs no run to find.
    pub fn array(&self, op: ArrayOp, operands: &[Expr]) -> Expr<'_> {
        let ids = std::array::from_fn(|at| operands.get(at).map_or(0, |operand| operand.id));
        let node = self.intern(Node::Array(op, ids), None);
        let values = (node.extents() == Extents::ONE).then(|| node.constant_values()).flatten();
        values.map_or(node, |values| self.literal(values[0]))
    }

    /// The operation as it stands, or its value if every operand is a literal.
    fn apply(&self, op: Op, operands: &[Expr]) -> Expr<'_> {
        let mut ids = [0; 4];
        let mut values = [0.0; 4];
        for (place, operand) in operands.iter().enumerate() {
            ids[place] = operand.id;
            values[place] = operand.known().unwrap_or(0.0);
        }
        let is_known = !matches!(op, Op::Cell(_)) && operands.iter().all(|operand| operand.known().is_some());
        match is_known.then(|| op.evaluate(values, &[])) {
            Some(value) if operands.iter().all(|operand| operand.literal().is_some()) => self.literal(value),
            value => self.intern(Node::Apply(op, ids), value),
        }
    }

    /// [`apply`](Self::apply) with a known operand first, and otherwise the older.
    fn apply_commuting(&self, op: Op, mut operands: [Expr; 2]) -> Expr<'_> {
        operands.sort_by_key(|operand| (operand.known().is_none(), operand.id));
        self.apply(op, &operands)
    }
}

impl<'g> Expr<'g> {
    pub(super) fn node(self) -> Node {
        self.graph.nodes.borrow()[self.id].0
    }

    pub(super) fn traits(self) -> Traits {
        self.graph.traits.borrow()[self.id]
    }

    /// For a power, whose own `exp` says nothing of its base.
    pub(super) fn take_traits_of(self, base: Self) {
        let Traits { is_stepwise, reads_row, is_constant, extents, .. } = self.traits();
        let traits = Traits { is_stepwise, reads_row, is_constant, extents, ..base.traits() };
        self.graph.traits.borrow_mut()[self.id] = traits;
    }

    /// See [`Node::Sealed`].
    pub(super) fn sealed(self) -> Self {
        if self.known().is_some() { self } else { self.graph.intern(Node::Sealed(self.id), None) }
    }

    /// See [`Node::Frozen`].
    pub(super) fn frozen(self) -> Self {
        if self.known().is_some() { self } else { self.graph.intern(Node::Frozen(self.id), None) }
    }

    /// The value, if it depends on literals and parameters alone.
    pub fn known(self) -> Option<f64> {
        self.graph.nodes.borrow()[self.id].1
    }

    pub fn literal(self) -> Option<f64> {
        self.known().filter(|_| matches!(self.node(), Node::Literal(_)))
    }

    pub fn is(self, literal: f64) -> bool {
        self.literal() == Some(literal)
    }

    /// The operands, if this is `op` and not known.
    pub(super) fn operands_of(self, op: Op) -> Option<[Self; 4]> {
        match self.node() {
            Node::Apply(found, ids) if found == op && self.known().is_none() => Some(ids.map(|id| self.graph.at(id))),
            _ => None,
        }
    }

    /// A known factor, and the rest.
    pub(super) fn factored(self) -> (Self, Self) {
        match self.operands_of(Op::Mul) {
            Some([factor, rest, ..]) if factor.known().is_some() => (factor, rest),
            _ if self.known().is_some() => (self, self.constant(1.0)),
            _ => (self.constant(1.0), self),
        }
    }

    /// A literal in the same graph.
    pub fn constant(self, value: f64) -> Self {
        self.graph.literal(value)
    }

    /// An operation of one operand.
    pub fn map(self, op: Op) -> Self {
        self.graph.apply(op, &[self])
    }

    pub fn sqrt(self) -> Self {
        self.map(Op::Sqrt)
    }

    /// The angle of the point (`x`, self).
    pub fn atan2(self, x: Self) -> Self {
        self.graph.apply(Op::Atan2, &[self, x])
    }

    pub fn min(self, other: Self) -> Self {
        self.graph.apply_commuting(Op::Min, [self, other])
    }

    pub fn max(self, other: Self) -> Self {
        self.graph.apply_commuting(Op::Max, [self, other])
    }

    /// `then` where `test` holds between this and `right`, and `otherwise` elsewhere.
    pub fn choose(self, test: Test, right: Self, then: Self, otherwise: Self) -> Self {
        if let (Some(left), Some(right)) = (self.literal(), right.literal()) {
            return if test.holds(left, right) { then } else { otherwise };
        }
        if then == otherwise {
            return then;
        }
        // Asking whether a comparison came out false is that comparison.
        if let Node::Apply(Op::Choose(inner), ids) = self.node()
            && let [a, b, yes, no] = ids.map(|id| self.graph.at(id))
            && let (Some(yes), Some(no), Some(right)) = (yes.literal(), no.literal(), right.literal())
        {
            let pick = |value| if test.holds(value, right) { then } else { otherwise };
            return a.choose(inner, b, pick(yes), pick(no));
        }
        self.graph.apply(Op::Choose(test), &[self, right, then, otherwise])
    }

    /// 1 where `test` holds between this and `right`, and 0 elsewhere.
    pub fn compare(self, test: Test, right: Self) -> Self {
        self.choose(test, right, self.constant(1.0), self.constant(0.0))
    }

    /// `then` where this is not zero.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        self.choose(Test::Equal, self.constant(0.0), otherwise, then)
    }

    pub fn pow(self, exponent: Self) -> Self {
        let zero = self.constant(0.0);
        let one = self.constant(1.0);
        match exponent.known() {
            Some(power) if power.abs() <= LARGEST_EXPANDED_POWER && (2.0 * power).fract() == 0.0 => {
                let root = if power.fract() == 0.0 { one } else { self.sqrt() };
                let magnitude = self.whole_power(power.abs() as u32) * root;
                if power < 0.0 { one / magnitude } else { magnitude }
            }
            _ => {
                let not_positive = exponent.select(self.constant(f64::INFINITY), one);
                let at_zero = zero.choose(Test::Less, exponent, zero, not_positive);
                if exponent.known().is_some() || !exponent.traits().is_constant {
                    return self.select((exponent * self.map(Op::Log)).map(Op::Exp), at_zero);
                }
                // Those of an array's exponents that are whole must act as if they were multiplied out.
                let excess = exponent - (exponent * 0.5).map(Op::Floor) * 2.0;
                let if_negative = excess.select(excess.choose(Test::Equal, one, -one, self.constant(f64::NAN)), one);
                let sign = self.choose(Test::Less, zero, if_negative.frozen(), one);
                let power = sign * (exponent * self.map(Op::Abs).map(Op::Log)).map(Op::Exp);
                self.select(power, exponent.choose(Test::Equal, one, self, at_zero))
            }
        }
    }

    fn whole_power(self, power: u32) -> Self {
        match power {
            0 => self.constant(1.0),
            _ if power % 2 == 1 => self * self.whole_power(power - 1),
            _ => {
                let root = self.whole_power(power / 2);
                root * root
            }
        }
    }
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Add for Expr<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let (first, rest) = self.factored();
        let (second, other_rest) = other.factored();
        match (first.literal(), second.literal()) {
            _ if self.is(0.0) => other,
            _ if other.is(0.0) => self,
            // Parameters stay apart: (1 − δ)·x would round a small step away, where x − δ·x does not.
            (Some(first), Some(second)) if rest == other_rest => rest * (first + second),
            _ => self.graph.apply_commuting(Op::Add, [self, other]),
        }
    }
}

impl Mul for Expr<'_> {
    type Output = Self;

    /// Known factors move outwards, where they meet and cancel.
    fn mul(self, other: Self) -> Self {
        let product = |left: Self, right: Self| match () {
            _ if left.is(0.0) || right.is(1.0) => left,
            _ if right.is(0.0) || left.is(1.0) => right,
            _ => self.graph.apply_commuting(Op::Mul, [left, right]),
        };
        let (first, rest) = self.factored();
        let (second, other_rest) = other.factored();
        product(product(first, second), product(rest, other_rest))
    }
}

impl Div for Expr<'_> {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let quotient = |top: Self, bottom: Self| self.graph.apply(Op::Div, &[top, bottom]);
        match (self.known(), other.known()) {
            _ if other.is(1.0) => self,
            (None, Some(_)) => self.mul(quotient(self.constant(1.0), other)),
            _ => quotient(self, other),
        }
    }
}

impl Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Sub for Expr<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Add<f64> for Expr<'_> {
    type Output = Self;

    fn add(self, other: f64) -> Self {
        self + self.constant(other)
    }
}

impl Mul<f64> for Expr<'_> {
    type Output = Self;

    fn mul(self, other: f64) -> Self {
        self * self.constant(other)
    }
}
