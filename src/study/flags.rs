//! A run's settings go through its command's own parser, so the two cannot drift apart.

use crate::error::{Error, Result, refuse, require, suggestion};
use clap::{Args, FromArgMatches};
use toml::{Table, Value};

/// Flags that belong to the sweep as a whole.
const NOT_FOR_STUDIES: [&str; 6] = ["output", "device", "force", "checkpoint_every", "shard", "profile"];

pub fn parse<Options: Args + FromArgMatches>(name: &'static str, settings: &Table) -> Result<Options> {
    let grammar = Options::augment_args(clap::Command::new(name).no_binary_name(true));
    let key_of = |flag: &clap::Arg| flag.get_long().unwrap_or(flag.get_id().as_str()).replace('-', "_");
    let (mut flags, mut positional) = (Vec::new(), vec!["--".to_string()]);
    for (key, value) in settings {
        require!(!NOT_FOR_STUDIES.contains(&key.as_str()), "`{key}` cannot be set in a study");
        let Some(flag) = grammar.get_arguments().find(|flag| key_of(flag) == *key) else {
            let known: Vec<String> =
                grammar.get_arguments().map(key_of).chain(["include", "runs", "command"].map(String::from)).collect();
            refuse!("`{key}` is not a setting of `{name}`{}", suggestion(key, known.iter().map(String::as_str)));
        };
        match (flag.get_long(), value) {
            (None, value) => positional.push(typed(value)),
            (Some(long), Value::Boolean(on)) if !flag.get_action().takes_values() => {
                flags.extend(on.then(|| format!("--{long}")))
            }
            (Some(long), Value::Table(pairs)) => {
                flags.extend(pairs.iter().map(|(key, value)| format!("--{long}={key}={}", typed(value))))
            }
            (Some(long), value) => flags.push(format!("--{long}={}", typed(value))),
        }
    }
    let parsed = grammar
        .try_get_matches_from(flags.into_iter().chain(positional))
        .and_then(|found| Options::from_arg_matches(&found));
    // The first paragraph names the cause; the rest is usage, which is about command lines.
    parsed.map_err(|cause| {
        Error::Input(cause.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().into())
    })
}

/// A value as it would be typed after its flag.
pub fn typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) => number.to_string(),
        Value::Array(items) => items.iter().map(typed).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
