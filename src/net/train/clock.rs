//! The time of a run, which is the sum of its steps.

use crate::net::optimizer::NetOptimizer;
use std::collections::BTreeMap;

/// The sums of a schedule's factors that are known so far, by their number of steps. A run asks again and again.
#[derive(Default)]
pub struct TrainingClock(BTreeMap<u64, f64>);

impl TrainingClock {
    /// Factors are added in their order, so the bits do not depend on what was asked before.
    pub fn time_after(&mut self, optimizer: &NetOptimizer, steps: u64) -> f64 {
        if optimizer.schedule.is_none() {
            return steps as f64 * optimizer.step_size;
        }
        let (known, sum) = self.0.range(..=steps).next_back().map_or((0, 0.0), |(&known, &sum)| (known, sum));
        let sum = (known..steps).fold(sum, |sum, step| sum + optimizer.factor(step));
        self.0.insert(steps, sum);
        sum * optimizer.step_size
    }
}
