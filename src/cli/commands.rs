//! The list of commands, and the way to each.

use super::printing::{Exit, print};
use super::runs::{self, EnsembleCommand, RunArguments};
use super::{bounds, doctor, merge, plot, show, slurm, sweep, terminal, tune};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::net::noise::NoiseSettings;
use crate::net::train::TrainSettings;
use crate::study::RunSettings;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::convert::identity;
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
    Ensemble(Box<EnsembleCommand>),
    /// Find the assumptions' constants, and what Theorems 1 and 2 then require
    Bounds(Box<bounds::BoundsArguments>),
    /// Train one network on CIFAR-10 with one method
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

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let control = terminal::control();
    let exit = run(&grammar().get_matches(), &control).unwrap_or_else(|cause| {
        control.note(format_args!("error: {cause}"));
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

fn run(given: &ArgMatches, control: &Control) -> Result<Exit> {
    if let Some((name, given)) = given.subcommand()
        && let Some(command) = grammar().find_subcommand(name)
        && let Some(exit) = slurm::submit_if_asked(command, given, control)?
    {
        return Ok(exit);
    }
    match Cli::from_arg_matches(given).unwrap_or_else(|cause| cause.exit()).command {
        Command::Sweep(arguments) => sweep::run(*arguments, control),
        Command::Bounds(arguments) => bounds::run(*arguments, control),
        Command::Merge(arguments) => merge::run(arguments, control),
        Command::Doctor(arguments) => doctor::run(arguments, control),
        Command::Tune(arguments) => tune::run(arguments, control),
        Command::Ensemble(command) => runs::run(command.parts(), control, RunSettings::run_ensembles),
        Command::Train(arguments) => runs::run(arguments.parts(identity), control, crate::net::train::train),
        Command::Noise(arguments) => runs::run(arguments.parts(identity), control, crate::net::noise::noise),
        Command::Show(arguments) => show::run(arguments),
        Command::Plot(arguments) => plot::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(), "langevin", &mut script);
            print(script).map(|()| Exit::Done)
        }
    }
}
