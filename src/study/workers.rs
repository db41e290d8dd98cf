//! Keeping every device busy with a sweep's runs.

use super::folder::failure_path;
use super::run::Run;
use super::settings::RunSettings;
use crate::control::Control;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::store::Status;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{fs, slice, thread};

/// How a sweep's runs ended. The rest were stopped or never started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    pub complete: usize,
    pub diverged: usize,
    pub failed: usize,
    /// Runs whose output holds something else, or whose settings do not suit the data.
    pub refused: usize,
}

type Execute<'a> = dyn Fn(&Run, &[Device]) -> Result<Status> + Sync + 'a;

/// Runs that workers take in turn, the costliest first so that none is left running alone at the end.
struct Backlog<'a> {
    runs: Vec<&'a Run>,
    taken: AtomicUsize,
}

impl<'a> Backlog<'a> {
    fn of(runs: impl Iterator<Item = &'a Run>) -> Self {
        let mut runs: Vec<&Run> = runs.collect();
        runs.sort_by(|a, b| b.cost().total_cmp(&a.cost()));
        Self { runs, taken: AtomicUsize::new(0) }
    }
}

struct Workers<'a> {
    folder: &'a Path,
    total: usize,
    execute: &'a Execute<'a>,
    control: &'a Control,
    tally: Mutex<Tally>,
}

pub(super) fn work_through(
    runs: &[Run],
    folder: &Path,
    devices: &[Device],
    pack: usize,
    execute: &Execute,
    control: &Control,
) -> Tally {
    let workers = Workers { folder, total: runs.len(), execute, control, tally: Mutex::default() };
    // An ensemble can use every GPU at once, which beats leaving some idle.
    let spread = |run: &&Run| !matches!(run.task, RunSettings::Train(_)) && runs.len() < devices.len();
    workers.drain(&Backlog::of(runs.iter().filter(spread)), devices);
    let [large, small] =
        [false, true].map(|small| Backlog::of(runs.iter().filter(|run| !spread(run) && run.small == small)));
    thread::scope(|scope| {
        for device in devices {
            let workers = &workers;
            let large = &large;
            let small = &small;
            let alone = slice::from_ref(device);
            let packed =
                if matches!(device, Device::Cpu) { 1 } else { pack.min(small.runs.len().div_ceil(devices.len())) };
            scope.spawn(move || {
                workers.drain(large, alone);
                for _ in 0..packed {
                    scope.spawn(move || workers.drain(small, alone));
                }
            });
        }
    });
    workers.tally.into_inner().unwrap_or_else(PoisonError::into_inner)
}

impl Workers<'_> {
    fn drain(&self, backlog: &Backlog, devices: &[Device]) {
        // After a fault a GPU fails every call, and would turn the healthy ones' work into failures.
        let healthy =
            || devices.iter().all(|device| if let Device::Cuda(gpu) = device { gpu.is_healthy() } else { true });
        while !self.control.is_cancelled()
            && healthy()
            && let Some(run) = backlog.runs.get(backlog.taken.fetch_add(1, Ordering::Relaxed))
        {
            fs::remove_file(self.failure_path(run)).ok();
            self.record(run, (self.execute)(run, devices));
        }
    }

    fn failure_path(&self, run: &Run) -> PathBuf {
        failure_path(&self.folder.join(run.file_name()))
    }

    fn record(&self, run: &Run, ending: Result<Status>) {
        let mut tally = self.tally.lock().unwrap_or_else(PoisonError::into_inner);
        *match ending {
            Ok(Status::Interrupted) | Err(Error::Stopped) => return,
            Ok(Status::Complete) => &mut tally.complete,
            Ok(Status::Diverged) => &mut tally.diverged,
            Err(Error::Failed(_)) => &mut tally.failed,
            Err(Error::Input(_)) => &mut tally.refused,
        } += 1;
        let count = format!("[{}/{}]", tally.complete + tally.diverged + tally.failed + tally.refused, self.total);
        match ending {
            Ok(status) => self.control.note(format_args!("{count} {}: {status}", run.file_name())),
            Err(cause) => {
                self.control.note(format_args!("{count} {}: failed: {cause}", run.file_name()));
                // The log has the cause as well, so a note that cannot be written loses nothing.
                fs::write(self.failure_path(run), format!("{cause}\n")).ok();
            }
        }
    }
}
