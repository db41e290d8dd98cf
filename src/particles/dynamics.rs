//! One chain: a model with its step size, its noise and, for a finite sum, its method.

use super::chain::{Chain, Noise, Start, plus, scaled};
use super::model::Model;
use crate::error::Result;
use crate::formula::{Expr, Graph, Input, Op, Program, Test, Variate, Word};
use crate::method::{Method, Plan};
use crate::random::{Law, Purpose};

#[derive(Clone, Copy)]
pub struct Dynamics<'m> {
    pub model: &'m Model,
    pub step_size: f64,
    pub noise: Noise,
    pub method: Option<Method>,
}

impl Dynamics<'_> {
    /// The κ of the minibatch noise, or 0.
    pub fn covariance(&self) -> f64 {
        self.method.map_or(0.0, |method| method.covariance(self.step_size))
    }

    /// The same without its diffusion.
    pub fn quiet(&self) -> Self {
        Self { noise: Noise { scale: 0.0, ..self.noise }, ..*self }
    }

    /// The program whose channels are the coordinates, and then those that `extend` returns.
    pub fn program(
        &self,
        start: &Start,
        extend: impl for<'g> FnOnce(&mut Chain<'g>, &[Expr<'g>]) -> Result<Vec<Expr<'g>>>,
    ) -> Result<Program> {
        let graph = Graph::default();
        let model = self.model.definition.instance(&graph);
        let mut chain = Chain::new(&model, self.step_size);
        let x = chain.position(start);
        let moved = match self.method.zip(self.model.table.as_ref()) {
            Some((method, table)) => chain.descended(&x, &method.plan(self.step_size, table.rows))?,
            None => chain.drifted(&x, chain.time(), chain.step_size)?,
        };
        chain.diffuse(&x, &moved, self.noise)?;
        let more = extend(&mut chain, &x)?;
        let name = self.method.map_or(self.noise.law.name().into(), |method| method.name().to_string() + "_method");
        Ok(chain.finish(&name, &[x, more].concat()))
    }
}

impl<'g> Chain<'g> {
    /// x − Σ c ∇Uᵢ(x), with a tick for each slot of the plan.
    fn descended(&mut self, x: &[Expr<'g>], plan: &Plan) -> Result<Vec<Expr<'g>>> {
        let (graph, slot, zero) = (self.model.graph, self.slot(), self.literal(0.0));
        self.ticks = plan.slots() as u64;
        let rows = move |count: usize| {
            let word = |slot| Word { purpose: Purpose::Index as u32, index: 2 * slot };
            (0..count as u32).map(|slot| graph.input(Input::Random(Variate::Row, word(slot)))).collect()
        };
        let is_drawn = plan.groups().iter().any(|group| group.in_order == 0);
        let drawn = self.tick.draw_with(2, is_drawn.into(), rows);
        let is_jittered = plan.groups().iter().any(|group| group.jitter != 0.0);
        let normal = self.tick.draw(Law::Gaussian, Purpose::Coefficient, graph.literal(1.0), is_jittered.into());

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
        let drift = self.model.drift(x, self.time(), row)?;
        let mut coefficient = of_group(&|group| graph.parameter(plan.groups()[group].base));

        // The mean of a group's z is known only at its end, so its share is taken off in the step.
        let mut corrections = vec![zero; x.len()];
        for (place, group) in plan.groups().iter().enumerate().filter(|(_, group)| group.jitter != 0.0) {
            let member = of_group(&|other| graph.literal(f64::from(other == place)));
            let jitter = member * normal[0] * graph.parameter(group.jitter);
            coefficient = coefficient + jitter;
            let mean_jitter = self.sums(&[jitter])[0] / graph.parameter(group.count.into());
            corrections = plus(&corrections, &scaled(&self.sums(&scaled(&drift, member)), -mean_jitter));
        }
        Ok(plus(x, &plus(&self.sums(&scaled(&drift, coefficient)), &corrections)))
    }

    /// Holds each particle where it first meets a condition of the position and the time.
    /// Returns a field that is 1 until then, and one that counts the steps until then.
    pub fn stop_when(
        &mut self,
        x: &[Expr<'g>],
        condition: impl Fn(&[Expr<'g>], Expr<'g>) -> Result<Expr<'g>>,
    ) -> Result<[Expr<'g>; 2]> {
        let (zero, fields) = (self.literal(0.0), self.fields(2));
        let (running, waited) = (fields[0], fields[1]);
        let unless = |met: Expr<'g>, value| zero.choose(Test::Less, met.map(Op::Abs), zero, value);
        let at_first = unless(condition(&self.start.next(x), self.time())?, self.literal(1.0));
        self.start.set(&[running], [at_first]);
        let moved: Vec<Expr> = self.step.next(x).into_iter().zip(x).map(|(next, &x)| running.select(next, x)).collect();
        let met = condition(&moved, self.time() + self.step_size)?;
        self.step.set(x, moved);
        self.step.set(&fields, [unless(met, running), waited + running]);
        self.running = Some(running);
        Ok([running, waited])
    }
}
