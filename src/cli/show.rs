//! `langevin show`

use super::caller::{Answer, Reply};
use super::printing::Format;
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

pub fn run(arguments: ShowArguments) -> Result<Answer> {
    report::verify(&arguments.path)?;
    Ok(Reply::Summary(report::summary(&arguments.path)?, arguments.format).done())
}
