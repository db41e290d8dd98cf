//! Logarithms and quotients of exponentials, in forms that cannot overflow.
//!
//! A value is taken apart into terms w·eᵃ. A sum of terms is the single term (Σ w·eᵃ⁻ᵐ)·eᵐ, where m is the largest
//! exponent. The logarithm of a term, or the quotient of two, then needs no large exponential. Any other formula makes
//! the same nodes in the same order as plain arithmetic would, since that order decides how it is rounded.

use super::graph::Node;
use super::shaped::{ArrayOp, Fold};
use super::{Expr, Op, Test};
use std::collections::HashMap;

/// Products and quotients are taken apart to this depth, which the stack can bear.
const DEEPEST: usize = 300;
/// Other known weights go into the exponent, where f32 can hold them.
const MODERATE_WEIGHTS: std::ops::Range<f64> = 1e-10..1e10;
/// Bounds eᵃ⁻ᵐ for a term whose weight is 0, and whose exponent m therefore ignores.
const LARGEST_EXCESS: f64 = 80.0;

/// weight·e^exponent.
#[derive(Clone, Copy)]
struct Term<'g> {
    weight: Expr<'g>,
    exponent: Expr<'g>,
}

impl<'g> Term<'g> {
    fn new(weight: Expr<'g>, exponent: Expr<'g>) -> Self {
        match weight.known().map(f64::abs) {
            Some(size) if size.is_normal() && !MODERATE_WEIGHTS.contains(&size) && exponent.known().is_none() => {
                Self { weight: weight / weight.map(Op::Abs), exponent: exponent + weight.map(Op::Abs).map(Op::Log) }
            }
            _ => Self { weight, exponent },
        }
    }

    fn plain(value: Expr<'g>) -> Self {
        Self { weight: value, exponent: value.constant(0.0) }
    }

    fn sigmoid(weight: Expr<'g>, argument: Expr<'g>) -> Self {
        Self::new(weight, -(-argument).map(Op::Softplus))
    }

    fn is_positive(&self) -> bool {
        self.weight.known().is_some_and(|weight| weight > 0.0)
    }

    /// log(self / other), for positive terms.
    fn log_odds(self, other: Self) -> Expr<'g> {
        self.exponent - other.exponent + (self.weight.map(Op::Log) - other.weight.map(Op::Log))
    }

    /// exponent − shift. Fused with a product, it would keep that product's rounding error, which may be huge.
    fn excess(self, shift: Expr<'g>) -> Expr<'g> {
        self.exponent.sealed() - shift.sealed()
    }

    /// The exponent, unless the weight is 0.
    fn height(self) -> Expr<'g> {
        let [zero, lowest] = [0.0, f32::MIN.into()].map(|value| self.weight.constant(value));
        if self.weight.known().is_some() {
            self.exponent
        } else {
            self.weight.choose(Test::Equal, zero, lowest, self.exponent)
        }
    }

    /// The term over e^shift.
    fn shifted(self, shift: Expr<'g>) -> Expr<'g> {
        match (self.weight.known(), self.excess(shift)) {
            (Some(_), excess) => self.weight * excess.map(Op::Exp),
            (None, excess) => self.weight * excess.min(shift.constant(LARGEST_EXCESS)).map(Op::Exp),
        }
    }
}

/// The `log`, `/` and `^` of one formula.
#[derive(Default)]
pub(super) struct Stabiliser<'g> {
    pub has_rewritten: bool,
    /// The base and the exponent of each node that is a power and no product.
    powers: HashMap<usize, (Expr<'g>, Expr<'g>)>,
    /// The nodes that have been made single terms.
    gathered: HashMap<usize, Term<'g>>,
}

impl<'g> Stabiliser<'g> {
    pub fn log(&mut self, argument: Expr<'g>) -> Expr<'g> {
        let traits = argument.traits();
        if (traits.has_exp || traits.has_sigmoid) && !is_raised_sigmoid(argument) {
            let Term { weight, exponent } = self.term(argument, 0);
            self.has_rewritten = true;
            // Otherwise it has no value, which the plain form's derivative shows.
            if weight.known().is_none_or(|weight| weight > 0.0) {
                return weight.map(Op::Log) + exponent;
            }
        }
        argument.map(Op::Log)
    }

    /// As it stands, unless it is a form of `softplus`.
    pub fn log1p(&mut self, argument: Expr<'g>) -> Expr<'g> {
        let (factor, rest) = argument.factored();
        let is_growth = rest.operands_of(Op::Exp).is_some() && factor.known().is_some_and(|factor| factor > 0.0);
        if is_growth || rest.operands_of(Op::Sigmoid).is_some() && factor.is(-1.0) {
            return self.log(argument + 1.0);
        }
        argument.map(Op::Log1p)
    }

    pub fn quotient(&mut self, top: Expr<'g>, bottom: Expr<'g>) -> Expr<'g> {
        if !bottom.traits().has_exp_sum {
            return top / bottom;
        }
        self.has_rewritten = true;
        let above = if top.traits().has_exp { self.terms(top, 0) } else { vec![Term::plain(top)] };
        let below = self.terms(bottom, 0);
        if let [first, second] = below[..]
            && below.iter().all(Term::is_positive)
            && above.iter().all(|term| term.exponent == first.exponent || term.exponent == second.exponent)
        {
            return top.graph.sum(above.iter().map(|term| {
                let (own, other) = if term.exponent == first.exponent { (first, second) } else { (second, first) };
                term.weight / own.weight * own.log_odds(other).map(Op::Sigmoid)
            }));
        }
        let Term { weight, exponent } = self.term(bottom, 0);
        top.graph.sum(above.iter().map(|term| term.weight * term.excess(exponent).map(Op::Exp))) / weight
    }

    pub fn power(&mut self, base: Expr<'g>, exponent: Expr<'g>) -> Expr<'g> {
        if base.traits().has_exp_sum && exponent.known().is_some_and(|exponent| exponent < 0.0) {
            let reciprocal = self.power(base, -exponent);
            return self.quotient(base.constant(1.0), reciprocal);
        }
        let power = base.pow(exponent);
        if power != base && matches!(power.node(), Node::Apply(Op::Choose(_), _)) {
            self.powers.insert(power.id, (base, exponent));
            power.take_traits_of(base);
        }
        power
    }

    /// A value as one term.
    fn term(&mut self, value: Expr<'g>, depth: usize) -> Term<'g> {
        if let Some(&term) = self.gathered.get(&value.id) {
            return term;
        }
        let term = match self.terms(value, depth)[..] {
            [] => Term::plain(value.constant(0.0)),
            [only] => only,
            ref several => gather(several),
        };
        *self.gathered.entry(value.id).or_insert(term)
    }

    /// A value as a sum of terms, none of which is known to be 0.
    fn terms(&mut self, value: Expr<'g>, depth: usize) -> Vec<Term<'g>> {
        let mut plain = Vec::new();
        let mut others = Vec::new();
        let mut waiting = vec![(value.constant(1.0), value)];
        while let Some((weight, next)) = waiting.pop() {
            let (factor, next) = next.factored();
            let weight = weight * factor;
            match next.operands_of(Op::Add) {
                _ if weight.known() == Some(0.0) => {}
                _ if !(next.traits().has_exp || next.traits().has_sigmoid) => plain.push(weight * next),
                Some([left, right, ..]) => waiting.extend([(weight, right), (weight, left)]),
                None => others.push((weight, next)),
            }
        }
        plain.sort_by(|a, b| a.known().unwrap_or(f64::MIN).total_cmp(&b.known().unwrap_or(f64::MIN)));
        let mut terms = Vec::new();
        for (weight, part) in others {
            // c − w·sigmoid(z) is (c − w) + w·sigmoid(−z), in which nothing cancels.
            if let (Some([argument, ..]), Some(constant)) = (part.operands_of(Op::Sigmoid), plain.last_mut())
                && weight
                    .known()
                    .zip(constant.known())
                    .is_some_and(|(weight, constant)| (-constant..0.0).contains(&weight))
            {
                *constant = *constant + weight;
                terms.push(Term::sigmoid(-weight, -argument));
            } else {
                let term = self.factorise(part, depth + 1);
                terms.push(Term::new(weight * term.weight, term.exponent));
            }
        }
        terms.push(Term::plain(value.graph.sum(plain)));
        terms.retain(|term| term.weight.known() != Some(0.0));
        terms
    }

    /// A value that is no sum, as one term.
    fn factorise(&mut self, value: Expr<'g>, depth: usize) -> Term<'g> {
        let (op, ids) = match (value.node(), depth) {
            (Node::Apply(op, ids), ..DEEPEST) => (op, ids),
            (Node::Array(op, [id, ..]), ..DEEPEST) => {
                return self.factorise_array(value, op, value.graph.at(id), depth);
            }
            _ => return Term::plain(value),
        };
        if let Some(&(base, power)) = self.powers.get(&value.id) {
            let base = self.term(base, depth);
            return Term { weight: base.weight.pow(power), exponent: base.exponent * power };
        }
        let [a, b, c, d] = ids.map(|id| value.graph.at(id));
        let mut term = |part| self.term(part, depth);
        let (weight, exponent) = match op {
            Op::Exp => (a.constant(1.0), a),
            Op::Sigmoid => return Term::sigmoid(a.constant(1.0), a),
            Op::Sqrt => (term(a).weight.sqrt(), term(a).exponent * 0.5),
            Op::Mul => (term(a).weight * term(b).weight, term(a).exponent + term(b).exponent),
            Op::Div => (term(a).weight / term(b).weight, term(a).exponent - term(b).exponent),
            Op::Choose(test) => {
                let then = term(c);
                let otherwise = term(d);
                (a.choose(test, b, then.weight, otherwise.weight), a.choose(test, b, then.exponent, otherwise.exponent))
            }
            _ => return Term::plain(value),
        };
        Term { weight, exponent }
    }

    /// The same for an operation on a whole array.
    fn factorise_array(&mut self, value: Expr<'g>, op: ArrayOp, operand: Expr<'g>, depth: usize) -> Term<'g> {
        let extents = operand.extents();
        match op {
            ArrayOp::View(view) => {
                let Term { weight, exponent } = self.term(operand, depth);
                Term { weight: weight.viewed(extents, view), exponent: exponent.viewed(extents, view) }
            }
            ArrayOp::Reduce { fold: Fold::Sum, axes, rows: None } => {
                let term = self.term(operand, depth);
                let shift = term.height().reduced(Fold::Max, axes, extents).frozen();
                Term { weight: term.shifted(shift).reduced(Fold::Sum, axes, extents).sealed(), exponent: shift }
            }
            _ => Term::plain(value),
        }
    }
}

/// A sum of two or more terms as one.
fn gather<'g>(terms: &[Term<'g>]) -> Term<'g> {
    let graph = terms[0].weight.graph;
    if let [varying, constant] = *terms
        && terms.iter().all(Term::is_positive)
        && constant.exponent.is(0.0)
    {
        return Term { weight: constant.weight, exponent: varying.log_odds(constant).map(Op::Softplus) };
    }
    let zero = graph.literal(0.0);
    // The value does not depend on the shift, so neither does any derivative.
    let shift = terms.iter().map(|term| term.height()).reduce(Expr::max).unwrap_or(zero).frozen();
    Term { weight: graph.sum(terms.iter().map(|term| term.shifted(shift))).sealed(), exponent: shift }
}

/// Whether this is c + w·sigmoid(z) with positive c and w, whose logarithm is sound as it stands.
fn is_raised_sigmoid(value: Expr) -> bool {
    let is_positive = |value: Expr| value.known().is_some_and(|value| value > 0.0);
    let is_sigmoid = |value: Expr| value.operands_of(Op::Sigmoid).is_some();
    let is_scaled =
        |value: Expr| value.operands_of(Op::Mul).is_some_and(|[w, rest, ..]| is_positive(w) && is_sigmoid(rest));
    value.operands_of(Op::Add).is_some_and(|[c, rest, ..]| is_positive(c) && (is_sigmoid(rest) || is_scaled(rest)))
}
