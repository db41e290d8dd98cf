//! Sums over the steps of each chain, from which a run's pooled moments come.

use super::builder::extents_of;
use super::chain::Chain;
use super::stage::StageBuilder;
use crate::error::Result;
use crate::formula::{Expr, Extents, mixed_pairs};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The most coordinates whose covariances are summed: each pair costs a field, and an instruction in every step.
const MOST_CORRELATED: usize = 64;

/// Where a program keeps its sums over steps. Setting all of these fields to 0 begins them anew.
///
/// They are sums of offsets from an origin, which is the first value, so a mean far from 0 costs no digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunningSums {
    /// The field that is 1 once there is an origin. After it come the origins, the sums, the latest offsets of the
    /// correlated quantities, and the sums of products.
    first: usize,
    /// The coordinates, and then any formulas.
    pub quantities: usize,
    /// The first so many of them have their products with each other summed.
    pub correlated: usize,
}

impl RunningSums {
    /// The factors of each product. The squares come first.
    pub fn pairs(&self) -> Vec<[usize; 2]> {
        (0..self.quantities).map(|quantity| [quantity; 2]).chain(mixed_pairs(self.correlated)).collect()
    }

    pub fn fields(&self) -> Range<usize> {
        self.first..self.product(self.pairs().len())
    }

    pub fn origin(&self, quantity: usize) -> usize {
        self.first + 1 + quantity
    }

    pub fn sum(&self, quantity: usize) -> usize {
        self.origin(self.quantities) + quantity
    }

    pub fn product(&self, pair: usize) -> usize {
        self.sum(self.quantities) + self.correlated + pair
    }
}

impl<'g> Chain<'g> {
    /// Sums, after every step, the position and some formulas of it and of the time.
    pub fn sum_over_steps(
        &mut self,
        formulas: impl FnOnce(&[Expr<'g>], Expr<'g>) -> Result<Vec<Expr<'g>>>,
    ) -> Result<RunningSums> {
        let mut values = self.builder.step.next(&self.position);
        self.provide_velocity(&self.builder.step);
        values.extend(formulas(&values, self.interval.end())?);
        self.provide_velocity(&StageBuilder::default());
        let builder = &mut self.builder;
        let model = builder.model;
        let dimension = model.definition.file.dimension;
        let correlated = if dimension <= MOST_CORRELATED { dimension } else { 0 };
        let parts = extents_of(&values);
        let quantities = parts.iter().map(|part| part.size()).sum();
        let layout = RunningSums { first: builder.allocated(), quantities, correlated };
        let has_origin = builder.allocate(&[Extents::ONE])[0];
        let origins = builder.allocate(&parts);
        let sums = builder.allocate(&parts);
        let factors = builder.allocate(&model.definition.parts(correlated));
        let squares = builder.allocate(&parts);

        let settled: Vec<_> = origins.iter().zip(&values).map(|(&old, &value)| has_origin.select(old, value)).collect();
        let offsets: Vec<_> = values.iter().zip(&settled).map(|(&value, &origin)| value - origin).collect();
        builder.step.set(&[has_origin], [has_origin.constant(1.0)]);
        builder.step.set(&origins, settled);
        builder.step.set(&sums, sums.iter().zip(&offsets).map(|(&sum, &offset)| sum + offset));
        builder.step.set(&squares, squares.iter().zip(&offsets).map(|(&sum, &offset)| sum + offset * offset));
        if !model.definition.keeps_arrays {
            builder.factors = layout.product(0) - correlated..layout.product(0);
            builder.step.set(&factors, offsets);
        } else if correlated > 1 {
            let pairs = Extents::vector(mixed_pairs(correlated).count());
            let [first, second] = [0, 1].map(|side| {
                let numbers: Vec<f64> = mixed_pairs(correlated).map(|pair| pair[side] as f64).collect();
                offsets[0].gathered(model.graph.numbers(&numbers, pairs))
            });
            let products = builder.allocate(&[pairs]);
            builder.step.set(&products, [products[0] + first * second]);
        }
        Ok(layout)
    }
}
