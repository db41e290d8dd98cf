//! `langevin merge`

use super::caller::{Answer, Caller, Reply};
use crate::error::Result;
use crate::job::{Destination, RunOptions, attempt_beside};
use crate::store::Reader;
use crate::{particles, study};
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

pub fn run(MergeArguments { pieces, output, force }: MergeArguments, caller: &Caller) -> Result<Answer> {
    let control = &caller.control;
    if pieces.iter().any(|piece| study::is_sweep_piece(piece)) {
        study::merge_sweeps(&pieces, &output, force, control)?;
        return Ok(Reply::File(output).done());
    }
    for attempt in pieces.iter().filter_map(|piece| attempt_beside(piece)) {
        let path = attempt.path().display();
        let status = attempt.status()?;
        control.note(format_args!("{path} is {status}, so the finished shard beside it is merged"));
    }
    let shards = pieces.iter().map(|path| Reader::open(path)).collect::<Result<Vec<_>>>()?;
    caller.cancel_on_signals()?;
    let options = RunOptions { output: Destination::File(output), force, ..RunOptions::default() };
    particles::run::merge(&shards, &options, control).map(Answer::from)
}
