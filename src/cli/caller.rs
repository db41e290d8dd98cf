//! Who gives a command, and what the command gives back.

use super::printing::{Exit, Format};
use super::terminal;
use crate::control::Control;
use crate::error::{Context, Result};
use crate::job::{Destination, Outcome};
use crate::plot::Figure;
use crate::report::Summary;
use crate::store::{Contents, Status};
use std::path::PathBuf;

/// A shell, or a program such as Python in which the library is a guest.
pub struct Caller {
    pub control: Control,
    /// A guest leaves the process's signals alone, and writes no file that it was not asked for.
    pub is_guest: bool,
    /// The `langevin` that jobs on other machines run, unless it is this process's own binary.
    pub program: Option<PathBuf>,
}

/// How a command ended, and what it has to show.
pub struct Answer {
    pub exit: Exit,
    pub reply: Reply,
}

pub enum Reply {
    Text(String),
    Summary(Summary, Format),
    /// A result's file, or a sweep's folder.
    File(PathBuf),
    /// A result that has no file.
    Contents(Contents),
    /// A figure, and the file that it was saved in.
    Figure(Figure, Option<PathBuf>),
}

impl Caller {
    /// Has signals turned into checkpoints from here on, if the process is ours.
    pub(super) fn cancel_on_signals(&self) -> Result<()> {
        if self.is_guest { Ok(()) } else { terminal::cancel_on_signals(&self.control) }
    }

    /// Where a run goes that names no output.
    pub(super) fn default_destination(&self) -> Destination {
        if self.is_guest { Destination::Contents } else { Destination::Named }
    }

    pub(super) fn program(&self) -> Result<PathBuf> {
        self.program.clone().map_or_else(std::env::current_exe, Ok).or_failed("cannot find this program")
    }
}

impl Reply {
    pub(super) fn with(self, exit: Exit) -> Answer {
        Answer { exit, reply: self }
    }

    pub(super) fn done(self) -> Answer {
        self.with(Exit::Done)
    }
}

impl<R> From<Outcome<R>> for Answer {
    fn from(Outcome { status, path, contents, .. }: Outcome<R>) -> Self {
        let reply = path.map(Reply::File).or(contents.map(Reply::Contents)).expect("a command keeps its result");
        reply.with(match status {
            Status::Complete => Exit::Done,
            Status::Diverged => Exit::Diverged,
            Status::Interrupted => Exit::Stopped,
        })
    }
}
