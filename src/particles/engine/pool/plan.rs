//! Which steps are pooled, and how they are cut up.

use super::correlator::Correlator;
use crate::dynamics::RunningSums;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// f32 adds up this many terms without harm.
const LONGEST_SEGMENT: u64 = 1 << 14;
/// The host takes autocorrelations from as many chains as give this many values, within the two bounds below, of
/// which the first prevails down to one chain.
const TRACED_VALUES: u64 = 1 << 25;
const MOST_TRACED_SERIES: u64 = 1 << 13;
const FEWEST_TRACED_CHAINS: u64 = 64;
/// A series takes kilobytes, so beyond this not even one chain is traced.
const MOST_TRACED_QUANTITIES: u64 = 1 << 16;

/// What is pooled of an ensemble.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pooling {
    /// The values after the steps from `burn_in` + 1 to `steps` are pooled.
    pub burn_in: u64,
    pub steps: u64,
    pub sums: RunningSums,
    /// The channel that shows each quantity.
    pub channels: Vec<usize>,
    /// The chains numbered below this are read at every step, for their autocorrelations.
    pub traced: u64,
}

/// The steps that a program's sums cover before the host takes them.
pub struct Segment {
    pub steps: Range<u64>,
    pub is_pooled: bool,
    /// The half of the chain that it lies in. The middle one of an odd number of steps is in neither.
    pub half: Option<Range<u64>>,
}

impl Pooling {
    pub fn new(burn_in: u64, steps: u64, sums: RunningSums, channels: Vec<usize>) -> Self {
        let series = (TRACED_VALUES / (steps - burn_in)).min(MOST_TRACED_SERIES);
        let quantities = sums.quantities as u64;
        let fewest = u64::from(quantities <= MOST_TRACED_QUANTITIES);
        let traced = (series / quantities).max(FEWEST_TRACED_CHAINS.min(MOST_TRACED_SERIES / quantities)).max(fewest);
        Self { burn_in, steps, sums, channels, traced }
    }

    /// The length of half a chain.
    pub fn half(&self) -> u64 {
        (self.steps - self.burn_in) / 2
    }

    pub fn correlator(&self) -> Correlator {
        Correlator::new(self.half())
    }

    /// That of the step which follows so many.
    pub fn segment_after(&self, step: u64) -> Segment {
        if step < self.burn_in {
            return Segment { steps: 0..self.burn_in, is_pooled: false, half: None };
        }
        let halves = [self.burn_in..self.burn_in + self.half(), self.steps - self.half()..self.steps];
        let half = halves.into_iter().find(|half| half.contains(&step));
        let steps = half.as_ref().map_or(step..step + 1, |half| {
            let start = step - (step - half.start) % LONGEST_SEGMENT;
            start..half.end.min(start + LONGEST_SEGMENT)
        });
        Segment { steps, is_pooled: true, half }
    }
}
