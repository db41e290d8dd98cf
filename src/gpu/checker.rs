//! The process in which a check runs. A trap ruins a CUDA context for good and a hang never returns it, so neither
//! may happen in the caller's.
//!
//! The caller may be any program that has this library in it, and CUDA does not survive a bare fork. So the same
//! program is started again with a request in its environment, and [`serve_if_asked`] answers that before its `main`.

use super::{Card, Check, Finding, Gpu, Verdict};
use crate::control::Control;
use crate::error::{Context, Error, Result};
use crate::number;
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, OsStr};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, thread};

const REQUEST: &str = "LANGEVIN_CHECK_REQUEST";
/// Seconds without a message that count as a hang. A driver may need many to compile PTX for a new card.
const DEFAULT_SILENCE: f64 = 60.0;
pub(super) const POLL: Duration = Duration::from_millis(50);

/// Whether this process is a checker. It is unset in a program whose linker left the constructor out.
static IS_CHECKER: OnceLock<bool> = OnceLock::new();

/// A line of the checker's output.
#[derive(Serialize, Deserialize)]
enum Message {
    Checking(String),
    Done(Verdict),
    /// The circumstances are at fault, and not the kernels.
    Postponed(String),
}

impl Message {
    fn send(&self) {
        let line = serde_json::to_string(self).expect("messages are plain data");
        writeln!(std::io::stdout(), "\n{line}").ok();
    }
}

pub(super) fn is_this_process() -> bool {
    IS_CHECKER.get() == Some(&true)
}

/// Says what a check is about to run, so that a trap or a hang can be blamed on it.
pub fn checking(what: impl Display) {
    if is_this_process() {
        Message::Checking(what.to_string()).send();
    }
}

/// In a checker, runs the check with `prove` and ends the process. It must be called before `main`.
pub(crate) fn serve_if_asked(prove: fn(&Arc<Gpu>, Check) -> Result<Vec<Finding>>) {
    let request = env::var(REQUEST).ok().and_then(|text| serde_json::from_str::<(usize, Check)>(&text).ok());
    IS_CHECKER.set(request.is_some()).ok();
    let Some((ordinal, check)) = request else { return };
    // SAFETY: ending at once runs nothing more, least of all the driver's clean-up, which waits for a hung kernel.
    let exit = || unsafe { libc::_exit(0) };
    // Our input closes when the caller dies.
    thread::spawn(move || {
        std::io::stdin().read_to_end(&mut Vec::new()).ok();
        exit()
    });
    let start = |gpu| {
        checking("its kernels");
        prove(&gpu, check)
    };
    let answer = match check.library().and_then(|_| Gpu::new(Card::at(ordinal)?)).map(start) {
        Ok(Ok(findings)) => Message::Done(Verdict { findings, ..Verdict::default() }),
        Ok(Err(cause)) => fault_of(&cause).map_or(Message::Postponed(cause.to_string()), |fault| {
            Message::Done(Verdict { fault: Some(fault), ..Verdict::default() })
        }),
        Err(cause) => Message::Postponed(cause.to_string()),
    };
    answer.send();
    exit()
}

/// What an error says about the kernels: the driver's own name for it if there is one, and nothing if memory ran out.
fn fault_of(cause: &Error) -> Option<String> {
    let text = cause.to_string();
    let is_out_of_memory = ["OUT_OF_MEMORY", "ALLOC_FAILED", "NOT_INITIALIZED"].iter().any(|name| text.contains(name));
    let name = text.split(['(', ')']).find(|part| part.starts_with("CUDA_ERROR"));
    (!is_out_of_memory).then(|| name.unwrap_or(&text).into())
}

/// The seconds without a message after which a check counts as hung.
pub(super) fn allowed_silence() -> Result<f64> {
    match env::var("LANGEVIN_CHECK_SECONDS") {
        Ok(text) => number::positive(&text).or_input("LANGEVIN_CHECK_SECONDS"),
        Err(_) => Ok(DEFAULT_SILENCE),
    }
}

/// Runs a check in a new process.
pub(super) fn run(card: &Card, check: Check, control: &Control) -> Result<Verdict> {
    let subject = format!("cannot check the `{check}` kernels on {card}");
    if IS_CHECKER.get().is_none() {
        return Err(Error::Failed(format!("{subject}: this program was linked without langevin's constructor")));
    }
    let silence = allowed_silence()?;
    let _range = super::range(format_args!("check {check}"));
    let mut command = Command::new("/proc/self/exe");
    super::library::pass_on(&mut command);
    command.env(REQUEST, serde_json::to_string(&(card.ordinal, check)).or_failed(&subject)?);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let library = own_library().map(File::open).transpose().or_failed(&subject)?;
    if let Some(library) = &library {
        // The loader splits this list at spaces, which the library's own path may have.
        let mut preloaded = env::var_os("LD_PRELOAD").unwrap_or_default();
        preloaded.push(format!(" /proc/{}/fd/{}", std::process::id(), library.as_raw_fd()));
        command.env("LD_PRELOAD", preloaded);
    }
    let mut child = command.spawn().or_failed(&subject)?;
    let verdict = watch(&mut child, silence, control);
    child.kill().and_then(|()| child.wait()).or_failed(&subject)?;
    // A signal to the whole job reaches the checker too, and says nothing about the kernels.
    control.check()?;
    verdict.or_failed(&subject)
}

fn watch(child: &mut Child, silence: f64, control: &Control) -> Result<Verdict, String> {
    let (sender, messages) = mpsc::channel();
    let output = BufReader::new(child.stdout.take().expect("the output is piped"));
    thread::spawn(move || {
        let lines = output.split(b'\n').map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_slice::<Message>(&line).ok()).try_for_each(|line| sender.send(line))
    });
    // Silence is counted in polls, which leaves out any time for which the whole job was suspended.
    let mut subject = None;
    let mut silent_polls = 0;
    let mut waited = None;
    let fault = loop {
        match messages.recv_timeout(POLL) {
            Ok(Message::Checking(what)) => (subject, silent_polls) = (Some(what), 0),
            Ok(Message::Done(Verdict { fault: Some(fault), .. })) => break fault,
            Ok(Message::Done(verdict)) => return Ok(verdict),
            Ok(Message::Postponed(cause)) => return Err(cause),
            Err(RecvTimeoutError::Timeout) if control.is_cancelled() => return Err("it was stopped".into()),
            Err(RecvTimeoutError::Timeout) if (POLL * silent_polls).as_secs_f64() < silence => silent_polls += 1,
            Err(RecvTimeoutError::Timeout) if subject.is_some() => {
                waited = Some(silence);
                break format!("no answer in {silence} s");
            }
            Err(RecvTimeoutError::Timeout) => return Err(format!("the card did not open in {silence} s")),
            Err(RecvTimeoutError::Disconnected) => {
                let ending = child.wait().map_err(|cause| cause.to_string())?;
                let crashes = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];
                if subject.is_none() || !ending.signal().is_some_and(|signal| crashes.contains(&signal)) {
                    return Err(format!("the check's process ended with {ending}"));
                }
                break format!("a crash with {ending}");
            }
        }
    };
    Ok(Verdict { findings: Vec::new(), fault: Some(format!("{}: {fault}", subject.unwrap_or_default())), waited })
}

/// The shared library that holds this code, as under Python; `None` if the program itself does.
fn own_library() -> Option<PathBuf> {
    let object_at = |address: *const libc::c_void| {
        // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` only fills it in.
        unsafe {
            let mut object: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut object) != 0).then_some(object)
        }
    };
    // SAFETY: the call only reads what the kernel gave the process.
    let program = object_at(unsafe { libc::getauxval(libc::AT_PHDR) } as _)?;
    let ours = object_at(std::ptr::from_ref(&IS_CHECKER).cast()).filter(|ours| ours.dli_fbase != program.dli_fbase)?;
    // SAFETY: the loader keeps the name for as long as this code is loaded.
    Some(OsStr::from_bytes(unsafe { CStr::from_ptr(ours.dli_fname) }.to_bytes()).into())
}
