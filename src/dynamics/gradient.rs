//! How a step estimates the gradient.

use super::builder::{ProgramBuilder, plus, scaled};
use super::schedule::Interval;
use crate::error::Result;
use crate::formula::{Expr, Input, Test, Variate, Word};
use crate::method::{Method, Plan};
use crate::random::{Law, Purpose};

/// An estimate g of ∇U.
#[derive(Debug, Clone, Copy)]
pub enum Gradient {
    /// ∇U itself, from the model's formula; for a finite sum, the mean over all rows.
    Exact,
    /// Σ (c/δ) ∇Uᵢ over what a method draws from a table of so many rows. A step may take one such estimate.
    Minibatch { method: Method, rows: u32 },
}

impl Gradient {
    pub fn method(self) -> Option<Method> {
        if let Self::Minibatch { method, .. } = self { Some(method) } else { None }
    }

    /// −δ·g(x), at any point x. The step is part of a method's coefficients, and so costs no multiplication.
    pub(super) fn displacement<'g>(
        self,
        builder: &mut ProgramBuilder<'g>,
        x: &[Expr<'g>],
        interval: Interval<'g>,
    ) -> Result<Vec<Expr<'g>>> {
        match self {
            Self::Exact => Ok(scaled(&builder.model.exact_drift(x, interval.time)?, interval.size)),
            Self::Minibatch { method, rows } => {
                let step_size = interval.size.known().expect("a method's coefficients are constants");
                weighted_drifts(builder, x, interval.time, &method.plan(step_size, rows))
            }
        }
    }
}

/// −Σ c ∇Uᵢ(x), with a substep for each slot of the plan.
fn weighted_drifts<'g>(
    builder: &mut ProgramBuilder<'g>,
    x: &[Expr<'g>],
    time: Expr<'g>,
    plan: &Plan,
) -> Result<Vec<Expr<'g>>> {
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
    let drift = builder.model.drift(x, time, row)?;
    let mut coefficient = of_group(&|group| graph.parameter(plan.groups()[group].base));

    // The mean of a group's z is known only at its end, so its share is taken off in the step.
    let mut corrections = vec![zero; x.len()];
    for (place, group) in plan.groups().iter().enumerate().filter(|(_, group)| group.jitter != 0.0) {
        let member = of_group(&|other| graph.literal(f64::from(other == place)));
        let jitter = member * normal[0] * graph.parameter(group.jitter);
        coefficient = coefficient + jitter;
        let mean_jitter = builder.sums(&[jitter])[0] / graph.parameter(group.count.into());
        corrections = plus(&corrections, &scaled(&builder.sums(&scaled(&drift, member)), -mean_jitter));
    }
    Ok(plus(&builder.sums(&scaled(&drift, coefficient)), &corrections))
}
