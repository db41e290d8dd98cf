//! The fixes since release 0.1.0 that change a run's numbers, which a run that is continued must record.

use crate::error::Result;
use crate::store::Reader;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fix {
    Conditions,
    StableForms,
    StudentVariance,
    StartTime,
}

impl Fix {
    /// Whether the work in a file was done without the fixes.
    pub fn predates(checkpoint: &Reader) -> Result<bool> {
        Ok(checkpoint.text("version")? == "0.1.0")
    }

    /// Its line of `history`.
    pub fn change(self) -> &'static str {
        match self {
            Self::Conditions => {
                "from here on, conditions on t fall on the exact step; --force repeats the earlier steps"
            }
            Self::StableForms => "from here on, formulas that could overflow take stable forms, which round otherwise",
            Self::StudentVariance => "from here on, student-t is scaled to make up for the variance of its cut tails",
            Self::StartTime => "t now goes on from the end of --init, so the run is recomputed from its start",
        }
    }
}
