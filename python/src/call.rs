//! Long work as a guest of Python: on a thread of its own, while the caller's thread passes on events and signals.

use langevin::internal::cli::progress_message;
use langevin::{Control, Error, RunEvent};
use pyo3::prelude::*;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(50);
/// How long cancelled work is waited for if it has no file to save. It then ends by itself, unseen.
const GRACE: Duration = Duration::from_millis(700);
/// That of a main thread, on which the command runs.
const STACK_BYTES: usize = 8 << 20;

enum Message<T> {
    Note(String),
    Progress { label: String, fraction: f64, text: String },
    Ended(String),
    Done(langevin::Result<T>),
}

/// What the work gave, and the exception that cancelled it if one did.
pub type Ending<T> = (langevin::Result<T>, Option<PyErr>);

/// Whether this process is a fork of one that has computed, and so has a global pool of threads that are not there.
pub fn is_forked() -> bool {
    static FIRST: OnceLock<u32> = OnceLock::new();
    *FIRST.get_or_init(std::process::id) != std::process::id()
}

/// Does `work` without the GIL, and calls the `note`, `progress` and `ended` methods of `observer` meanwhile.
///
/// An exception from those or from a signal's handler cancels the work, and a second one gives up waiting for it.
pub fn call<T: Send + 'static>(
    observer: &Bound<PyAny>,
    has_file: bool,
    work: impl FnOnce(Control) -> langevin::Result<T> + Send + 'static,
) -> PyResult<Ending<T>> {
    let py = observer.py();
    let (sender, mut messages) = mpsc::channel();
    let events = sender.clone();
    let control = Control::observed_by(move |event| drop(message_of(event).map(|message| events.send(message))));
    let handle = control.clone();
    let is_forked = is_forked();
    thread::Builder::new().name("langevin".into()).stack_size(STACK_BYTES).spawn(move || {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| match is_forked {
            true => in_own_pool(|| work(handle)),
            false => work(handle),
        }));
        let fault = |_| Err(Error::Failed("a fault in langevin itself; standard error has its description".into()));
        sender.send(Message::Done(outcome.unwrap_or_else(fault))).ok();
    })?;

    let mut interruption: Option<(PyErr, Instant)> = None;
    loop {
        let waiting = &mut messages;
        let told = match py.detach(move || waiting.recv_timeout(POLL)) {
            Ok(Message::Done(outcome)) => return Ok((outcome, interruption.map(|(cause, _)| cause))),
            Ok(Message::Note(line)) => observer.call_method1("note", (line,)).map(drop),
            Ok(Message::Progress { label, fraction, text }) => {
                observer.call_method1("progress", (label, fraction, text)).map(drop)
            }
            Ok(Message::Ended(label)) => observer.call_method1("ended", (label,)).map(drop),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => Ok(()),
        };
        interruption = match (told.and_then(|()| py.check_signals()), interruption) {
            (Err(again), Some(_)) => return Err(again),
            (Err(cause), None) => {
                control.cancel();
                Some((cause, Instant::now()))
            }
            (Ok(()), Some((cause, since))) if !has_file && since.elapsed() > GRACE => return Err(cause),
            (Ok(()), so_far) => so_far,
        };
    }
}

fn in_own_pool<T: Send>(work: impl FnOnce() -> langevin::Result<T> + Send) -> langevin::Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
    pool.map_err(|cause| Error::Failed(format!("cannot start threads: {cause}")))?.install(work)
}

fn message_of<T>(event: RunEvent) -> Option<Message<T>> {
    match event {
        RunEvent::Note(line) => Some(Message::Note(line.into())),
        RunEvent::Progress(progress) => Some(Message::Progress {
            label: progress.label.clone(),
            fraction: progress.fraction,
            text: progress_message(progress),
        }),
        RunEvent::Ended(label) => Some(Message::Ended(label.into())),
        _ => None,
    }
}
