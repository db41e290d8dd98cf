//! The list of commands, and the way to each.

use super::caller::{Answer, Caller, Reply};
use super::flags::refusal;
use super::printing::{Exit, print};
use super::runs::{self, EnsembleCommand, RunArguments};
use super::{bounds, doctor, merge, plot, show, slurm, sweep, terminal, tune};
use crate::error::{Error, Result};
use crate::net::noise::NoiseSettings;
use crate::net::train::TrainSettings;
use crate::report;
use crate::study::RunSettings;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::convert::identity;
use std::ffi::OsString;
use std::path::PathBuf;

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
    Ensemble(Box<EnsembleCommand>),
    /// Find the assumptions' constants, and what Theorems 1 and 2 then require
    Bounds(Box<bounds::BoundsArguments>),
    /// Train one network on CIFAR or other 32x32 images with one method
    Train(Box<RunArguments<TrainSettings>>),
    /// Measure the gradient noise at a training run's weights
    Noise(Box<RunArguments<NoiseSettings>>),
    /// Run a study: a grid of runs, each with its own file
    Sweep(Box<sweep::SweepArguments>),
    /// Join the shards of an ensemble or a sweep
    Merge(merge::MergeArguments),
    /// Summarise a result, a running job or a sweep's folder
    Show(show::ShowArguments),
    /// Draw a result or a sweep's folder
    Plot(plot::PlotArguments),
    /// Describe the driver, devices, libraries and kernels, and check every family of kernels on each GPU
    Doctor(doctor::DoctorArguments),
    /// Find the fastest way to train some nets on this GPU, ahead of their runs
    Tune(tune::TuneArguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs a command line as the process's own work, prints the answer, and gives the exit code. The first word is the
/// program's name; `program` is as in [`Caller`].
pub fn main(words: impl IntoIterator<Item = OsString>, program: Option<PathBuf>) -> u8 {
    let caller = Caller { control: terminal::control(), is_guest: false, program };
    let answer = run(&grammar().get_matches_from(words), &caller);
    answer.and_then(|Answer { exit, reply }| print_reply(reply).map(|()| exit)).unwrap_or_else(|cause| {
        caller.control.note(format_args!("error: {cause}"));
        match cause {
            Error::Input(_) => Exit::BadInput,
            Error::Failed(_) => Exit::Failed,
            Error::Stopped => Exit::Stopped,
        }
    }) as u8
}

/// Runs a command line that begins with the command's name, and prints nothing.
pub fn answer(words: impl IntoIterator<Item = OsString>, caller: &Caller) -> Result<Answer> {
    run(&grammar().no_binary_name(true).try_get_matches_from(words).map_err(refusal)?, caller)
}

/// Every command with its arguments.
pub fn grammar() -> clap::Command {
    Cli::command().mut_subcommands(|command| slurm::add_options(command).allow_negative_numbers(true))
}

fn run(given: &ArgMatches, caller: &Caller) -> Result<Answer> {
    if let Some((name, given)) = given.subcommand()
        && let Some(answer) = slurm::submit_if_asked(name, grammar, given, caller)?
    {
        return Ok(answer);
    }
    let control = &caller.control;
    match Cli::from_arg_matches(given).map_err(refusal)?.command {
        Command::Sweep(arguments) => sweep::run(*arguments, caller),
        Command::Bounds(arguments) => bounds::run(*arguments, caller),
        Command::Merge(arguments) => merge::run(arguments, caller),
        Command::Doctor(arguments) => doctor::run(arguments, control),
        Command::Tune(arguments) => tune::run(arguments, caller),
        Command::Ensemble(command) => runs::run(command.parts(), caller, RunSettings::run_ensembles),
        Command::Train(arguments) => runs::run(arguments.parts(identity), caller, crate::net::train::train),
        Command::Noise(arguments) => runs::run(arguments.parts(identity), caller, crate::net::noise::noise),
        Command::Show(arguments) => show::run(arguments),
        Command::Plot(arguments) => plot::run(arguments, caller),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(), "langevin", &mut script);
            Ok(Reply::Text(String::from_utf8_lossy(&script).into()).done())
        }
    }
}

fn print_reply(reply: Reply) -> Result<()> {
    match reply {
        Reply::Text(text) => print(text),
        Reply::Summary(summary, format) => format.print(&summary),
        Reply::File(path) => print(report::summary(&path)?.to_string()),
        Reply::Figure(_, Some(path)) => print(format!("{}\n", path.display())),
        Reply::Contents(_) | Reply::Figure(_, None) => unreachable!("only a guest goes without a file"),
    }
}
