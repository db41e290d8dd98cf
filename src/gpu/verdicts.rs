//! No run uses a kernel that has not passed its check on the card. A check runs once, in a process of its own, and its
//! verdict is cached.

use super::checker::{self, POLL};
use super::{Card, Check, Verdict};
use crate::control::Control;
use crate::error::{Error, Result};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long to wait for another job's verdict, since that job may have been suspended.
const LONGEST_WAIT: Duration = Duration::from_secs(180);

impl Card {
    /// The cached verdict, or else a new one. An error means that there is none yet, as when the card is full.
    pub fn verdict(&self, check: Check, control: &Control) -> Result<Verdict> {
        if checker::is_this_process() {
            return Ok(Verdict::default());
        }
        self.verdict_of(check, false, control)
    }

    /// A new verdict, which replaces the cached one.
    pub fn check_again(&self, check: Check, control: &Control) -> Result<Verdict> {
        self.verdict_of(check, true, control)
    }

    /// An error unless these kernels pass.
    pub fn require(&self, check: Check, control: &Control) -> Result<()> {
        let Some(failure) = self.verdict(check, control)?.failure() else { return Ok(()) };
        Err(Error::Failed(format!(
            "the `{check}` kernels failed their check on {self} ({failure}); use another GPU or --device cpu, or check \
             again with `langevin doctor`"
        )))
    }

    fn verdict_of(&self, check: Check, again: bool, control: &Control) -> Result<Verdict> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let library = check.library()?;
        // A pass holds for the model. A failure holds for this card alone, which may be a broken one among many.
        let passed = self.entry(&format!("{check} passed"), &library);
        let failed = self.entry(&format!("{check} failed"), &format!("{library} {}", self.uuid));
        let silence = checker::allowed_silence()?;
        let holds = |verdict: &Verdict| !again && verdict.waited.is_none_or(|waited| waited >= silence);
        let cached = || failed.read().or_else(|| passed.read()).filter(holds);
        if let Some(verdict) = cached() {
            return Ok(verdict);
        }

        let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let started = Instant::now();
        let mut lock = passed.lock();
        while lock.is_none() && started.elapsed() < LONGEST_WAIT && cached().is_none() {
            control.check()?;
            std::thread::sleep(POLL);
            lock = passed.lock();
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
