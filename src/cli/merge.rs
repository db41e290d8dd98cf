//! `langevin merge`

use super::{Exit, print, run_job};
use crate::error::Result;
use crate::job::{JobOptions, attempt_beside, note};
use crate::store::Reader;
use crate::{particles, report, study};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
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

pub fn run(Arguments { pieces, output, force }: Arguments) -> Result<Exit> {
    if pieces.iter().any(|piece| study::is_sweep_piece(piece)) {
        study::merge_sweeps(&pieces, &output, force)?;
        return print(report::summary(&output)?.to_string()).map(|()| Exit::Done);
    }
    for attempt in pieces.iter().filter_map(|piece| attempt_beside(piece)) {
        let (path, status) = (attempt.path().display(), attempt.status()?);
        note(format_args!("{path} is {status}, so the finished shard beside it is merged"));
    }
    let shards = pieces.iter().map(|path| Reader::open(path)).collect::<Result<Vec<_>>>()?;
    run_job(|| particles::merge(&shards, &JobOptions { output: Some(output), force, ..JobOptions::default() }))
}
