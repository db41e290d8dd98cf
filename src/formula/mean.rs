//! Means over the rows of a table, as parts of a graph.

use super::{Expr, Formula, Input, Instance, Op, Provided, RowRange};
use crate::error::Result;

impl Expr<'_> {
    /// The mean as [`Input::Row`] runs through some rows. Terms and factors that all rows share are taken out of it.
    pub fn mean_over(self, rows: RowRange) -> Self {
        self.mean_by(|own| own.map(Op::Mean(rows)))
    }

    fn mean_by(self, mean: impl Fn(Self) -> Self) -> Self {
        let mut offset = self.constant(0.0);
        let mut factor = self.constant(1.0);
        let mut rest = self;
        while rest.traits().reads_row {
            let split = |op| {
                let [a, b, ..] = rest.operands_of(op)?;
                [(a, b), (b, a)].into_iter().find(|(shared, _)| !shared.traits().reads_row)
            };
            if let Some((shared, own)) = split(Op::Add) {
                offset = offset + factor * shared;
                rest = own;
            } else if let Some((shared, own)) = split(Op::Mul) {
                factor = factor * shared;
                rest = own;
            } else {
                rest = mean(rest);
            }
        }
        offset + factor * rest
    }
}

impl<'g> Instance<'g> {
    /// −∇U at any point; for a finite sum, the mean over all rows.
    pub fn exact_drift(&self, x: &[Expr<'g>], time: Expr<'g>) -> Result<Vec<Expr<'g>>> {
        let row = self.graph.input(Input::Row);
        if self.definition.keeps_arrays {
            return self.drift_of(x, time, row, |term| self.mean(term, self.all_rows()));
        }
        let drift = self.drift(x, time, row)?;
        Ok(drift.into_iter().map(|slope| slope.mean_over(self.all_rows())).collect())
    }

    /// U at any point: the potential, or the mean loss over all rows. A model with only a drift has none. It shares its
    /// work, and its pass over the table, with the [`exact_drift`](Self::exact_drift) at the same point.
    pub fn objective(&self, x: &[Expr<'g>], time: Expr<'g>) -> Option<Result<Expr<'g>>> {
        let term = self.term(&self.graph.point(x), time, self.graph.input(Input::Row))?;
        Some(term.map(|term| self.mean(term, self.all_rows())))
    }

    /// The mean loss over the test rows, if there are any; for a posterior, minus their mean log likelihood.
    pub fn test_loss(&self, x: &[Expr<'g>], time: Expr<'g>) -> Option<Result<Expr<'g>>> {
        let rows = RowRange { first: self.definition.rows, count: self.definition.test_rows };
        let term =
            (rows.count > 0).then(|| self.misfit(&self.graph.point(x), time, self.graph.input(Input::Row)))??;
        Some(term.map(|term| self.mean(term, rows)))
    }

    /// A formula that may read the `loss`, the `test_loss` and the `gradient` at its own point.
    pub fn observable(&self, formula: &Formula, x: &[Expr<'g>], time: Expr<'g>) -> Result<Expr<'g>> {
        let needs = |name| self.definition.needs(formula, name);
        if let Some(loss) = needs("loss").then(|| self.objective(x, time)).flatten() {
            self.provide("loss", Provided::Scalar(loss?));
        }
        if let Some(loss) = needs("test_loss").then(|| self.test_loss(x, time)).flatten() {
            self.provide("test_loss", Provided::Scalar(loss?));
        }
        // Not the drift, which may have a Stratonovich term.
        if let Some(loss) = needs("gradient").then(|| self.objective(x, time)).flatten() {
            self.provide("gradient", Provided::Vector(self.like_position(loss?.gradient(&self.graph.point(x)))));
        }
        self.value(formula, x, time)
    }

    fn mean(&self, term: Expr<'g>, rows: RowRange) -> Expr<'g> {
        match self.definition.keeps_arrays {
            true => term.mean_by(|own| own.summed_over(rows) * rows.weight()),
            false => term.mean_over(rows),
        }
    }

    fn all_rows(&self) -> RowRange {
        RowRange { first: 0, count: self.definition.rows }
    }
}
