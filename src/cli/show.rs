//! `langevin show`

use super::printing::{Exit, Format};
use crate::error::Result;
use crate::report;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct ShowArguments {
    /// A result file, or a sweep's folder
    path: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: ShowArguments) -> Result<Exit> {
    report::verify(&arguments.path)?;
    arguments.format.print(&report::summary(&arguments.path)?).map(|()| Exit::Done)
}
