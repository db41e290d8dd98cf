//! No run uses a kernel that has not passed on its card. A check runs once, in a process of its own, and its verdict
//! is cached.

use super::checker::{self, POLL};
use super::{Card, library, nvrtc};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::number::significant;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long to wait for another job's verdict, since that job may have been suspended.
const LONGEST_WAIT: Duration = Duration::from_secs(180);

/// Kernels that pass or fail together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// The particle kernels that are built in.
    Particles,
    /// The same template, as NVRTC compiles it.
    Formulas,
    /// Networks in f32.
    Cublas,
    /// The two families of networks in bf16, one kernel at a time.
    Mma,
    Wgmma,
    /// Each with kernels beside each other, against none.
    MmaOverlap,
    WgmmaOverlap,
    /// Split sums that are joined in a cluster's shared memory.
    WgmmaClusters,
}

impl Check {
    /// Those of every kernel that could be used on a card.
    pub fn all(card: &Card) -> Vec<Self> {
        let mut checks = vec![Self::Particles, Self::Formulas, Self::Cublas, Self::Mma, Self::MmaOverlap];
        if card.is_hopper() {
            checks.extend([Self::Wgmma, Self::WgmmaOverlap, Self::WgmmaClusters]);
        }
        checks.retain(|check| card.can_overlap() || !matches!(check, Self::MmaOverlap | Self::WgmmaOverlap));
        checks
    }

    /// The version of the library that its kernels come from. It is an error if that library is missing.
    pub fn library(self) -> Result<String> {
        Ok(match self {
            Self::Formulas => nvrtc::version().map(|(major, minor)| format!("{major}.{minor}"))?,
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
}

impl Verdict {
    /// Why the kernels must not be used, if they must not.
    pub fn failure(&self) -> Option<String> {
        let wrong = self.findings.iter().find(|finding| !finding.passed()).map(|finding| {
            let (error, tolerance) = (significant(finding.error, 2), significant(finding.tolerance, 2));
            format!("{}: an error of {error}, where {tolerance} is allowed", finding.what)
        });
        self.fault.clone().or(wrong)
    }
}

impl Card {
    /// Drivers before CUDA 12.3 cannot capture an early start in a graph.
    pub fn can_overlap(&self) -> bool {
        super::driver_version() >= Some((12, 3))
    }

    /// The cached verdict, or else a new one. An error means that there is none yet, as when the card is full.
    pub fn verdict(&self, check: Check, control: &Control) -> Result<Verdict> {
        if checker::is_this_process() {
            return Ok(Verdict::default());
        }
        self.judge(check, false, control)
    }

    /// A new verdict, which replaces the cached one.
    pub fn check_again(&self, check: Check, control: &Control) -> Result<Verdict> {
        self.judge(check, true, control)
    }

    /// An error unless these kernels pass.
    pub fn require(&self, check: Check, control: &Control) -> Result<()> {
        let Some(failure) = self.verdict(check, control)?.failure() else { return Ok(()) };
        Err(Error::Failed(format!(
            "the `{check}` kernels failed their check on {self} ({failure}); use another GPU or --device cpu, or check \
             again with `langevin doctor`"
        )))
    }

    fn judge(&self, check: Check, again: bool, control: &Control) -> Result<Verdict> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let library = check.library()?;
        // A pass holds for the model. A failure holds for this card alone, which may be a broken one among many.
        let passed = self.entry(&format!("{check} passed"), &library);
        let failed = self.entry(&format!("{check} failed"), &format!("{library} {}", self.uuid));
        let cached = || failed.read().or_else(|| passed.read()).filter(|_| !again);
        if let Some(verdict) = cached() {
            return Ok(verdict);
        }

        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let started = Instant::now();
        let mut claim = passed.claim();
        while claim.is_none() && started.elapsed() < LONGEST_WAIT && cached().is_none() {
            control.check()?;
            std::thread::sleep(POLL);
            claim = passed.claim();
        }
        if let Some(verdict) = cached() {
            return Ok(verdict);
        }
        let verdict = checker::run(self, check, control)?;
        if verdict.failure().is_some() {
            failed.write(&verdict);
        } else {
            passed.write(&verdict);
            failed.remove();
        }
        Ok(verdict)
    }
}
