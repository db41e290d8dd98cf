//! The command line. Each command's file parses, calls the library and prints.

mod bounds;
mod doctor;
mod merge;
mod net;
mod particles;
mod plot;
mod show;
mod slurm;
mod sweep;
mod tune;

use crate::error::{Context, Error, Result};
use crate::job::{Outcome, note, stop};
use crate::report;
use crate::store::Status;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// Stochastic gradient and Langevin processes, on CUDA and on the CPU.
#[derive(Parser)]
#[command(name = "langevin", version = crate::BUILD, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Particles(Box<particles::Command>),
    /// Find the assumptions' constants, and what Theorems 1 and 2 then require
    Bounds(Box<bounds::Arguments>),
    #[command(flatten)]
    Net(Box<net::Command>),
    /// Run a study: a grid of runs, each with its own file
    Sweep(Box<sweep::Arguments>),
    /// Join the shards of an ensemble or a sweep
    Merge(merge::Arguments),
    /// Summarise a result, a running job or a sweep's folder
    Show(show::Arguments),
    /// Draw a result or a sweep's folder
    Plot(plot::Arguments),
    /// Describe the driver, devices, libraries and kernels, and check every family of kernels on each GPU
    Doctor(doctor::Arguments),
    /// Find the fastest way to train some nets on this GPU, ahead of their runs
    Tune(tune::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The process's exit codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    Diverged = 3,
    Stopped = 75,
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let exit = run(&grammar().get_matches()).unwrap_or_else(|cause| {
        note(format_args!("error: {cause}"));
        match cause {
            Error::Input(_) => Exit::BadInput,
            Error::Failed(_) => Exit::Failed,
            Error::Stopped => Exit::Stopped,
        }
    });
    ExitCode::from(exit as u8)
}

fn grammar() -> clap::Command {
    Cli::command().mut_subcommands(|command| slurm::add_options(command).allow_negative_numbers(true))
}

fn run(given: &ArgMatches) -> Result<Exit> {
    if let Some((name, given)) = given.subcommand()
        && let Some(command) = grammar().find_subcommand(name)
        && let Some(exit) = slurm::submit_if_asked(command, given)?
    {
        return Ok(exit);
    }
    match Cli::from_arg_matches(given).unwrap_or_else(|cause| cause.exit()).command {
        Command::Sweep(arguments) => sweep::run(*arguments),
        Command::Bounds(arguments) => bounds::run(*arguments),
        Command::Merge(arguments) => merge::run(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Tune(arguments) => tune::run(arguments),
        Command::Particles(command) => particles::run(*command),
        Command::Net(command) => net::run(*command),
        Command::Show(arguments) => show::run(arguments),
        Command::Plot(arguments) => plot::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(), "langevin", &mut script);
            print(script).map(|()| Exit::Done)
        }
    }
}

/// Runs a long job with signals turned into checkpoints, and prints the summary of its result.
fn run_job(job: impl FnOnce() -> Result<Outcome>) -> Result<Exit> {
    stop::on_signals()?;
    let outcome = job()?;
    print(report::summary(&outcome.path)?.to_string())?;
    Ok(match outcome.status {
        Status::Complete => Exit::Done,
        Status::Diverged => Exit::Diverged,
        Status::Interrupted => Exit::Stopped,
    })
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no failure.
fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    match std::io::stdout().write_all(bytes.as_ref()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.or_failed("cannot write to stdout"),
    }
}
