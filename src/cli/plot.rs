//! `langevin plot`

use super::printing::{Exit, print};
use crate::error::Result;
use crate::{report, store};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct PlotArguments {
    /// A result file, or a sweep's folder
    path: PathBuf,
    /// The figure, ending in .svg or .png [default: PATH with .svg]
    #[arg(short, long, value_name = "FIGURE")]
    output: Option<PathBuf>,
    /// Of a sweep, only this figure of the paper
    #[arg(long, value_name = "2|3|4", value_parser = clap::value_parser!(u8).range(2..=4))]
    figure: Option<u8>,
}

pub fn run(arguments: PlotArguments) -> Result<Exit> {
    let output = arguments.output.unwrap_or_else(|| arguments.path.with_extension("svg"));
    store::require_distinct(&output, &arguments.path)?;
    report::verify(&arguments.path)?;
    report::figure(&arguments.path, arguments.figure)?.save(&output)?;
    print(format!("{}\n", output.display())).map(|()| Exit::Done)
}
