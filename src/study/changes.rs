//! Settings that the command line lays over a study.

use super::grid;
use crate::error::{Error, Result};
use clap::Args;
use toml::{Table, Value};

/// Settings that replace the study's own in every run.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Changes to every run")]
pub struct Changes {
    /// CIFAR-10 in any form that `train` reads, or synthetic
    #[arg(long)]
    pub data: Option<String>,
    /// One net in place of the study's
    #[arg(long)]
    pub net: Option<String>,
    /// The length of every run, in epochs
    #[arg(long, conflicts_with = "steps")]
    pub epochs: Option<String>,
    /// The length of every run, in steps
    #[arg(long)]
    pub steps: Option<String>,
    /// One seed in place of the study's
    #[arg(long)]
    pub seed: Option<String>,
    /// The precision of every run
    #[arg(long)]
    pub precision: Option<String>,
    /// Any other setting as a line of TOML, such as 'batch=[32,64]'; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub with: Vec<String>,
}

impl Changes {
    pub(super) fn table(&self) -> Result<Table> {
        let named = [
            ("data", &self.data),
            ("net", &self.net),
            ("epochs", &self.epochs),
            ("steps", &self.steps),
            ("seed", &self.seed),
            ("precision", &self.precision),
        ];
        let named = named.into_iter().filter_map(|(key, value)| Some(Ok((key, value.as_deref()?))));
        let others = self
            .with
            .iter()
            .map(|line| line.split_once('=').ok_or_else(|| Error::Input(format!("--with {line}: expected KEY=VALUE"))));
        let mut changes = Table::new();
        for pair in named.chain(others) {
            let (key, text) = pair.map(|(key, text)| (key.trim().replace('-', "_"), text.trim()))?;
            // The shell has taken the quotes that TOML wants around a word.
            let value = text.parse().unwrap_or_else(|_| Value::from(text));
            match key.split_once('.') {
                Some((outer, inner)) => {
                    let inner = Table::from_iter([(inner.into(), value)]);
                    grid::overwrite(&mut changes, &Table::from_iter([(outer.into(), inner.into())]));
                }
                None => drop(changes.insert(key, value)),
            }
        }
        Ok(changes)
    }
}
