//! How a step estimates the gradient.

use super::builder::{ProgramBuilder, plus, scaled};
use super::schedule::Interval;
use crate::error::Result;
use crate::formula::{ArrayOp, Expr, Input, RowRange, Test, Variate, Word};
use crate::method::{Method, Plan};
use crate::random::{Law, Purpose};

/// An estimate g of ∇U.
#[derive(Debug, Clone, Copy)]
pub enum Gradient<'a> {
    /// ∇U itself, from the model's formula; for a finite sum, the mean over all rows.
    Exact,
    Minibatch(Minibatch<'a>),
}

/// Σ (c/δ) ∇Uᵢ over what a method draws from a table. A step may take one such estimate, at its start.
#[derive(Debug, Clone, Copy)]
pub struct Minibatch<'a> {
    pub method: Method,
    pub rows: u32,
    /// With it, the estimate is ∇U(ŵ) + Σ (c/δ)(∇Uᵢ(x) − ∇Uᵢ(ŵ)).
    pub control_variate: Option<&'a ControlVariate>,
}

/// A point ŵ, and −∇U there.
#[derive(Debug, Clone)]
pub struct ControlVariate {
    pub point: Vec<f64>,
    pub force: Vec<f64>,
}

impl Gradient<'_> {
    pub fn method(self) -> Option<Method> {
        if let Self::Minibatch(minibatch) = self { Some(minibatch.method) } else { None }
    }

    /// −δ·g(x), at any point x. The step is part of a method's coefficients, and so costs no multiplication.
    pub(super) fn displacement<'g>(
        self,
        builder: &mut ProgramBuilder<'g>,
        x: &[Expr<'g>],
        interval: Interval<'g>,
    ) -> Result<Vec<Expr<'g>>> {
        match self {
            Self::Exact => Ok(scaled(&self.force(builder, x, interval)?, interval.size)),
            Self::Minibatch(minibatch) => weighted_drifts(builder, x, interval, minibatch),
        }
    }

    /// −g(x).
    pub(super) fn force<'g>(
        self,
        builder: &mut ProgramBuilder<'g>,
        x: &[Expr<'g>],
        interval: Interval<'g>,
    ) -> Result<Vec<Expr<'g>>> {
        match self {
            Self::Exact => builder.model.exact_drift(x, interval.time),
            Self::Minibatch(_) => {
                Ok(scaled(&self.displacement(builder, x, interval)?, builder.literal(1.0) / interval.size))
            }
        }
    }
}

/// −Σ c ∇Uᵢ(x) over the slots of the method's plan. Each is a substep, or a row of one pass if arrays are kept whole.
fn weighted_drifts<'g>(
    builder: &mut ProgramBuilder<'g>,
    x: &[Expr<'g>],
    Interval { time, size, factor, nominal }: Interval<'g>,
    Minibatch { method, rows, control_variate }: Minibatch,
) -> Result<Vec<Expr<'g>>> {
    let plan = &method.plan(nominal, rows);
    // The factors on a group's base and on its jitter, under a schedule.
    let scales = |group| method.follows_root(group).map(|is_root| if is_root { factor.sqrt() } else { factor });
    let model = builder.model;
    let graph = model.graph;
    let pass = model.definition.keeps_arrays.then_some(RowRange { first: 0, count: plan.slots() as u32 });
    let slot = if pass.is_some() { graph.input(Input::Row) } else { builder.slot() };
    let zero = builder.literal(0.0);
    let [drawn, normal] = slot_draws(builder, plan);

    // The value that the slot's group has, of one for each group.
    let mut firsts = vec![zero];
    for group in plan.groups() {
        firsts.push(firsts[firsts.len() - 1] + graph.parameter(group.count.into()));
    }
    let of_group = |value: &dyn Fn(usize) -> Expr<'g>| {
        let later = |so_far, group: usize| slot.choose(Test::Less, firsts[group], so_far, value(group));
        (1..plan.groups().len()).fold(value(0), later)
    };
    let row = of_group(&|group| if plan.groups()[group].in_order == 1 { slot - firsts[group] } else { drawn[0] });
    let drift_of = |combine: &dyn Fn(Expr<'g>) -> Expr<'g>| -> Result<_> {
        let drift = model.drift_of(x, time, row, combine)?;
        let Some(ControlVariate { point, .. }) = control_variate else { return Ok(drift) };
        Ok(plus(&drift, &scaled(&model.drift_of(&model.numbers(point), time, row, combine)?, graph.literal(-1.0))))
    };
    let drift = if pass.is_some() { Vec::new() } else { drift_of(&|term| term)? };
    let mut coefficient = of_group(&|group| graph.parameter(plan.groups()[group].base) * scales(group)[0]);

    let mut corrections = control_variate.map_or(vec![zero; x.len()], |at| scaled(&model.numbers(&at.force), size));
    for (place, group) in plan.groups().iter().enumerate().filter(|(_, group)| group.jitter != 0.0) {
        let member = of_group(&|other| graph.literal(f64::from(other == place)));
        let jitter = member * normal[0] * graph.parameter(group.jitter) * scales(place)[1];
        coefficient = coefficient + jitter;
        let sum = pass.map_or_else(|| builder.sums(&[jitter])[0], |slots| jitter.summed_over(slots));
        let mean_jitter = sum / graph.parameter(group.count.into());
        if pass.is_some() {
            coefficient = coefficient - member * mean_jitter;
        } else {
            // The mean of a group's z is known only at its end, so its share is taken off in the step.
            corrections = plus(&corrections, &scaled(&builder.sums(&scaled(&drift, member)), -mean_jitter));
        }
    }
    let sums = match pass {
        Some(slots) => drift_of(&|term| (coefficient * term).summed_over(slots))?,
        None => builder.sums(&scaled(&drift, coefficient)),
    };
    Ok(plus(&sums, &corrections))
}

/// A slot's row and its normal value, each if the plan needs it.
fn slot_draws<'g>(builder: &mut ProgramBuilder<'g>, plan: &Plan) -> [Vec<Expr<'g>>; 2] {
    let graph = builder.model.graph;
    let word = |slot| Word { purpose: Purpose::Index as u32, index: 2 * slot };
    if builder.model.definition.keeps_arrays {
        let row = graph.array(ArrayOp::RowRandom(Variate::Row, word(0)), &[]);
        return [vec![row], vec![Law::Gaussian.of_row(Purpose::Coefficient, graph.literal(1.0))]];
    }
    builder.substeps = plan.slots() as u64;
    let rows = move |count: usize| {
        (0..count as u32).map(|slot| graph.input(Input::Random(Variate::Row, word(slot)))).collect()
    };
    let is_drawn = plan.groups().iter().any(|group| group.in_order == 0);
    let is_jittered = plan.groups().iter().any(|group| group.jitter != 0.0);
    [
        builder.substep.draw_with(Purpose::Index, 2, is_drawn.into(), rows),
        builder.substep.draw(Law::Gaussian, Purpose::Coefficient, graph.literal(1.0), is_jittered.into()),
    ]
}
