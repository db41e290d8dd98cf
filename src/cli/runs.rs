//! `langevin sample`, `converge`, `train` and `noise`

use super::caller::{Answer, Caller};
use super::flags::Flags;
use crate::control::Control;
use crate::error::Result;
use crate::job::{Destination, Outcome, RunOptions};
use crate::particles::converge::ConvergeSettings;
use crate::particles::sample::SampleSettings;
use crate::settings::Settings;
use crate::study::{RunSettings, WithModel};
use clap::{Args, Parser};

#[derive(Args)]
pub struct RunArguments<S: Settings> {
    #[command(flatten)]
    settings: Flags<S>,
    #[command(flatten)]
    options: Flags<RunOptions>,
}

impl<S: Settings> RunArguments<S> {
    /// The settings as `convert` wraps them, and the options. A command always has an output.
    pub fn parts<T>(self, convert: impl FnOnce(S) -> T) -> (T, RunOptions) {
        let Flags(mut options) = self.options;
        if options.output == Destination::Memory {
            options.output = Destination::Named;
        }
        (convert(self.settings.0), options)
    }
}

/// The commands that step particles.
#[derive(Parser)]
pub enum EnsembleCommand {
    /// Run an ensemble of particles; without MODEL, Figure 1 of the paper
    Sample(RunArguments<WithModel<SampleSettings>>),
    /// Measure the error against the step size and the noise, with fitted rates; or couple two chains
    Converge(RunArguments<WithModel<ConvergeSettings>>),
}

impl EnsembleCommand {
    pub fn parts(self) -> (RunSettings, RunOptions) {
        match self {
            Self::Sample(arguments) => arguments.parts(|settings| RunSettings::Sample(settings.into())),
            Self::Converge(arguments) => arguments.parts(|settings| RunSettings::Converge(settings.into())),
        }
    }
}

/// Does some work with signals turned into checkpoints, and answers with its result.
pub fn run<S, R>(
    (settings, mut options): (S, RunOptions),
    caller: &Caller,
    work: impl FnOnce(&S, &RunOptions, &Control) -> Result<Outcome<R>>,
) -> Result<Answer> {
    if options.output == Destination::Named {
        options.output = caller.default_destination();
    }
    caller.cancel_on_signals()?;
    work(&settings, &options, &caller.control).map(Answer::from)
}
