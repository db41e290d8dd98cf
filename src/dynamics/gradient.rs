//! How a step estimates the gradient.

use super::builder::{ProgramBuilder, plus, scaled};
use super::schedule::Interval;
use crate::error::Result;
use crate::formula::{Expr, Input, Test, Variate, Word};
use crate::method::Method;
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

/// −Σ c ∇Uᵢ(x), with a substep for each slot of the method's plan.
fn weighted_drifts<'g>(
    builder: &mut ProgramBuilder<'g>,
    x: &[Expr<'g>],
    Interval { time, size, factor, nominal }: Interval<'g>,
    Minibatch { method, rows, control_variate }: Minibatch,
) -> Result<Vec<Expr<'g>>> {
    let plan = &method.plan(nominal, rows);
    // The factors on a group's base and on its jitter, under a schedule.
    let scales = |group| method.follows_root(group).map(|is_root| if is_root { factor.sqrt() } else { factor });
    let graph = builder.model.graph;
    let slot = builder.slot();
    let zero = builder.literal(0.0);
    builder.substeps = plan.slots() as u64;
    let rows = move |count: usize| {
        let word = |slot| Word { purpose: Purpose::Index as u32, index: 2 * slot };
        (0..count as u32).map(|slot| graph.input(Input::Random(Variate::Row, word(slot)))).collect()
    };
    let is_drawn = plan.groups().iter().any(|group| group.in_order == 0);
    let drawn = builder.substep.draw_with(Purpose::Index, 2, is_drawn.into(), rows);
    let is_jittered = plan.groups().iter().any(|group| group.jitter != 0.0);
    let normal = builder.substep.draw(Law::Gaussian, Purpose::Coefficient, graph.literal(1.0), is_jittered.into());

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
    let mut drift = builder.model.drift(x, time, row)?;
    let constants = |values: &[f64]| values.iter().map(|&value| graph.parameter(value)).collect::<Vec<_>>();
    if let Some(ControlVariate { point, .. }) = control_variate {
        drift = plus(&drift, &scaled(&builder.model.drift(&constants(point), time, row)?, graph.literal(-1.0)));
    }
    let mut coefficient = of_group(&|group| graph.parameter(plan.groups()[group].base) * scales(group)[0]);

    // The mean of a group's z is known only at its end, so its share is taken off in the step.
    let mut corrections = control_variate.map_or(vec![zero; x.len()], |at| scaled(&constants(&at.force), size));
    for (place, group) in plan.groups().iter().enumerate().filter(|(_, group)| group.jitter != 0.0) {
        let member = of_group(&|other| graph.literal(f64::from(other == place)));
        let jitter = member * normal[0] * graph.parameter(group.jitter) * scales(place)[1];
        coefficient = coefficient + jitter;
        let mean_jitter = builder.sums(&[jitter])[0] / graph.parameter(group.count.into());
        corrections = plus(&corrections, &scaled(&builder.sums(&scaled(&drift, member)), -mean_jitter));
    }
    Ok(plus(&builder.sums(&scaled(&drift, coefficient)), &corrections))
}
