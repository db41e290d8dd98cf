//! `langevin show`

use super::{Exit, print};
use crate::error::Result;
use crate::report::{self, Summary};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
    /// A result file, or a sweep's folder
    path: PathBuf,
    #[command(flatten)]
    format: Format,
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

pub fn run(arguments: Arguments) -> Result<Exit> {
    report::verify(&arguments.path)?;
    arguments.format.print(&report::summary(&arguments.path)?).map(|()| Exit::Done)
}
