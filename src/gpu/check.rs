//! The checks that kernels must pass on a card, and their results.

use super::{Card, library, nvrtc};
use crate::error::Result;
use crate::number::significant;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Kernels that pass or fail together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// The particle kernels that are built in.
    Particles,
    /// The same template, as NVRTC compiles it.
    Formulas,
    /// The template for models that keep their arrays.
    Arrays,
    /// Networks in f32.
    Cublas,
    /// The two families of networks in bf16, one kernel at a time.
    Mma,
    Wgmma,
    /// Each family with overlapping kernels, against the same with one kernel at a time.
    MmaOverlap,
    WgmmaOverlap,
    /// Split-K sums that are reduced in a cluster's shared memory.
    WgmmaClusters,
}

impl Check {
    /// Those of every kernel that could be used on a card.
    pub fn all(card: &Card) -> Vec<Self> {
        let mut checks = vec![Self::Particles, Self::Formulas, Self::Arrays, Self::Cublas, Self::Mma, Self::MmaOverlap];
        if card.is_hopper() {
            checks.extend([Self::Wgmma, Self::WgmmaOverlap, Self::WgmmaClusters]);
        }
        checks.retain(|check| card.can_overlap() || !matches!(check, Self::MmaOverlap | Self::WgmmaOverlap));
        checks
    }

    /// The version of the library that its kernels come from. It is an error if that library is missing.
    pub fn library(self) -> Result<String> {
        Ok(match self {
            Self::Formulas | Self::Arrays => nvrtc::version().map(|(major, minor)| format!("{major}.{minor}"))?,
            Self::Cublas => library::cublas_version()?,
            _ => String::new(),
        })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// How far some results are from an independent reference.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub what: String,
    pub error: f64,
    pub tolerance: f64,
}

impl Finding {
    pub fn new(what: impl fmt::Display, error: f64, tolerance: f64) -> Self {
        // JSON has neither NaN nor infinity.
        Self { what: what.to_string(), error: if error.is_finite() { error } else { f64::MAX }, tolerance }
    }

    pub fn passed(&self) -> bool {
        self.error <= self.tolerance
    }
}

/// What a check showed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// The trap, hang or refusal that kept the kernels from giving any result.
    pub fault: Option<String>,
    /// The seconds of silence that were taken for a hang. A longer wait might have ended otherwise.
    pub waited: Option<f64>,
}

impl Verdict {
    /// Why the kernels must not be used, if they must not.
    pub fn failure(&self) -> Option<String> {
        let wrong = self.findings.iter().find(|finding| !finding.passed()).map(|finding| {
            let error = significant(finding.error, 2);
            let tolerance = significant(finding.tolerance, 2);
            format!("{}: an error of {error}, where {tolerance} is allowed", finding.what)
        });
        self.fault.clone().or(wrong)
    }
}
