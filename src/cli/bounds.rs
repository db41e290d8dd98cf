//! `langevin bounds`

use super::caller::{Answer, Caller, Reply};
use super::flags::Flags;
use super::printing::Format;
use crate::bounds::BoundsSettings;
use crate::error::Result;
use crate::job::{Destination, RunOptions};
use crate::report::{self, Summary};
use crate::study::WithModel;
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct BoundsArguments {
    /// Also store the result, for `show` and `plot`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace whatever the output holds
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    settings: Flags<WithModel<BoundsSettings>>,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: BoundsArguments, caller: &Caller) -> Result<Answer> {
    let BoundsArguments { output, force, settings: Flags(WithModel { model, settings }), format } = arguments;
    let found = settings.assess(&model.load()?)?;
    let write = |output| found.write(&RunOptions { output, force, ..RunOptions::default() }, &caller.control);
    match output {
        Some(path) if caller.is_guest => {
            return write(Destination::File(path.clone())).map(|_| Reply::File(path).done());
        }
        Some(path) => drop(write(Destination::File(path))?),
        None if caller.is_guest => return Ok(Reply::Contents(write(Destination::Contents)?.unwrap_or_default()).done()),
        None => {}
    }
    let mut summary = Summary::default();
    report::summarise_bounds(&found, &mut summary);
    Ok(Reply::Summary(summary, format).done())
}
