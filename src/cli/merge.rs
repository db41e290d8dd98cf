//! `langevin merge`

use super::printing::{Exit, conclude, print};
use super::terminal;
use crate::control::Control;
use crate::error::Result;
use crate::job::{Destination, RunOptions, attempt_beside};
use crate::store::Reader;
use crate::{particles, report, study};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct MergeArguments {
    /// Every shard's file, or every folder that a sweep's shards wrote
    #[arg(required = true, value_name = "FILE")]
    pieces: Vec<PathBuf>,
    /// The whole result, or the whole sweep's folder
    #[arg(short, long)]
    output: PathBuf,
    /// Replace whatever the output holds
    #[arg(long)]
    force: bool,
}

pub fn run(MergeArguments { pieces, output, force }: MergeArguments, control: &Control) -> Result<Exit> {
    if pieces.iter().any(|piece| study::is_sweep_piece(piece)) {
        study::merge_sweeps(&pieces, &output, force, control)?;
        return print(report::summary(&output)?.to_string()).map(|()| Exit::Done);
    }
    for attempt in pieces.iter().filter_map(|piece| attempt_beside(piece)) {
        let path = attempt.path().display();
        let status = attempt.status()?;
        control.note(format_args!("{path} is {status}, so the finished shard beside it is merged"));
    }
    let shards = pieces.iter().map(|path| Reader::open(path)).collect::<Result<Vec<_>>>()?;
    terminal::cancel_on_signals(control)?;
    let options = RunOptions { output: Destination::File(output), force, ..RunOptions::default() };
    conclude(particles::run::merge(&shards, &options, control)?)
}
