//! `langevin sweep`

use super::flags::Flags;
use super::printing::{Exit, Format, print};
use super::terminal;
use crate::control::Control;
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

pub fn run(arguments: SweepArguments, control: &Control) -> Result<Exit> {
    let mut sweep = arguments.settings.0.prepare(control)?;
    if arguments.dry_run {
        sweep.survey()?;
        match arguments.format.json {
            true => print(format!("{:#}\n", report::planned_runs(&sweep)))?,
            false => arguments.format.print(&report::plan_summary(&sweep))?,
        }
        return Ok(Exit::Done);
    }
    terminal::cancel_on_signals(control)?;
    let tally = sweep.run()?;
    let ended = tally.complete + tally.diverged;
    // A stopped job has seconds left, and a shard may have had nothing to do.
    if control.is_cancelled() && ended < sweep.runs.len() {
        return Err(crate::Error::Stopped);
    } else if !sweep.runs.is_empty() {
        arguments.format.print(&report::Summary::of_sweep(&sweep)?)?;
    }
    Ok(match tally {
        _ if ended + tally.refused < sweep.runs.len() => Exit::Failed,
        _ if tally.refused > 0 => Exit::BadInput,
        _ if tally.diverged > 0 => Exit::Diverged,
        _ => Exit::Done,
    })
}
