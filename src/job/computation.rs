//! The one loop that takes every long run through its checkpoints.

use super::earlier::Earlier;
use super::info::RunInfo;
use super::publisher::Job;
use crate::error::Result;
use crate::store::{Contents, Reader, Status, Stored, Writer};
use std::path::{Path, PathBuf};
use std::time::Instant;

/// Work that can be saved between any two calls of [`advance`](Self::advance).
pub trait Computation {
    type Snapshot: Stored;

    /// Works for a fraction of a second, and gives the status once the work has ended. An error leaves nothing to save.
    fn advance(&mut self, job: &mut Job) -> Result<Option<Status>>;

    /// How much is done, and how much there is in all, in the job's unit.
    fn progress(&self) -> (f64, f64);

    /// The result so far. Large arrays that are the work's own state are left out, so that they are not copied.
    fn snapshot(&mut self, run: RunInfo) -> Result<Self::Snapshot>;

    /// Adds to a snapshot's file whatever else is needed to go on from there.
    fn write_state(&self, _file: &Writer) -> Result<()> {
        Ok(())
    }

    /// Moves into the last snapshot the arrays that were left out.
    fn complete(&mut self, _snapshot: &mut Self::Snapshot) {}
}

/// How a run ended.
#[derive(Debug)]
pub struct Outcome<R> {
    pub status: Status,
    /// The file that holds the result, if one does.
    pub path: Option<PathBuf>,
    /// `None` if that file held it already.
    pub computed: Option<R>,
    /// What a file would hold, if the [destination](super::Destination::Contents) asks for that.
    pub contents: Option<Contents>,
}

impl<R> Outcome<R> {
    pub fn already_in(path: PathBuf, status: Status) -> Self {
        Self { status, path: Some(path), computed: None, contents: None }
    }

    /// The result, which `open` reads if it was not computed now.
    pub fn result(self, open: impl FnOnce(&Path) -> Result<R>) -> Result<R> {
        self.computed.map_or_else(|| open(&self.path.expect("a result is computed or stored")), Ok)
    }

    pub fn map<S>(self, convert: impl FnOnce(R) -> S) -> Outcome<S> {
        Outcome { status: self.status, path: self.path, computed: self.computed.map(convert), contents: self.contents }
    }
}

impl Job {
    /// Does whatever the output does not hold yet. `restore` sets the work up, from a checkpoint if there is one.
    pub fn run<C: Computation>(
        mut self,
        earlier: Earlier,
        restore: impl FnOnce(&mut Self, Option<Reader>) -> Result<C>,
    ) -> Result<Outcome<C::Snapshot>> {
        let mut work = match earlier {
            Earlier::Finished(path, status) => return Ok(Outcome::already_in(path, status)),
            Earlier::Partial(checkpoint) => restore(&mut self, Some(checkpoint))?,
            Earlier::Nothing => restore(&mut self, None)?,
        };
        loop {
            let ended = work.advance(&mut self)?;
            self.report(work.progress());
            if let Some(status) = ended.or(self.control.is_cancelled().then_some(Status::Interrupted)) {
                let mut outcome = self.save(&mut work, status)?;
                outcome.computed.iter_mut().for_each(|snapshot| work.complete(snapshot));
                return Ok(outcome);
            }
            if self.checkpoint_due() {
                self.save(&mut work, Status::Interrupted)?;
            }
        }
    }

    /// Takes a snapshot, and publishes it if the run has an output.
    fn save<C: Computation>(&mut self, work: &mut C, status: Status) -> Result<Outcome<C::Snapshot>> {
        let _range = crate::gpu::range("write result");
        let started = Instant::now();
        let run = self.describe(status);
        let path = run.path.clone();
        let snapshot = work.snapshot(run)?;
        let contents =
            self.publish(status, started, |file| snapshot.write(file).and_then(|()| work.write_state(file)))?;
        Ok(Outcome { status, path, computed: Some(snapshot), contents })
    }
}
