//! The handle through which a caller follows a run and cancels it.

use crate::error::{Error, Result};
use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const REPORT_INTERVAL: Duration = Duration::from_millis(500);

type Observer = dyn Fn(RunEvent) + Send + Sync;

/// Follows and cancels the runs that it is given to. Its clones are the same handle, and any thread may use one.
///
/// The library prints nothing and installs no signal handler: a default handle is silent.
#[derive(Clone, Default)]
pub struct Control {
    cancelled: Arc<AtomicBool>,
    observer: Option<Arc<Observer>>,
}

/// What a run tells the observer of its [`Control`].
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum RunEvent<'a> {
    /// A line for the log, such as a warning or a change of precision.
    Note(&'a str),
    /// How far some work has come. It is sent about twice a second.
    Progress(&'a Progress),
    /// The work of this [label](Progress::label) has ended, in whatever way.
    Ended(&'a str),
}

/// How far some work has come.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done: the name of the output, or of the command.
    pub label: String,
    /// From 0 to 1.
    pub fraction: f64,
    /// What the work is counted in, such as `images`.
    pub unit: &'static str,
    /// Units a second, since this process took the work up.
    pub rate: f64,
    /// The time since then.
    pub elapsed: Duration,
    /// The time that the rest will take at that rate.
    pub remaining: Option<Duration>,
    /// The latest finding, such as a test accuracy, or nothing.
    pub detail: String,
}

impl Control {
    /// A handle that calls `observer`, on the thread that does the work, with every event.
    pub fn observed_by(observer: impl Fn(RunEvent) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..Self::default() }
    }

    /// Has the runs save what they have and return, within about a second. It cannot be undone; take a new handle.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// The flag behind [`cancel`](Self::cancel), for a signal handler to set.
    pub(crate) fn flag(&self) -> Arc<AtomicBool> {
        self.cancelled.clone()
    }

    /// Leaves work that has nothing to save, once it is cancelled.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::Stopped) } else { Ok(()) }
    }

    pub(crate) fn note(&self, message: impl Display) {
        self.send(RunEvent::Note(&message.to_string()));
    }

    fn send(&self, event: RunEvent) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Control").field("cancelled", &self.is_cancelled()).finish_non_exhaustive()
    }
}

/// Turns counts of finished work into [`Progress`] events.
pub struct ProgressMeter {
    control: Control,
    pub progress: Progress,
    /// When the first count came and what it was, so that resumed work does not count towards the rate.
    origin: Option<(Instant, f64)>,
}

impl ProgressMeter {
    pub fn new(control: &Control, label: String, unit: &'static str) -> Self {
        Self { control: control.clone(), progress: Progress { label, unit, ..Progress::default() }, origin: None }
    }

    /// Forgets the work so far, which is to be done again.
    pub fn restart(&mut self) {
        self.origin = None;
        self.progress.fraction = 0.0;
        self.progress.elapsed = Duration::ZERO;
    }

    /// Records how much is done, and returns whether the observer was told.
    pub fn update(&mut self, done: f64, total: f64) -> bool {
        let progress = &mut self.progress;
        progress.fraction = if total > 0.0 { done / total } else { 1.0 };
        let (started, done_before) = *self.origin.get_or_insert_with(|| (Instant::now(), done));
        let elapsed = started.elapsed();
        if elapsed < progress.elapsed + REPORT_INTERVAL {
            return false;
        }
        progress.elapsed = elapsed;
        progress.rate = (done - done_before) / elapsed.as_secs_f64();
        progress.remaining = Duration::try_from_secs_f64((total - done) / progress.rate).ok();
        self.control.send(RunEvent::Progress(progress));
        true
    }
}

impl Drop for ProgressMeter {
    fn drop(&mut self) {
        self.control.send(RunEvent::Ended(&self.progress.label));
    }
}
