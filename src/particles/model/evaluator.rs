//! A model's drift and noise at single points, for searches on the CPU.

use super::loaded::Model;
use super::table::Table;
use crate::error::Result;
use crate::formula::{Code, Graph, Input, Provided, STEP_SIZE};

/// A model at single points, in f64 and at time 0.
pub struct Evaluator<'m> {
    table: Option<&'m Table>,
    drift: Code,
    noise: Code,
}

impl Model {
    #[doc(hidden)]
    pub fn evaluator(&self) -> Result<Evaluator<'_>> {
        self.evaluator_of_run(f64::NAN, 1.0)
    }

    /// With the step size and the noise scale that the drift may depend on. The noise itself is not scaled.
    pub(crate) fn evaluator_of_run(&self, step_size: f64, noise_scale: f64) -> Result<Evaluator<'_>> {
        let graph = Graph::default();
        let model = self.definition.instance(&graph).with_noise_scale(noise_scale);
        model.provide(STEP_SIZE, Provided::Scalar(graph.parameter(step_size)));
        let (x, theta) = self.definition.inputs(&graph);
        let time = graph.input(Input::Step);
        let drift = model.drift(&x, time, graph.input(Input::Slot))?;
        let noise = model.noise(&x, time, &theta)?;
        Ok(Evaluator { table: self.table.as_ref(), drift: Code::new(&drift), noise: Code::new(&noise) })
    }
}

impl Evaluator<'_> {
    /// −∇U; for a finite sum, the mean over every row.
    pub fn drift(&self, x: &[f64]) -> Vec<f64> {
        let rows = self.table.map_or(1, |table| table.rows);
        (0..rows).fold(vec![0.0; x.len()], |sum, row| {
            sum.iter().zip(self.row_gradient(x, row)).map(|(sum, slope)| sum - slope / f64::from(rows)).collect()
        })
    }

    /// ∇Uᵢ of one row of a finite sum; ∇U for any other model.
    pub fn row_gradient(&self, x: &[f64], row: u32) -> Vec<f64> {
        let cells = self.table.map_or(&[][..], |table| table.row(row));
        self.drift.evaluate(|input| Self::read(input, x, &[]), cells).into_iter().map(|drift| -drift).collect()
    }

    /// ξ(x, θ), for all the values of θ.
    pub fn noise(&self, x: &[f64], theta: &[f64]) -> Vec<f64> {
        self.noise.evaluate(|input| Self::read(input, x, theta), &[])
    }

    fn read(input: Input, x: &[f64], theta: &[f64]) -> f64 {
        match input {
            Input::State(coordinate) => x[coordinate],
            Input::Draw(draw) => theta[draw],
            _ => 0.0,
        }
    }
}
