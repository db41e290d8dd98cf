//! Reverse-mode differentiation.
//!
//! Sending a zero down a branch that was not taken would meet that branch's NaNs, as in `if(x > 0, sqrt(x), 0)`.
//! So an adjoint carries the conditions under which it counts, and they are applied only where adjoints are added.

use super::graph::Node;
use super::shaped::{ArrayOp, Extents, Fold};
use super::{Expr, Op, RowRange, Test};
use std::collections::BTreeMap;
use std::f64::consts::FRAC_2_SQRT_PI;

#[derive(Clone, Copy, PartialEq)]
struct Condition<'g> {
    left: Expr<'g>,
    test: Test,
    right: Expr<'g>,
}

#[derive(Clone)]
struct Adjoint<'g> {
    /// Each condition, outermost first, and whether it must hold or fail.
    guards: Vec<(Condition<'g>, bool)>,
    value: Expr<'g>,
}

/// The adjoints that have reached each node. All of a node's have come once it is the last.
type Waiting<'g> = BTreeMap<usize, Vec<Adjoint<'g>>>;

impl<'g> Expr<'g> {
    /// The derivatives with respect to the coordinates of a [point](super::Graph::point).
    /// At a kink they are those of one side, or 0.
    pub fn gradient(self, inputs: &[Self]) -> Vec<Self> {
        let mut gradient = vec![self.constant(0.0); inputs.len()];
        let mut waiting = BTreeMap::from([(self.id, vec![Adjoint { guards: Vec::new(), value: self.constant(1.0) }])]);
        while let Some((id, adjoints)) = waiting.pop_last() {
            let result = self.graph.at(id);
            let adjoints = with_stretches_joined(adjoints);
            if let Some(place) = inputs.iter().position(|input| *input == result) {
                gradient[place] = gradient[place] + total(&Vec::from_iter(&adjoints), 0, &|adjoint| adjoint.value);
            } else if let Node::Apply(Op::Mean(rows), [term, ..]) = result.node() {
                for (slope, of_row) in gradient.iter_mut().zip(self.graph.at(term).gradient(inputs)) {
                    let mean = of_row.mean_over(rows);
                    *slope = *slope + total(&Vec::from_iter(&adjoints), 0, &|adjoint| adjoint.value * mean);
                }
            } else if let Some(rows) = result.array_op().and_then(|(op, _)| op.rows()) {
                pass_through_rows(result, rows, adjoints, &mut waiting);
            } else {
                pass_back(result, adjoints, &mut waiting);
            }
        }
        gradient
    }
}

/// Gives the operands of a node their shares of its adjoints.
fn pass_back<'g>(result: Expr<'g>, adjoints: Vec<Adjoint<'g>>, waiting: &mut Waiting<'g>) {
    let is_of_elements = |condition: &Condition| condition.extents() != Extents::ONE;
    match result.node() {
        Node::Sealed(inner) | Node::Coordinate(inner, _) => waiting.entry(inner).or_default().extend(adjoints),
        _ if result.traits().is_stepwise => {}
        Node::Apply(op, operands) => {
            let Adjoint { guards, value } = merged(adjoints);
            for (operand, value, guard) in pull_back(op, operands.map(|id| result.graph.at(id)), result, value) {
                let mut share = Adjoint { guards: guards.iter().copied().chain(guard).collect(), value };
                let broadcast = result.extents().long_axes() & !operand.extents().long_axes();
                if broadcast != 0 {
                    share = share.applied_from(is_of_elements);
                    share.value = share.value.reduced(Fold::Sum, broadcast, result.extents());
                }
                waiting.entry(operand.id).or_default().push(share);
            }
        }
        Node::Array(op, _) => {
            // What a gather passes back is added up over the rows as it is scattered.
            let adjoint = merged(adjoints)
                .applied_from(|condition| is_of_elements(condition) || op == ArrayOp::Gather && condition.reads_row());
            for (operand, value) in result.array_shares(adjoint.value) {
                waiting.entry(operand.id).or_default().push(Adjoint { guards: adjoint.guards.clone(), value });
            }
        }
        _ => {}
    }
}

/// Takes the adjoints of a sum over rows through all that depends on the row, and sums them where they leave that.
fn pass_through_rows<'g>(sum: Expr<'g>, rows: RowRange, adjoints: Vec<Adjoint<'g>>, outside: &mut Waiting<'g>) {
    let mut waiting = Waiting::new();
    pass_back(sum, adjoints, &mut waiting);
    while let Some((id, adjoints)) = waiting.pop_last() {
        let result = sum.graph.at(id);
        if result.traits().reads_row {
            pass_back(result, with_stretches_joined(adjoints), &mut waiting);
        } else {
            let summed = |adjoint: Adjoint<'g>| {
                let adjoint = adjoint.applied_from(Condition::reads_row);
                Adjoint { value: adjoint.value.summed_over(rows), ..adjoint }
            };
            outside.entry(id).or_default().extend(adjoints.into_iter().map(summed));
        }
    }
}

impl Condition<'_> {
    fn extents(&self) -> Extents {
        self.left.extents().common(self.right.extents())
    }

    fn reads_row(&self) -> bool {
        self.left.traits().reads_row || self.right.traits().reads_row
    }
}

impl<'g> Adjoint<'g> {
    /// With its guards made part of its value, from the first that cannot be carried further.
    fn applied_from(mut self, must_apply: impl Fn(&Condition<'g>) -> bool) -> Self {
        let Some(depth) = self.guards.iter().position(|(condition, _)| must_apply(condition)) else { return self };
        // Cells are finite, so they may stay outside, where a sum over rows is still a product of matrices.
        let (factor, rest) = self.value.factored();
        let (guarded, finite) = match rest.operands_of(Op::Mul) {
            Some([cells, other, ..] | [other, cells, ..]) if cells.is_cells() => (factor * other, cells),
            _ => (self.value, self.value.constant(1.0)),
        };
        self.value = total(&[&self], depth, &|_| guarded) * finite;
        self.guards.truncate(depth);
        self
    }
}

/// See [`Expr::join_stretches`].
fn with_stretches_joined(adjoints: Vec<Adjoint<'_>>) -> Vec<Adjoint<'_>> {
    let is_spread = |adjoint: &Adjoint| matches!(adjoint.value.node(), Node::Array(ArrayOp::Spread(..), _));
    let (spread, mut others): (Vec<_>, Vec<_>) =
        adjoints.into_iter().partition(|adjoint| adjoint.guards.is_empty() && is_spread(adjoint));
    let mut terms: Vec<Expr> = spread.into_iter().map(|adjoint| adjoint.value).collect();
    let joined = Expr::join_stretches(&mut terms);
    others.extend(terms.into_iter().chain(joined).map(|value| Adjoint { guards: Vec::new(), value }));
    others
}

/// One adjoint for all that reach a node, which counts where any of them does.
fn merged<'g>(adjoints: Vec<Adjoint<'g>>) -> Adjoint<'g> {
    let all: Vec<&Adjoint> = adjoints.iter().collect();
    let first = &all[0].guards;
    let shared = (0..first.len()).take_while(|&at| all.iter().all(|one| one.guards.get(at) == first.get(at))).count();
    let mut guards = first[..shared].to_vec();
    let value = total(&all, shared, &|adjoint| adjoint.value);
    if all.iter().all(|adjoint| adjoint.guards.len() > shared) {
        let reached = total(&all, shared, &|_| value.constant(1.0));
        guards.push((Condition { left: reached, test: Test::Equal, right: value.constant(0.0) }, false));
    }
    Adjoint { guards, value }
}

/// The sum of the terms of some adjoints, as a tree of choices on their guards from `depth` on.
fn total<'g>(adjoints: &[&Adjoint<'g>], depth: usize, term: &dyn Fn(&Adjoint<'g>) -> Expr<'g>) -> Expr<'g> {
    let graph = adjoints[0].value.graph;
    let mut sum = graph.literal(0.0);
    let mut branches: BTreeMap<_, (Condition, [Vec<&Adjoint>; 2])> = BTreeMap::new();
    for &adjoint in adjoints {
        match adjoint.guards.get(depth) {
            None => sum = sum + term(adjoint),
            Some(&(condition, holds)) => {
                let key = (condition.left.id, condition.test as u8, condition.right.id);
                branches.entry(key).or_insert((condition, Default::default())).1[usize::from(holds)].push(adjoint);
            }
        }
    }
    branches.into_values().fold(sum, |sum, (Condition { left, test, right }, sides)| {
        let [otherwise, then] =
            sides.map(|side| if side.is_empty() { graph.literal(0.0) } else { total(&side, depth + 1, term) });
        sum + left.choose(test, right, then, otherwise)
    })
}

/// An operand, its share of the adjoint, and any further guard on that.
type Share<'g> = (Expr<'g>, Expr<'g>, Option<(Condition<'g>, bool)>);

fn pull_back<'g>(op: Op, [a, b, c, d]: [Expr<'g>; 4], result: Expr<'g>, adjoint: Expr<'g>) -> Vec<Share<'g>> {
    let zero = a.constant(0.0);
    let one = a.constant(1.0);
    let scaled = |slope: Expr<'g>| vec![(a, adjoint * slope, None)];
    let guarded =
        |operand, left, test, right, holds| (operand, adjoint, Some((Condition { left, test, right }, holds)));
    match op {
        Op::Add => vec![(a, adjoint, None), (b, adjoint, None)],
        Op::Mul if a == b => scaled(a * 2.0),
        Op::Mul => vec![(a, adjoint * b, None), (b, adjoint * a, None)],
        Op::Div => vec![(a, adjoint / b, None), (b, -(adjoint / b * result), None)],
        // An operand counts unless it is seen to lose, so that a NaN is passed on.
        Op::Min => vec![guarded(a, b, Test::Less, a, false), guarded(b, a, Test::AtMost, b, false)],
        Op::Max => vec![guarded(a, a, Test::Less, b, false), guarded(b, b, Test::AtMost, a, false)],
        Op::Abs => scaled(zero.choose(Test::Less, a, one, a.choose(Test::Less, zero, -one, a))),
        Op::Sqrt => scaled(result.select(one / result, zero) * 0.5),
        Op::Exp => scaled(result),
        // 1/a alone would let a particle go on where the formula has no value.
        Op::Log => scaled(a.choose(Test::Less, zero, a.constant(f64::NAN), one / a)),
        Op::Sin => scaled(a.map(Op::Cos)),
        Op::Cos => scaled(-a.map(Op::Sin)),
        Op::Tanh => scaled(one - result * result),
        Op::Softplus => scaled(a.map(Op::Sigmoid)),
        Op::Sigmoid => scaled(result * (one - result)),
        Op::Expm1 => scaled(a.map(Op::Exp)),
        Op::Log1p => scaled(a.choose(Test::Less, -one, a.constant(f64::NAN), one / (a + 1.0))),
        Op::Atan2 => {
            let square = a * a + b * b;
            let share = square.select(adjoint / square, zero);
            vec![(a, share * b, None), (b, -(share * a), None)]
        }
        Op::Erf => scaled((-(a * a)).map(Op::Exp) * FRAC_2_SQRT_PI),
        Op::Erfc => scaled((-(a * a)).map(Op::Exp) * -FRAC_2_SQRT_PI),
        Op::Lgamma => scaled(a.digamma()),
        Op::Choose(test) => vec![guarded(c, a, test, b, true), guarded(d, a, test, b, false)],
        Op::Floor | Op::Cell(_) => Vec::new(),
        Op::Mean(_) => unreachable!("the derivative of a mean is the mean of the derivative"),
        Op::Neg | Op::Sub | Op::MulAdd | Op::MulSub => unreachable!("only lowering makes {op:?}"),
    }
}
