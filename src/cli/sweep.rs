//! `langevin sweep`

use super::caller::{Answer, Caller, Reply};
use super::flags::Flags;
use super::printing::{Exit, Format};
use crate::error::Result;
use crate::report;
use crate::study::SweepSettings;
use clap::Args;

#[derive(Args)]
pub struct SweepArguments {
    #[command(flatten)]
    settings: Flags<SweepSettings>,
    /// List the runs and the work that they amount to, and do none
    #[arg(long, help_heading = "Printing")]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: SweepArguments, caller: &Caller) -> Result<Answer> {
    let control = &caller.control;
    let mut sweep = arguments.settings.0.prepare(control)?;
    if arguments.dry_run {
        sweep.survey()?;
        return Ok(match arguments.format.json {
            true => Reply::Text(format!("{:#}\n", report::planned_runs(&sweep))).done(),
            false => Reply::Summary(report::plan_summary(&sweep), arguments.format).done(),
        });
    }
    caller.cancel_on_signals()?;
    let tally = sweep.run()?;
    let ended = tally.complete + tally.diverged;
    // A stopped job has seconds left, and a shard may have had nothing to do.
    if control.is_cancelled() && ended < sweep.runs.len() {
        return Err(crate::Error::Stopped);
    }
    let reply = match sweep.runs.is_empty() {
        true => Reply::Text(String::new()),
        false => Reply::Summary(report::Summary::of_sweep(&sweep)?, arguments.format),
    };
    Ok(reply.with(match tally {
        _ if ended + tally.refused < sweep.runs.len() => Exit::Failed,
        _ if tally.refused > 0 => Exit::BadInput,
        _ if tally.diverged > 0 => Exit::Diverged,
        _ => Exit::Done,
    }))
}
