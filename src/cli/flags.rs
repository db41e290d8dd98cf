//! A struct of settings as flags.

use crate::error::{Error, Result};
use crate::settings::{Arity, Setting, Settings, typed};
use clap::builder::{OsStringValueParser, PossibleValue, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use std::ffi::{OsStr, OsString};

/// Settings where clap expects arguments.
pub struct Flags<S>(pub S);

impl<S: Settings> Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        command.args(S::default().settings().iter().flat_map(arguments))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Settings> FromArgMatches for Flags<S> {
    fn from_arg_matches(given: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(S::default());
        flags.update_from_arg_matches(given).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, given: &ArgMatches) -> Result<(), clap::Error> {
        let assigned = self.0.settings().iter_mut().try_for_each(|setting| assign(setting, given));
        let checked = assigned.and_then(|()| self.0.validate());
        checked.map_err(|cause| clap::Error::raw(ErrorKind::ValueValidation, format!("{cause}\n")))
    }
}

/// What clap has against a command line, without its advice on usage.
pub fn refusal(cause: clap::Error) -> Error {
    let text = cause.to_string();
    let reason = text.split("\n\nUsage:").next().and_then(|text| text.split("\n\nFor more information").next());
    Error::Input(reason.unwrap_or_default().trim_start_matches("error: ").trim().into())
}

fn assign(setting: &mut Setting, given: &ArgMatches) -> Result<()> {
    for argument in arguments(setting) {
        let id = argument.get_id().as_str();
        if given.value_source(id) == Some(ValueSource::CommandLine) {
            setting.assign(given.get_raw(id).into_iter().flatten())?;
        }
    }
    Ok(())
}

/// An optional positional argument can also be given as a flag, as a study file gives it.
fn arguments(Setting { declaration, value }: &Setting) -> Vec<Arg> {
    let default = value.stored().filter(|_| !declaration.is_required);
    let default = default.map_or_else(String::new, |default| format!(" [default: {}]", typed(&default)));
    let plain = Arg::new(declaration.key)
        .help(format!("{}{default}", declaration.help))
        .help_heading(declaration.heading.filter(|_| !declaration.is_positional))
        .short(declaration.short)
        .aliases(declaration.alias);
    let argument = match value.arity() {
        Arity::Switch => plain.action(ArgAction::SetTrue),
        arity => plain
            .action(if arity == Arity::One { ArgAction::Set } else { ArgAction::Append })
            .value_name(declaration.placeholder.map_or_else(|| declaration.key.to_uppercase(), String::from))
            .value_parser(RawWord(value.choices()))
            .allow_hyphen_values(declaration.allows_minus)
            .required(declaration.is_required),
    };
    let flag = argument.clone().long(declaration.flag());
    match (declaration.is_positional, declaration.is_required) {
        (false, _) => vec![flag],
        (true, true) => vec![argument],
        (true, false) => {
            vec![argument, flag.id(format!("--{}", declaration.key)).hide(true).conflicts_with(declaration.key)]
        }
    }
}

/// Leaves a word for its setting to read, and lists any choices for the help and for completion.
#[derive(Clone)]
struct RawWord(&'static [(&'static str, &'static str)]);

impl TypedValueParser for RawWord {
    type Value = OsString;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, word: &OsStr) -> Result<OsString, clap::Error> {
        OsStringValueParser::new().parse_ref(command, argument, word)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        let choices = self.0.iter().map(|(name, help)| PossibleValue::new(name).help(help.trim()));
        if self.0.is_empty() { None } else { Some(Box::new(choices)) }
    }
}
