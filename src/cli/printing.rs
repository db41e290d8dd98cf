//! What a command leaves on stdout, and its exit code.

use crate::error::{Context, Result};
use crate::report::Summary;
use clap::Args;
use std::io::{ErrorKind, Write};

/// The process's exit codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    Diverged = 3,
    Stopped = 75,
}

/// How a summary is printed.
#[derive(Args)]
#[command(next_help_heading = "Printing")]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print the main table as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

impl Format {
    pub fn print(&self, summary: &Summary) -> Result<()> {
        match self {
            Self { json: true, .. } => print(format!("{:#}\n", summary.json())),
            Self { csv: true, .. } => print(summary.csv()?),
            _ => print(summary.to_string()),
        }
    }
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no failure.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(bytes.as_ref()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.or_failed("cannot write to stdout"),
    }
}
