//! The names of a program's state variables and channels.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The names that the engine and the results know. A scheme names its own variables.
pub mod name {
    /// It comes first, in the state and among the channels.
    pub const POSITION: &str = "position";
    /// That of the other chain of a coupling, which comes next.
    pub const SECOND_POSITION: &str = "second_position";
    /// 1 until a particle meets the condition at which it stops, and then 0.
    pub const RUNNING: &str = "running";
    /// The steps that a particle has taken while running. As a channel it is NaN until the particle has stopped.
    pub const PASSAGE_STEPS: &str = "passage_steps";
    /// That of an underdamped scheme, or the buffer of momentum.
    pub const VELOCITY: &str = "velocity";
    /// The proposals that a Metropolis rule has rejected.
    pub const REJECTIONS: &str = "rejections";
    /// Under a schedule, the sum of the factors on the step size so far.
    pub const ELAPSED: &str = "elapsed";
    /// The formulas of `--average`.
    pub const AVERAGE: &str = "average";
    /// A finite sum's loss over all rows, and then any test loss.
    pub const LOSS: &str = "loss";
    /// The position's projections on the directions of a sliced W1.
    pub const SLICE: &str = "slice";
    /// Between coupled chains, and 1 where that is 0.
    pub const DISTANCE: &str = "distance";
    pub const MET: &str = "met";
}

/// Named vectors that lie one after another, each with its length.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fields(Vec<(String, usize)>);

impl Fields {
    pub fn push(&mut self, name: &str, length: usize) {
        assert!(self.find(name).is_none(), "`{name}` is taken");
        self.0.extend((length > 0).then(|| (name.into(), length)));
    }

    /// The places of a vector's values.
    pub fn find(&self, name: &str) -> Option<Range<usize>> {
        let place = self.0.iter().position(|field| field.0 == name)?;
        let start = self.0[..place].iter().map(|field| field.1).sum();
        Some(start..start + self.0[place].1)
    }

    /// [`find`](Self::find), which is empty if there is no such vector.
    pub fn places(&self, name: &str) -> Range<usize> {
        self.find(name).unwrap_or_default()
    }

    /// How many values there are in all.
    pub fn length(&self) -> usize {
        self.0.iter().map(|field| field.1).sum()
    }
}
