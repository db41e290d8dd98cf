//! `langevin bounds`

use super::flags::Flags;
use super::printing::{Exit, Format};
use crate::bounds::BoundsSettings;
use crate::control::Control;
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

pub fn run(arguments: BoundsArguments, control: &Control) -> Result<Exit> {
    let BoundsArguments { output, force, settings: Flags(WithModel { model, settings }), format } = arguments;
    let found = settings.assess(&model.load()?)?;
    if let Some(output) = output {
        found.write(&RunOptions { output: Destination::File(output), force, ..RunOptions::default() }, control)?;
    }
    let mut summary = Summary::default();
    report::summarise_bounds(&found, &mut summary);
    format.print(&summary).map(|()| Exit::Done)
}
