//! The settings of one run of a study, from the keys that are written for it.

use crate::control::Control;
use crate::error::{Result, refuse, require, suggestion};
use crate::job::{Outcome, RunOptions};
use crate::net::data::DataSource;
use crate::net::train::TrainSettings;
use crate::particles::converge::ConvergeSettings;
use crate::particles::model::ModelSettings;
use crate::particles::results::EnsembleResult;
use crate::particles::run::Experiment;
use crate::particles::sample::SampleSettings;
use crate::settings::{Declaration, Declare, Setting, Settings};
use toml::{Table, Value};

/// Beside the [`RunOptions`], the settings that belong to a sweep as a whole or to none.
const NOT_FOR_STUDIES: [&str; 2] = ["shard", "profile"];
/// The keys of a study that are no settings.
const OWN_KEYS: [&str; 3] = ["include", "runs", "command"];

/// A command's settings, and those that name its model.
#[derive(Debug, Clone, Default)]
pub struct WithModel<S> {
    pub model: ModelSettings,
    pub settings: S,
}

impl<S: Settings> Declare for WithModel<S> {
    fn declare<'a>(&'a mut self, group: Declaration, all: &mut Vec<Setting<'a>>) {
        self.model.declare(group.clone().heading("Model"), all);
        self.settings.declare(group, all);
    }
}

impl<S: Settings> Settings for WithModel<S> {}

/// The settings of any command that a study can run.
#[derive(Debug, Clone)]
pub enum RunSettings {
    Train(Box<TrainSettings>),
    Sample(Box<WithModel<SampleSettings>>),
    Converge(Box<WithModel<ConvergeSettings>>),
}

impl RunSettings {
    pub fn from_table(written: &Table) -> Result<Self> {
        let mut keys = written.clone();
        let command = keys.remove("command");
        let guessed = if ["model", "particles"].iter().any(|key| keys.contains_key(*key)) { "sample" } else { "train" };
        match command.as_ref().map_or(Some(guessed), Value::as_str) {
            Some("train") => parse("train", &keys).map(Self::Train),
            Some("sample") => parse("sample", &keys).map(Self::Sample),
            Some("converge") => parse("converge", &keys).map(Self::Converge),
            _ => refuse!("`command` must be \"train\", \"sample\" or \"converge\": a study runs no other"),
        }
    }

    /// Reads the model, and does something with the experiment of a `sample` or a `converge`.
    pub fn with_experiment<R>(&self, work: impl FnOnce(&Experiment) -> Result<R>) -> Result<R> {
        match self {
            Self::Sample(both) => {
                work(&both.settings.prepare(&both.model.load_after(both.settings.ensemble.init.as_deref())?)?)
            }
            Self::Converge(both) => {
                work(&both.settings.prepare(&both.model.load_after(both.settings.ensemble.init.as_deref())?)?)
            }
            Self::Train(_) => unreachable!("a network has no particles"),
        }
    }

    /// Runs a `sample` or a `converge` on every device that the options cover.
    pub fn run_ensembles(&self, options: &RunOptions, control: &Control) -> Result<Outcome<EnsembleResult>> {
        self.with_experiment(|experiment| experiment.run(options, &options.device.open_all(control)?, control))
    }

    pub fn data_source(&self) -> Option<DataSource> {
        if let Self::Train(settings) = self { Some(settings.source()) } else { None }
    }
}

fn parse<S: Settings>(command: &str, keys: &Table) -> Result<Box<S>> {
    let known = S::keys();
    let of_sweeps = RunOptions::keys();
    for key in keys.keys().map(String::as_str) {
        require!(!of_sweeps.contains(&key) && !NOT_FOR_STUDIES.contains(&key), "`{key}` cannot be set in a study");
        let hint = || suggestion(key, known.iter().copied().chain(OWN_KEYS));
        require!(known.contains(&key), "`{key}` is not a setting of `{command}`{}", hint());
    }
    S::from_table(keys, command).map(Box::new)
}
